//! Evicts the pods whose devices have a NoExecute taint, from their driver's ResourceSlice or from a DeviceTaintRule.

mod eviction;
mod rule_status;
#[cfg(test)]
mod tests;
mod views;

use bulkhead_runtime::{Change, Controller, Feature, Keys, Scope, View, World};
use bulkhead_views::Pod;

use self::views::{RULES, Slice};
use super::view::ResourceClaim;

const NAME: &str = "device-taint-eviction-controller";

/// A namespace's claims are judged together, so that they share one reading of the rules.
const ALL_CLAIMS: &str = "claims";

pub fn controllers() -> Vec<Controller> {
    let evicting = Controller::new(NAME, Scope::Namespace, eviction::reconcile)
        .seeded_by::<ResourceClaim>(|_, world, keys| wake(world, keys))
        .watches_if::<Slice>(
            |change| change.sides().any(Slice::has_taints),
            |_, world, keys| wake(world, keys),
        )
        .watches::<Pod>(wake_if_bound)
        .watches_every_kind(
            |kind, change| RULES.is(kind) && change.alters(|rule| (&rule.uid, rule.generation)),
            |kind, _, world, keys| {
                if RULES.is(kind) {
                    wake(world, keys)
                }
            },
        )
        .may(&["delete"], Pod::KIND)
        .may_on(&["patch"], Pod::KIND, "status");
    let reporting = Controller::new(NAME, Scope::Duty(crate::cluster::DUTY), rule_status::reconcile)
        .watches_every_kind(
            |kind, change| RULES.is(kind) && change.alters(|rule| (&rule.uid, rule.generation)),
            |kind, change, _, keys| {
                change.new.filter(|_| RULES.is(kind)).iter().for_each(|rule| keys.add(&rule.name))
            },
        )
        .may_by_name(&["patch"], RULES.group, "devicetaintrules/status");
    vec![evicting, reporting]
}

fn wake(world: &World<'_>, keys: &mut Keys) {
    if world.has(Feature::DeviceTaints) && world.count::<ResourceClaim>() > 0 {
        keys.add(ALL_CLAIMS);
    }
}

fn wake_if_bound(change: &Change<'_, Pod>, world: &World<'_>, keys: &mut Keys) {
    if let Some(pod) = change.new.filter(|_| world.has(Feature::DeviceTaints) && change.alters(Pod::node))
        && !world.indexed::<ResourceClaim>(ResourceClaim::reserved_for(&pod.meta.uid)).is_empty()
    {
        keys.add(ALL_CLAIMS);
    }
}
