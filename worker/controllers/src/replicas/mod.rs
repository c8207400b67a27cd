//! Keeps a ReplicaSet's or a ReplicationController's pods at its replica count.

#[cfg(test)]
mod tests;
mod views;

use std::cmp::Ordering;

use bulkhead_runtime::{
    Change, Controller, Event, Feature, Outcome, Plan, Reason, Scope, Selector, Target, View, World, Write,
};
use bulkhead_views::Pod;
use bulkhead_views::conditions::Condition;
use bulkhead_views::pod::{Phase, next_available};
use jiff::{SignedDuration, Timestamp};

use crate::common::adoption::{Claim, wake_claimants};
use crate::common::pod_writes::{self, MOST_PER_PASS};
use crate::common::{count, removal_order, waiting};
pub use views::{ReplicaSet, ReplicationController};
use views::{Replicator, Status};

pub const REPLICA_FAILURE: &str = "ReplicaFailure";

/// How often a set's pods may all fail within [`FAILURE_MEMORY`] before replacements are delayed.
const FREE_FAILURES: usize = 5;
const FAILURE_MEMORY: SignedDuration = SignedDuration::from_mins(10);
const LONGEST_DELAY_SECONDS: i64 = 30;

pub fn replica_sets() -> Controller {
    controller::<ReplicaSet>("replicaset-controller")
}

pub fn replication_controllers() -> Controller {
    controller::<ReplicationController>("replicationcontroller-controller")
        .account("replication-controller")
        .event_source("replication-controller")
}

fn controller<S: Replicator>(name: &'static str) -> Controller {
    Controller::new(name, Scope::Namespace, reconcile::<S>)
        .reconciles::<S>()
        .explains::<S>(explain)
        .watches_if::<Pod>(alters_counts, wake_claimants::<S, Pod>)
        .may(&["create", "delete", "patch"], Pod::KIND)
        .may_on(&["patch"], S::KIND, "status")
        .may_on(&["update"], S::KIND, "finalizers")
}

/// A pass reads all of a set's pods, so it is not spent on one being scheduled or getting its address.
fn alters_counts(change: &Change<'_, Pod>) -> bool {
    change.alters(|pod| {
        let meta = &pod.meta;
        (
            &meta.uid,
            &meta.labels,
            &meta.owners,
            meta.is_deleting(),
            pod.is_finished(),
            pod.is_ready(),
            pod.ready_since(),
        )
    })
}

fn reconcile<S: Replicator>(name: &str, world: &World<'_>) -> Outcome {
    let Some(set) = world.get::<S>(name) else { return Ok(Plan::new()) };
    let claim = Claim::new(world, set, Pod::is_active)?;
    if let Some(plan) = claim.settle(set) {
        return Ok(plan);
    }
    let (pods, now) = (claim.owned, world.now());
    let mut plan = Plan::new();
    let found = status_of(set, &pods, world);
    let mut status = found.clone();
    plan.wake_at(next_available(&pods, set.spec().min_ready_seconds, now));

    let wanted = usize::try_from(set.spec().replicas).unwrap_or(0);
    let failure_reason = match pods.len().cmp(&wanted) {
        _ if set.meta().is_deleting() => None,
        Ordering::Less => add_pods(set, wanted - pods.len(), world, &mut plan).then_some("FailedCreate"),
        Ordering::Greater => {
            let kept = remove_pods(set, pods, wanted, world, &mut plan);
            // It is written only after the deletes, and a Deployment must not count on the pods that they took.
            status = status_of(set, &kept, world);
            Some("FailedDelete")
        }
        Ordering::Equal => None,
    };
    match failure_reason {
        Some(reason) => report_failure(set, found, reason, now, &mut plan),
        None => status.conditions.remove(REPLICA_FAILURE),
    }
    // A Deployment decides from these counts how many pods it may take down, so a loss is never held back.
    let is_news = status.available_replicas == set.spec().replicas
        || status.available_replicas < set.status().available_replicas;
    plan.write(Write::status(set, set.status(), &status).map(|write| write.coalesce_if(!is_news)));
    Ok(plan)
}

fn explain<S: Replicator>(set: &S, world: &World<'_>) {
    let (spec, pods) = (set.spec(), world.owned_by::<Pod>(&set.meta().uid));
    // All that is known of a refusal that another manager has met.
    let failure = set.status().conditions.get(REPLICA_FAILURE);
    world.explain(|| {
        failure.map(|it| Reason::symptom(set, "ReplicaFailure", format!("last failed with: {}", it.message)))
    });
    world.explain(|| waiting::unavailable(set, &pods, spec.replicas, spec.min_ready_seconds, world.now()));
    let going: Vec<_> = pods.into_iter().filter(|pod| pod.meta.is_deleting() && !pod.is_finished()).collect();
    let text = format!("has {} pods that have yet to stop", going.len());
    let is_draining = spec.replicas == 0 && !going.is_empty();
    world.explain(|| is_draining.then(|| Reason::symptom(set, "Terminating", text).awaiting(going)));
}

/// Returns whether the pods are created now.
fn add_pods<S: Replicator>(set: &S, missing: usize, world: &World<'_>, plan: &mut Plan) -> bool {
    if let Some(time) = replacements_wait_until(set, world).filter(|time| *time > world.now()) {
        world.explain(|| {
            Reason::cause(set, "BackOff", "has pods that keep failing, and replaces none").until(time)
        });
        plan.event(Event::warning(set, "BackOff", "Pods keep failing; delaying their replacements").once());
        plan.wake_at(time);
        return false;
    }
    let create = pod_writes::create(set, &set.spec().template, |_| {});
    plan.slow_start(std::iter::repeat_n(create, missing.min(MOST_PER_PASS)));
    true
}

/// Stock replaces a pod that a kubelet rejects at once and for ever, which fills etcd with failed pods. The delay
/// is counted from those pods, so a move does not reset it.
fn replacements_wait_until<S: Replicator>(set: &S, world: &World<'_>) -> Option<Timestamp> {
    let mut failed = world.owned_by::<Pod>(&set.meta().uid);
    failed.retain(|pod| {
        pod.status.phase == Phase::Failed
            && !pod.meta.is_deleting()
            && pod.meta.created > world.now() - FAILURE_MEMORY
    });
    let rounds = failed.len().checked_div(usize::try_from(set.spec().replicas).ok()?)?;
    let delay = (1 << rounds.checked_sub(FREE_FAILURES)?.min(16)).min(LONGEST_DELAY_SECONDS);
    failed.iter().map(|pod| pod.meta.created).max()?.checked_add(SignedDuration::from_secs(delay)).ok()
}

/// Returns the pods that stay.
fn remove_pods<'a, S: Replicator>(
    set: &S,
    mut pods: Vec<&'a Pod>,
    wanted: usize,
    world: &World<'_>,
    plan: &mut Plan,
) -> Vec<&'a Pod> {
    // The pods of every set of one Deployment count, so that a rollout thins out crowded nodes first.
    let siblings = set.meta().controller().map(|parent| world.owned_by::<S>(&parent.uid)).unwrap_or_default();
    let mut relatives: Vec<&Pod> =
        siblings.iter().flat_map(|sibling| world.owned_by(&sibling.meta().uid)).collect();
    relatives.retain(|pod| pod.is_active());
    removal_order::sort_for_scale_down(&mut pods, &relatives, world.now());
    let surplus = (pods.len() - wanted).min(MOST_PER_PASS);
    plan.in_parallel(pods.drain(..surplus).map(|pod| pod_writes::delete(set, pod)));
    pods
}

/// The first message stays, since later ones differ only in a pod's name and each write would wake the set again.
fn report_failure<S: Replicator>(
    set: &S,
    status: Status,
    reason: &'static str,
    now: Timestamp,
    plan: &mut Plan,
) {
    let (target, stored) = (Target::from(set), set.status().clone());
    plan.on_failure(move |error| {
        let mut status = status.clone();
        if status.conditions.get(REPLICA_FAILURE).is_none() {
            status.conditions.set(Condition::new(REPLICA_FAILURE, true, reason, error.to_string(), now));
        }
        Write::status(&target, &stored, &status).into()
    });
}

fn status_of<S: Replicator>(set: &S, pods: &[&Pod], world: &World<'_>) -> Status {
    let (template, now) = (Selector::from(set.spec().template.labels()), world.now());
    let is_terminating =
        |pod: &&Pod| pod.meta.is_deleting() && !pod.is_finished() && pod.meta.is_controlled_by(set.meta());
    let counts_terminating = S::KIND == ReplicaSet::KIND && world.has(Feature::TerminatingReplicas);
    Status {
        observed_generation: set.meta().generation,
        replicas: count(pods),
        fully_labeled_replicas: count(pods.iter().filter(|pod| template.matches(&pod.meta.labels))),
        ready_replicas: count(pods.iter().filter(|pod| pod.is_ready())),
        available_replicas: count(
            pods.iter().filter(|pod| pod.is_available(set.spec().min_ready_seconds, now)),
        ),
        terminating_replicas: counts_terminating
            .then(|| count(world.owned_by::<Pod>(&set.meta().uid).into_iter().filter(is_terminating))),
        conditions: set.status().conditions.clone(),
    }
}
