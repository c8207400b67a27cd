//! Makes the claims for pods' generic ephemeral volumes.

use std::collections::BTreeMap;

use bulkhead_runtime::{
    Change, Controller, Event, Keys, Kind, Meta, Name, Outcome, OwnerRef, Plan, Scope, View, World, Write,
};
use bulkhead_views::{Claim, Pod};
use serde::Deserialize;

use crate::common::template::{Draft, Template};

/// Read live when a claim is to be made, so that the cache need not hold templates.
#[derive(Deserialize)]
struct WithTemplates {
    #[serde(rename = "metadata")]
    meta: Meta,
    spec: Spec,
}

#[derive(Deserialize)]
struct Spec {
    #[serde(default)]
    volumes: Vec<PodVolume>,
}

#[derive(Deserialize)]
struct PodVolume {
    name: Name,
    ephemeral: Option<Ephemeral>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Ephemeral {
    volume_claim_template: Template,
}

impl View for WithTemplates {
    const KIND: Kind = Pod::KIND;

    fn meta(&self) -> &Meta {
        &self.meta
    }
}

pub fn controller() -> Controller {
    Controller::new("ephemeral-volume-controller", Scope::Namespace, reconcile)
        .event_source("ephemeral_volume")
        .seeded_by::<Pod>(wake_new_pod)
        .watches_if::<Claim>(
            |change| change.old.is_some() && change.alters(|claim| &claim.meta.uid),
            |change, world, keys| {
                keys.add_all(
                    change
                        .old
                        .iter()
                        .flat_map(|claim| world.indexed::<Pod>(Pod::with_claim(&claim.meta.name))),
                )
            },
        )
        .may(&["create"], Claim::KIND)
        .may_on(&["update"], Pod::KIND, "finalizers")
}

fn wake_new_pod(change: &Change<'_, Pod>, _: &World<'_>, keys: &mut Keys) {
    let has_one = |pod: &&Pod| pod.spec.volumes.iter().any(|volume| volume.claim.is_none());
    keys.add_all(change.new.filter(has_one).filter(|_| change.alters(|pod| &pod.meta.uid)));
}

fn reconcile(name: &str, world: &World<'_>) -> Outcome {
    let mut plan = Plan::new();
    let Some(pod) = world.get::<Pod>(name).filter(|pod| !pod.meta.is_deleting()) else { return Ok(plan) };
    let failure = |volume: &str, cause: &str| {
        Event::warning(pod, "FailedBinding", format!("ephemeral volume {volume}: {cause}"))
    };
    let (namespace, mut missing) = (world.namespace(), BTreeMap::new());
    for volume in pod.spec.volumes.iter().filter(|volume| volume.claim.is_none()) {
        let claim_name = volume.claim_name(&pod.meta);
        match world.try_get::<Claim>(&claim_name).map_or_else(Some, |claim| claim.map(Claim::meta)) {
            Some(claim) if claim.is_controlled_by(&pod.meta) => {}
            Some(_) => {
                let cause = format!(
                    "PVC {namespace}/{claim_name} was not created for pod {namespace}/{name} (pod is not owner)"
                );
                plan.event(failure(&volume.name, &cause).once());
            }
            None => _ = missing.insert(&volume.name, claim_name),
        }
    }
    if missing.is_empty() {
        return Ok(plan);
    }
    let live = world.live::<WithTemplates>(name)?;
    let live = live.filter(|live| live.meta.uid == pod.meta.uid && !live.meta.is_deleting());
    for volume in live.into_iter().flat_map(|live| live.spec.volumes) {
        let Some((claim_name, source)) = missing.get(&volume.name).zip(volume.ephemeral) else { continue };
        let mut claim: Draft = source.volume_claim_template.read();
        claim.metadata.name = claim_name.to_string();
        claim.metadata.owner_references = vec![OwnerRef::controller(pod)];
        let complaint = failure(&volume.name, &format!("create PVC {claim_name}: "));
        plan.write(Write::create(Claim::KIND, namespace, claim).complain(complaint));
    }
    Ok(plan)
}

#[cfg(test)]
mod tests {
    use bulkhead_runtime::testing::Fixture;
    use bulkhead_views::testing::{Edit, controlled_by, controller_ref, ready_pod};
    use serde_json::json;

    use super::*;
    use crate::storage::test_objects::{claim, unreadable};

    #[test]
    fn a_claim_is_made_once_and_a_strangers_is_reported() {
        let template = json!({"metadata": {"labels": {"a": "b"}}, "spec": {"novel": 1}});
        let volumes = json!([{"name": "tmp", "ephemeral": {"volumeClaimTemplate": template}}]);
        let mut fixture = Fixture::new(controller());
        fixture.add::<Pod>(ready_pod("web", "web").with(json!({"spec": {"volumes": volumes}})));
        let expected = template.with(
            json!({"metadata": {"name": "web-tmp", "ownerReferences": [controller_ref::<Pod>("web")]}}),
        );
        assert_eq!(fixture.reconcile("web").body("create persistentvolumeclaims web-tmp"), &expected);

        let planned = fixture.add::<Claim>(claim("web-tmp")).reconcile("web");
        let warning = "Warning FailedBinding ephemeral volume tmp: PVC shop/web-tmp was not created for pod shop/web (pod is not owner)";
        assert_eq!((planned.writes, planned.events), (vec![], vec![warning.to_owned()]));
        fixture
            .add::<Claim>(claim("web-tmp").with(controlled_by::<Pod>("web")))
            .reconcile("web")
            .assert_does_nothing();
    }

    #[test]
    fn an_unreadable_claim_is_not_made_again_and_holds_up_no_other() {
        let volume = |name| json!({"name": name, "ephemeral": {"volumeClaimTemplate": {"spec": {}}}});
        let mut fixture = Fixture::new(controller());
        fixture.add::<Pod>(
            ready_pod("web", "web").with(json!({"spec": {"volumes": [volume("a"), volume("b")]}})),
        );
        let planned =
            fixture.add::<Claim>(unreadable("web-a").with(controlled_by::<Pod>("web"))).reconcile("web");
        assert_eq!(
            (planned.actions(), planned.events.len()),
            (vec!["create persistentvolumeclaims web-b"], 0)
        );
    }
}
