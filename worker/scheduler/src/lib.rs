//! The optional scheduler: one key on one cluster duty, which places pods one after another and binds them side by
//! side. See `docs/scheduler.md`.

mod amounts;
mod binding;
mod cluster;
mod config;
mod cycle;
mod devices;
mod duty;
mod errands;
mod filter;
mod flags;
mod flights;
mod late_binds;
mod pacing;
mod placement;
mod plugin;
mod preemption;
mod queue;
mod score;
mod settling;
mod state;
mod takeover;
#[cfg(test)]
mod tests;
mod views;
mod writes;

use bulkhead_runtime::{Change, Controller, Keys, Metric, Outcome, Plan, Scope, View, World};

use self::config::Config;
use self::duty::DUTY;
pub use self::flags::{NoSuchProfile, SchedulerFlags};
use self::state::{DEVICES_HINT, NAMESPACES_HINT, NODE_HINT, POD_HINT, STORAGE_HINT, State};
use self::views::*;

static PENDING_PODS: Metric =
    Metric::gauge("scheduler_pending_pods", "Pods that wait for a node", &[("queue", &[])]);

pub fn controller(flags: &SchedulerFlags) -> Controller {
    let config = flags.config();
    // Kept for the life of the process, which builds its controllers once.
    let source = String::from(config.profiles[0].name.as_str()).leak();
    let lease = config.lease.clone();
    let controller = Controller::with_state("scheduler", Scope::Duty(DUTY), move |_, world, state| {
        reconcile(&config, world, state)
    })
    .event_source(source)
    .without_rehearsals()
    .measures(&[&PENDING_PODS])
    .seeded_by::<Pod>(|change, _, keys| {
        change.sides().take(1).for_each(|pod| hint(keys, &format!("{POD_HINT}{}", pod.key)));
    })
    .watches::<Node>(|change, _, keys| {
        change.sides().take(1).for_each(|node| hint(keys, &format!("{NODE_HINT}{}", node.meta.name)));
    })
    .watches_if::<Namespace>(
        |change| change.alters(|namespace| &namespace.meta.labels),
        |_, _, keys| hint(keys, NAMESPACES_HINT),
    )
    .watches::<Claim>(storage_changed)
    .watches::<Volume>(storage_changed)
    .watches::<StorageClass>(storage_changed)
    .watches::<Driver>(storage_changed)
    .watches::<NodeDrivers>(storage_changed)
    .watches::<Capacity>(storage_changed)
    .watches_if::<Attachment>(|change| change.new.is_none(), storage_changed)
    .watches::<DeviceClaim>(devices_changed)
    .watches::<DeviceClass>(devices_changed)
    .watches::<Slice>(devices_changed)
    .watches::<TaintRule>(devices_changed)
    .reads::<Budget>()
    .reads::<Service>()
    .reads::<ReplicaSet>()
    .reads::<ReplicationController>()
    .reads::<StatefulSet>()
    .may_on(&["create"], Pod::KIND, "binding")
    .may_on(&["patch"], Pod::KIND, "status")
    .may(&["delete"], Pod::KIND)
    .may(&["patch"], DeviceClaim::KIND)
    .may_on(&["patch"], DeviceClaim::KIND, "status")
    // From Kubernetes 1.36, changing a claim's allocation or consumers takes this too.
    .may_on(&["patch", "update"], DeviceClaim::KIND, "binding")
    .may(&["patch"], Claim::KIND)
    .may(&["patch"], Volume::KIND);
    lease.into_iter().fold(controller, Controller::behind_lease)
}

fn hint(keys: &mut Keys, hint: &str) {
    keys.add_with_hint(DUTY, Some(hint));
}

fn storage_changed<T: View>(_: &Change<'_, T>, _: &World<'_>, keys: &mut Keys) {
    hint(keys, STORAGE_HINT);
}

fn devices_changed<T: View>(_: &Change<'_, T>, _: &World<'_>, keys: &mut Keys) {
    hint(keys, DEVICES_HINT);
}

/// One key serves every pod, so no look-up may fail it, and none uses `World::get`. An unreadable node gets no pods,
/// and a pod that needs an unreadable claim or volume waits. Unreadable pods are salvaged by their view.
fn answer_for_unreadable(world: &World<'_>) {
    world.unreadable::<Pod>();
    world.unreadable::<Node>();
    world.unreadable::<Volume>();
    world.unreadable::<Attachment>();
    world.unreadable::<Capacity>();
    world.unreadable::<Budget>();
    world.unreadable::<Service>();
    world.unreadable::<DeviceClaim>();
    world.unreadable::<Slice>();
    world.unreadable::<TaintRule>();
}

/// The state is changed in place, since a copy per pass would cost as much as the cluster is large. That is sound
/// although a plan may be dropped, because the receipts of its errands then say so.
fn reconcile(config: &Config, world: &World<'_>, state: &mut Option<State>) -> Outcome {
    answer_for_unreadable(world);
    let hints = world.hints().filter(|_| state.is_some());
    let (state, mut plan) = (state.get_or_insert_with(|| State::new(config, world)), Plan::new());
    state.catch_up(config, world, hints);
    state.work(config, world, &mut plan);
    for (queue, pods) in state.queue.lengths() {
        plan.show(PENDING_PODS.of(&[queue], pods as f64));
    }
    Ok(plan)
}
