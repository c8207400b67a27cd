//! A StatefulSet's pods, by ordinal, and the status that they add up to.

use std::collections::{BTreeMap, BTreeSet};

use bulkhead_views::Pod;
use bulkhead_views::pod::Phase;
use jiff::Timestamp;

use super::pods::{has_identity, revision_of};
use super::view::{StatefulSet, Status};
use crate::common::count;
use crate::common::revisions::{Revised, as_label};

pub struct Members<'a> {
    pub set: &'a StatefulSet,
    pub pods: BTreeMap<i64, &'a Pod>,
    now: Timestamp,
}

impl<'a> Members<'a> {
    pub fn new(set: &'a StatefulSet, pods: &[&'a Pod], now: Timestamp) -> Self {
        let pods = pods.iter().filter_map(|pod| Some((set.ordinal_of(&pod.meta.name)?, *pod))).collect();
        Self { set, pods, now }
    }

    /// The pods whose ordinals the set no longer has, lowest first.
    pub fn surplus(&self) -> Vec<(i64, &'a Pod)> {
        let wanted = self.set.ordinals();
        // Stock sees no ordinal in so large a number, and leaves the pod alone. It is ours if we have labelled it.
        let is_member = |at: i64, pod| i32::try_from(at).is_ok() || has_identity(pod);
        let pods = self.pods.iter().map(|(ordinal, pod)| (*ordinal, *pod));
        pods.filter(|&(at, pod)| !wanted.contains(&at) && is_member(at, pod)).collect()
    }

    /// The surplus pod that would go last, if none that the set wants is healthy and it is.
    pub fn last_healthy(&self) -> Option<i64> {
        let wanted = self.set.ordinals();
        let healthy =
            || self.pods.iter().filter(|(_, pod)| self.is_healthy(pod)).map(|(ordinal, _)| *ordinal);
        healthy().next().filter(|_| !healthy().any(|ordinal| wanted.contains(&ordinal)))
    }

    /// The values of its pods' [`REVISION_LABEL`].
    pub fn revisions(&self) -> BTreeSet<&'a str> {
        self.pods.values().map(|pod| revision_of(pod)).collect()
    }

    /// Whether its successor may go ahead.
    pub fn is_healthy(&self, pod: &Pod) -> bool {
        self.is_available(pod) && !pod.meta.is_deleting()
    }

    fn is_available(&self, pod: &Pod) -> bool {
        pod.status.phase == Phase::Running && pod.is_available(self.set.spec.min_ready_seconds, self.now)
    }

    pub fn status(&self, current: &str, update: &str) -> Status {
        let pods = || self.pods.values();
        let at = |revision| {
            let label = as_label(revision);
            count(pods().filter(|pod| !pod.meta.is_deleting() && revision_of(pod) == label))
        };
        let replicas = count(pods());
        let ready_replicas = count(pods().filter(|pod| pod.status.phase == Phase::Running && pod.is_ready()));
        let is_rolled_out = [replicas, ready_replicas, at(update)] == [self.set.spec.replicas; 3];
        let current = if is_rolled_out { update } else { current };
        Status {
            observed_generation: self.set.meta.generation,
            replicas,
            ready_replicas,
            available_replicas: count(pods().filter(|pod| self.is_available(pod))),
            current_replicas: at(current),
            updated_replicas: at(update),
            current_revision: current.into(),
            update_revision: update.into(),
            collision_count: Some(self.set.collision_count()),
        }
    }
}
