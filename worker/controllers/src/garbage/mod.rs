//! The garbage collector: deletes objects whose owners are gone, and carries out foreground and orphan deletion.
//!
//! The same rules run in each namespace, for its objects, and in one duty for the cluster-scoped ones. Each owner is
//! a key, so its dependents share one live read of it. One more key takes the finalizers off all owners that are
//! done waiting, so that those share one round of live lists.

mod dependents;
mod orphaned;
mod owners;
mod release;
mod scope;
mod search;
#[cfg(test)]
mod tests;

use bulkhead_runtime::{
    Change, Controller, Keys, Kind, Memory, Meta, Outcome, OwnerRef, Plan, Reason, Scope, Target, Uid, World,
};
use bulkhead_support::flags;
use jiff::{SignedDuration, Timestamp};

use self::scope::is_in_scope;
use crate::common::waiting::{some_of, with_finalizers};
use owners::Standing;

const DUTY: &str = "garbage-collection";

const OWNER_KEY: &str = "owner/";
const RELEASE_KEY: &str = "finalizers";

#[derive(Clone, Debug, clap::Args)]
pub struct GarbageFlags {
    /// Whether to collect garbage. Must agree with the apiserver's flag of the same name
    #[arg(long, value_name = "BOOL", value_parser = flags::boolean, action = clap::ArgAction::Set, num_args = 0..=1,
        require_equals = true, default_missing_value = "true", default_value = "true")]
    enable_garbage_collector: bool,
}

pub fn collectors(flags: &GarbageFlags) -> Vec<Controller> {
    if flags.enable_garbage_collector { vec![in_namespaces(), of_cluster_scope()] } else { Vec::new() }
}

fn in_namespaces() -> Controller {
    // Cluster-scoped objects count here only as owners, and each change that matters visits every namespace.
    collector(Scope::Namespace, |kind, change| {
        concerns_dependents(change) || (kind.namespaced && concerns_owners(change))
    })
}

fn of_cluster_scope() -> Controller {
    collector(Scope::Duty(DUTY), |kind, change| {
        !kind.namespaced && (concerns_dependents(change) || concerns_owners(change))
    })
}

fn collector(scope: Scope, matters: fn(Kind, &Change<'_, Meta>) -> bool) -> Controller {
    Controller::with_memory("garbage-collector-controller", scope, reconcile)
        .account("generic-garbage-collector")
        .watches_every_kind(matters, wake)
        .explains_every_kind(explain)
        .may_by_name(&["delete", "patch"], "*", "*")
        // For editing a list of owners in which a reference blocks its owner's deletion.
        .may_by_name(&["update"], "*", "*/finalizers")
}

fn reconcile(key: &str, world: &World<'_>, memory: &mut Memory<release::Progress>) -> Outcome {
    match key.strip_prefix(OWNER_KEY) {
        Some(owner) => match left_to_namespace_until(&owner.into(), world) {
            Some(time) => {
                let mut plan = Plan::new();
                plan.wake_at(time);
                Ok(plan)
            }
            None => dependents::collect(&owner.into(), world),
        },
        None => release::release_owners(world, memory),
    }
}

fn explain(kind: Kind, owner: &Meta, world: &World<'_>) {
    if !owner.waits_for_dependents() {
        return;
    }
    let is_orphaning = Standing::of(owner) == Standing::Orphaning;
    let blocks =
        |it: &OwnerRef| it.uid == owner.uid && (is_orphaning || it.block_owner_deletion == Some(true));
    let holders: Vec<_> =
        world.dependents(&owner.uid).filter(|(_, it)| it.owners.iter().any(blocks)).collect();
    let named = some_of(holders.iter().map(|(kind, holder)| with_finalizers(*kind, holder)));
    let text = format!(
        "is being deleted, and waits for {named} to {}",
        if is_orphaning { "be orphaned" } else { "go" }
    );
    let awaited = holders.iter().map(|(kind, holder)| Target::new(*kind, holder));
    let reason = Reason::cause(Target::new(kind, owner), "Dependents", text).awaiting(awaited);
    world.explain(|| (!holders.is_empty()).then_some(reason));
}

/// A namespace that is being deleted is emptied a kind at a time, which is cheaper. If that gets stuck, we go on.
fn left_to_namespace_until(owner: &Uid, world: &World<'_>) -> Option<Timestamp> {
    let since = world.glimpse(Kind::NAMESPACE)?.get(world.namespace())?.deleted?;
    let (_, dependent) = world.dependents(owner).next()?;
    let has_just_gone = dependent.owners.iter().any(|it| it.uid == *owner && world.saw_deletion_of(it));
    since.checked_add(SignedDuration::from_mins(1)).ok().filter(|due| has_just_gone && *due > world.now())
}

/// The object has gone, or it waits for its dependents, or did.
fn concerns_dependents(change: &Change<'_, Meta>) -> bool {
    (change.old.is_some() && change.alters(|meta| &meta.uid))
        || (change.sides().any(Meta::waits_for_dependents)
            && change.alters(|meta| (meta.is_deleting(), &meta.finalizers)))
}

/// A dependent has come or gone, has other owners now, or has begun to go.
fn concerns_owners(change: &Change<'_, Meta>) -> bool {
    change.sides().any(|meta| !meta.owners.is_empty())
        && change.alters(|meta| (&meta.uid, &meta.owners, meta.is_deleting()))
}

fn wake(kind: Kind, change: &Change<'_, Meta>, world: &World<'_>, keys: &mut Keys) {
    let owner_key = |uid: &Uid| format!("{OWNER_KEY}{uid}");
    if concerns_dependents(change) {
        for owner in change.sides().filter(|owner| world.dependents(&owner.uid).next().is_some()) {
            keys.add(&owner_key(&owner.uid));
        }
        if is_in_scope(kind, world) && change.sides().any(Meta::waits_for_dependents) {
            keys.add(RELEASE_KEY);
        }
    }
    if !is_in_scope(kind, world) || !concerns_owners(change) {
        return;
    }
    // The end of a deletion leaves nothing more to do to the other dependents.
    let has_finished = change.new.is_none() && change.old.is_some_and(Meta::is_deleting);
    for reference in change.sides().flat_map(|dependent| &dependent.owners) {
        if owners::cached_standing(reference, world) != Some(Standing::Alive) && !has_finished {
            keys.add(&owner_key(&reference.uid));
        }
        if change.old.is_some() && world.waiting_owner(&reference.uid).is_some() {
            keys.add(RELEASE_KEY);
        }
    }
}
