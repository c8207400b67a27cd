//! Tells the apiserver how many of a budget's pods may be evicted, and tidies up after disruptions that never came.

mod budget;
mod owners;
mod pods;
#[cfg(test)]
mod tests;
mod views;

use bulkhead_runtime::{Change, Controller, Keys, Outcome, Scope, View, World};
use bulkhead_views::Pod;

use self::owners::Workload;
use self::views::Budget;
use crate::deployment::Deployment;
use crate::replicas::{ReplicaSet, ReplicationController};
use crate::statefulset::StatefulSet;

/// Keys are budgets' names, or pods' names behind one of these.
const TARGETED: &str = "targeted/";
const SHARED: &str = "shared/";

pub fn disruption_budgets() -> Controller {
    Controller::new("disruption-controller", Scope::Namespace, reconcile)
        .event_source("controllermanager")
        .uses_discovery()
        .reconciles::<Budget>()
        .explains(budget::explain)
        .seeded_by::<Pod>(wake_targeted)
        .watches_if::<Pod>(alters_counts, wake_budgets)
        .watches_if::<Deployment>(alters_scale, wake_by_owner)
        .watches_if::<ReplicaSet>(alters_scale, wake_by_owner)
        .watches_if::<ReplicationController>(alters_scale, wake_by_owner)
        .watches_if::<StatefulSet>(alters_scale, wake_by_owner)
        .may_on(&["patch"], Budget::KIND, "status")
        .may_on(&["patch"], Pod::KIND, "status")
}

fn reconcile(key: &str, world: &World<'_>) -> Outcome {
    match (key.strip_prefix(TARGETED), key.strip_prefix(SHARED)) {
        (Some(pod), _) => pods::reset_stale_target(pod, world),
        (_, Some(pod)) => Ok(pods::warn_of_overlap(pod, world)),
        _ => budget::reconcile(key, world),
    }
}

fn wake_targeted(change: &Change<'_, Pod>, _: &World<'_>, keys: &mut Keys) {
    if let Some(pod) = change.new.filter(|pod| pods::target_lapses_at(pod).is_some()) {
        keys.add(&format!("{TARGETED}{}", pod.meta.name));
    }
}

fn alters_counts(change: &Change<'_, Pod>) -> bool {
    change.alters(|pod| {
        (&pod.meta.uid, &pod.meta.labels, &pod.meta.owners, pod.meta.is_deleting(), pod.is_ready())
    })
}

fn wake_budgets(change: &Change<'_, Pod>, world: &World<'_>, keys: &mut Keys) {
    for pod in change.sides() {
        let budgets = world.selecting::<Budget>(&pod.meta.labels);
        if budgets.len() > 1 {
            keys.add(&format!("{SHARED}{}", pod.meta.name));
        }
        keys.add_all(budgets);
    }
}

fn alters_scale<T: Workload>(change: &Change<'_, T>) -> bool {
    change.alters(|owner| (&owner.meta().uid, &owner.meta().owners, owner.replicas()))
}

/// A budget must tighten when its owner grows, even if a quota keeps the new pods from coming.
fn wake_by_owner<T: Workload>(change: &Change<'_, T>, world: &World<'_>, keys: &mut Keys) {
    for owner in change.sides().map(View::meta) {
        let sets = world.owned_by::<ReplicaSet>(&owner.uid).into_iter().map(View::meta);
        let mut pods: Vec<&Pod> =
            sets.chain([owner]).flat_map(|parent| world.owned_by(&parent.uid)).collect();
        pods.dedup_by_key(|pod| &pod.meta.labels);
        pods.iter().for_each(|pod| keys.add_all(world.selecting::<Budget>(&pod.meta.labels)));
    }
}
