//! A StatefulSet's claims. Its retention policy is carried out by the garbage collector: a claim that is to go
//! with the set, or with a pod that is scaled away, gets that as its owner.

use bulkhead_runtime::{Event, Meta, OwnerRef, View, World, Write};

use super::pods::Verb;
use super::view::{ClaimTemplate, Fate, StatefulSet};
use crate::common::adoption::set_owners;
use crate::common::template::Draft;
use crate::views::{Claim, Pod};

/// The claims of one ordinal.
pub struct Claims<'a> {
    set: &'a StatefulSet,
    ordinal: i64,
    found: Vec<&'a Claim>,
    missing: Vec<&'a ClaimTemplate>,
}

impl<'a> Claims<'a> {
    pub fn of(set: &'a StatefulSet, ordinal: i64, world: &World<'a>) -> Self {
        let mut claims = Self { set, ordinal, found: Vec::new(), missing: Vec::new() };
        for template in &set.spec.volume_claim_templates {
            match world.get(&set.claim_name(template, ordinal)) {
                Some(claim) => claims.found.push(claim),
                None => claims.missing.push(template),
            }
        }
        claims
    }

    pub fn are_complete(&self) -> bool {
        self.missing.is_empty()
    }

    /// Whether one is about to be collected, because an earlier pod of this ordinal was scaled away.
    pub fn await_collection(&self) -> bool {
        let pod = self.set.pod_name(self.ordinal);
        let mut owners = self.found.iter().flat_map(|claim| &claim.meta.owners);
        self.set.spec.retention.when_scaled == Fate::Delete && owners.any(|owner| names::<Pod>(owner, &pod))
    }

    pub fn being_deleted(&self) -> Option<&'a Claim> {
        self.found.iter().copied().find(|claim| claim.meta.is_deleting())
    }

    pub fn are_mounted_by(&self, pod: &Pod) -> bool {
        self.set.spec.volume_claim_templates.iter().all(|template| {
            let claim = self.set.claim_name(template, self.ordinal);
            let mut volumes = pod.spec.volumes.iter();
            volumes
                .any(|volume| volume.name == template.name && volume.claim.as_deref() == Some(claim.as_str()))
        })
    }

    pub fn create_missing(&self) -> impl Iterator<Item = Write> {
        self.missing.iter().map(|template| self.create(template))
    }

    fn create(&self, template: &ClaimTemplate) -> Write {
        let set = self.set;
        let (name, pod) = (set.claim_name(template, self.ordinal), set.pod_name(self.ordinal));
        let mut claim: Draft = template.template.read();
        claim.metadata.name.clone_from(&name);
        set.spec
            .selector
            .match_labels
            .iter()
            .for_each(|(key, value)| claim.metadata.labels.insert(key, value));
        claim.metadata.owner_references.extend(self.set_as_owner());
        let whose = format!("Pod {pod} in StatefulSet {}", set.meta.name);
        Write::create(Claim::KIND, &set.meta.namespace, claim)
            .announce(Event::normal(set, "SuccessfulCreate", format!("create Claim {name} {whose} success")))
            .complain(Event::warning(
                set,
                "FailedCreate",
                format!("create Claim {name} for {whose} failed error: "),
            ))
    }

    /// Gives the claims the owners that the retention policy calls for.
    pub fn apply_retention(&self, pod: &Pod) -> impl Iterator<Item = Write> {
        let is_surplus = !self.set.ordinals().contains(&self.ordinal);
        self.found.iter().filter_map(move |claim| {
            let (owners, conflict) = self.owners_for(&claim.meta, pod, is_surplus)?;
            let write = set_owners(Claim::KIND, &claim.meta, &owners);
            Some(match conflict {
                Some(event) => write.announce(event),
                None if is_surplus => write,
                None => Verb::Update.report(self.set, &pod.meta.name, write),
            })
        })
    }

    /// `None` if the claim is to be left as it is.
    fn owners_for(
        &self,
        claim: &Meta,
        pod: &Pod,
        is_surplus: bool,
    ) -> Option<(Vec<OwnerRef>, Option<Event>)> {
        let set = self.set;
        let (ours, mut owners): (Vec<_>, Vec<_>) = (claim.owners.iter().cloned()).partition(|owner| {
            names::<StatefulSet>(owner, &set.meta.name) || names::<Pod>(owner, &pod.meta.name)
        });
        // It belongs to a predecessor of the set or the pod, and goes with that.
        if ours.iter().any(|owner| owner.uid != set.meta.uid && owner.uid != pod.meta.uid) {
            return None;
        }
        let has_policy =
            [&set.spec.retention.when_deleted, &set.spec.retention.when_scaled].contains(&&Fate::Delete);
        if owners.iter().any(|owner| owner.controller == Some(true)) {
            // The spelling is stock's, which alerts match on.
            let message = format!(
                "PersistentVolumeClaim {} has a conflicting OwnerReference that acts as a manging controller, \
                 the retention policy is ignored for this claim",
                claim.name
            );
            let conflict = has_policy.then(|| Event::warning(set, "ConflictingController", message));
            return (!ours.is_empty()).then_some((owners, conflict));
        }
        let goes_with_pod = is_surplus && set.spec.retention.when_scaled == Fate::Delete;
        let wanted = if goes_with_pod { Some(OwnerRef::controller(pod)) } else { self.set_as_owner() };
        let is_right = ours.iter().map(gist).eq(wanted.iter().map(gist));
        owners.extend(wanted);
        (!is_right).then_some((owners, None))
    }

    fn set_as_owner(&self) -> Option<OwnerRef> {
        (self.set.spec.retention.when_deleted == Fate::Delete).then(|| OwnerRef::controller(self.set))
    }
}

fn names<T: View>(owner: &OwnerRef, name: &str) -> bool {
    owner.is::<T>() && owner.name == name
}

fn gist(owner: &OwnerRef) -> (&str, Option<bool>) {
    (owner.uid.as_str(), owner.controller)
}
