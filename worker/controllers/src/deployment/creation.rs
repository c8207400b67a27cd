//! Making the set for a new template, and what to do when its name is taken.

use bulkhead_runtime::{Event, OwnerRef, Plan, Target, View, World, Write};
use serde_json::{Value, json};

use super::annotations::{self, MADE_FROM};
use super::fingerprint::{self, HASH_LABEL};
use super::sets::{self, Sets};
use super::view::Status;
use super::{Deployment, conditions};
use crate::common::template::DraftMeta;
use crate::replicas::ReplicaSet;

/// After this many of its own sets in a row have been altered, a Deployment stops replacing them.
const MOST_ATTEMPTS: i32 = 3;

/// Creates the new set with `size` pods.
pub fn create(sets: &Sets<'_>, size: i32, world: &World<'_>) -> Plan {
    let (deployment, stored) = (sets.deployment, &sets.deployment.status);
    let name = fingerprint::set_name(deployment, stored.collision_count);
    if world.get::<ReplicaSet>(&name).is_some() {
        let status = Status { collision_count: stored.collision_count.saturating_add(1), ..stored.clone() };
        return Write::status(deployment, stored, &status).into();
    }
    let failure = format!("Failed to create new replica set {name:?}: ");
    let mut write = Write::create(ReplicaSet::KIND, &deployment.meta.namespace, new_set(sets, &name, size))
        .complain(Event::warning(deployment, conditions::CREATE_ERROR, &failure));
    if size > 0 {
        write = write.announce(sets::scaled(deployment, &name, 0, size));
    }
    let mut plan = Plan::from(write);
    if deployment.spec.progress_deadline().is_some() {
        let (target, stored, now) = (Target::from(deployment), stored.clone(), world.now());
        plan.on_failure(move |error| {
            let mut status = stored.clone();
            conditions::note_failed_create(&mut status.conditions, format!("{failure}{error}"), now);
            Write::status(&target, &stored, &status).into()
        });
    }
    plan
}

fn new_set(sets: &Sets<'_>, name: &str, size: i32) -> Value {
    let Deployment { meta, spec, status, .. } = sets.deployment;
    let hash = fingerprint::hash(sets.deployment, status.collision_count);
    let (mut labels, mut selector) = (spec.template.labels(), spec.selector.clone());
    labels.insert(HASH_LABEL, &hash);
    selector.match_labels.insert(HASH_LABEL, &hash);
    let mut template = spec.template.to_value();
    template["metadata"]["labels"] = json!(labels);

    let mut annotations = annotations::scale_of(sets.deployment);
    annotations::copy_shared(meta, &mut annotations);
    annotations::set_revision(&mut annotations, sets.revision());
    let owner_references = vec![OwnerRef::controller(sets.deployment)];
    json!({
        "metadata": DraftMeta { name: name.to_owned(), labels, annotations, owner_references, ..DraftMeta::default() },
        "spec": {"replicas": size, "minReadySeconds": spec.min_ready_seconds, "selector": selector, "template": template},
    })
}

/// Marks the set that was made for the Deployment's template as standing for it, if admission altered it on the
/// way. Stock takes that for a hash collision, and makes sets without end.
pub fn accept_altered(sets: &Sets<'_>) -> Option<Write> {
    if sets.new.is_some() {
        return None;
    }
    let (deployment, collisions) = (sets.deployment, sets.deployment.status.collision_count);
    let attempt = |earlier: i32| {
        let name = fingerprint::set_name(deployment, collisions.saturating_sub(earlier));
        sets.old.iter().copied().find(|set| set.meta.name == name)
    };
    let set = attempt(0)?;
    // A later generation may be somebody's edit, which a fresh set undoes, or a webhook that acts on updates.
    let is_admission =
        set.meta.generation == 1 || (1..MOST_ATTEMPTS).all(|earlier| attempt(earlier).is_some());
    is_admission.then(|| {
        let made_from = fingerprint::of_deployment(deployment).to_string();
        let message = format!(
            "The pod template of replica set {} was altered, probably by an admission webhook; using it as it is",
            set.meta.name
        );
        Write::patch(set, json!({"metadata": {"annotations": {MADE_FROM: made_from}}}))
            .announce(Event::warning(deployment, "TemplateAltered", message))
    })
}
