//! Takes the orphan or foreground finalizer off the owners whose dependents are dealt with.
//!
//! The cache can show that an owner must wait, but not that it may go: it lags, and a cluster-scoped owner's
//! dependents are in other workers' caches. So every kind is listed live first.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use bulkhead_runtime::{Event, Halt, Kind, Memory, Meta, Name, Outcome, Plan, Target, Uid, World, Write};
use bulkhead_support::backoff::Backoff;
use jiff::SignedDuration;

use super::orphaned::{self, Record};
use super::owners::Standing;
use super::search::{self, Findings};
use crate::common::finalizers;

const POLLING: Backoff = Backoff::new(Duration::from_millis(250), Duration::from_secs(10));

/// How long an orphaning owner waits for an API that cannot be searched, before it is put on [`Record`] instead.
const PATIENCE: SignedDuration = SignedDuration::from_secs(5);
/// The same, when the cache cannot tell either. It lets an aggregated server restart, since whoever deleted the owner
/// takes its end to mean that the dependents are free.
const PATIENCE_WITHOUT_CACHE: SignedDuration = SignedDuration::from_secs(45);

pub struct Progress {
    /// The owners that were waiting before this pass began, so that its lists are newer than their deletion.
    /// With each, a dependent that last held it up: while that still does, one read is enough.
    owners: BTreeMap<Uid, Option<Target>>,
    /// Whether the last search missed an API. One failure is never enough to give up on it.
    was_incomplete: bool,
    pauses: Backoff,
}

impl Default for Progress {
    fn default() -> Self {
        Self { owners: BTreeMap::new(), was_incomplete: false, pauses: POLLING }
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

    /// By the UID alone, however the rest of the reference is spelt.
    fn is_held_by(self, dependent: &Meta) -> bool {
        let mut references = dependent.owners.iter().filter(|reference| reference.uid == self.meta.uid);
        references.any(|reference| self.is_orphaning() || reference.block_owner_deletion == Some(true))
    }

    fn has_waited(self, patience: SignedDuration, world: &World<'_>) -> bool {
        self.meta.deleted.is_some_and(|deleted| world.now().duration_since(deleted) >= patience)
    }

    fn release(self) -> Option<Write> {
        let finalizer = if self.is_orphaning() { Meta::ORPHAN } else { Meta::FOREGROUND };
        finalizers::remove(self.kind, self.meta, finalizer)
    }
}

type Candidates<'a> = BTreeMap<&'a Uid, Owner<'a>>;

pub fn release_owners(world: &World<'_>, memory: &mut Memory<Progress>) -> Outcome {
    let waiting = world.waiting_owners().map(|(kind, meta)| Owner { kind, meta });
    let mut candidates: Candidates<'_> = waiting
        .filter(|owner| !world.dependents(&owner.meta.uid).any(|(_, dependent)| owner.is_held_by(dependent)))
        .map(|owner| (&owner.meta.uid, owner))
        .collect();
    let mut plan = Plan::new();
    if candidates.is_empty() {
        return Ok(plan);
    }
    let before = memory.last().unwrap_or_default();
    let mut holders = lasting_holders(&before, &candidates, world)?;
    // Taken from memory, not from the cache, so that the question stays the same while it is being answered.
    let asked: BTreeSet<Uid> =
        before.owners.keys().filter(|uid| !holders.contains_key(*uid)).cloned().collect();
    let (mut was_incomplete, mut released) = (before.was_incomplete, Vec::new());
    if asked.iter().any(|uid| candidates.contains_key(uid)) {
        let (mut record, Findings { dependents, unsearched, lacks_last_known_state }) =
            search_with_record(&asked, world)?;
        for (kind, dependent) in &dependents {
            let owners = dependent.owners.iter().filter_map(|reference| candidates.get(&reference.uid));
            for owner in owners.filter(|owner| owner.is_held_by(dependent)) {
                holders.insert(owner.meta.uid.clone(), Target::new(*kind, dependent));
            }
        }
        let unheld = asked.iter().filter(|uid| !holders.contains_key(*uid));
        // Unseen dependents of a foreground deletion are collected later, which is what was asked for.
        let (clear, mut in_doubt): (Vec<Owner<'_>>, Vec<_>) = unheld
            .filter_map(|uid| candidates.get(uid).copied())
            .partition(|owner| unsearched.is_empty() || !owner.is_orphaning());
        plan.in_parallel(clear.iter().filter_map(|owner| owner.release()));
        plan.regardless();

        let patience = if lacks_last_known_state { PATIENCE_WITHOUT_CACHE } else { PATIENCE };
        in_doubt.retain(|owner| before.was_incomplete && owner.has_waited(patience, world));
        let recorded = put_on_record(in_doubt, &unsearched, &mut record, &mut plan);
        plan.write(record.write());
        plan.in_parallel(recorded.iter().filter_map(|owner| owner.release()));
        released = [clear, recorded].concat();
        was_incomplete = !unsearched.is_empty();
    }

    let owners = candidates.keys().map(|uid| ((*uid).clone(), holders.remove(*uid))).collect();
    for owner in released {
        candidates.remove(&owner.meta.uid);
    }
    let mut pauses = before.pauses.clone();
    if candidates.keys().any(|uid| !before.owners.contains_key(*uid)) {
        pauses.reset();
        plan.wake_at(world.now());
    } else if !candidates.is_empty() {
        plan.wake_at(world.now() + pauses.next_pause());
    }
    memory.keep(Progress { owners, was_incomplete, pauses });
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

/// The same lists show which of the recorded owners can be forgotten.
fn search_with_record(asked: &BTreeSet<Uid>, world: &World<'_>) -> Result<(Record, Findings), Halt> {
    let (record, catalog) = (Record::read(world.namespace(), world), world.live_catalog());
    let (mut record, catalog) = (record?, catalog?);
    let findings = search::for_dependents(&(asked | &record.owners), &catalog, world)?;
    if findings.unsearched.is_empty() {
        let references = findings.dependents.iter().flat_map(|(_, dependent)| &dependent.owners);
        record.keep_only(&references.map(|reference| &reference.uid).collect(), &catalog);
    }
    Ok((record, findings))
}

/// Returns the owners that may go once the record is stored. The others are told why they stay.
fn put_on_record<'a>(
    owners: Vec<Owner<'a>>,
    unsearched: &BTreeSet<Name>,
    record: &mut Record,
    plan: &mut Plan,
) -> Vec<Owner<'a>> {
    let is_covered = unsearched.iter().all(|group| orphaned::covers(group));
    let mut recorded = Vec::new();
    for owner in owners {
        if is_covered && record.has_room_for(&owner.meta.uid) {
            record.add(&owner.meta.uid, unsearched);
            recorded.push(owner);
        } else {
            let message = format!("Cannot look for dependents to orphan in the API groups {unsearched:?}");
            plan.event(
                Event::warning(Target::new(owner.kind, owner.meta), "OrphaningDelayed", message).once(),
            );
        }
    }
    recorded
}
