//! The writes under way, at most one series for each pod, and what follows from how they end.

use std::collections::{BTreeMap, BTreeSet};

use bulkhead_runtime::{Name, Plan, Receipt, Uid, Version, Write};
use jiff::Timestamp;

use crate::pacing::{PATIENCE, Room, namespace_of};
use crate::views::PodFacts;

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// A pod's volumes and devices, or its binding.
    Flight,
    /// Why it waits.
    Report,
    Preemption,
    /// Voids a bind that may be under way.
    VoidBind,
}

pub struct Errand {
    pub purpose: Purpose,
    pub receipt: Receipt,
    pub uid: Uid,
    /// The pod's, when the errand was planned.
    pub version: Version,
    pub sent: Timestamp,
    /// The pod's turn came meanwhile.
    pub is_due: bool,
}

#[derive(Default)]
pub struct Errands {
    pub open: BTreeMap<Name, Errand>,
    /// The time of the present pass.
    pub now: Timestamp,
    /// The pods whose preemption stopped half way, and which must not wait for the victims that they have.
    pub interrupted: BTreeSet<Name>,
}

impl Errands {
    pub fn count(&self) -> usize {
        self.open.len()
    }

    pub fn room(&self) -> Room {
        Room::new(self.open.iter().map(|(key, errand)| (namespace_of(key), errand.sent)), self.now)
    }

    pub fn has(&self, key: &str) -> bool {
        self.open.contains_key(key)
    }

    /// The pod has an errand that has not stalled.
    pub fn has_recent(&self, key: &str) -> bool {
        self.open.get(key).is_some_and(|errand| self.now.duration_since(errand.sent) < PATIENCE)
    }

    /// If the pod has an errand, its turn is put off until that has ended.
    pub fn defers(&mut self, key: &str) -> bool {
        self.open.get_mut(key).map(|errand| errand.is_due = true).is_some()
    }

    pub fn send(
        &mut self,
        plan: &mut Plan,
        pod: &PodFacts,
        purpose: Purpose,
        writes: impl IntoIterator<Item = Write>,
    ) {
        let writes: Vec<_> = writes.into_iter().collect();
        if !writes.is_empty() {
            let (uid, version) = (pod.meta.uid.clone(), pod.meta.version);
            self.open.insert(
                pod.key.clone(),
                Errand { purpose, receipt: plan.errand(writes), uid, version, sent: self.now, is_due: false },
            );
        }
    }
}
