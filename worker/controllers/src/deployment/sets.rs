//! A Deployment's ReplicaSets, and the writes that keep them in step with it.

use bulkhead_runtime::{Event, Write, merge_patch};
use serde_json::json;

use super::annotations::{self, MADE_FROM, REVISION};
use super::{Deployment, fingerprint};
use crate::replicas::ReplicaSet;

pub struct Sets<'a> {
    pub deployment: &'a Deployment,
    /// The one that has the Deployment's template.
    pub new: Option<&'a ReplicaSet>,
    /// The others, oldest first.
    pub old: Vec<&'a ReplicaSet>,
}

impl<'a> Sets<'a> {
    pub fn new(deployment: &'a Deployment, mut all: Vec<&'a ReplicaSet>) -> Self {
        all.sort_by_key(|set| (set.meta.created, &set.meta.name));
        let wanted = fingerprint::of_deployment(deployment);
        let alike = all.iter().position(|set| fingerprint::of_set(set) == wanted);
        let altered = || all.iter().position(|set| annotations::number(&set.meta, MADE_FROM) == Some(wanted));
        let new = alike.or_else(altered).map(|at| all.remove(at));
        Self { deployment, new, old: all }
    }

    pub fn all(&self) -> impl Iterator<Item = &'a ReplicaSet> {
        self.old.iter().copied().chain(self.new)
    }

    /// Those that ask for pods.
    pub fn active(&self) -> impl Iterator<Item = &'a ReplicaSet> {
        self.all().filter(|set| set.spec.replicas > 0)
    }

    pub fn total(&self, count: impl Fn(&ReplicaSet) -> i32) -> i32 {
        self.all().map(count).fold(0, i32::saturating_add)
    }

    pub fn latest_old_revision(&self) -> i64 {
        self.old.iter().map(|set| annotations::revision(&set.meta)).fold(0, i64::max)
    }

    /// The new set's revision: above all others, and never lowered when they are pruned.
    pub fn revision(&self) -> i64 {
        let own = self.new.map_or(0, |new| annotations::revision(&new.meta));
        own.max(self.latest_old_revision().saturating_add(1))
    }

    /// Gives the new set its revision, and the Deployment's annotations and minReadySeconds.
    pub fn refresh_new(&self) -> Option<Write> {
        let (new, min_ready_seconds) = (self.new?, self.deployment.spec.min_ready_seconds);
        let mut wanted = new.meta.annotations.clone();
        annotations::copy_shared(&self.deployment.meta, &mut wanted);
        if annotations::revision(&new.meta) != self.revision() {
            annotations::set_revision(&mut wanted, self.revision());
        }
        if wanted == new.meta.annotations && min_ready_seconds == new.spec.min_ready_seconds {
            return None;
        }
        let stored = json!({"metadata": {"annotations": new.meta.annotations}, "spec": {"minReadySeconds": new.spec.min_ready_seconds}});
        let wanted =
            json!({"metadata": {"annotations": wanted}, "spec": {"minReadySeconds": min_ready_seconds}});
        Some(Write::patch(new, merge_patch(&stored, &wanted)?))
    }

    /// `None` if the set has this size already.
    pub fn resize(&self, set: &ReplicaSet, size: i32) -> Option<Write> {
        (set.spec.replicas != size).then(|| self.rescale(set, size))?
    }

    /// Like [`Self::resize`], and a set that keeps its size still learns the Deployment's present scale.
    pub fn rescale(&self, set: &ReplicaSet, size: i32) -> Option<Write> {
        let scale = annotations::scale_of(self.deployment);
        let write =
            || Write::patch(set, json!({"metadata": {"annotations": scale}, "spec": {"replicas": size}}));
        if set.spec.replicas != size {
            return Some(write().announce(scaled(self.deployment, &set.meta.name, set.spec.replicas, size)));
        }
        let is_known = scale.iter().all(|(key, value)| set.meta.annotations.get(key) == Some(value));
        (!is_known).then(write)
    }

    /// Deletes the oldest revisions beyond the history limit, once they are known to have no pods.
    pub fn prune(&self) -> Vec<Write> {
        // The new set's revision follows from the old ones' until it is stored.
        if self.new.is_some_and(|new| annotations::revision(&new.meta) != self.revision()) {
            return Vec::new();
        }
        let mut history: Vec<_> = self.old.iter().copied().filter(|set| !set.meta.is_deleting()).collect();
        // A revision that is no number says nothing of its set's place, so age decides.
        let is_garbled = |set: &&ReplicaSet| {
            set.meta.annotations.has(REVISION) && annotations::number::<i64>(&set.meta, REVISION).is_none()
        };
        if !history.iter().any(is_garbled) {
            history.sort_by_key(|set| annotations::revision(&set.meta));
        }
        let limit = self.deployment.spec.revision_history_limit.unwrap_or(usize::MAX);
        history.truncate(history.len().saturating_sub(limit));
        history.into_iter().filter(|set| is_drained(set)).map(Write::delete_if_unchanged).collect()
    }
}

/// The set asks for no pods, its controller knows that, and it has none but finished and terminating ones.
pub fn is_drained(set: &ReplicaSet) -> bool {
    set.spec.replicas == 0
        && set.status.replicas == 0
        && set.status.observed_generation >= set.meta.generation
}

pub fn scaled(deployment: &Deployment, set: &str, from: i32, to: i32) -> Event {
    let direction = if to > from { "up" } else { "down" };
    let message = format!("Scaled {direction} replica set {set} from {from} to {to}");
    Event::normal(deployment, "ScalingReplicaSet", message)
}
