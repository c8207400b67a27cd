//! A Deployment's conditions. Progressing also stores when progress was last made, for the deadline.

use bulkhead_views::conditions::{Condition, Conditions, Truth};
use jiff::{SignedDuration, Timestamp};

use super::annotations::{self, REVISION_HISTORY};
use super::sets::Sets;
use super::view::Status;
use super::{Deployment, fingerprint};
use crate::replicas::REPLICA_FAILURE;

const AVAILABLE: &str = "Available";
const PROGRESSING: &str = "Progressing";

pub const CREATE_ERROR: &str = "ReplicaSetCreateError";
const PAUSED: &str = "DeploymentPaused";
const COMPLETED: &str = "NewReplicaSetAvailable";
const TIMED_OUT: &str = "ProgressDeadlineExceeded";

pub fn note_availability(deployment: &Deployment, status: &mut Status, now: Timestamp) {
    let is_available = status.available_replicas >= deployment.spec.fewest_available();
    let (reason, message) = match is_available {
        true => ("MinimumReplicasAvailable", "Deployment has minimum availability."),
        false => ("MinimumReplicasUnavailable", "Deployment does not have minimum availability."),
    };
    set(&mut status.conditions, Condition::new(AVAILABLE, is_available, reason, message, now));
}

pub fn note_failed_create(conditions: &mut Conditions, message: String, now: Timestamp) {
    set(conditions, Condition::new(PROGRESSING, false, CREATE_ERROR, message, now));
}

/// Resuming restarts the deadline's clock. A deadline that was already missed stays on record.
pub fn note_pause(deployment: &Deployment, conditions: &mut Conditions, now: Timestamp) {
    let (reason, message) = match (deployment.spec.paused, progress_reason(conditions)) {
        (_, Some(TIMED_OUT)) => return,
        (true, _) => (PAUSED, "Deployment is paused"),
        (false, Some(PAUSED)) => ("DeploymentResumed", "Deployment is resumed"),
        (false, _) => return,
    };
    if deployment.spec.progress_deadline().is_some() {
        set(conditions, Condition::new(PROGRESSING, Truth::Unknown, reason, message, now));
    }
}

/// Starts the deadline's clock for a set that the Deployment has not yet reported on.
pub fn note_new_set(sets: &Sets<'_>, conditions: &mut Conditions, now: Timestamp) {
    let (deployment, Some(new)) = (sets.deployment, sets.new) else { return };
    let name = || format!("{:?}", new.meta.name);
    let is_just_made = annotations::revision(&deployment.meta) != sets.revision()
        && !new.meta.annotations.has(REVISION_HISTORY)
        && new.meta.name == fingerprint::set_name(deployment, deployment.status.collision_count)
        // `kubectl replace` drops the revision too, and that starts no rollout.
        && conditions.get(PROGRESSING).is_none_or(|last| last.reason == CREATE_ERROR || !last.message.contains(&name()));
    let (reason, verb) = match conditions.get(PROGRESSING) {
        _ if is_just_made => ("NewReplicaSetCreated", "Created"),
        None => ("FoundNewReplicaSet", "Found"),
        Some(_) => return,
    };
    renew(
        conditions,
        Condition::new(PROGRESSING, true, reason, format!("{verb} new replica set {}", name()), now),
    );
}

/// Returns when the deadline will be missed if nothing happens until then.
pub fn note_progress(sets: &Sets<'_>, status: &mut Status, now: Timestamp) -> Option<Timestamp> {
    let deployment = sets.deployment;
    let Some(deadline) = deployment.spec.progress_deadline() else {
        status.conditions.remove(PROGRESSING);
        return None;
    };
    // Scaling, or losing pods, after a finished rollout is not a rollout.
    if status.replicas == status.updated_replicas && progress_reason(&status.conditions) == Some(COMPLETED) {
        return None;
    }
    let progressing = |holds: bool, reason: &str, news: &str| {
        let message = match sets.new {
            Some(new) => format!("ReplicaSet {:?} {news}.", new.meta.name),
            None => format!("Deployment {:?} {news}.", deployment.meta.name),
        };
        Condition::new(PROGRESSING, holds, reason, message, now)
    };
    if is_complete(deployment, status) {
        set(&mut status.conditions, progressing(true, COMPLETED, "has successfully progressed"));
    } else if has_advanced(&deployment.status, status) {
        renew(&mut status.conditions, progressing(true, "ReplicaSetUpdated", "is progressing"));
    }
    let last =
        status.conditions.get(PROGRESSING).filter(|last| ![COMPLETED, TIMED_OUT].contains(&&*last.reason))?;
    // Stored times are cut to whole seconds, and the deadline must not come early.
    let due = last.last_update_time?.checked_add(SignedDuration::from_secs(i64::from(deadline) + 1)).ok()?;
    if now < due {
        return Some(due);
    }
    set(&mut status.conditions, progressing(false, TIMED_OUT, "has timed out progressing"));
    None
}

/// Repeats a set's failure to create or delete pods, the new set's before any other.
pub fn note_replica_failure(sets: &Sets<'_>, conditions: &mut Conditions) {
    let mut all = sets.new.iter().chain(&sets.old);
    match all.find_map(|set| set.status.conditions.get(REPLICA_FAILURE)) {
        Some(failure) => set(conditions, failure.clone()),
        None => conditions.remove(REPLICA_FAILURE),
    }
}

pub fn is_complete(deployment: &Deployment, status: &Status) -> bool {
    [status.replicas, status.updated_replicas, status.available_replicas] == [deployment.spec.replicas; 3]
}

fn has_advanced(before: &Status, after: &Status) -> bool {
    after.updated_replicas > before.updated_replicas
        || after.replicas - after.updated_replicas < before.replicas - before.updated_replicas
        || after.ready_replicas > before.ready_replicas
        || after.available_replicas > before.available_replicas
}

fn progress_reason(conditions: &Conditions) -> Option<&str> {
    conditions.get(PROGRESSING).map(|condition| condition.reason.as_str())
}

/// Leaves a condition alone, message and times too, unless its status or reason changes.
fn set(conditions: &mut Conditions, new: Condition) {
    if conditions.get(&new.name).is_none_or(|old| old.status != new.status || old.reason != new.reason) {
        renew(conditions, new);
    }
}

/// As in stock, the condition that changed last comes last.
fn renew(conditions: &mut Conditions, new: Condition) {
    let name = new.name.clone();
    conditions.set(Condition { last_update_time: new.last_transition_time, ..new });
    conditions.0.sort_by_key(|condition| condition.name == name);
}
