//! A StatefulSet's retention policy. The garbage collector carries it out: a claim that is to go with the set, or
//! with a pod that is scaled away, gets that as its owner.
//!
//! A claim gets an owner only when its ordinal's turn has come. It loses one as soon as the policy no longer calls
//! for it, whether or not it has a pod and whatever else the set is waiting for.

use std::collections::BTreeMap;

use bulkhead_runtime::{Event, Halt, Meta, OwnerRef, Plan, View, World, Write};
use bulkhead_views::{Claim, Pod};

use super::members::Members;
use super::pods::Verb;
use super::view::{Fate, StatefulSet};
use crate::common::adoption::set_owners;

/// The changes to claims' owners that one pass makes.
pub struct Retention<'a> {
    set: &'a StatefulSet,
    by_claim: BTreeMap<&'a str, Write>,
    gives_owners: bool,
}

impl<'a> Retention<'a> {
    /// Starts with the claims that would be deleted against the policy.
    pub fn new(members: &Members<'a>, world: &World<'a>) -> Self {
        let set = members.set;
        let mut by_claim = BTreeMap::new();
        let owners = members.pods.values().map(|pod| &pod.meta.uid).chain([&set.meta.uid]);
        for claim in owners.flat_map(|owner| world.owned_by::<Claim>(owner)) {
            let Some(ordinal) = set.ordinal_of_claim(&claim.meta.name) else { continue };
            let place = Place { set, ordinal, pod: members.pods.get(&ordinal).copied() };
            let kept = place.warranted_owners(&claim.meta);
            if kept.len() < claim.meta.owners.len() {
                by_claim.insert(claim.meta.name.as_str(), set_owners(Claim::KIND, &claim.meta, &kept));
            }
        }
        Self { set, by_claim, gives_owners: false }
    }

    /// Gives one ordinal's claims the owners that the policy calls for.
    pub fn apply(&mut self, ordinal: i64, pod: Option<&Pod>, claims: &[&'a Claim]) {
        let (set, place) = (self.set, Place { set: self.set, ordinal, pod });
        for claim in claims {
            let owners = place.right_owners(&claim.meta);
            if *owners == *claim.meta.owners {
                continue;
            }
            let write = set_owners(Claim::KIND, &claim.meta, &owners);
            let write = match place.conflict(&claim.meta) {
                Some(event) => write.announce(event),
                None if place.is_surplus() => write,
                None => Verb::Update.report(set, &set.pod_name(ordinal), write),
            };
            let gives_owner = owners.iter().any(|owner| !claim.meta.owners.contains(owner));
            self.gives_owners |= gives_owner;
            self.by_claim.insert(&claim.meta.name, if gives_owner { write.destructive() } else { write });
        }
    }

    /// Whatever deletes a pod must come after these writes, and rest on them.
    pub fn add_to(self, plan: &mut Plan, world: &World<'_>) -> Result<(), Halt> {
        if self.gives_owners {
            confirm(self.set, world)?;
        }
        plan.regardless();
        plan.in_parallel(self.by_claim.into_values());
        Ok(())
    }
}

/// A claim's owner decides whether its data is deleted, so it is never chosen by a policy or a scale that has
/// changed since, nor given back to a set that is orphaning it.
fn confirm(set: &StatefulSet, world: &World<'_>) -> Result<(), Halt> {
    let live = world.live::<StatefulSet>(&set.meta.name)?.map(|live| live.meta);
    match live.filter(|live| live.uid == set.meta.uid && live.generation == set.meta.generation) {
        Some(live) if !live.is_deleting() => Ok(()),
        _ => Err(Halt::Failed(format!("StatefulSet {} has changed", set.meta.name))),
    }
}

/// One ordinal, as the policy sees it.
pub struct Place<'a> {
    pub set: &'a StatefulSet,
    pub ordinal: i64,
    pub pod: Option<&'a Pod>,
}

impl Place<'_> {
    /// The owners that a claim of this ordinal is to have.
    pub fn right_owners(&self, claim: &Meta) -> Vec<OwnerRef> {
        let warranted = self.warranted_owners(claim);
        let (ours, mut others): (Vec<_>, Vec<_>) =
            warranted.iter().cloned().partition(|it| self.names_us(it));
        if self.is_a_predecessors(claim) {
            return warranted;
        }
        if others.iter().any(is_controller) {
            return others;
        }
        let wanted = match self.pod {
            Some(pod) if self.goes_with_pod() => Some(OwnerRef::controller(pod)),
            _ => self.goes_with_set().then(|| OwnerRef::controller(self.set)),
        };
        if ours.iter().map(gist).eq(wanted.iter().map(gist)) {
            return warranted;
        }
        others.extend(wanted);
        others
    }

    /// The warning, if another controller keeps the policy from applying to this claim.
    pub fn conflict(&self, claim: &Meta) -> Option<Event> {
        let has_policy = self.goes_with_set() || self.set.spec.retention.when_scaled == Fate::Delete;
        let is_anothers = claim.controller().is_some_and(|controller| !self.names_us(controller));
        (has_policy && is_anothers).then(|| {
            // The spelling is stock's, which alerts match on.
            let message = format!(
                "PersistentVolumeClaim {} has a conflicting OwnerReference that acts as a manging controller, \
                 the retention policy is ignored for this claim",
                claim.name
            );
            Event::warning(self.set, "ConflictingController", message)
        })
    }

    /// Whether the claim is about to be collected, because an earlier pod of this ordinal was scaled away.
    pub fn awaits_collection(&self, claim: &Meta) -> bool {
        let pod = self.set.pod_name(self.ordinal);
        self.set.spec.retention.when_scaled == Fate::Delete
            && claim.owners.iter().any(|owner| names::<Pod>(owner, &pod))
    }

    /// Its owners, without those through which it would be deleted against the policy. The garbage collector goes
    /// by UID, so this does too.
    fn warranted_owners(&self, claim: &Meta) -> Vec<OwnerRef> {
        // Our reference may be all that keeps it, until the collector has taken off the one that leads nowhere.
        if self.is_a_predecessors(claim) {
            return claim.owners.to_vec();
        }
        let is_warranted = |owner: &&OwnerRef| match owner {
            _ if owner.uid == self.set.meta.uid => self.goes_with_set(),
            _ if self.is_the_pod(owner) => self.goes_with_pod(),
            _ => true,
        };
        claim.owners.iter().filter(is_warranted).cloned().collect()
    }

    /// Whether an earlier set or pod of the same name is among its owners.
    fn is_a_predecessors(&self, claim: &Meta) -> bool {
        let mut ours = claim.owners.iter().filter(|owner| self.names_us(owner));
        ours.any(|owner| owner.uid != self.set.meta.uid && !self.is_the_pod(owner))
    }

    fn is_surplus(&self) -> bool {
        !self.set.ordinals().contains(&self.ordinal)
    }

    fn goes_with_set(&self) -> bool {
        self.set.spec.retention.when_deleted == Fate::Delete
    }

    fn goes_with_pod(&self) -> bool {
        self.is_surplus() && self.set.spec.retention.when_scaled == Fate::Delete
    }

    fn is_the_pod(&self, owner: &OwnerRef) -> bool {
        self.pod.is_some_and(|pod| pod.meta.uid == owner.uid)
    }

    fn names_us(&self, owner: &OwnerRef) -> bool {
        names::<StatefulSet>(owner, &self.set.meta.name)
            || names::<Pod>(owner, &self.set.pod_name(self.ordinal))
    }
}

/// A reference that is spelt in any other way was written by somebody else.
fn names<T: View>(owner: &OwnerRef, name: &str) -> bool {
    owner.name == name && owner.kind == T::KIND.name && *owner.api_version == *T::KIND.api_version()
}

fn is_controller(owner: &OwnerRef) -> bool {
    owner.controller == Some(true)
}

fn gist(owner: &OwnerRef) -> (&str, bool) {
    (owner.uid.as_str(), is_controller(owner))
}
