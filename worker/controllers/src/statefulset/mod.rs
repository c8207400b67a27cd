//! Gives each of a StatefulSet's ordinals one pod and its claims, and replaces the pods in order.

mod claims;
mod members;
mod pods;
mod reasons;
mod retention;
mod scaling;
#[cfg(test)]
mod tests;
mod view;

use std::ops::ControlFlow;

use bulkhead_runtime::{Change, Controller, Keys, Outcome, Plan, Scope, View, World, Write};
use bulkhead_views::pod::next_available;
use bulkhead_views::{Claim, Pod};

use self::members::Members;
use self::pods::Blueprints;
use self::retention::Retention;
pub use self::view::StatefulSet;
use self::view::{Status, split_ordinal};
use crate::common::adoption::{self, wake_claimants};
use crate::common::revisions::{self, History, Revision, as_label, with_history};
use crate::common::unknown;

pub fn controller() -> Controller {
    with_history::<StatefulSet>(Controller::new("statefulset-controller", Scope::Namespace, reconcile))
        .reconciles::<StatefulSet>()
        .explains(reasons::explain)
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
    if let Some(field) = set.unknown_field() {
        return Ok(unknown::leave_alone(set, field));
    }
    let is_named_for_it = |pod: &Pod| set.ordinal_of(&pod.meta.name).is_some();
    let claim = adoption::Claim::narrowed(world, set, |_| true, is_named_for_it)?;
    let members = Members::new(set, &claim.owned, world.now());
    let retention = Retention::new(&members, world);
    let history = match claim.settle(set) {
        Some(plan) => ControlFlow::Break(plan),
        // Its revisions are being collected or orphaned, and must not be made again.
        None if set.meta.is_deleting() => {
            let status = members.status(&set.status.current_revision, &set.status.update_revision);
            ControlFlow::Break(Write::status(set, &set.status, &status).into())
        }
        None => History::of(set, world)?,
    };
    let mut plan = match history {
        ControlFlow::Continue(history) => run(&members, history, retention, world)?,
        ControlFlow::Break(mut plan) => {
            retention.add_to(&mut plan, world)?;
            plan
        }
    };
    plan.wake_at(next_available(&claim.owned, set.spec.min_ready_seconds, world.now()));
    Ok(plan)
}

fn run<'a>(
    members: &Members<'a>,
    history: History<'a>,
    retention: Retention<'a>,
    world: &World<'a>,
) -> Outcome {
    let (set, History { latest, older }) = (members.set, history);
    let current = older.iter().find(|revision| revision.meta.name == set.status.current_revision);
    let current = current.copied().unwrap_or(latest);
    let status = members.status(&current.meta.name, &latest.meta.name);
    let report = Write::status(set, &set.status, &status);
    let are_revisions_stored = (&status.current_revision, &status.update_revision)
        == (&set.status.current_revision, &set.status.update_revision);

    let mut plan = if are_revisions_stored {
        let blueprints = Blueprints::new(set, current, latest, status.current_replicas);
        let mut plan = scaling::advance(members, &blueprints, retention, world)?;
        let may_wait = plan.has_writes() || !is_news(set, &status);
        plan.regardless();
        plan.write(report.map(|write| write.coalesce_if(may_wait)));
        plan
    } else {
        // Only the status knows the revision of the pods below a partition, so that is stored before any is made.
        let mut plan = Plan::from(report);
        retention.add_to(&mut plan, world)?;
        plan
    };
    plan.regardless();
    revisions::prune(beyond_limit(members, current, older), &mut plan);
    Ok(plan)
}

/// The oldest revisions that nothing uses, for which the history has no room.
fn beyond_limit<'a>(
    members: &Members<'_>,
    current: &Revision,
    mut older: Vec<&'a Revision>,
) -> Vec<&'a Revision> {
    let in_use = members.revisions();
    older.retain(|old| {
        old.meta.name != current.meta.name && !in_use.contains(as_label(&old.meta.name).as_str())
    });
    let limit = members.set.spec.revision_history_limit.and_then(|limit| usize::try_from(limit).ok());
    older.truncate(limit.map_or(0, |limit| older.len().saturating_sub(limit)));
    older
}

/// Whether somebody may be waiting for this status: the set is whole, or has lost a pod.
fn is_news(set: &StatefulSet, status: &Status) -> bool {
    status.available_replicas == set.spec.replicas
        || status.available_replicas < set.status.available_replicas
}
