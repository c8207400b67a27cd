//! A budget's status. The apiserver spends `disruptionsAllowed` under the same resourceVersion that our writes
//! carry, so a count that misses an eviction is never stored.

use std::collections::BTreeMap;

use bulkhead_runtime::{Event, Halt, Meta, Name, Outcome, Plan, Reason, Target, World, Write};
use bulkhead_views::Pod;
use bulkhead_views::conditions::Condition;
use jiff::{SignedDuration, Timestamp};

use super::owners::{Failure, expected_pods};
use super::views::{Budget, Status};
use crate::common::int_or_percent::IntOrPercent;
use crate::common::{count, selector_text};

const DISRUPTION_ALLOWED: &str = "DisruptionAllowed";

/// A pod that still stands this long after its eviction was granted counts as healthy again.
const DELETION_TIMEOUT: SignedDuration = SignedDuration::from_mins(2);

struct Demand {
    expected: i32,
    healthy: i32,
    counts_owners: bool,
}

pub fn reconcile(name: &str, world: &World<'_>) -> Outcome {
    let Some(budget) = world.get::<Budget>(name) else { return Ok(Plan::new()) };
    let (selector, now) = (budget.spec.selector.as_ref(), world.now());
    if let Some(Err(cause)) = selector.map(selector_text::check) {
        let event = Event::warning(budget, "NoPods", format!("Failed to get pods: {cause}"));
        return Ok(fail_safe(budget, &budget.status, &cause.to_string(), now)
            .map(|write| write.announce(event))
            .into());
    }
    // Merely failing would leave the evictions that an earlier count allowed.
    let is_selected = |pod: &&Meta| selector.is_some_and(|selector| selector.matches(&pod.labels));
    let unreadable = world.unreadable::<Pod>().into_iter().find(is_selected);
    let pods: Vec<&Pod> = selector.map(|selector| world.selected(selector)).unwrap_or_default();
    let uncounted = |cause: &str| {
        let message = format!("Failed to calculate the number of expected pods: {cause}");
        let event = Event::warning(budget, "CalculateExpectedPodCountFailed", message);
        Plan::from(fail_safe(budget, &budget.status, cause, now).map(|write| write.announce(event)))
    };
    let demand = match unreadable {
        Some(pod) => Err(Halt::Failed(format!("pod {:?} cannot be decoded", pod.name)).into()),
        None => demand(budget, &pods, world),
    };
    match demand {
        Ok(demand) => Ok(report(budget, &pods, &demand, now)),
        Err(Failure::Halted(Halt::Asked)) => Err(Halt::Asked),
        Err(Failure::Standing(cause)) => Ok(uncounted(&cause)),
        Err(Failure::Halted(Halt::Failed(cause))) => {
            let mut plan = uncounted(&cause);
            plan.fail_afterwards(cause);
            Ok(plan)
        }
    }
}

/// From the stored status, which is what the apiserver goes by.
pub fn explain(budget: &Budget, world: &World<'_>) {
    let Status {
        disruptions_allowed: allowed,
        current_healthy,
        desired_healthy,
        expected_pods,
        conditions,
        ..
    } = &budget.status;
    let counts =
        format!("{current_healthy} of its {expected_pods} pods are healthy, and {desired_healthy} must be");
    let pods = budget.spec.selector.iter().flat_map(|selector| world.selected::<Pod>(selector));
    let none = |why: &str| Reason::cause(budget, "NoDisruptions", format!("allows 0 disruptions: {why}"));
    world.explain(|| match conditions.get(DISRUPTION_ALLOWED).filter(|it| it.reason == "SyncFailed") {
        Some(failure) => none(&failure.message),
        None if *expected_pods == 0 => Reason::note(budget, "NoPods", "covers no pods"),
        None if *allowed == 0 => {
            none(&counts).awaiting(pods.filter(|pod| !pod.is_ready() && !pod.is_finished()))
        }
        None => Reason::note(budget, "Allows", format!("allows {allowed} disruptions: {counts}")),
    });
}

fn demand(budget: &Budget, pods: &[&Pod], world: &World<'_>) -> Result<Demand, Failure> {
    let share_of_expected = |amount: &IntOrPercent| {
        let expected = expected_pods(pods, world)?;
        let share = amount.rounded_up(expected).map_err(|error| Failure::Standing(error.to_string()))?;
        Ok::<_, Failure>((expected, share))
    };
    Ok(match (&budget.spec.max_unavailable, &budget.spec.min_available) {
        (Some(most), _) => {
            let (expected, spare) = share_of_expected(most)?;
            Demand { expected, healthy: expected.saturating_sub(spare).max(0), counts_owners: true }
        }
        (_, Some(IntOrPercent::Int(least))) => {
            Demand { expected: count(pods), healthy: *least, counts_owners: false }
        }
        (_, Some(least)) => {
            let (expected, healthy) = share_of_expected(least)?;
            Demand { expected, healthy, counts_owners: true }
        }
        (None, None) => Demand { expected: 0, healthy: 0, counts_owners: false },
    })
}

fn report(budget: &Budget, pods: &[&Pod], demand: &Demand, now: Timestamp) -> Plan {
    let mut plan = Plan::new();
    let (disrupted_pods, lapsed) = pending_evictions(budget, pods, now);
    plan.wake_at(
        disrupted_pods.values().min().and_then(|granted| granted.checked_add(DELETION_TIMEOUT).ok()),
    );
    let is_healthy =
        |pod: &Pod| pod.is_ready() && !pod.meta.is_deleting() && !disrupted_pods.contains_key(&pod.meta.name);
    let healthy = count(pods.iter().filter(|pod| is_healthy(pod)));
    let allowed = if demand.expected > 0 { (healthy - demand.healthy).max(0) } else { 0 };
    let stored = &budget.status;
    let mut status = Status {
        observed_generation: budget.meta.generation,
        disrupted_pods,
        disruptions_allowed: allowed,
        current_healthy: healthy,
        desired_healthy: demand.healthy,
        expected_pods: demand.expected,
        conditions: stored.conditions.clone(),
    };
    set_condition(&mut status, if allowed > 0 { "SufficientPods" } else { "InsufficientPods" }, "", now);
    let Some(write) = Write::status(budget, stored, &status) else { return plan };

    // The apiserver also reads both health counts, to decide on evicting pods that are not ready.
    let is_mere_progress = allowed == 0
        && (stored.current_healthy..demand.healthy).contains(&healthy)
        && status == Status { current_healthy: healthy, ..stored.clone() };
    for pod in lapsed {
        let (namespace, name) = (&budget.meta.namespace, &budget.meta.name);
        let message = format!("Pod was expected by PDB {namespace}/{name} to be deleted but it wasn't");
        plan.event(Event::warning(pod, "NotDeleted", message).once());
    }
    plan.write(
        warning(budget, pods, demand).into_iter().fold(write.coalesce_if(is_mere_progress), Write::announce),
    );
    let (target, stored) = (Target::from(budget), stored.clone());
    plan.on_failure(move |error| fail_safe(&target, &stored, &error.to_string(), now).into());
    plan
}

/// The granted evictions whose pods still stand, and the pods for which it has been too long.
fn pending_evictions<'a>(
    budget: &Budget,
    pods: &[&'a Pod],
    now: Timestamp,
) -> (BTreeMap<Name, Timestamp>, Vec<&'a Pod>) {
    let (mut pending, mut lapsed) = (BTreeMap::new(), Vec::new());
    for pod in pods.iter().filter(|pod| !pod.meta.is_deleting()) {
        match budget.status.disrupted_pods.get(&pod.meta.name) {
            // A StatefulSet may have replaced the evicted pod between two passes.
            Some(granted) if *granted < pod.meta.created => {}
            Some(granted) if now.duration_since(*granted) >= DELETION_TIMEOUT => lapsed.push(*pod),
            granted => pending.extend(granted.map(|granted| (pod.meta.name.clone(), *granted))),
        }
    }
    (pending, lapsed)
}

fn warning(budget: &Budget, pods: &[&Pod], demand: &Demand) -> Option<Event> {
    if pods.is_empty() {
        return Some(Event::normal(budget, "NoPods", "No matching pods found"));
    }
    (demand.counts_owners && pods.iter().any(|pod| pod.meta.controller().is_none())).then(|| {
        let message = format!(
            "Pods selected by this PodDisruptionBudget (selector: {}) were found to be unmanaged. As a result, the \
             status of the PDB cannot be calculated correctly, which may result in undefined behavior. To account \
             for these pods please set \".spec.minAvailable\" field of the PDB to an integer value.",
            selector_text::quote(budget.spec.selector.as_ref())
        );
        Event::warning(budget, "UnmanagedPods", message)
    })
}

/// Allows no eviction, and leaves the counts as they were.
fn fail_safe(budget: impl Into<Target>, stored: &Status, cause: &str, now: Timestamp) -> Option<Write> {
    let mut status = Status { disruptions_allowed: 0, ..stored.clone() };
    set_condition(&mut status, "SyncFailed", cause, now);
    Write::status(budget, stored, &status)
}

fn set_condition(status: &mut Status, reason: &str, message: &str, now: Timestamp) {
    status.conditions.set(Condition {
        observed_generation: Some(status.observed_generation).filter(|generation| *generation > 0),
        ..Condition::new(DISRUPTION_ALLOWED, status.disruptions_allowed > 0, reason, message, now)
    });
}
