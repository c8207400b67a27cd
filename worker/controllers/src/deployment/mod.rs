//! Rolls a Deployment's template out through ReplicaSets, one per revision.
//!
//! A pass either changes the sets' sizes or reports on them. Its writes wake the next pass.

mod annotations;
mod conditions;
mod creation;
mod fingerprint;
mod reasons;
mod recreate;
mod rollback;
mod rolling;
mod scaling;
mod sets;
mod status;
mod step;
#[cfg(test)]
mod tests;
mod view;

use bulkhead_runtime::{Controller, Outcome, Plan, Scope, View, World};
use bulkhead_views::Pod;

use self::step::Step;
use crate::common::adoption::{Claim, wake_claimants};
use crate::common::unknown;
use crate::replicas::ReplicaSet;
use sets::Sets;
pub use view::Deployment;

pub fn controller() -> Controller {
    Controller::new("deployment-controller", Scope::Namespace, reconcile)
        .reconciles::<Deployment>()
        .explains(reasons::explain)
        .watches::<ReplicaSet>(wake_claimants::<Deployment, ReplicaSet>)
        .watches::<Pod>(recreate::wake_waiting)
        .may(&["create", "delete", "patch"], ReplicaSet::KIND)
        .may(&["patch"], Deployment::KIND)
        .may_on(&["patch"], Deployment::KIND, "status")
        .may_on(&["update"], Deployment::KIND, "finalizers")
}

fn reconcile(name: &str, world: &World<'_>) -> Outcome {
    let Some(deployment) = world.get::<Deployment>(name) else { return Ok(Plan::new()) };
    if let Some(field) = deployment.unknown_field() {
        return Ok(unknown::leave_alone(deployment, field));
    }
    let claim = Claim::<ReplicaSet>::new(world, deployment, |_| true)?;
    if let Some(plan) = claim.settle(deployment) {
        return Ok(plan);
    }
    let sets = Sets::new(deployment, claim.owned);
    let mut plan = Plan::new();
    if deployment.meta.is_deleting() {
        status::report(&sets, world.now(), &mut plan);
        return Ok(plan);
    }
    if let Some(write) = creation::accept_altered(&sets) {
        return Ok(write.into());
    }
    plan.write(sets.refresh_new());
    if !deployment.spec.paused
        && let Some(write) = rollback::answer(&sets)
    {
        plan.write(write);
        return Ok(plan);
    }
    // A rollback that waits for the end of a pause needs its revision.
    let is_at_rest = deployment.spec.paused && !deployment.meta.annotations.has(annotations::ROLLBACK_TO);
    let may_prune = match next_step(&sets, world) {
        Step::Create(size) => return Ok(creation::create(&sets, size, world)),
        Step::Scale(writes) if !writes.is_empty() => {
            writes.into_iter().for_each(|write| plan.write(write));
            // With no active set, it is one from the history that is being scaled up.
            is_at_rest && sets.active().next().is_some()
        }
        Step::Scale(_) => {
            let is_complete = status::report(&sets, world.now(), &mut plan);
            if deployment.spec.paused { is_at_rest } else { is_complete }
        }
    };
    if may_prune {
        plan.regardless();
        plan.in_parallel(sets.prune());
    }
    Ok(plan)
}

fn next_step(sets: &Sets<'_>, world: &World<'_>) -> Step {
    let spec = &sets.deployment.spec;
    let writes = if spec.paused || scaling::is_due(sets) { scaling::scale(sets) } else { Vec::new() };
    if spec.paused || !writes.is_empty() {
        Step::Scale(writes)
    } else if spec.is_rolling() {
        rolling::next_step(sets)
    } else {
        recreate::next_step(sets, world)
    }
}
