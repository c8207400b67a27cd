//! Gives a pod its claims.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bulkhead_runtime::{Event, Halt, Kind, Meta, Name, NewName, Outcome, OwnerRef, Plan, View, World, Write};
use bulkhead_views::Pod;
use serde::Deserialize;
use serde_json::json;

use super::view::{ENTRY, ResourceClaim, is_done};
use crate::common::template::{Draft, Template};

/// The most consumers that the API lets a claim have.
const MOST_CONSUMERS: usize = 256;
/// What is left of a DNS label before a generated suffix.
const LONGEST_PREFIX: usize = 57;

#[derive(Deserialize)]
pub(super) struct ClaimTemplate {
    #[serde(rename = "metadata")]
    meta: Meta,
    spec: Template,
}

impl View for ClaimTemplate {
    const KIND: Kind =
        Kind::namespaced("resource.k8s.io", "v1", "ResourceClaimTemplate", "resourceclaimtemplates");

    fn meta(&self) -> &Meta {
        &self.meta
    }
}

pub fn reconcile(name: &str, world: &World<'_>) -> Outcome {
    let mut plan = Plan::new();
    let Some(pod) = world.get::<Pod>(name).filter(|pod| !pod.meta.is_deleting() && !is_done(pod)) else {
        return Ok(plan);
    };
    let owned = world.owned_by::<ResourceClaim>(&pod.meta.uid);
    let (mut news, mut missing) = (Vec::new(), Vec::new());
    for entry in &pod.spec.resource_claims {
        let Some(template) = &entry.resource_claim_template_name else { continue };
        let recorded = pod.status.resource_claim_statuses.iter().find(|status| status.name == entry.name);
        let exists = |name| owned.iter().any(|claim| claim.meta.name == name);
        if recorded.is_some_and(|status| status.resource_claim_name.as_ref().is_none_or(exists)) {
            continue;
        }
        match owned.iter().find(|claim| claim.meta.annotations.get(ENTRY) == Some(&entry.name)) {
            Some(claim) => news.push(json!({"name": entry.name, "resourceClaimName": claim.meta.name})),
            None => missing.push((&entry.name, template)),
        }
    }
    make(pod, &missing, &mut plan, world)?;
    plan.regardless();
    if !news.is_empty() {
        plan.write(
            Write::strategic_patch(pod, json!({"status": {"resourceClaimStatuses": news}}))
                .subresource("status"),
        );
    }
    if pod.node().is_some() {
        let claims = pod.resource_claims().filter_map(|name| world.readable::<ResourceClaim>(name));
        for claim in claims {
            plan.regardless();
            plan.write(reserve(claim, pod));
        }
    }
    Ok(plan)
}

/// `missing` holds each entry with the name of its template. Many entries may share one large template.
fn make(pod: &Pod, missing: &[(&Name, &Name)], plan: &mut Plan, world: &World<'_>) -> Result<(), Halt> {
    let names: BTreeSet<&Name> = missing.iter().map(|(_, template)| *template).collect();
    // All are asked for before the first one halts the pass.
    let read = |name: &Name| Ok(world.live::<ClaimTemplate>(name)?.map(Arc::new));
    let templates: BTreeMap<_, Result<_, Halt>> = names.into_iter().map(|name| (name, read(name))).collect();
    for &(entry, name) in missing {
        let failure = |cause: &str| {
            Event::warning(pod, "FailedResourceClaimCreation", format!("PodResourceClaim {entry}: {cause}"))
        };
        let Some(template) = templates[name].clone()? else {
            let cause = format!(
                "resource claim template {name:?}: resourceclaimtemplate.resource.k8s.io {name:?} not found"
            );
            plan.event(failure(&cause).once());
            plan.fail_afterwards(cause);
            continue;
        };
        let (prefix, entry, mut owner) =
            (prefix(&pod.meta.name, entry), entry.clone(), OwnerRef::controller(pod));
        owner.block_owner_deletion.take_if(|_| world.is_at_least(35));
        let name = NewName::Prefixed(prefix.as_str().into());
        let build = move || {
            let mut claim: Draft = template.spec.read();
            claim.metadata.generate_name = prefix.clone();
            claim.metadata.annotations.insert(ENTRY, entry.as_str());
            claim.metadata.owner_references = vec![owner.clone()];
            json!(claim)
        };
        let create = Write::create_lazily(ResourceClaim::KIND, world.namespace(), name, build);
        plan.write(create.complain(failure("create ResourceClaim: ")));
    }
    Ok(())
}

/// Long names are cut in proportion, so that both stay recognisable.
fn prefix(pod: &str, entry: &str) -> String {
    let whole = format!("{pod}-{entry}-");
    if whole.len() <= LONGEST_PREFIX {
        return whole;
    }
    // A name must not start with the hyphen, so even the shortest part keeps a letter.
    let share = |name: &str| (name.len() * LONGEST_PREFIX / whole.len()).max(1);
    let [pod, entry] = [pod, entry].map(|name| name.get(..share(name)).unwrap_or(name).trim_end_matches('.'));
    format!("{pod}-{entry}")
}

/// For a pod that was given its node by hand. Otherwise the scheduler has done this.
fn reserve(claim: &ResourceClaim, pod: &Pod) -> Option<Write> {
    let consumers = &claim.status.reserved_for;
    let is_open =
        claim.status.allocation.is_some() && consumers.len() < MOST_CONSUMERS && !claim.meta.is_deleting();
    (is_open && consumers.iter().all(|consumer| consumer.uid != pod.meta.uid)).then(|| {
        claim.patch_status(
            json!({"reservedFor": [{"resource": "pods", "name": pod.meta.name, "uid": pod.meta.uid}]}),
        )
    })
}
