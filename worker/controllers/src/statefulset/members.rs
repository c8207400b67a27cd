//! A StatefulSet's pods, by ordinal, and the status that they add up to.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::view::{StatefulSet, Status};
use crate::common::count;
use crate::common::revisions::{REVISION_LABEL, Revised};
use crate::views::Pod;
use crate::views::pod::Phase;

pub struct Members<'a> {
    pub set: &'a StatefulSet,
    pub pods: BTreeMap<i64, &'a Pod>,
    now: Timestamp,
}

pub fn revision_of(pod: &Pod) -> &str {
    pod.meta.labels.get(REVISION_LABEL).unwrap_or_default()
}

impl<'a> Members<'a> {
    pub fn new(set: &'a StatefulSet, pods: &[&'a Pod], now: Timestamp) -> Self {
        let pods = pods.iter().filter_map(|pod| Some((set.ordinal_of(&pod.meta.name)?, *pod))).collect();
        Self { set, pods, now }
    }

    /// The pods whose ordinals the set no longer has, lowest first.
    pub fn surplus(&self) -> Vec<(i64, &'a Pod)> {
        let wanted = self.set.ordinals();
        self.pods
            .iter()
            .map(|(ordinal, pod)| (*ordinal, *pod))
            .filter(|(at, _)| !wanted.contains(at))
            .collect()
    }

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
        let at =
            |revision| count(pods().filter(|pod| !pod.meta.is_deleting() && revision_of(pod) == revision));
        let replicas = count(pods());
        let ready_replicas = count(pods().filter(|pod| pod.status.phase == Phase::Running && pod.is_ready()));
        let is_rolled_out =
            self.set.rolls() && [replicas, ready_replicas, at(update)] == [self.set.spec.replicas; 3];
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
