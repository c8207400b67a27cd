//! Gives each of a StatefulSet's ordinals one pod and its claims, and replaces the pods in order.

mod claims;
mod members;
mod pods;
mod scaling;
#[cfg(test)]
mod tests;
mod view;

use std::ops::ControlFlow;

use bulkhead_runtime::{Change, Controller, Keys, Outcome, Plan, Scope, View, World, Write};

use self::members::Members;
use self::pods::Blueprints;
pub use self::view::StatefulSet;
use self::view::{Status, split_ordinal};
use crate::common::adoption::{self, wake_claimants};
use crate::common::revisions::{self, History, with_history};
use crate::views::pod::next_available;
use crate::views::{Claim, Pod};

pub fn controller() -> Controller {
    with_history::<StatefulSet>(Controller::new("statefulset-controller", Scope::Namespace, reconcile))
        .reconciles::<StatefulSet>()
        .watches::<Pod>(wake_for_pod)
        .watches::<Claim>(wake_for_claim)
        .may(&["create", "delete", "patch"], Pod::KIND)
        .may_on(&["update"], Pod::KIND, "finalizers")
        .may(&["create", "patch"], Claim::KIND)
}

fn wake_for_pod(change: &Change<'_, Pod>, world: &World<'_>, keys: &mut Keys) {
    wake_claimants::<StatefulSet, Pod>(change, world, keys);
    // Whoever owned it, its name is free now.
    let gone = change.old.filter(|_| change.new.is_none());
    keys.add_all(gone.and_then(|pod| world.get::<StatefulSet>(split_ordinal(&pod.meta.name)?.0)));
}

fn wake_for_claim(change: &Change<'_, Claim>, world: &World<'_>, keys: &mut Keys) {
    if change.alters(|claim| (&claim.meta.uid, &claim.meta.owners))
        && let Some((stem, _)) = change.sides().find_map(|claim| split_ordinal(&claim.meta.name))
    {
        keys.add_all(world.indexed::<StatefulSet>(StatefulSet::with_claims(stem)));
    }
}

fn reconcile(name: &str, world: &World<'_>) -> Outcome {
    let Some(set) = world.get::<StatefulSet>(name) else { return Ok(Plan::new()) };
    let is_named_for_it = |pod: &Pod| set.ordinal_of(&pod.meta.name).is_some();
    let claim = adoption::Claim::narrowed(world, set, |_| true, is_named_for_it)?;
    if let Some(plan) = claim.settle(set) {
        return Ok(plan);
    }
    let members = Members::new(set, &claim.owned, world.now());
    let mut plan = Plan::new();
    plan.wake_at(next_available(&claim.owned, set.spec.min_ready_seconds, world.now()));
    if set.meta.is_deleting() {
        // Its revisions are being collected or orphaned, and must not be made again.
        let status = members.status(&set.status.current_revision, &set.status.update_revision);
        plan.write(Write::status(set, &set.status, &status));
        return Ok(plan);
    }

    let History { latest, older } = match History::of(set, world)? {
        ControlFlow::Continue(history) => history,
        ControlFlow::Break(plan) => return Ok(plan),
    };
    let current = older.iter().find(|revision| revision.meta.name == set.status.current_revision);
    let current = current.copied().unwrap_or(latest);
    let status = members.status(&current.meta.name, &latest.meta.name);
    let mut report = Write::status(set, &set.status, &status);
    // Only the status knows the revision of the pods below a partition, so that is stored before any is made.
    if (&status.current_revision, &status.update_revision)
        != (&set.status.current_revision, &set.status.update_revision)
    {
        plan.write(report.take());
    }

    let blueprints = Blueprints::new(set, current, latest, status.current_replicas);
    let is_busy = scaling::advance(&members, &blueprints, world, &mut plan)?;
    let may_wait = is_busy || !is_news(set, &status);
    plan.write(report.clone().map(|write| write.coalesce_if(may_wait)));
    plan.on_failure(move |_| report.clone().into());

    let in_use = members.revisions();
    let mut unused = older;
    unused.retain(|old| old.meta.name != current.meta.name && !in_use.contains(old.meta.name.as_str()));
    let limit = set.spec.revision_history_limit.and_then(|limit| usize::try_from(limit).ok());
    unused.truncate(limit.map_or(0, |limit| unused.len().saturating_sub(limit)));
    revisions::prune(unused, &mut plan);
    Ok(plan)
}

/// Whether somebody may be waiting for this status: the set is whole, or has lost a pod.
fn is_news(set: &StatefulSet, status: &Status) -> bool {
    status.available_replicas == set.spec.replicas
        || status.available_replicas < set.status.available_replicas
}
