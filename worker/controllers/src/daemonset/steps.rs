//! Chooses the pods to create and delete: first each node's own chores, and when there are none, the rollout.

use bulkhead_runtime::{Event, Halt, World, Write};
use bulkhead_views::pod::Phase;
use bulkhead_views::{Node, Pod};

use super::daemon::{Daemon, Fit};
use super::ledger::Fact;
use super::memory::Memory;
use super::site::Site;
use crate::common::pod_writes;

#[derive(Default)]
pub struct Steps {
    pub creations: Vec<Write>,
    pub deletions: Vec<Write>,
    /// To be recorded once the deletions have succeeded.
    pub findings: Vec<Event>,
}

pub fn next(daemon: &Daemon<'_>, memory: &mut Memory, world: &World<'_>) -> Result<Steps, Halt> {
    match memory.ledger.count(&Fact::HasChores) {
        0 if daemon.set.rolls() => Ok(roll(daemon, memory, world)),
        _ => do_chores(daemon, memory, world),
    }
}

fn do_chores(daemon: &Daemon<'_>, memory: &mut Memory, world: &World<'_>) -> Result<Steps, Halt> {
    let mut sites = memory.take(&Fact::HasChores, i32::MAX, daemon, world);
    // Each try starts elsewhere, so that a refusal for one node does not stop all that follow it.
    let first = world.now().subsec_microsecond().unsigned_abs() as usize % sites.len().max(1);
    sites.rotate_left(first);
    let confirmations: Vec<_> = sites.iter().map(|site| is_confirmed(site, daemon, world)).collect();
    let mut steps = Steps::default();
    for (site, is_confirmed) in sites.iter().zip(confirmations) {
        if !is_confirmed? {
            continue;
        }
        steps.creations.extend(site.needs_pod.then(|| daemon.create_on(&site.node)));
        for pod in &site.unwanted {
            steps.deletions.push(pod_writes::delete(daemon.set, pod));
            if matches!(site.fit, Fit::Suited | Fit::Closed) {
                steps.findings.extend(finding(daemon, pod, &site.node));
                if pod.status.phase == Phase::Failed {
                    memory.backoff.strike(&site.node, pod, world.now());
                }
            }
        }
    }
    Ok(steps)
}

/// A pod is not deleted for what only the cache says of its node: whoever made the pod may have known better.
fn is_confirmed(site: &Site<'_>, daemon: &Daemon<'_>, world: &World<'_>) -> Result<bool, Halt> {
    Ok(matches!(site.fit, Fit::Suited | Fit::Closed)
        || daemon.fit(world.live::<Node>(&site.node)?.as_ref()) == site.fit)
}

fn finding(daemon: &Daemon<'_>, pod: &Pod, node: &str) -> Option<Event> {
    let (namespace, name) = (&pod.meta.namespace, &pod.meta.name);
    let found = |state, verb| {
        format!("Found {state} daemon pod {namespace}/{name} on node {node}, will try to {verb} it")
    };
    match pod.status.phase {
        Phase::Failed => Some(Event::warning(daemon.set, "FailedDaemonPod", found("failed", "kill"))),
        Phase::Succeeded => {
            Some(Event::normal(daemon.set, "SucceededDaemonPod", found("succeeded", "delete")))
        }
        _ => None,
    }
}

/// Outdated pods that are down are replaced at once, and the others as the budget allows.
fn roll(daemon: &Daemon<'_>, memory: &mut Memory, world: &World<'_>) -> Steps {
    let (set, ledger) = (daemon.set, &memory.ledger);
    let desired = ledger.count(&Fact::Desired);
    let budget = match set.surges() {
        true => set.max_surge(desired) - ledger.count(&Fact::Surging),
        false => set.max_unavailable(desired) - ledger.count(&Fact::Disrupted),
    };
    // A surge promises full availability, so a stranded pod goes only when enough others serve.
    let spare = ledger.count(&Fact::Serving) - desired;
    let mut steps = Steps::default();
    for (fact, limit) in
        [(Fact::OutdatedAndDown, i32::MAX), (Fact::Outdated, budget), (Fact::Stranded, spare)]
    {
        for site in memory.take(&fact, limit, daemon, world) {
            match set.surges() && site.fit == Fit::Suited {
                true => steps.creations.push(daemon.create_on(&site.node)),
                false => steps.deletions.extend(site.outdated.map(|pod| pod_writes::delete(set, pod))),
            }
        }
    }
    steps
}
