//! The claims of one of a StatefulSet's ordinals: which there are, and making the others.

use bulkhead_runtime::{Event, Meta, NewName, View, World, Write};
use bulkhead_views::{Claim, Pod};

use super::retention::Place;
use super::view::{ClaimTemplate, StatefulSet};

pub struct Claims<'a> {
    set: &'a StatefulSet,
    ordinal: i64,
    pub found: Vec<&'a Claim>,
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
        let (set, ordinal) = (self.set, self.ordinal);
        let (name, pod) = (set.claim_name(template, ordinal), set.pod_name(ordinal));
        let as_in_template = Meta { owners: template.owners.clone(), ..Meta::default() };
        let owners = Place { set, ordinal, pod: None }.right_owners(&as_in_template);
        let selected = set.spec.selector.match_labels.clone();
        let new_name = NewName::Fixed(name.as_str().into());
        let write = template.template.create(Claim::KIND, &set.meta.namespace, new_name, move |claim| {
            claim.metadata.labels = claim.metadata.labels.iter().chain(selected.iter()).collect();
            claim.metadata.owner_references.clone_from(&owners);
        });
        let whose = format!("Pod {pod} in StatefulSet {}", set.meta.name);
        write
            .announce(Event::normal(set, "SuccessfulCreate", format!("create Claim {name} {whose} success")))
            .complain(Event::warning(
                set,
                "FailedCreate",
                format!("create Claim {name} for {whose} failed error: "),
            ))
    }
}
