//! Writes to a StatefulSet's pods, with stock's Events.

use bulkhead_runtime::{Event, Labels, View, Write};
use serde_json::{Value, json};

use super::view::StatefulSet;
use crate::common::revisions::{REVISION_LABEL, Revision};
use crate::views::Pod;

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

/// The two revisions that new pods are made from.
pub struct Blueprints<'a> {
    set: &'a StatefulSet,
    current: &'a Revision,
    pub update: &'a Revision,
    first_updated: i64,
}

impl<'a> Blueprints<'a> {
    pub fn new(
        set: &'a StatefulSet,
        current: &'a Revision,
        update: &'a Revision,
        current_replicas: i32,
    ) -> Self {
        // Without a partition, the line is where the rollout has got to.
        let held_back = if set.rolls() { set.partition().unwrap_or(current_replicas) } else { 0 };
        Self { set, current, update, first_updated: set.ordinals().start + i64::from(held_back) }
    }

    pub fn create(&self, ordinal: i64) -> Write {
        let (set, name) = (self.set, self.set.pod_name(ordinal));
        let revision = if ordinal < self.first_updated { self.current } else { self.update };
        let earlier = (revision.meta.name != self.update.meta.name).then(|| revision.template()).flatten();
        let mut pod = earlier.as_ref().unwrap_or(&set.spec.template).draft_for(set);
        identity(set, ordinal).iter().for_each(|(key, value)| pod.metadata.labels.insert(key, value));
        pod.metadata.labels.insert(REVISION_LABEL, revision.meta.name.clone());
        pod.metadata.name.clone_from(&name);
        let volumes = volumes(set, ordinal, &pod.spec["volumes"]);
        let own =
            [("hostname", json!(name)), ("subdomain", json!(set.spec.service_name)), ("volumes", volumes)];
        if let Some(spec) = pod.spec.as_object_mut() {
            spec.extend(own.map(|(field, value)| (field.to_owned(), value)));
        }
        Verb::Create.report(set, &name, Write::create(Pod::KIND, &set.meta.namespace, pod))
    }
}

fn identity(set: &StatefulSet, ordinal: i64) -> Labels {
    [(NAME_LABEL, set.pod_name(ordinal)), (INDEX_LABEL, ordinal.to_string())].into_iter().collect()
}

/// The claims come first, and replace the template's volumes of the same names.
fn volumes(set: &StatefulSet, ordinal: i64, listed: &Value) -> Value {
    let templates = &set.spec.volume_claim_templates;
    let claims = templates.iter().map(|template| {
        json!({"name": template.name, "persistentVolumeClaim": {"claimName": set.claim_name(template, ordinal)}})
    });
    let is_kept = |volume: &&Value| templates.iter().all(|template| volume["name"] != template.name.as_str());
    claims.chain(listed.as_array().into_iter().flatten().filter(is_kept).cloned()).collect()
}

/// Labels an adopted or edited pod, if it needs that.
pub fn restore_identity(set: &StatefulSet, ordinal: i64, pod: &Pod) -> Option<Write> {
    (pod.meta.labels.get(NAME_LABEL) != Some(&pod.meta.name)).then(|| {
        let patch = Write::patch(pod, json!({"metadata": {"labels": identity(set, ordinal)}}));
        Verb::Update.report(set, &pod.meta.name, patch)
    })
}

pub fn delete(set: &StatefulSet, pod: &Pod) -> Write {
    Verb::Delete.report(set, &pod.meta.name, Write::delete(pod))
}
