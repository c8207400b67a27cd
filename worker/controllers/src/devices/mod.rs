//! ResourceClaims: making them from templates for pods, and taking them back from pods that are done.

mod making;
mod releasing;
pub mod taints;
#[cfg(test)]
mod tests;
mod view;

use bulkhead_runtime::{Change, Controller, Keys, Scope, View, World};
use bulkhead_views::Pod;

use self::view::ResourceClaim;

const NAME: &str = "resourceclaim-controller";

pub fn controllers() -> Vec<Controller> {
    let by_pod = Controller::new(NAME, Scope::Namespace, making::reconcile)
        .seeded_by::<Pod>(|change, _, keys| {
            keys.add_all(change.new.filter(|pod| !pod.spec.resource_claims.is_empty()))
        })
        .watches::<ResourceClaim>(wake_pods)
        .may(&["create"], ResourceClaim::KIND)
        .may_on(&["patch"], Pod::KIND, "status")
        .may_on(&["update"], Pod::KIND, "finalizers");
    let by_claim = Controller::new(NAME, Scope::Namespace, releasing::reconcile)
        .reconciles::<ResourceClaim>()
        .watches_if::<Pod>(
            // A pod that asks for an extended resource may hold a claim that it does not name.
            |change| {
                change.sides().any(|pod| !pod.spec.resource_claims.is_empty())
                    || (change.old.is_some() && change.alters(|pod| (&pod.meta.uid, view::is_done(pod))))
            },
            wake_claims,
        )
        .may(&["delete", "patch"], ResourceClaim::KIND);
    let finish = |part: Controller| {
        // From Kubernetes 1.36, changing a claim's allocation or consumers takes this too.
        let part = part.may_on(&["patch", "update"], ResourceClaim::KIND, "binding");
        part.account("resource-claim-controller").event_source("resource_claim").may_on(
            &["patch"],
            ResourceClaim::KIND,
            "status",
        )
    };
    [by_pod, by_claim].map(finish).into()
}

fn wake_pods(change: &Change<'_, ResourceClaim>, world: &World<'_>, keys: &mut Keys) {
    for claim in change.sides().take(1) {
        keys.add_all(world.indexed::<Pod>(Pod::with_resource_claim(&claim.meta.name)));
        claim.meta.controller().iter().for_each(|owner| keys.add(&owner.name));
    }
}

fn wake_claims(change: &Change<'_, Pod>, world: &World<'_>, keys: &mut Keys) {
    for pod in change.sides() {
        pod.resource_claims().for_each(|claim| keys.add(claim));
        keys.add_all(world.owned_by::<ResourceClaim>(&pod.meta.uid));
        keys.add_all(world.indexed::<ResourceClaim>(ResourceClaim::reserved_for(&pod.meta.uid)));
    }
}
