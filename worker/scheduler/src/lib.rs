//! The optional scheduler: one key on one cluster duty, which places pods one after another and binds them side by
//! side. See `docs/scheduler.md`.

mod amounts;
mod binding;
mod cluster;
mod config;
mod cycle;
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

use std::sync::{Arc, Mutex, PoisonError};

use bulkhead_runtime::{Change, Controller, Keys, Metric, Outcome, Plan, Scope, View, World};

use self::config::Config;
use self::duty::DUTY;
pub use self::flags::{NoSuchProfile, SchedulerFlags};
use self::state::{NAMESPACES_HINT, NODE_HINT, POD_HINT, STORAGE_HINT, State};
use self::views::*;

const PENDING_PODS: Metric =
    Metric { name: "scheduler_pending_pods", help: "Pods that wait for a node", label: "queue" };

/// Changed in place, since a copy per pass would cost as much as the cluster is large. That is sound although a
/// plan may be dropped, because the receipts of its errands then say so.
type Memory = Mutex<State>;

pub fn controller(flags: &SchedulerFlags) -> Controller {
    let config = flags.config();
    // Kept for the life of the process, which builds its controllers once.
    let source = String::from(config.profiles[0].name.as_str()).leak();
    let lease = config.lease.clone();
    let controller =
        Controller::new("scheduler", Scope::Duty(DUTY), move |_, world| reconcile(&config, world))
            .event_source(source)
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
            .reads::<Budget>()
            .reads::<Service>()
            .reads::<ReplicaSet>()
            .reads::<ReplicationController>()
            .reads::<StatefulSet>()
            .may_on(&["create"], Pod::KIND, "binding")
            .may_on(&["patch"], Pod::KIND, "status")
            .may(&["delete"], Pod::KIND)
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
}

fn reconcile(config: &Config, world: &World<'_>) -> Outcome {
    answer_for_unreadable(world);
    let remembered = world.memory::<Memory>();
    // A panic may have left the snapshot half changed.
    let is_sound = remembered.as_ref().is_some_and(|memory| !memory.is_poisoned());
    let memory = remembered.unwrap_or_else(|| Arc::new(Mutex::new(State::new(config, world))));
    let mut plan = Plan::new();
    {
        let mut state = memory.lock().unwrap_or_else(PoisonError::into_inner);
        memory.clear_poison();
        state.catch_up(config, world, world.hints().filter(|_| is_sound));
        state.work(config, world, &mut plan);
        for (queue, pods) in state.queue.lengths() {
            plan.show(PENDING_PODS.of(queue, pods as f64));
        }
    }
    plan.remember::<Memory>(memory);
    Ok(plan)
}
