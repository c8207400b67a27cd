//! The writes under way, at most one series for each pod, and what follows from how they end.

use std::collections::{BTreeMap, BTreeSet};

use bulkhead_runtime::{Fate, Name, Plan, Receipt, Uid, Version, World, Write};
use jiff::Timestamp;

use super::config::Config;
use super::pacing::{PATIENCE, Room, namespace_of};
use super::state::State;
use super::views::PodFacts;

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// A pod's volumes, or its binding.
    Flight,
    /// Why it waits.
    Report,
    Preemption,
    /// Voids a bind that may be under way.
    Fence,
}

struct Errand {
    purpose: Purpose,
    receipt: Receipt,
    uid: Uid,
    /// The pod's, when the errand was planned.
    version: Version,
    sent: Timestamp,
    /// The pod's turn came meanwhile.
    is_due: bool,
}

#[derive(Default)]
pub struct Errands {
    open: BTreeMap<Name, Errand>,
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

impl State {
    pub fn settle_errands(&mut self, config: &Config, world: &World<'_>, plan: &mut Plan) {
        let ended: Vec<_> =
            self.errands.open.extract_if(.., |_, errand| errand.receipt.fate().is_some()).collect();
        for (key, Errand { purpose, receipt, uid, version, is_due, .. }) in ended {
            let Some(fate) = receipt.fate() else { continue };
            // The reply is in the cache, but its hint may not have come yet.
            self.follow_pod(&key, config, world);
            if is_due && !self.flights.contains_key(&key) {
                self.queue.retry_now(&key);
            }
            let pod = self.queue.get(&key).filter(|pod| pod.meta.uid == uid).cloned();
            let has_failed = match purpose {
                Purpose::Flight => self.settle_flight(&key, &uid, version, fate, world, plan),
                Purpose::Fence => {
                    self.fence.iter_mut().for_each(|fence| fence.settle(&key, fate));
                    false
                }
                Purpose::Report | Purpose::Preemption => {
                    *fate != Fate::Done && !self.flights.contains_key(&key)
                }
            };
            let Some(pod) = pod.filter(|_| has_failed) else { continue };
            if purpose == Purpose::Preemption {
                self.errands.interrupted.insert(key.clone());
            }
            match fate {
                Fate::Unsent => self.queue.retry_now(&key),
                Fate::Stale if pod.meta.version != version => self.queue.retry_now(&key),
                _ => self.queue.retry_later(&key, world.now()),
            }
        }
        self.errands.interrupted.retain(|key| self.queue.get(key).is_some());
    }
}
