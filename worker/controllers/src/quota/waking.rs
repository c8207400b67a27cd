//! Which changes call for a new count, and which of them give something back.

use bulkhead_runtime::{Change, Keys, Kind, Meta, View, World};
use bulkhead_views::{Claim, Pod, Service};

use super::meter::Meter;
use super::pods;
use super::usage::{is_load_balancer, node_ports_of, storage_of};
use super::views::Quota;

/// Marks the key that is woken when something is given back. No name has a slash.
pub(super) const RELEASED: &str = "/released";

/// Not for a change of status alone: admission makes one for every object that it charges.
pub fn on_quota(change: &Change<'_, Quota>, _: &World<'_>, keys: &mut Keys) {
    if change.alters(|quota| (&quota.meta.uid, &quota.spec)) {
        keys.add_all(change.sides());
    }
    if let (Some(deleted), None) = (change.old, change.new) {
        // So that this key drops its memory too.
        keys.add(&format!("{}{RELEASED}", deleted.meta.name));
    }
}

/// An object has come or gone. One that came was charged, unless a count has undone that meanwhile.
pub fn on_any(kind: Kind, change: &Change<'_, Meta>, world: &World<'_>, keys: &mut Keys) {
    wake(kind, change.old.is_some(), world, keys);
}

pub fn on_pod(change: &Change<'_, Pod>, world: &World<'_>, keys: &mut Keys) {
    if world.count::<Quota>() == 0 {
        return;
    }
    if is_edit(change, |pod| (pod.is_finished(), pods::changeable(pod))) {
        wake(Pod::KIND, true, world, keys);
    } else if is_edit(change, pods::charged_until) {
        wake(Pod::KIND, false, world, keys);
    }
}

pub fn on_service(change: &Change<'_, Service>, world: &World<'_>, keys: &mut Keys) {
    if is_edit(change, |service| (is_load_balancer(service), node_ports_of(service))) {
        wake(Service::KIND, true, world, keys);
    }
}

pub fn on_claim(change: &Change<'_, Claim>, world: &World<'_>, keys: &mut Keys) {
    if is_edit(change, |claim| (storage_of(claim), claim.storage_class(), claim.attribute_classes())) {
        wake(Claim::KIND, true, world, keys);
    }
}

fn is_edit<'a, T, A: PartialEq>(change: &Change<'a, T>, aspect: impl Fn(&'a T) -> A) -> bool {
    change.old.is_some() && change.new.is_some() && change.alters(aspect)
}

fn wake(kind: Kind, is_release: bool, world: &World<'_>, keys: &mut Keys) {
    for quota in world.all::<Quota>() {
        if quota.spec.hard.keys().filter_map(|name| Meter::of(name)).any(|meter| meter.measures(kind)) {
            keys.add(&format!("{}{}", quota.meta.name, if is_release { RELEASED } else { "" }));
        }
    }
}
