//! What happens to a claim that no volume suits.

use std::cmp::Reverse;

use bulkhead_runtime::{Event, Plan, World, Write};
use bulkhead_views::claim::CLASS_ANNOTATION;
use bulkhead_views::storage::{
    AnyClaim, BETA_PROVISIONER, MIGRATED_TO, PROVISIONER, SELECTED_NODE, StorageClass, VolumeUser, migration,
};
use serde_json::json;

use crate::storage::{StorageFlags, annotate};

pub fn seek(claim: &AnyClaim, flags: &StorageFlags, world: &World<'_>) -> Plan {
    if let Some(write) = assign_default_class(claim, world) {
        return write.into();
    }
    let event = match (claim.class(), world.get::<StorageClass>(claim.class())) {
        ("", _) => Event::normal(
            claim,
            "FailedBinding",
            "no persistent volumes available for this claim and no storage class is set",
        ),
        (_, Some(class)) if class.waits_for_a_pod() && !claim.meta.annotations.has(SELECTED_NODE) => {
            wait_for_scheduler(claim, world)
        }
        _ if !flags.enable_dynamic_provisioning => return Plan::new(),
        (_, Some(class)) => return hand_off(claim, class),
        (name, None) => Event::warning(
            claim,
            "ProvisioningFailed",
            format!("storageclass.storage.k8s.io {name:?} not found"),
        ),
    };
    event.once().into()
}

/// For a claim that was made while there was no default. Of several defaults, the newest counts.
fn assign_default_class(claim: &AnyClaim, world: &World<'_>) -> Option<Write> {
    if claim.spec.storage_class_name.is_some() || claim.meta.annotations.has(CLASS_ANNOTATION) {
        return None;
    }
    // A claim's class is set for good, so none is while the true default may be a class that cannot be read.
    if !world.unreadable::<StorageClass>().is_empty() {
        return None;
    }
    let defaults = world.all::<StorageClass>().into_iter().filter(|class| class.is_default());
    let newest = defaults.min_by_key(|class| (Reverse(class.meta.created), &class.meta.name))?;
    Some(Write::patch(claim, json!({"spec": {"storageClassName": newest.meta.name}})))
}

fn wait_for_scheduler(claim: &AnyClaim, world: &World<'_>) -> Event {
    let pods = world.indexed::<VolumeUser>(VolumeUser::with_claim(&claim.key())).into_iter();
    let names: Vec<&str> = pods
        .filter(|pod| pod.spec.node_name.is_empty() && !pod.is_done())
        .map(|pod| pod.meta.name.as_str())
        .collect();
    match names[..] {
        [] => Event::normal(
            claim,
            "WaitForFirstConsumer",
            "waiting for first consumer to be created before binding",
        ),
        [pod] => {
            Event::normal(claim, "WaitForPodScheduled", format!("waiting for pod {pod} to be scheduled"))
        }
        _ => Event::normal(
            claim,
            "WaitForPodScheduled",
            format!("waiting for pods {} to be scheduled", names.join(",")),
        ),
    }
}

fn hand_off(claim: &AnyClaim, class: &StorageClass) -> Plan {
    let migrated = migration::driver_for(&class.provisioner);
    let provisioner = migrated.unwrap_or(&class.provisioner);
    if provisioner.starts_with("kubernetes.io/") {
        let message = format!("no volume plugin matched name: {provisioner}");
        return Event::warning(claim, "ProvisioningFailed", message).once().into();
    }
    let is_asked = claim.meta.annotations.get(PROVISIONER) == Some(provisioner);
    let request = json!({PROVISIONER: provisioner, BETA_PROVISIONER: provisioner, MIGRATED_TO: null});
    let mut plan = Plan::from((!is_asked).then(|| annotate(claim, request)));
    let message = format!(
        "Waiting for a volume to be created either by the external provisioner '{provisioner}' or manually by the \
         system administrator. If volume creation is delayed, please verify that the provisioner is running and \
         correctly registered."
    );
    plan.event(Event::normal(claim, "ExternalProvisioning", message).once());
    plan
}
