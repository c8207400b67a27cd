//! Takes the orphan or foreground finalizer off the owners whose dependents are dealt with.
//!
//! The cache can show that an owner must wait, but not that it may go: it lags, and a cluster-scoped owner's
//! dependents are in other workers' caches. So every kind is listed live first.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use bulkhead_runtime::{Halt, Kind, Meta, Outcome, Plan, Sieve, Target, Uid, World};
use bulkhead_support::backoff::Backoff;
use jiff::SignedDuration;

use super::is_in_scope;
use super::owners::{Standing, leads_to};
use crate::common::finalizers;

const POLLING: Backoff = Backoff::new(Duration::from_millis(250), Duration::from_secs(10));

/// How long an orphaning owner waits for a kind that cannot be listed. Going too soon would cost the unseen
/// dependents their lives, but one broken kind must not stop every such deletion in the cluster.
const PATIENCE: SignedDuration = SignedDuration::from_secs(10);

struct Progress {
    /// The owners that were waiting before this pass began, so that its lists are newer than their deletion.
    /// With each, a dependent that last held it up: while that still does, one read is enough.
    owners: BTreeMap<Uid, Option<Target>>,
    /// The kinds that the last round failed to list. One failure is never enough to give up on a kind.
    unlistable: BTreeSet<Kind>,
    pauses: Backoff,
}

impl Default for Progress {
    fn default() -> Self {
        Self { owners: BTreeMap::new(), unlistable: BTreeSet::new(), pauses: POLLING }
    }
}

#[derive(Clone, Copy)]
struct Owner<'a> {
    kind: Kind,
    meta: &'a Meta,
}

impl Owner<'_> {
    fn is_orphaning(self) -> bool {
        Standing::of(self.meta) == Standing::Orphaning
    }

    fn is_held_by(self, dependent: &Meta) -> bool {
        let mut references = dependent.owners.iter().filter(|it| leads_to(it, self.kind, self.meta));
        references.any(|reference| self.is_orphaning() || reference.block_owner_deletion == Some(true))
    }
}

type Candidates<'a> = BTreeMap<&'a Uid, Owner<'a>>;

pub fn release_owners(world: &World<'_>) -> Outcome {
    let waiting = world.waiting_owners().map(|(kind, meta)| Owner { kind, meta });
    let candidates: Candidates<'_> = waiting
        .filter(|owner| !world.dependents(&owner.meta.uid).any(|(_, dependent)| owner.is_held_by(dependent)))
        .map(|owner| (&owner.meta.uid, owner))
        .collect();
    let mut plan = Plan::new();
    if candidates.is_empty() {
        return Ok(plan);
    }
    let before = world.memory::<Progress>().unwrap_or_default();
    let mut holders = lasting_holders(&before, &candidates, world)?;
    // Taken from memory, not from the cache, so that the question stays the same while it is being answered.
    let asked: BTreeSet<Uid> =
        before.owners.keys().filter(|uid| !holders.contains_key(*uid)).cloned().collect();
    let unlistable = match asked.iter().any(|uid| candidates.contains_key(uid)) {
        true => search(&asked, &candidates, &mut holders, world)?,
        false => before.unlistable.clone(),
    };
    let may_go = |owner: &Owner<'_>| {
        let is_overdue =
            owner.meta.deleted.is_some_and(|deleted| world.now().duration_since(deleted) >= PATIENCE);
        let has_seen_enough = unlistable.is_empty()
            || !owner.is_orphaning()
            || (is_overdue && unlistable.is_subset(&before.unlistable));
        asked.contains(&owner.meta.uid) && !holders.contains_key(&owner.meta.uid) && has_seen_enough
    };
    let (going, staying): (Vec<Owner<'_>>, Vec<_>) = candidates.values().copied().partition(may_go);
    plan.in_parallel(going.iter().filter_map(|owner| {
        finalizers::remove(
            owner.kind,
            owner.meta,
            if owner.is_orphaning() { Meta::ORPHAN } else { Meta::FOREGROUND },
        )
    }));

    let mut pauses = before.pauses.clone();
    if staying.iter().any(|owner| !before.owners.contains_key(&owner.meta.uid)) {
        pauses.reset();
        plan.wake_at(world.now());
    } else if !staying.is_empty() {
        plan.wake_at(world.now() + pauses.next_pause());
    }
    let owners = candidates.keys().map(|uid| ((*uid).clone(), holders.remove(*uid))).collect();
    plan.remember(Progress { owners, unlistable, pauses });
    Ok(plan)
}

/// The remembered dependents that still hold their owners up.
fn lasting_holders(
    before: &Progress,
    candidates: &Candidates<'_>,
    world: &World<'_>,
) -> Result<BTreeMap<Uid, Target>, Halt> {
    let read = |(uid, holder): (&Uid, &Option<Target>)| {
        let (owner, holder) = (*candidates.get(uid)?, holder.clone()?);
        Some((owner, world.live_metadata(holder.kind, &holder.namespace, &holder.name), holder))
    };
    let mut holders = BTreeMap::new();
    for (owner, live, holder) in before.owners.iter().filter_map(read).collect::<Vec<_>>() {
        match live {
            Err(Halt::Asked) => return Err(Halt::Asked),
            Ok(Some(dependent)) if owner.is_held_by(&dependent) => {
                _ = holders.insert(owner.meta.uid.clone(), holder)
            }
            _ => {}
        }
    }
    Ok(holders)
}

/// Lists every kind that could hold a dependent, notes one holder per owner, and returns the kinds that failed.
fn search(
    asked: &BTreeSet<Uid>,
    candidates: &Candidates<'_>,
    holders: &mut BTreeMap<Uid, Target>,
    world: &World<'_>,
) -> Result<BTreeSet<Kind>, Halt> {
    let kinds = world.live_catalog()?.resources.into_iter().filter(|it| it.is_watched()).map(|it| it.kind);
    let lists: Vec<_> = kinds
        .filter(|kind| kind.namespaced || is_in_scope(*kind, world))
        .map(|kind| (kind, world.live_list(kind, world.namespace(), Sieve::OwnedByAnyOf(asked.clone()))))
        .collect();
    let lists = lists.into_iter().map(|(kind, list)| Ok((kind, list?))).collect::<Result<Vec<_>, Halt>>()?;
    let mut unlistable = BTreeSet::new();
    for (kind, list) in lists {
        let dependents = list.unwrap_or_else(|error| {
            // Anything else than a 404 leaves open whether the kind has objects.
            if error.code != Some(404) {
                tracing::warn!(%kind, %error, "cannot look for dependents");
                unlistable.insert(kind);
            }
            Vec::new()
        });
        for dependent in &dependents {
            let owners = dependent.owners.iter().filter_map(|reference| candidates.get(&reference.uid));
            for owner in owners.filter(|owner| owner.is_held_by(dependent)) {
                holders.insert(owner.meta.uid.clone(), Target::new(kind, dependent));
            }
        }
    }
    Ok(unlistable)
}
