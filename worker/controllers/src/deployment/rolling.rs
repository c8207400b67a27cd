//! The RollingUpdate strategy: grow the new set within the surge, shrink the old ones within maxUnavailable.

use bulkhead_runtime::Write;

use super::sets::Sets;
use super::step::Step;
use crate::replicas::ReplicaSet;

pub fn next_step(sets: &Sets<'_>) -> Step {
    let spec = &sets.deployment.spec;
    let room = (spec.most_pods() - sets.total(|set| set.spec.replicas)).max(0);
    let Some(new) = sets.new else { return Step::Create(room.min(spec.replicas)) };
    match sets.resize(new, new.spec.replicas.saturating_add(room).min(spec.replicas)) {
        Some(write) => Step::Scale(vec![write]),
        None => Step::Scale(shrink_old(sets, new)),
    }
}

fn shrink_old(sets: &Sets<'_>, new: &ReplicaSet) -> Vec<Write> {
    if sets.active().any(may_overstate) {
        return Vec::new();
    }
    let fewest = sets.deployment.spec.fewest_available();
    // Unavailable old pods go first, since they would block the rollout. Enough stay that the minimum can be met
    // if they recover and the new ones never start.
    let mut spare = sets.total(|set| set.spec.replicas) - (new.spec.replicas - available(new)) - fewest;
    let mut spare_available = sets.total(available) - fewest;
    let shrink = |set: &&ReplicaSet| {
        let size = set.spec.replicas - take(&mut spare, set.spec.replicas - available(set));
        sets.resize(set, size - take(&mut spare_available, size))
    };
    sets.old.iter().filter_map(shrink).collect()
}

/// A status that trails a scale-down still counts the pods that are about to go.
fn available(set: &ReplicaSet) -> i32 {
    set.status.available_replicas.min(set.spec.replicas)
}

/// Two changes that its status has not seen may be a scale-down and a scale-up, which [`available`] would miss.
fn may_overstate(set: &ReplicaSet) -> bool {
    set.status.available_replicas > 0 && set.meta.generation - set.status.observed_generation > 1
}

fn take(budget: &mut i32, most: i32) -> i32 {
    let taken = most.min(*budget).max(0);
    *budget -= taken;
    taken
}
