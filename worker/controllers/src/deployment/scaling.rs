//! Following a change of replicas without moving the rollout on, so that scaling does not spread a bad template.

use std::cmp::Reverse;

use bulkhead_runtime::Write;

use super::annotations::{DESIRED_REPLICAS, MAX_REPLICAS, number};
use super::sets::Sets;
use crate::replicas::ReplicaSet;

/// Whether the Deployment has been scaled since one of its active sets was.
pub fn is_due(sets: &Sets<'_>) -> bool {
    let replicas = sets.deployment.spec.replicas;
    sets.active().any(|set| number(&set.meta, DESIRED_REPLICAS).is_some_and(|was: i32| was != replicas))
}

pub fn scale(sets: &Sets<'_>) -> Vec<Write> {
    let spec = &sets.deployment.spec;
    let is_saturated = |new: &ReplicaSet| {
        [Some(new.spec.replicas), Some(new.status.available_replicas), number(&new.meta, DESIRED_REPLICAS)]
            == [Some(spec.replicas); 3]
    };
    let active: Vec<_> = sets.active().collect();
    match active[..] {
        [] => sets.all().last().and_then(|latest| sets.resize(latest, spec.replicas)).into_iter().collect(),
        [only] if is_due(sets) => sets.rescale(only, spec.replicas).into_iter().collect(),
        [only] => sets.resize(only, spec.replicas).into_iter().collect(),
        _ if sets.new.is_some_and(is_saturated) => {
            sets.old.iter().filter_map(|old| sets.resize(old, 0)).collect()
        }
        _ if spec.is_rolling() => in_proportion(sets, active),
        _ => Vec::new(),
    }
}

/// Each set's share follows from its own annotation, so planning again after some of these writes gives the rest.
fn in_proportion(sets: &Sets<'_>, mut active: Vec<&ReplicaSet>) -> Vec<Write> {
    let deployment = sets.deployment;
    let allowed = if deployment.spec.replicas == 0 { 0 } else { i64::from(deployment.spec.most_pods()) };
    let mut left = allowed - active.iter().map(|set| i64::from(set.spec.replicas)).sum::<i64>();
    let is_growing = left > 0;
    // The largest first. Among equals, the newest grows first and the oldest shrinks first.
    active.sort_by_key(|set| (set.meta.created, &set.meta.name));
    if is_growing {
        active.reverse();
    }
    active.sort_by_key(|set| Reverse(set.spec.replicas));

    let share = |set: &&ReplicaSet| {
        let size = i64::from(set.spec.replicas);
        let allowed_before = number(&set.meta, MAX_REPLICAS).filter(|pods: &i32| *pods > 0);
        let fair = match i64::from(allowed_before.unwrap_or(deployment.status.replicas)) {
            _ if allowed == 0 => 0,
            ..=0 => size,
            before => (size * allowed + before / 2) / before,
        };
        let change = match left {
            0 => 0,
            _ if is_growing => left.min(fair - size),
            _ => left.max(fair - size),
        };
        left -= change;
        size + change
    };
    let mut sizes: Vec<i64> = active.iter().map(share).collect();
    // What rounding leaves goes to the largest.
    sizes[0] += left;
    let rescale =
        |(set, size): (&ReplicaSet, i64)| sets.rescale(set, size.max(0).try_into().unwrap_or(i32::MAX));
    active.into_iter().zip(sizes).filter_map(rescale).collect()
}
