//! Writes to a StatefulSet's pods, with stock's Events.

use std::sync::Arc;

use bulkhead_runtime::{Event, Labels, Name, NewName, View, Write};
use bulkhead_views::Pod;
use serde_json::{Value, json};

use super::view::{StatefulSet, claim_name};
use crate::common::names::{self, LONGEST_LABEL};
use crate::common::revisions::{REVISION_LABEL, Revision, as_label};
use crate::common::template::Template;

const NAME_LABEL: &str = "statefulset.kubernetes.io/pod-name";
const INDEX_LABEL: &str = "apps.kubernetes.io/pod-index";

#[derive(Clone, Copy)]
pub enum Verb {
    Create,
    Update,
    Delete,
}

impl Verb {
    fn words(self) -> [&'static str; 3] {
        match self {
            Self::Create => ["create", "SuccessfulCreate", "FailedCreate"],
            Self::Update => ["update", "SuccessfulUpdate", "FailedUpdate"],
            Self::Delete => ["delete", "SuccessfulDelete", "FailedDelete"],
        }
    }

    pub fn failure(self, set: &StatefulSet, pod: &str, cause: &str) -> Event {
        let [verb, _, reason] = self.words();
        let message = format!("{verb} Pod {pod} in StatefulSet {} failed error: {cause}", set.meta.name);
        Event::warning(set, reason, message)
    }

    pub fn report(self, set: &StatefulSet, pod: &str, write: Write) -> Write {
        let [verb, reason, _] = self.words();
        let message = format!("{verb} Pod {pod} in StatefulSet {} successful", set.meta.name);
        write.announce(Event::normal(set, reason, message)).complain(self.failure(set, pod, ""))
    }
}

/// One revision, as pods are made from it.
struct Blueprint {
    label: Name,
    template: Template,
}

/// The two revisions that new pods are made from.
pub struct Blueprints<'a> {
    set: &'a StatefulSet,
    current: Blueprint,
    update: Blueprint,
    current_replicas: i32,
    claim_templates: Arc<[Name]>,
}

impl<'a> Blueprints<'a> {
    pub fn new(set: &'a StatefulSet, current: &Revision, update: &Revision, current_replicas: i32) -> Self {
        let blueprint = |revision: &Revision| {
            let earlier = (revision.meta.name != update.meta.name).then(|| revision.template()).flatten();
            let template = earlier.unwrap_or_else(|| set.spec.template.clone());
            Blueprint { label: as_label(&revision.meta.name), template }
        };
        let claim_templates = set.spec.volume_claim_templates.iter().map(|it| it.name.clone()).collect();
        Self {
            set,
            current: blueprint(current),
            update: blueprint(update),
            current_replicas,
            claim_templates,
        }
    }

    pub fn is_updated(&self, pod: &Pod) -> bool {
        revision_of(pod) == self.update.label
    }

    /// Whether the pod is outdated, and would come back updated if it were deleted.
    pub fn would_update(&self, ordinal: i64, pod: &Pod) -> bool {
        let current_replicas = self.current_replicas - i32::from(revision_of(pod) == self.current.label);
        !self.is_updated(pod) && self.at(ordinal, current_replicas).label == self.update.label
    }

    fn at(&self, ordinal: i64, current_replicas: i32) -> &Blueprint {
        // Without a partition, the line is where the rollout has got to.
        let held_back = if self.set.rolls() { self.set.partition().unwrap_or(current_replicas) } else { 0 };
        if ordinal < self.set.ordinals().start + i64::from(held_back) { &self.current } else { &self.update }
    }

    pub fn create(&self, ordinal: i64) -> Write {
        let (set, name) = (self.set, self.set.pod_name(ordinal));
        let blueprint = self.at(ordinal, self.current_replicas);
        let mut labels = identity(set, ordinal);
        labels.insert(REVISION_LABEL, blueprint.label.clone());
        let (pod_name, prefix) = (name.clone(), format!("{}-", set.meta.name));
        let (service, claim_templates) = (set.spec.service_name.clone(), self.claim_templates.clone());
        let new_name = NewName::Fixed(name.as_str().into());
        let write = blueprint.template.create_for(set, Pod::KIND, new_name, move |pod| {
            pod.metadata.generate_name.clone_from(&prefix);
            pod.metadata.labels = pod.metadata.labels.iter().chain(labels.iter()).collect();
            if let Some(spec) = pod.spec.as_object_mut() {
                let volumes = volumes(&pod_name, &claim_templates, spec.get("volumes"));
                let hostname = names::fit_as_host(&pod_name, LONGEST_LABEL);
                let own =
                    [("hostname", json!(hostname)), ("subdomain", json!(service)), ("volumes", volumes)];
                spec.extend(own.map(|(field, value)| (field.to_owned(), value)));
            }
        });
        Verb::Create.report(set, &name, write)
    }
}

fn identity(set: &StatefulSet, ordinal: i64) -> Labels {
    let name = names::fit(&set.pod_name(ordinal), LONGEST_LABEL);
    [(NAME_LABEL, name), (INDEX_LABEL, ordinal.to_string().into())].into_iter().collect()
}

pub fn has_identity(pod: &Pod) -> bool {
    pod.meta.labels.get(NAME_LABEL) == Some(&names::fit(&pod.meta.name, LONGEST_LABEL))
}

/// The claims come first, and replace the template's volumes of the same names.
fn volumes(pod: &str, claim_templates: &[Name], listed: Option<&Value>) -> Value {
    let claims = (claim_templates.iter())
        .map(|name| json!({"name": name, "persistentVolumeClaim": {"claimName": claim_name(name, pod)}}));
    let is_kept = |volume: &&Value| claim_templates.iter().all(|name| volume["name"] != name.as_str());
    claims.chain(listed.and_then(Value::as_array).into_iter().flatten().filter(is_kept).cloned()).collect()
}

/// Labels an adopted or edited pod, if it needs that.
pub fn restore_identity(set: &StatefulSet, ordinal: i64, pod: &Pod) -> Option<Write> {
    (!has_identity(pod)).then(|| {
        let patch = Write::patch(pod, json!({"metadata": {"labels": identity(set, ordinal)}}));
        Verb::Update.report(set, &pod.meta.name, patch)
    })
}

pub fn delete(set: &StatefulSet, pod: &Pod) -> Write {
    Verb::Delete.report(set, &pod.meta.name, Write::delete(pod))
}

pub fn revision_of(pod: &Pod) -> &str {
    pod.meta.labels.get(REVISION_LABEL).unwrap_or_default()
}
