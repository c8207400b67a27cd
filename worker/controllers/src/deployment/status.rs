//! Reporting on a Deployment whose sets need no scaling for now.

use bulkhead_runtime::{Plan, Write, merge_patch};
use jiff::Timestamp;
use serde_json::json;

use super::annotations::{self, REVISION};
use super::conditions::{self, is_complete};
use super::sets::Sets;
use super::view::Status;

/// Adds the status to the plan, and returns whether the rollout is complete.
pub fn report(sets: &Sets<'_>, now: Timestamp, plan: &mut Plan) -> bool {
    let deployment = sets.deployment;
    let is_rolling_out = !deployment.meta.is_deleting() && !deployment.spec.paused;
    let mut status = counts(sets);
    if !deployment.meta.is_deleting() {
        conditions::note_pause(deployment, &mut status.conditions, now);
    }
    if is_rolling_out {
        conditions::note_new_set(sets, &mut status.conditions, now);
    }
    conditions::note_availability(deployment, &mut status, now);
    if is_rolling_out {
        plan.wake_at(conditions::note_progress(sets, &mut status, now));
        conditions::note_replica_failure(sets, &mut status.conditions);
    }
    plan.write(write(sets, &status));
    is_complete(deployment, &status)
}

fn counts(sets: &Sets<'_>) -> Status {
    let available_replicas = sets.total(|set| set.status.available_replicas);
    Status {
        observed_generation: sets.deployment.meta.generation,
        replicas: sets.total(|set| set.status.replicas),
        updated_replicas: sets.new.map_or(0, |new| new.status.replicas),
        ready_replicas: sets.total(|set| set.status.ready_replicas),
        available_replicas,
        unavailable_replicas: (sets.total(|set| set.spec.replicas) - available_replicas).max(0),
        terminating_replicas: terminating(sets),
        ..sets.deployment.status.clone()
    }
}

/// Known only if all sets that have reported count them, which they do where the cluster has that feature.
fn terminating(sets: &Sets<'_>) -> Option<i32> {
    let counts = sets
        .all()
        .filter(|set| set.status.observed_generation > 0)
        .map(|set| set.status.terminating_replicas);
    counts
        .reduce(|sum, count| Some(sum?.saturating_add(count?)))
        .unwrap_or(sets.deployment.status.terminating_replicas)
}

/// The revision travels with the status. That saves a write, and annotations that are set through the status
/// subresource do not raise the generation.
fn write(sets: &Sets<'_>, status: &Status) -> Option<Write> {
    let (deployment, stored) = (sets.deployment, &sets.deployment.status);
    if sets.new.is_none() || annotations::revision(&deployment.meta) == sets.revision() {
        let may_wait = !is_complete(deployment, status) && is_routine(stored, status);
        return Some(Write::status(deployment, stored, status)?.coalesce_if(may_wait));
    }
    let patch = json!({
        "metadata": {"annotations": {REVISION: sets.revision().to_string()}},
        "status": merge_patch(stored, status).unwrap_or(json!({})),
    });
    Some(Write::patch(deployment, patch).subresource("status"))
}

/// Whether nothing that users wait for has changed, but only the counts on the way there.
fn is_routine(before: &Status, after: &Status) -> bool {
    let (old, new) = (&before.conditions, &after.conditions);
    before.observed_generation == after.observed_generation
        && old.0.len() == new.0.len()
        && new.0.iter().all(|new| old.get(&new.name).is_some_and(|old| old.status == new.status))
}
