//! Which volumes suit a claim.

use std::hash::BuildHasher;

use bulkhead_runtime::World;
use bulkhead_views::storage::{AnyClaim, Volume};

/// Why a claim cannot have the volume that it names.
pub fn objection(volume: &Volume, claim: &AnyClaim) -> Option<String> {
    let reason = if volume.meta.is_deleting() {
        return Some(format!("the volume is marked for deletion {:?}", volume.meta.name));
    } else if volume.size() < claim.size() {
        "requested PV is too small"
    } else if volume.class() != claim.class() {
        "storageClassName does not match"
    } else if volume.spec.volume_attributes_class_name != claim.spec.volume_attributes_class_name {
        "volumeAttributesClassName does not match"
    } else if !volume.has_mode_of(claim) {
        "incompatible volumeMode"
    } else if !volume.grants_access_for(claim) {
        "incompatible accessMode"
    } else {
        return None;
    };
    Some(reason.to_owned())
}

/// A volume that already points to the claim, whatever its class and labels.
pub fn reserved_for<'a>(claim: &AnyClaim, world: &World<'a>) -> Option<&'a Volume> {
    let volumes = world.indexed::<Volume>(Volume::for_claim(&claim.key())).into_iter();
    volumes
        .filter(|volume| {
            volume.is_meant_for(&claim.meta) && volume.can_hold(claim) && volume.grants_access_for(claim)
        })
        .min_by_key(|volume| volume.spec.access_modes.len())
}

/// The free volume with the fewest access modes, and then the smallest.
pub fn best_free<'a>(claim: &AnyClaim, world: &World<'a>) -> Option<&'a Volume> {
    // Each claim ranks equal volumes in an order of its own, so that a burst of claims seldom collides.
    let lot = |volume: &Volume| fnv::FnvBuildHasher::default().hash_one((&volume.meta.name, &claim.meta.uid));
    let free = world.indexed::<Volume>(Volume::free_in(claim.class())).into_iter();
    free.filter(|volume| volume.suits(claim))
        .min_by_key(|volume| (volume.spec.access_modes.len(), volume.size(), lot(volume)))
}
