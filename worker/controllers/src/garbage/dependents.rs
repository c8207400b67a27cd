//! Decides the fate of one owner's dependents.
//!
//! Every write carries the dependent's version, so a lagging cache cannot cost an object that has since been
//! orphaned or given another owner.

use bulkhead_runtime::{Event, Halt, Kind, Meta, Outcome, OwnerRef, Plan, Target, Uid, World, Write};

use super::orphaned;
use super::owners::{Owners, Standing, waiting_standing};
use super::scope::is_in_scope;
use crate::common::adoption::set_owners;

enum Fate {
    Stay,
    KeepOnly(Vec<OwnerRef>),
    Delete(&'static str),
    /// It may be part of a ring, in which each would wait for the next.
    UnblockAndDelete,
}

pub fn collect(owner: &Uid, world: &World<'_>) -> Outcome {
    let (mut plan, mut owners) = (Plan::new(), Owners::new(world));
    let (mut writes, mut ring_members) = (Vec::new(), Vec::new());
    for (kind, dependent) in world.dependents(owner) {
        let delete = |policy| Write::delete_if_unchanged(Target::new(kind, dependent)).propagation(policy);
        for reference in dependent.owners.iter().filter(|_| !dependent.is_deleting()) {
            match owners.standing(reference) {
                Standing::Misplaced => plan.event(invalid_namespace(kind, dependent, reference)),
                Standing::Unresolvable if waiting_standing(reference, world) == Some(Standing::Waiting) => {
                    plan.event(unresolvable(kind, dependent, reference))
                }
                _ => {}
            }
        }
        match fate_of(kind, dependent, &mut owners, world) {
            Fate::Stay => {}
            Fate::KeepOnly(kept) => writes.push(set_owners(kind, dependent, &kept)),
            Fate::Delete(policy) => writes.push(delete(policy)),
            Fate::UnblockAndDelete => {
                let unblock = |reference: &OwnerRef| OwnerRef {
                    block_owner_deletion: reference.block_owner_deletion.map(|_| false),
                    ..reference.clone()
                };
                let unblocked: Vec<_> = dependent.owners.iter().map(unblock).collect();
                ring_members.push((set_owners(kind, dependent, &unblocked), delete("Foreground")));
            }
        }
    }
    plan.in_parallel(writes);
    for (unblock, delete) in ring_members {
        plan.regardless();
        plan.write(unblock);
        plan.write(delete);
    }
    plan.wake_at(owners.look_again_in.map(|pause| world.now() + pause));
    match owners.trouble {
        Some(Halt::Asked) => return Err(Halt::Asked),
        Some(Halt::Failed(error)) => plan.fail_afterwards(format!("cannot read an owner: {error}")),
        None => {}
    }
    Ok(plan)
}

fn fate_of<'a>(kind: Kind, dependent: &'a Meta, owners: &mut Owners<'a, '_>, world: &World<'a>) -> Fate {
    // Even a dependent that is going must be let go of, or its owner would have to wait for it.
    let is_orphaning = |reference: &OwnerRef| waiting_standing(reference, world) == Some(Standing::Orphaning);
    if dependent.owners.iter().any(is_orphaning) {
        return Fate::KeepOnly(dependent.owners.iter().filter(|it| !is_orphaning(it)).cloned().collect());
    }
    if dependent.is_deleting() {
        return Fate::Stay;
    }
    let (mut living, mut gone, mut is_awaited) = (Vec::new(), Vec::new(), false);
    for reference in &dependent.owners {
        match owners.standing(reference) {
            Standing::Alive | Standing::Orphaning => living.push(reference.clone()),
            Standing::Waiting => is_awaited = true,
            Standing::Gone => gone.push(reference),
            Standing::Misplaced if kind.namespaced => {}
            Standing::Misplaced | Standing::Unresolvable | Standing::Unknown => return Fate::Stay,
        }
    }
    for reference in gone.into_iter().filter(|_| orphaned::covers(kind.group)) {
        match owners.was_orphaning(reference) {
            Some(true) => {
                return Fate::KeepOnly(
                    dependent.owners.iter().filter(|it| it.uid != reference.uid).cloned().collect(),
                );
            }
            Some(false) => {}
            None => return Fate::Stay,
        }
    }
    match living.len() {
        0 if is_awaited => fate_when_awaited(kind, dependent, owners, world),
        0 => Fate::Delete(own_policy(dependent)),
        count if count < dependent.owners.len() => Fate::KeepOnly(living),
        _ => Fate::Stay,
    }
}

/// An owner in foreground deletion waits for its dependents' dependents too.
fn fate_when_awaited(kind: Kind, dependent: &Meta, owners: &mut Owners<'_, '_>, world: &World<'_>) -> Fate {
    let theirs: Vec<_> = world.dependents(&dependent.uid).map(|(_, meta)| Standing::of(meta)).collect();
    let kinds = world.catalog().resources.iter().map(|resource| resource.kind);
    if theirs.contains(&Standing::Waiting) {
        Fate::UnblockAndDelete
    } else if !theirs.is_empty() {
        Fate::Delete("Foreground")
    } else if owners.await_lists_of(kinds.filter(|kind| is_in_scope(*kind, world))) {
        Fate::Stay
    } else if !kind.namespaced && !dependent.has_finalizer(Meta::ORPHAN) {
        // It may have dependents in any shard.
        Fate::Delete("Foreground")
    } else {
        Fate::Delete(own_policy(dependent))
    }
}

/// A finalizer that was set beforehand says how the object wants to be deleted.
fn own_policy(dependent: &Meta) -> &'static str {
    match (dependent.has_finalizer(Meta::ORPHAN), dependent.has_finalizer(Meta::FOREGROUND)) {
        (true, _) => "Orphan",
        (_, true) => "Foreground",
        _ => "Background",
    }
}

fn invalid_namespace(kind: Kind, dependent: &Meta, reference: &OwnerRef) -> Event {
    let (OwnerRef { api_version, kind: owner_kind, name, uid, .. }, namespace) =
        (reference, &dependent.namespace);
    let owner = format!("[{api_version}/{owner_kind}, namespace: {namespace}, name: {name}, uid: {uid}]");
    let message = format!("ownerRef {owner} does not exist in namespace \"{namespace}\"");
    Event::warning(Target::new(kind, dependent), "OwnerRefInvalidNamespace", message).once()
}

fn unresolvable(kind: Kind, dependent: &Meta, reference: &OwnerRef) -> Event {
    let OwnerRef { api_version, kind: owner_kind, name, uid, .. } = reference;
    let owner = format!("[{api_version}/{owner_kind}, name: {name}, uid: {uid}]");
    let message = format!("Kept although its owner is being deleted: ownerRef {owner} cannot be looked up");
    Event::warning(Target::new(kind, dependent), "OwnerRefUnresolvable", message).once()
}
