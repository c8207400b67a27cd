//! The condition `Unused`, whose time says since when no pod has named a claim.

use bulkhead_runtime::{Change, Feature, Keys, World, Write};
use bulkhead_views::conditions::Condition;
use bulkhead_views::{Claim, Pod};
use serde_json::json;

const UNUSED: &str = "Unused";

pub fn wake(change: &Change<'_, Pod>, world: &World<'_>, keys: &mut Keys) {
    if world.has(Feature::UnusedClaims) && change.alters(|pod| (&pod.meta.uid, pod.is_finished())) {
        change.sides().flat_map(Pod::claims).for_each(|claim| keys.add(&claim));
    }
}

pub fn report(claim: &Claim, world: &World<'_>) -> Option<Write> {
    if !world.has(Feature::UnusedClaims) || claim.meta.is_deleting() || !claim.is_bound() {
        return None;
    }
    let uses = |pod: &&Pod| {
        let mut volumes = pod.spec.volumes.iter().filter(|it| it.claim_name(&pod.meta) == claim.meta.name);
        !pod.is_finished() && volumes.any(|it| it.claim.is_some() || claim.meta.is_controlled_by(&pod.meta))
    };
    let is_unused = !world.indexed::<Pod>(Pod::with_claim(&claim.meta.name)).iter().any(uses);
    if claim.status.conditions.get(UNUSED).is_some_and(|stored| stored.is_true() == is_unused) {
        return None;
    }
    let (reason, message) = match is_unused {
        true => ("NoPodsUsingPVC", "No pods are currently referencing this PVC"),
        false => ("PodUsingPVC", "A pod is currently referencing this PVC"),
    };
    let condition = Condition::new(UNUSED, is_unused, reason, message, world.now());
    let write =
        Write::strategic_patch(claim, json!({"status": {"conditions": [condition]}})).subresource("status");
    if is_unused {
        // Clean-up scripts delete by it.
        world.insist_on_fresh_lists();
        return Some(write.destructive());
    }
    Some(write)
}
