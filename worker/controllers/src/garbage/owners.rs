//! What has become of the owner that a reference names.
//!
//! The UID is enough to set a dependent free. To delete it, the rest of the reference must lead somewhere too.

use std::collections::BTreeMap;

use bulkhead_runtime::{Halt, Kind, Meta, OwnerRef, Query, Resource, Uid, World};
use jiff::SignedDuration;
use serde::Deserialize;

use super::orphaned::Record;

/// How soon to look again at a kind whose first list is under way.
const WHILE_LISTING: SignedDuration = SignedDuration::from_millis(250);
/// How soon to look again at a living owner that is not cached, since no change may announce its end.
const WHILE_UNCACHED: SignedDuration = SignedDuration::from_secs(30);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    Alive,
    /// Being deleted, but only after its dependents.
    Waiting,
    /// Being deleted without its dependents.
    Orphaning,
    Gone,
    /// Not where the reference must lead: in another namespace, or in any if the dependent is in none.
    Misplaced,
    /// The reference names a kind or version that is not served, or a name that no object can have.
    Unresolvable,
    /// There is no telling, so its dependents stay as they are.
    Unknown,
}

impl Standing {
    pub fn of(owner: &Meta) -> Self {
        match owner.waits_for_dependents() {
            true if owner.has_finalizer(Meta::ORPHAN) => Self::Orphaning,
            true => Self::Waiting,
            false => Self::Alive,
        }
    }
}

/// `None` if the cache lacks the owner, which proves nothing.
pub fn cached_standing(reference: &OwnerRef, world: &World<'_>) -> Option<Standing> {
    let kind = world.catalog().find(reference.group(), &reference.kind)?.kind;
    world.glimpse(kind)?.get(&reference.name).filter(|owner| owner.uid == reference.uid).map(Standing::of)
}

/// The standing of the object with the reference's UID, if that waits for its dependents.
pub fn waiting_standing(reference: &OwnerRef, world: &World<'_>) -> Option<Standing> {
    world.waiting_owner(&reference.uid).map(Standing::of)
}

/// Looks up each owner once per pass, and collects the reasons to come back.
pub struct Owners<'a, 'w> {
    world: &'w World<'a>,
    known: BTreeMap<(&'a Uid, &'a str, &'a str, &'a str), Standing>,
    /// By namespace.
    records: BTreeMap<&'a str, Result<Record, Halt>>,
    pub look_again_in: Option<SignedDuration>,
    pub trouble: Option<Halt>,
}

impl<'a, 'w> Owners<'a, 'w> {
    pub fn new(world: &'w World<'a>) -> Self {
        Self { world, known: BTreeMap::new(), records: BTreeMap::new(), look_again_in: None, trouble: None }
    }

    /// Whether an owner that is gone was to leave its dependents behind. `None` if there is no telling.
    pub fn was_orphaning(&mut self, reference: &OwnerRef) -> Option<bool> {
        let world = self.world;
        let resource = world.catalog().find(reference.group(), &reference.kind);
        let namespaces: &[&'a str] = match resource.map(|resource| resource.kind.namespaced) {
            Some(true) => &[world.namespace()],
            Some(false) => &[""],
            None => &[world.namespace(), ""],
        };
        for &namespace in namespaces {
            match self.records.entry(namespace).or_insert_with(|| Record::read(namespace, world)) {
                Ok(record) if record.owners.contains(&reference.uid) => return Some(true),
                Ok(_) => {}
                Err(halt) => {
                    self.trouble = Some(halt.clone());
                    return None;
                }
            }
        }
        Some(false)
    }

    /// Any standing that can cost a dependent its life comes from a live read, or from a deletion that was seen.
    pub fn standing(&mut self, reference: &'a OwnerRef) -> Standing {
        let key = (
            &reference.uid,
            reference.api_version.as_str(),
            reference.kind.as_str(),
            reference.name.as_str(),
        );
        if let Some(standing) = self.known.get(&key) {
            return *standing;
        }
        let standing = self.look_up(reference).unwrap_or_else(|halt| {
            self.trouble = Some(halt);
            Standing::Unknown
        });
        self.known.insert(key, standing);
        standing
    }

    /// Whether the cache is still being filled. If so, the key will be looked at again.
    pub fn await_lists_of(&mut self, mut kinds: impl Iterator<Item = Kind>) -> bool {
        let is_filling = kinds.any(|kind| self.world.is_being_listed(kind));
        if is_filling {
            self.look_again_in = Some(WHILE_LISTING);
        }
        is_filling
    }

    fn look_up(&mut self, reference: &OwnerRef) -> Result<Standing, Halt> {
        let world = self.world;
        let cached = cached_standing(reference, world);
        if let Some(harmless @ (Standing::Alive | Standing::Orphaning)) = cached {
            return Ok(harmless);
        }
        // Deleting a definition takes its kind away right after the objects, and with it all means of asking.
        let was_deleted = world.saw_deletion_of(reference);
        let kind = match world.catalog().find(reference.group(), &reference.kind) {
            Some(resource) if serves(resource, reference) && is_possible_name(&reference.name) => {
                resource.kind
            }
            None if was_deleted => return Ok(Standing::Gone),
            _ => return Ok(Standing::Unresolvable),
        };
        if kind.namespaced && world.namespace().is_empty() {
            return Ok(Standing::Misplaced);
        }
        if self.await_lists_of([kind].into_iter()) {
            return Ok(Standing::Unknown);
        }
        match world.live_metadata(kind, world.namespace(), &reference.name) {
            Ok(Some(owner)) if owner.uid == reference.uid => {
                self.look_again_in = self.look_again_in.or(cached.is_none().then_some(WHILE_UNCACHED));
                Ok(Standing::of(&owner))
            }
            Ok(_) | Err(Halt::Failed(_)) if was_deleted => Ok(Standing::Gone),
            Ok(_) if kind.namespaced && self.is_in_another_namespace(kind, reference)? => {
                Ok(Standing::Misplaced)
            }
            Ok(_) => Ok(Standing::Gone),
            Err(halt) => Err(halt),
        }
    }

    /// Only decides whether the dependent is told why it goes, so a failure counts as no.
    fn is_in_another_namespace(&self, kind: Kind, reference: &OwnerRef) -> Result<bool, Halt> {
        #[derive(Deserialize)]
        struct List {
            items: Vec<Item>,
        }
        #[derive(Deserialize)]
        struct Item {
            metadata: Meta,
        }
        let name = reference.name.replace('\\', r"\\").replace(',', r"\,").replace('=', r"\=");
        let query =
            Query::metadata_list(kind, "").parameter("fieldSelector", &format!("metadata.name={name}"));
        let namesakes = self.world.ask::<List>(query)?;
        Ok(namesakes.is_ok_and(|list| list.items.iter().any(|item| item.metadata.uid == reference.uid)))
    }
}

fn serves(resource: &Resource, reference: &OwnerRef) -> bool {
    let version = reference.api_version.rsplit('/').next().unwrap_or_default();
    resource.versions.iter().any(|served| served == version)
}

/// The apiserver stores nothing under any other, so not finding it says nothing of the owner.
fn is_possible_name(name: &str) -> bool {
    !matches!(name, "" | "." | "..") && !name.contains(['/', '%'])
}
