//! The claim's side of a binding.

use bulkhead_runtime::{Event, Outcome, Plan, Reason, World, Write};
use bulkhead_views::storage::{
    AnyClaim, BETA_PROVISIONER, BIND_COMPLETED, BOUND_BY_CONTROLLER, PRE_RESIZE_CAPACITY, PROVISIONER, Phase,
    StorageClass, Volume,
};
use serde_json::{Value, json};

use super::writes::{mark_migration, set_phase};
use super::{matching, provisioning};
use crate::storage::StorageFlags;

pub fn reconcile(claim: &AnyClaim, flags: &StorageFlags, world: &World<'_>) -> Outcome {
    if let Some(mark) = mark_migration(claim, |meta| {
        meta.annotations.get(PROVISIONER).or(meta.annotations.get(BETA_PROVISIONER))
    }) {
        return Ok(mark.into());
    }
    if claim.meta.annotations.has(BIND_COMPLETED) {
        return keep_bound(claim, world);
    }
    if claim.meta.is_deleting() {
        return Ok(Plan::new());
    }
    let mut plan = match claim.spec.volume_name.as_str() {
        "" => {
            let waits = world.get::<StorageClass>(claim.class()).is_some_and(StorageClass::waits_for_a_pod);
            let free = || (!waits).then(|| matching::best_free(claim, world)).flatten();
            match matching::reserved_for(claim, world).or_else(free) {
                Some(volume) => return bind(claim, volume, world),
                None => provisioning::seek(claim, flags, world),
            }
        }
        name => match world.get::<Volume>(name).map(|volume| (volume, refusal(claim, volume))) {
            Some((volume, None)) => return bind(claim, volume, world),
            Some((_, Some(event))) => event.once().into(),
            None => {
                world.explain(|| {
                    Reason::cause(claim, "NoVolume", format!("names the volume {name}, which does not exist"))
                });
                Plan::new()
            }
        },
    };
    world.explain(|| {
        Reason::symptom(claim, "Pending", format!("is not bound, and has the class {:?}", claim.class()))
    });
    plan.write(set_unbound(claim, "Pending"));
    Ok(plan)
}

/// Why a claim does not get the volume that it names.
fn refusal(claim: &AnyClaim, volume: &Volume) -> Option<Event> {
    let name = &volume.meta.name;
    if volume.spec.claim_ref.is_some() {
        let message = format!("volume {name:?} already bound to a different claim.");
        return volume.is_anothers(&claim.meta).then(|| Event::warning(claim, "FailedBinding", message));
    }
    let message =
        format!("Cannot bind to requested volume {name:?}: {}", matching::objection(volume, claim)?);
    Some(Event::warning(claim, "VolumeMismatch", message))
}

fn keep_bound(claim: &AnyClaim, world: &World<'_>) -> Outcome {
    let is_open =
        |volume: &Volume| volume.spec.claim_ref.as_ref().is_none_or(|holder| holder.uid == claim.meta.uid);
    let name = claim.spec.volume_name.as_str();
    if let Some(volume) = world.get::<Volume>(name).filter(|volume| is_open(volume)) {
        return bind(claim, volume, world);
    }
    if claim.status.phase == "Lost" {
        world.explain(|| Reason::cause(claim, "Lost", format!("has lost its volume {name}")));
        return Ok(Plan::new());
    }
    let (reason, message) = match Volume::live(name, world)? {
        Some(volume) if is_open(&volume) => return bind(claim, &volume, world),
        Some(_) => {
            ("ClaimMisbound", "Two claims are bound to the same volume, this one is bound incorrectly")
        }
        None if name.is_empty() => {
            ("ClaimLost", "Bound claim has lost reference to PersistentVolume. Data on the volume is lost!")
        }
        None => ("ClaimLost", "Bound claim has lost its PersistentVolume. Data on the volume is lost!"),
    };
    Ok(set_unbound(claim, "Lost").map(|write| write.announce(Event::warning(claim, reason, message))).into())
}

fn set_unbound(claim: &AnyClaim, phase: &str) -> Option<Write> {
    let status = json!({"phase": phase, "accessModes": null, "capacity": null, "currentVolumeAttributesClassName": null});
    (claim.status.phase != phase).then(|| write_status(claim, status))
}

fn write_status(claim: &AnyClaim, status: Value) -> Write {
    Write::patch(claim, json!({"status": status})).subresource("status")
}

/// Makes whichever of a binding's four writes are still to be made.
fn bind(claim: &AnyClaim, volume: &Volume, world: &World<'_>) -> Outcome {
    let mut plan = Plan::new();
    if volume.spec.claim_ref.as_ref().is_none_or(|holder| holder.uid != claim.meta.uid) {
        // A volume that is given to a deleted claim is reclaimed, data and all. The read wakes us if it brings news.
        let live = world.live_in::<AnyClaim>(&claim.meta.namespace, &claim.meta.name)?;
        if live.is_none_or(|live| live.meta.version != claim.meta.version) {
            return Ok(plan);
        }
        plan.write(volume.reserve_for(&claim.meta));
    }
    plan.write(set_phase(volume, Phase::Bound, None));
    plan.write(point_to_volume(claim, volume));
    plan.write(report_binding(claim, volume));
    Ok(plan)
}

fn point_to_volume(claim: &AnyClaim, volume: &Volume) -> Option<Write> {
    let mut patch = json!({"metadata": {"annotations": {BIND_COMPLETED: "yes"}}});
    if claim.spec.volume_name != volume.meta.name {
        patch["metadata"]["annotations"][BOUND_BY_CONTROLLER] = "yes".into();
        patch["spec"]["volumeName"] = json!(volume.meta.name);
    }
    (!claim.meta.annotations.has(BIND_COMPLETED)).then(|| Write::patch(claim, patch))
}

/// Once a claim is bound, its capacity and attributes class are for resizers to report.
fn report_binding(claim: &AnyClaim, volume: &Volume) -> Option<Write> {
    let mut status = json!({"phase": "Bound", "accessModes": volume.spec.access_modes});
    if claim.is_bound() {
        return (claim.status.access_modes != volume.spec.access_modes).then(|| write_status(claim, status));
    }
    let before_resize = volume.meta.annotations.get(PRE_RESIZE_CAPACITY).and_then(|size| size.parse().ok());
    status["capacity"]["storage"] = json!(before_resize.unwrap_or(volume.size()));
    if claim.status.phase == "Pending" && !volume.spec.volume_attributes_class_name.is_empty() {
        status["currentVolumeAttributesClassName"] = json!(volume.spec.volume_attributes_class_name);
    }
    Some(write_status(claim, status))
}
