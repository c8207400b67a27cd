//! Everything that the scheduler writes.

use bulkhead_runtime::{Event, Name, World, Write};
use bulkhead_views::conditions::disruption_target;
use bulkhead_views::storage::SELECTED_NODE;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::flights::Promise;
use crate::views::{Claim, PodFacts, Volume};

const SCHEDULED: &str = "PodScheduled";

/// It holds only for this version of the pod, which is what lets [`touch`] void it.
pub fn bind(pod: &PodFacts, node: &str) -> Write {
    let binding = json!({
        "apiVersion": "v1", "kind": "Binding",
        "metadata": {"name": pod.meta.name, "uid": pod.meta.uid, "resourceVersion": pod.meta.version},
        "target": {"kind": "Node", "name": node},
    });
    let message = format!("Successfully assigned {} to {node}", pod.key);
    Write::post(pod.target(), "binding", binding).announce(Event::normal(pod.target(), "Scheduled", message))
}

/// Reserves a volume for a claim, or asks for one to be made. The binder or a provisioner does the rest.
pub fn promise(promise: &Promise, node: &str, world: &World<'_>) -> Option<Write> {
    let claim = world.readable::<Claim>(&promise.claim)?;
    let Some(volume) = &promise.volume else {
        let patch = json!({"metadata": {"annotations": {SELECTED_NODE: node}}});
        return (claim.selected_node() != Some(node)).then(|| Write::patch(claim, patch));
    };
    let volume = world.readable::<Volume>(volume).filter(|volume| !volume.is_meant_for(&claim.meta))?;
    Some(volume.reserve_for(&claim.meta))
}

pub fn unschedulable(
    pod: &PodFacts,
    message: &str,
    nominated: Option<&Name>,
    now: Timestamp,
) -> Option<Write> {
    let is_nominated_so = pod.wishes().nominated_node == nominated.map_or("", Name::as_str);
    if is_nominated_so && says(pod, "Unschedulable", message) {
        return None;
    }
    let mut status = json!({"conditions": [failure(pod, "Unschedulable", message, now)]});
    if !is_nominated_so {
        status["nominatedNodeName"] = json!(nominated);
    }
    Some(patch_status(pod, status).announce(failed_scheduling(pod, message)))
}

pub fn error(pod: &PodFacts, message: &str, now: Timestamp) -> Option<Write> {
    let status = json!({"conditions": [failure(pod, "SchedulerError", message, now)]});
    (!says(pod, "SchedulerError", message))
        .then(|| patch_status(pod, status).announce(failed_scheduling(pod, message)))
}

/// Changes the pod's resourceVersion for certain, through a field that its binding clears again.
pub fn touch(pod: &PodFacts, error: Option<&str>, now: Timestamp) -> Write {
    let mut condition = match error {
        Some(message) => failure(pod, "SchedulerError", message, now),
        None => json!({"type": SCHEDULED, "status": "False"}),
    };
    let last = pod.wishes().report.as_ref().and_then(|report| report.last_probe_time);
    let is_same_second = last.is_some_and(|last| last.as_second() == now.as_second());
    condition["lastProbeTime"] = json!(now - SignedDuration::from_secs(is_same_second.into()));
    let write = patch_status(pod, json!({"conditions": [condition]}));
    error.into_iter().fold(write, |write, message| write.announce(failed_scheduling(pod, message)))
}

/// Marks a victim, so that Jobs know why it ended, and deletes it.
pub fn preempt(victim: &PodFacts, by: &PodFacts, node: &str, now: Timestamp) -> [Write; 2] {
    let message = format!("{}: preempting to accommodate a higher priority pod", by.wishes().scheduler);
    let condition = disruption_target(&victim.meta, "PreemptionByScheduler", &message, now);
    let event = Event::normal(
        victim.target(),
        "Preempted",
        format!("Preempted by pod {} on node {node}", by.meta.uid),
    );
    [
        patch_status(victim, json!({"conditions": [condition]})).disruptive(),
        Write::delete(victim.target()).announce(event),
    ]
}

pub fn withdraw_nomination(pod: &PodFacts) -> Write {
    patch_status(pod, json!({"nominatedNodeName": null}))
}

fn says(pod: &PodFacts, reason: &str, message: &str) -> bool {
    pod.wishes().report.as_ref().is_some_and(|report| report.reason == reason && report.message == message)
}

fn failure(pod: &PodFacts, reason: &str, message: &str, now: Timestamp) -> Value {
    let since = pod
        .wishes()
        .report
        .as_ref()
        .filter(|report| !report.is_true())
        .and_then(|report| report.last_transition_time);
    json!({
        "type": SCHEDULED, "status": "False", "reason": reason, "message": message,
        "lastTransitionTime": since.unwrap_or(now), "observedGeneration": pod.meta.generation,
    })
}

pub fn failed_scheduling(pod: &PodFacts, message: &str) -> Event {
    Event::warning(pod.target(), "FailedScheduling", message)
}

fn patch_status(pod: &PodFacts, status: Value) -> Write {
    Write::strategic_patch(pod.target(), json!({"status": status})).subresource("status")
}
