use bulkhead_runtime::testing::Fixture;
use bulkhead_views::devices::FINALIZER;
use bulkhead_views::testing::{Edit, controlled_by, controller_ref, ready_pod};
use serde_json::{Value, json};

use super::making::ClaimTemplate;
use super::view::ENTRY;
use super::*;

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

#[test]
fn a_pods_end_wakes_a_claim_that_it_holds_but_no_longer_owns_or_names() {
    let consumer = json!({"resource": "pods", "name": "web", "uid": "web-uid"});
    let mut fixture = Fixture::new(controllers().remove(1));
    fixture
        .add::<ResourceClaim>(json!({"metadata": {"name": "held"}, "status": {"reservedFor": [consumer]}}));
    assert_eq!(fixture.woken_by(Pod::KIND, Some(pod()), None), ["held"]);
}

#[test]
fn an_unreadable_pod_keeps_its_devices_and_no_other_pods() {
    let consumers =
        ["web", "gone"].map(|name| json!({"resource": "pods", "name": name, "uid": format!("{name}-uid")}));
    let allocated = json!({"metadata": {"finalizers": [FINALIZER]}, "status": {"allocation": {}, "reservedFor": consumers}});
    let mut fixture = Fixture::new(controllers().remove(1));
    fixture
        .add::<ResourceClaim>(claim().with(allocated))
        .add::<Pod>(pod().with(json!({"spec": "unreadable"})));
    let planned = fixture.reconcile("web-gpu-x");
    assert_eq!(planned.actions(), ["patch resourceclaims/status web-gpu-x"]);
    assert_eq!(
        planned.writes[0].body,
        json!({"status": {"reservedFor": [{"uid": "gone-uid", "$patch": "delete"}]}})
    );
    assert!(planned.events[0].starts_with("Warning KeptInDoubt Still reserved for pod web"));
}

#[test]
fn a_claim_is_deleted_only_for_an_owner_that_is_a_pod() {
    let mut fixture = Fixture::new(controllers().remove(1));
    fixture.add::<Pod>(pod().with(json!({"status": {"phase": "Succeeded"}})));
    let foreign = controller_ref::<Pod>("web").with(json!({"apiVersion": "example.com/v1"}));
    fixture.add::<ResourceClaim>(claim().with(json!({"metadata": {"ownerReferences": [foreign]}})));
    fixture.reconcile("web-gpu-x").assert_does_nothing();
}

#[test]
fn any_number_of_consumers_and_templates_can_be_read() {
    let names = || (0..40).map(|serial| format!("n{serial}"));
    let consumers: Vec<_> =
        names().map(|name| json!({"resource": "pods", "name": name, "uid": name})).collect();
    let mut fixture = Fixture::new(controllers().remove(1));
    let planned = fixture
        .add::<ResourceClaim>(claim().with(json!({"status": {"reservedFor": consumers}})))
        .reconcile("web-gpu-x");
    assert_eq!(planned.writes[0].body["status"]["reservedFor"].as_array().unwrap().len(), 40);

    let entries: Vec<_> =
        names().map(|name| json!({"name": name, "resourceClaimTemplateName": name})).collect();
    let mut fixture = Fixture::new(controllers().remove(0));
    names().for_each(|name| {
        _ = fixture.add::<ClaimTemplate>(json!({"metadata": {"name": name}, "spec": {"spec": {}}}))
    });
    let planned =
        fixture.add::<Pod>(pod().with(json!({"spec": {"resourceClaims": entries}}))).reconcile("web");
    assert_eq!(planned.writes.len(), 40);
}

#[test]
fn a_short_pod_name_survives_beside_a_long_entry() {
    let entries = json!([{"name": "e".repeat(63), "resourceClaimTemplateName": "one"}]);
    let mut fixture = Fixture::new(controllers().remove(0));
    fixture.add::<ClaimTemplate>(json!({"metadata": {"name": "one"}, "spec": {"spec": {}}}));
    let planned = fixture
        .add::<Pod>(ready_pod("a", "web").with(json!({"spec": {"resourceClaims": entries}})))
        .reconcile("a");
    assert!(planned.actions()[0].starts_with("create resourceclaims a-eee"));
}

#[test]
fn the_end_of_a_pod_that_names_no_claim_wakes_the_one_that_was_made_for_its_extended_resource() {
    let (mut fixture, plain) = (Fixture::new(controllers().remove(1)), ready_pod("web", "web"));
    let ended = plain.clone().with(json!({"status": {"phase": "Succeeded"}}));
    assert_eq!(
        fixture.add::<ResourceClaim>(claim()).woken_by(Pod::KIND, Some(plain), Some(ended)),
        ["web-gpu-x"]
    );
}
