//! Binds claims to volumes, and reclaims the volumes of claims that are gone.
//!
//! A binding is two pointers. The volume's is written first, under its resourceVersion, so of two claims that want
//! one volume only one gets it, and the other pointer can always be rebuilt from it.

mod claims;
mod matching;
mod provisioning;
mod recycling;
#[cfg(test)]
mod tests;
mod volumes;
mod writes;

use bulkhead_runtime::{Change, Controller, Keys, Outcome, Scope, View, World};
use bulkhead_views::storage::{AnyClaim, DUTY, StorageClass, Volume, VolumeUser};

use super::{StorageFlags, metrics};

/// Keys are volumes' names, and claims' as `namespace/name`.
pub fn controller(flags: &StorageFlags) -> Controller {
    let flags = flags.clone();
    let reconcile = move |key: &str, world: &World<'_>| -> Outcome {
        let (mut plan, readings) = match (world.get::<AnyClaim>(key), world.get::<Volume>(key)) {
            (Some(claim), _) => (claims::reconcile(claim, &flags, world)?, metrics::of_claim(claim)),
            (_, Some(volume)) => (volumes::reconcile(volume, &flags, world)?, metrics::of_volume(volume)),
            (None, None) => (recycling::clean_up(key, world).into(), Vec::new()),
        };
        readings.into_iter().for_each(|reading| plan.show(reading));
        Ok(plan)
    };
    Controller::new("persistentvolume-binder-controller", Scope::Duty(DUTY), reconcile)
        .account("persistent-volume-binder")
        .event_source("persistentvolume-controller")
        .measures(&metrics::OF_BINDING)
        .seeded_by::<AnyClaim>(wake_for_claim)
        .seeded_by::<Volume>(wake_for_volume)
        .seeded_by::<VolumeUser>(wake_for_pod)
        .watches::<StorageClass>(wake_for_class)
        .may(&["patch"], AnyClaim::KIND)
        .may_on(&["patch"], AnyClaim::KIND, "status")
        .may(&["patch"], Volume::KIND)
        .may_on(&["patch"], Volume::KIND, "status")
        .may(&["create", "delete"], VolumeUser::KIND)
}

fn wake_for_claim(change: &Change<'_, AnyClaim>, world: &World<'_>, keys: &mut Keys) {
    for claim in change.sides().take(1) {
        keys.add(&claim.key());
        keys.add_all(world.indexed::<Volume>(Volume::for_claim(&claim.key())));
    }
}

fn wake_for_volume(change: &Change<'_, Volume>, world: &World<'_>, keys: &mut Keys) {
    let Some(volume) = change.sides().last() else { return };
    keys.add(&volume.meta.name);
    change.sides().flat_map(|it| &it.spec.claim_ref).for_each(|claim| keys.add(&claim.key()));
    let mut claims = world.indexed::<AnyClaim>(AnyClaim::naming(&volume.meta.name));
    if change.new.is_some_and(Volume::is_free) {
        claims.extend(world.indexed::<AnyClaim>(AnyClaim::seeking(volume.class())));
    }
    claims.iter().for_each(|claim| keys.add(&claim.key()));
}

fn wake_for_pod(change: &Change<'_, VolumeUser>, world: &World<'_>, keys: &mut Keys) {
    change.sides().filter_map(VolumeUser::scrubbed_volume).for_each(|volume| keys.add(volume));
    if !change.alters(|pod| (&pod.meta.uid, &pod.spec.node_name, pod.is_done())) {
        return;
    }
    // A pending claim names the pods that it waits for, and a scrub waits for the last pod to go.
    for key in change.sides().flat_map(VolumeUser::claims) {
        match world.get::<AnyClaim>(&key) {
            Some(claim) if claim.is_bound() => {}
            Some(_) => keys.add(&key),
            None => keys.add_all(world.indexed::<Volume>(Volume::for_claim(&key))),
        }
    }
}

/// Claims without a class may be waiting for a default.
fn wake_for_class(change: &Change<'_, StorageClass>, world: &World<'_>, keys: &mut Keys) {
    for class in change.sides().take(1).map(|class| class.meta.name.as_str()).chain([""]) {
        world.indexed::<AnyClaim>(AnyClaim::seeking(class)).iter().for_each(|claim| keys.add(&claim.key()));
    }
}
