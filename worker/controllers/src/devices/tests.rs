use bulkhead_runtime::testing::Fixture;
use serde_json::{Value, json};

use super::making::ClaimTemplate;
use super::releasing::FINALIZER;
use super::view::ENTRY;
use super::*;
use crate::common::test_objects::{Edit, controlled_by, controller_ref, ready_pod};

fn pod() -> Value {
    ready_pod("web", "web")
        .with(json!({"spec": {"resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": "one"}]}}))
}

fn claim() -> Value {
    json!({"metadata": {"name": "web-gpu-x", "annotations": {ENTRY: "gpu"}}})
        .with(controlled_by::<Pod>("web"))
}

#[test]
fn a_claim_is_made_from_its_template_and_then_recorded() {
    let mut fixture = Fixture::new(controllers().remove(0));
    assert!(
        fixture.add::<Pod>(pod()).reconcile("web").events[0]
            .starts_with("Warning FailedResourceClaimCreation")
    );

    fixture.add::<ClaimTemplate>(json!({"metadata": {"name": "one"}, "spec": {"spec": {"novel": 1}}}));
    let metadata = json!({"generateName": "web-gpu-", "annotations": {ENTRY: "gpu"}, "ownerReferences": [controller_ref::<Pod>("web")]});
    assert_eq!(
        fixture.reconcile("web").body("create resourceclaims web-gpu-*"),
        &json!({"metadata": metadata, "spec": {"novel": 1}})
    );

    let record =
        json!({"status": {"resourceClaimStatuses": [{"name": "gpu", "resourceClaimName": "web-gpu-x"}]}});
    assert_eq!(fixture.add::<ResourceClaim>(claim()).reconcile("web").body("patch pods/status web"), &record);
    fixture.add::<Pod>(pod().with(record)).reconcile("web").assert_does_nothing();
}

#[test]
fn devices_are_freed_only_once_the_pod_is_known_to_be_done() {
    let consumer = json!({"resource": "pods", "name": "web", "uid": "web-uid"});
    let allocated = json!({"metadata": {"finalizers": [FINALIZER]}, "status": {"allocation": {}, "reservedFor": [consumer]}});
    let mut fixture = Fixture::new(controllers().remove(1));
    fixture
        .add::<ResourceClaim>(claim().with(allocated))
        .set_live(Pod::KIND, pod())
        .reconcile("web-gpu-x")
        .assert_does_nothing();

    let planned =
        fixture.add::<Pod>(pod().with(json!({"status": {"phase": "Succeeded"}}))).reconcile("web-gpu-x");
    assert_eq!(
        planned.actions(),
        [
            "patch resourceclaims/status web-gpu-x",
            "patch resourceclaims web-gpu-x",
            "delete resourceclaims web-gpu-x"
        ]
    );
    assert_eq!(
        planned.writes[0].body,
        json!({"status": {"allocation": null, "reservedFor": [{"uid": "web-uid", "$patch": "delete"}]}})
    );
}
