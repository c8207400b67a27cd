//! The volume's side of a binding: its phase, and what happens once its claim is gone.

use bulkhead_runtime::{Event, Outcome, Plan, Reason, View, World, Write};
use bulkhead_views::storage::{
    AnyClaim, ClaimRef, MIGRATED_TO, PROVISIONED_BY, Phase, Policy, Volume, migration,
};

use super::recycling;
use super::writes::{fail, mark_migration, set_phase, unbind};
use crate::common::finalizers;
use crate::storage::{StorageFlags, kept};

/// Holds a volume until an in-tree plugin has deleted its storage.
const IN_TREE_FINALIZER: &str = "kubernetes.io/pv-controller";

pub fn reconcile(volume: &Volume, flags: &StorageFlags, world: &World<'_>) -> Outcome {
    let tidying = mark_migration(volume, |meta| meta.annotations.get(PROVISIONED_BY))
        .or_else(|| drop_in_tree_finalizer(volume));
    if let Some(write) = tidying {
        return Ok(write.into());
    }
    let Some(holder) = volume.holder() else {
        let mut plan = Plan::from(set_phase(volume, Phase::Available, None));
        plan.regardless();
        plan.write(recycling::clean_up(&volume.meta.name, world));
        return Ok(plan);
    };
    let is_holder = |claim: &AnyClaim| claim.meta.uid == holder.uid;
    let may_use_it =
        |claim: &AnyClaim| claim.spec.volume_name.is_empty() || claim.spec.volume_name == volume.meta.name;
    if let Some(claim) =
        world.get::<AnyClaim>(&holder.key()).filter(|claim| is_holder(claim) && may_use_it(claim))
    {
        return Ok(warn_of_mismatch(volume, claim));
    }
    let is_released = matches!(volume.status.phase, Phase::Released | Phase::Failed);
    if is_released
        && is_left_to_others(volume)
        && world.get::<AnyClaim>(&holder.key()).is_none_or(|it| !is_holder(it))
    {
        return Ok(Plan::new());
    }
    if !holder.can_be_looked_up() {
        return Ok(kept(volume, "its claimRef has no valid namespace and name").into());
    }
    let is_surplus = volume.meta.annotations.has(PROVISIONED_BY) && volume.spec.policy == Policy::Delete;
    match world.live_in::<AnyClaim>(&holder.namespace, &holder.name)?.filter(is_holder) {
        Some(claim) if may_use_it(&claim) => Ok(Plan::new()),
        // The claim was bound to another volume meanwhile.
        Some(_) if !is_surplus => Ok(unbind(volume)),
        _ if !is_released => {
            // This is what makes a provisioner delete the storage.
            let mark =
                |write: Write| if volume.spec.policy == Policy::Retain { write } else { write.disruptive() };
            Ok(set_phase(volume, Phase::Released, None).map(mark).into())
        }
        _ => reclaim(volume, holder, flags, world),
    }
}

/// Only where a CSI driver now deletes the storage, or nobody is to.
fn drop_in_tree_finalizer(volume: &Volume) -> Option<Write> {
    let provisioner = volume.meta.annotations.get(PROVISIONED_BY)?;
    let is_migrated = migration::driver_for(provisioner).is_some();
    let is_to_stay = provisioner.starts_with("kubernetes.io/") && volume.spec.policy != Policy::Delete;
    finalizers::remove(Volume::KIND, &volume.meta, IN_TREE_FINALIZER).filter(|_| is_migrated || is_to_stay)
}

fn warn_of_mismatch(volume: &Volume, claim: &AnyClaim) -> Plan {
    let mut plan = Plan::new();
    if claim.spec.volume_name.is_empty() && !volume.has_mode_of(claim) {
        let to_claim = format!(
            "Cannot bind PersistentVolume to requested PersistentVolumeClaim {:?} due to incompatible volumeMode.",
            claim.meta.name
        );
        let to_volume = format!(
            "Cannot bind PersistentVolume {:?} to requested PersistentVolumeClaim due to incompatible volumeMode.",
            volume.meta.name
        );
        plan.event(Event::warning(volume, "VolumeMismatch", to_claim).once());
        plan.event(Event::warning(claim, "VolumeMismatch", to_volume).once());
    }
    plan
}

/// An administrator, a CSI driver or another external provisioner deals with it once it is released.
fn is_left_to_others(volume: &Volume) -> bool {
    let is_external = match volume.meta.annotations.get(PROVISIONED_BY).filter(|name| !name.is_empty()) {
        Some(provisioner) => !provisioner.starts_with("kubernetes.io/"),
        None => volume.spec.source.csi.is_some(),
    };
    volume.meta.annotations.has(MIGRATED_TO)
        || volume.spec.policy == Policy::Retain
        || (volume.spec.policy == Policy::Delete && is_external)
}

fn reclaim(volume: &Volume, holder: &ClaimRef, flags: &StorageFlags, world: &World<'_>) -> Outcome {
    if is_left_to_others(volume) {
        world.explain(|| match volume.spec.policy {
            Policy::Retain => {
                Reason::note(volume, "Retained", "is released, and its policy keeps it for an administrator")
            }
            _ => Reason::cause(volume, "Released", "is released, and waits for its provisioner to delete it"),
        });
        return Ok(Plan::new());
    }
    if volume.spec.policy == Policy::Recycle {
        return recycling::recycle(volume, holder, flags, world);
    }
    let failure = match volume.spec.source.host_path.as_ref().and_then(|source| source["path"].as_str()) {
        // The object is the only record of files that the next volume with this path would be given.
        Some(path) => format!(
            "the files in {path} cannot be deleted from here: remove them on the node, and then delete the volume"
        ),
        None => format!(
            "error getting deleter volume plugin for volume {:?}: no deletable volume plugin matched",
            volume.meta.name
        ),
    };
    Ok(fail(volume, "VolumeFailedDelete", &failure).into())
}
