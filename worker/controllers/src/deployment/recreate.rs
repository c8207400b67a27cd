//! The Recreate strategy: no new pod starts until every old one has stopped.

use bulkhead_runtime::{Change, Keys, World};
use bulkhead_views::Pod;

use super::Deployment;
use super::sets::{Sets, is_drained};
use super::step::Step;
use crate::replicas::ReplicaSet;

pub fn next_step(sets: &Sets<'_>, world: &World<'_>) -> Step {
    let stops: Vec<_> = sets.old.iter().filter_map(|set| sets.resize(set, 0)).collect();
    let replicas = sets.deployment.spec.replicas;
    let is_started = sets.new.is_some_and(|new| new.spec.replicas == replicas);
    if !stops.is_empty() || is_started || !sets.old.iter().all(|set| has_stopped(set, world)) {
        return Step::Scale(stops);
    }
    match sets.new {
        Some(new) => Step::Scale(sets.resize(new, replicas).into_iter().collect()),
        None => Step::Create(replicas),
    }
}

/// A set's status leaves out terminating pods, whose containers may still run.
pub fn has_stopped(set: &ReplicaSet, world: &World<'_>) -> bool {
    let may_run = |pod: &Pod| pod.meta.is_controlled_by(&set.meta) && !pod.is_finished();
    is_drained(set) && !world.owned_by(&set.meta.uid).into_iter().any(may_run)
}

/// Wakes the Deployment that may be waiting for a pod to stop, or to leave its set.
pub fn wake_waiting(change: &Change<'_, Pod>, world: &World<'_>, keys: &mut Keys) {
    let waiting = || {
        let set = world.get::<ReplicaSet>(&change.old?.meta.controller()?.name)?;
        let deployment = world.get::<Deployment>(&set.meta.controller()?.name)?;
        (set.spec.replicas == 0 && !deployment.spec.is_rolling()).then_some(deployment)
    };
    if change.alters(|pod| (pod.is_finished(), pod.meta.controller())) {
        keys.add_all(waiting());
    }
}
