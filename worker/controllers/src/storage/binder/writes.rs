//! The writes that several of the binder's steps make.

use bulkhead_runtime::{Event, Meta, Plan, View, Write};
use bulkhead_views::storage::{BOUND_BY_CONTROLLER, MIGRATED_TO, Phase, Volume, migration};
use serde_json::json;

use crate::storage::annotate;

pub(super) fn set_phase(volume: &Volume, phase: Phase, message: Option<&str>) -> Option<Write> {
    let patch = json!({"status": {"phase": phase, "message": message}});
    (volume.status.phase != phase).then(|| Write::patch(volume, patch).subresource("status"))
}

/// Undoes what the binder did to a volume. One that a user reserved stays reserved.
pub(super) fn unbind(volume: &Volume) -> Plan {
    let patch = match volume.meta.annotations.has(BOUND_BY_CONTROLLER) {
        true => json!({"metadata": {"annotations": {BOUND_BY_CONTROLLER: null}}, "spec": {"claimRef": null}}),
        false => json!({"spec": {"claimRef": {"uid": null}}}),
    };
    let mut plan = Plan::from(Write::patch(volume, patch));
    plan.write(set_phase(volume, Phase::Available, None));
    plan
}

/// Tells a CSI driver that the objects of the in-tree provisioner that it replaces are its own.
pub(super) fn mark_migration<T: View>(
    object: &T,
    provisioner: impl Fn(&Meta) -> Option<&str>,
) -> Option<Write> {
    let driver = migration::driver_for(provisioner(object.meta())?);
    (object.meta().annotations.get(MIGRATED_TO) != driver)
        .then(|| annotate(object, json!({MIGRATED_TO: driver})))
}

pub fn fail(volume: &Volume, reason: &'static str, message: &str) -> Option<Write> {
    set_phase(volume, Phase::Failed, Some(message))
        .map(|write| write.announce(Event::warning(volume, reason, message)))
}
