//! Keeps one pod of a DaemonSet on every node that suits it.
//!
//! A set is one key, so that its rollout has one budget. Changes to nodes and pods wake it with the node's name as
//! a hint, and only those nodes are surveyed again: see [`ledger`].

mod backoff;
mod daemon;
mod history;
mod ledger;
mod memory;
mod site;
mod steps;
#[cfg(test)]
mod tests;
mod view;

use std::ops::ControlFlow;

use bulkhead_runtime::{Change, Controller, Keys, Outcome, Plan, Reason, Scope, View, World, Write};
use bulkhead_views::{Node, Pod};

use self::daemon::Daemon;
use self::ledger::{Fact, Ledger};
use self::memory::Memory;
use self::steps::Steps;
use self::view::{DaemonSet, Status};
use crate::common::adoption::{Claim, controller_of, wake_claimants};
use crate::common::revisions::{History, with_history};
use crate::common::unknown;
use crate::common::waiting;

pub fn controller() -> Controller {
    with_history::<DaemonSet>(Controller::with_state("daemonset-controller", Scope::Namespace, reconcile))
        .account("daemon-set-controller")
        .seeded_by::<DaemonSet>(wake_for_set)
        .explains(explain)
        .watches::<Pod>(wake_for_pod)
        .watches_if::<Node>(
            |change| change.alters(|node| (&node.meta.labels, &node.spec.taints)),
            wake_for_node,
        )
        .may(&["create", "delete", "patch"], Pod::KIND)
}

fn wake_for_set(change: &Change<'_, DaemonSet>, _: &World<'_>, keys: &mut Keys) {
    match (change.old, change.new) {
        // The ledger knows which spec it was made for.
        (Some(_), Some(set)) => keys.add_with_hint(&set.meta.name, None),
        _ => keys.add_all(change.sides()),
    }
}

fn wake_for_node(change: &Change<'_, Node>, world: &World<'_>, keys: &mut Keys) {
    let node = change.sides().next().map(|node| node.meta.name.as_str());
    world.all::<DaemonSet>().iter().for_each(|set| keys.add_with_hint(&set.meta.name, node));
}

fn wake_for_pod(change: &Change<'_, Pod>, world: &World<'_>, keys: &mut Keys) {
    let set_of = |pod: &Pod| controller_of::<DaemonSet>(&pod.meta, world);
    for (pod, set) in change.sides().filter_map(|pod| Some((pod, set_of(pod)?))) {
        keys.add_with_hint(&set.meta.name, pod.target_node());
    }
    // Adopting and releasing are rare, and take a look at all pods.
    let has_strayed = |pod: &Pod| set_of(pod).is_some_and(|set| !set.spec.selector.matches(&pod.meta.labels));
    if change.new.is_some_and(|pod| pod.meta.controller().is_none() || has_strayed(pod)) {
        wake_claimants::<DaemonSet, Pod>(change, world, keys);
    }
}

fn reconcile(name: &str, world: &World<'_>, state: &mut Option<Memory>) -> Outcome {
    // Taken out, so that a panic leaves nothing half updated.
    let mut memory = state.take().unwrap_or_default();
    let Some(set) = world.get::<DaemonSet>(name).filter(|set| !set.meta.is_deleting()) else {
        return Ok(Plan::new());
    };
    if let Some(field) = set.unknown_field() {
        return Ok(unknown::leave_alone(set, field));
    }
    let outcome = plan_for(set, &mut memory, world);
    *state = Some(memory);
    outcome
}

fn explain(set: &DaemonSet, world: &World<'_>) {
    let (pods, wanted) = (world.owned_by::<Pod>(&set.meta.uid), set.status.desired_number_scheduled);
    world.explain(|| waiting::unavailable(set, &pods, wanted, set.spec.min_ready_seconds, world.now()));
    world.explain(|| (wanted == 0).then(|| Reason::note(set, "NoNodes", "suits no node")));
    let outdated = wanted - set.status.updated_number_scheduled;
    let text = format!("leaves {outdated} pods outdated until they are deleted, by its update strategy");
    world.explain(|| (outdated > 0 && !set.rolls()).then(|| Reason::note(set, "Outdated", text)));
}

fn plan_for(set: &DaemonSet, memory: &mut Memory, world: &World<'_>) -> Outcome {
    let history = match History::of(set, world)? {
        ControlFlow::Continue(history) => history,
        ControlFlow::Break(plan) => {
            memory.doubt();
            return Ok(plan);
        }
    };
    let daemon = Daemon::new(set, &history);
    if world.hints().is_some() && memory.is_valid_for(&daemon) {
        memory.survey_changed(&daemon, world);
    } else {
        memory.doubt();
        let claim = Claim::<Pod>::new(world, set, |_| true)?;
        if let Some(plan) = claim.settle(set) {
            return Ok(plan);
        }
        memory.survey_all(&daemon, &claim.owned, world);
    }

    let steps = steps::next(&daemon, memory, world)?;
    let mut plan = carry_out(steps, set, &status_of(set, &memory.ledger));
    plan.wake_at(memory.ledger.next_change());
    history::tidy(set, &history, &memory.ledger, world, &mut plan);
    Ok(plan)
}

fn carry_out(Steps { creations, deletions, findings }: Steps, set: &DaemonSet, status: &Status) -> Plan {
    let mut plan = Plan::new();
    plan.slow_start(creations);
    // Refused creations must not keep deletions from making room for them.
    plan.regardless();
    plan.in_parallel(deletions);
    findings.into_iter().for_each(|event| plan.event(event));

    let is_final = !plan.has_writes()
        && [status.number_available, status.updated_number_scheduled] == [status.desired_number_scheduled; 2];
    let report = Write::status(set, &set.status, status);
    plan.regardless();
    plan.write(report.map(|write| write.coalesce_if(!is_final)));
    plan
}

fn status_of(set: &DaemonSet, ledger: &Ledger) -> Status {
    Status {
        observed_generation: set.meta.generation,
        desired_number_scheduled: ledger.count(&Fact::Desired),
        current_number_scheduled: ledger.count(&Fact::Scheduled),
        updated_number_scheduled: ledger.count(&Fact::Updated),
        number_misscheduled: ledger.count(&Fact::Misscheduled),
        number_ready: ledger.count(&Fact::Ready),
        number_available: ledger.count(&Fact::Available),
        number_unavailable: ledger.count(&Fact::Desired) - ledger.count(&Fact::Available),
        collision_count: set.status.collision_count,
    }
}
