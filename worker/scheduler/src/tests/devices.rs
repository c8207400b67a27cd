use bulkhead_runtime::ApiError;
use bulkhead_runtime::testing::{NAMESPACE, ago};
use bulkhead_views::devices::FINALIZER;

use super::*;

const NO_ROOM: &str = "1 cannot allocate all claims";

fn slice(node: &str, devices: Value) -> Value {
    let pool = json!({"name": node, "generation": 1, "resourceSliceCount": 1});
    json!({"metadata": {"name": node}, "spec": {"driver": "gpu.io", "nodeName": node, "pool": pool, "devices": devices}})
}

fn with_devices(devices: Value) -> Fixture {
    let mut fixture = cluster([node("a", 1)]);
    let spec = json!({"selectors": [{"cel": {"expression": "device.driver == 'gpu.io'"}}]});
    fixture
        .add::<DeviceClass>(json!({"metadata": {"name": "gpu"}, "spec": spec}))
        .add::<Slice>(slice("a", devices));
    fixture
}

fn one_device() -> Fixture {
    with_devices(json!([{"name": "gpu-0"}]))
}

fn claim(name: &str, exactly: Value) -> Value {
    let exactly = json!({"deviceClassName": "gpu", "allocationMode": "ExactCount", "count": 1}).with(exactly);
    let spec = json!({"devices": {"requests": [{"name": "main", "exactly": exactly}]}});
    json!({"metadata": {"name": name, "finalizers": [FINALIZER]}, "spec": spec})
}

fn user(name: &str, claim: &str) -> Value {
    pod(name, 0, json!({"resourceClaims": [{"name": "gpu", "resourceClaimName": claim}]}))
}

/// A pod and a claim of that name.
fn ask<'a>(fixture: &'a mut Fixture, name: &str) -> &'a mut Fixture {
    fixture.add::<DeviceClaim>(claim(name, json!({}))).add::<Pod>(user(name, name))
}

fn allocated(node: &str, pods: &[&str]) -> Value {
    let term = json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]});
    let results = json!([{"request": "main", "driver": "gpu.io", "pool": node, "device": "gpu-0"}]);
    let consumer = |pod| json!({"resource": "pods", "name": pod, "uid": format!("{pod}-uid")});
    json!({"status": {
        "reservedFor": pods.iter().map(consumer).collect::<Vec<_>>(),
        "allocation": {"devices": {"results": results, "config": []}, "nodeSelector": {"nodeSelectorTerms": [term]}},
    }})
}

#[test]
fn a_claim_is_protected_then_allocated_and_only_then_its_pod_is_bound() {
    let mut fixture = one_device();
    assert!(pass(fixture.add::<Pod>(user("web", "gpu")), Fate::Done).writes.is_empty());
    fixture.add::<DeviceClaim>(claim("gpu", json!({})).with(json!({"metadata": {"finalizers": ["other"]}})));
    let planned = pass(later(&mut fixture, 1), Fate::Done);
    assert_eq!(planned.actions(), ["patch resourceclaims gpu"]);
    assert_eq!(planned.writes[0].body, json!({"metadata": {"finalizers": ["other", FINALIZER]}}));
    let planned = pass(fixture.add::<DeviceClaim>(claim("gpu", json!({}))), Fate::Done);
    assert_eq!(planned.actions(), ["patch resourceclaims/status gpu"]);
    assert_eq!(planned.writes[0].body, allocated("a", &["web"]));
    fixture.add::<DeviceClaim>(claim("gpu", json!({})).with(allocated("a", &["web"])));
    assert_eq!(outcome(&pass(&mut fixture, Fate::Done), "web"), "a");
    assert!(outcome(&pass(ask(&mut fixture, "late"), Fate::Done), "late").contains(NO_ROOM));
}

#[test]
fn a_device_stays_taken_while_its_allocation_may_land() {
    let mut fixture = one_device();
    let planned =
        pass(ask(ask(&mut fixture, "one"), "two"), Fate::Refused(ApiError::new(504, "Timeout", "late")));
    assert_eq!(planned.actions(), ["patch resourceclaims/status one", "patch pods/status two"]);
    fixture.doubt(DeviceClaim::KIND, NAMESPACE, "one", ago(-34)).remove(Pod::KIND, "one");
    pass(&mut fixture, Fate::Done);
    assert!(outcome(&pass(later(&mut fixture, 20), Fate::Done), "two").contains(NO_ROOM));
    let planned = pass(later(&mut fixture, 20).forget_doubts(), Fate::Done);
    assert_eq!(
        (planned.actions(), planned.insists_on_fresh_lists),
        (vec!["patch resourceclaims/status two"], true)
    );
}

#[test]
fn nothing_is_allocated_while_the_last_owners_writes_may_land() {
    let mut fixture = one_device();
    fixture.late_writes_until = Some(ago(-34));
    ask(&mut fixture, "web");
    for _ in 0..3 {
        assert!(!pass(&mut fixture, Fate::Done).actions().concat().contains("resourceclaims"));
    }
    later(&mut fixture, 34).late_writes_until = None;
    let planned = pass(&mut fixture, Fate::Done);
    assert_eq!(
        (planned.actions(), planned.insists_on_fresh_lists),
        (vec!["patch resourceclaims/status web"], true)
    );
}

#[test]
fn pods_that_share_a_claim_take_turns_to_reserve_it() {
    let mut fixture = one_device();
    fixture.add::<DeviceClaim>(claim("gpu", json!({})).with(allocated("a", &[])));
    let planned = pass(fixture.add::<Pod>(user("one", "gpu")).add::<Pod>(user("two", "gpu")), Fate::Done);
    assert_eq!(planned.actions(), ["patch resourceclaims/status gpu"]);
    fixture.add::<DeviceClaim>(claim("gpu", json!({})).with(allocated("a", &["one"])));
    let planned = pass(&mut fixture, Fate::Done);
    assert_eq!(planned.actions(), ["create pods/binding one", "patch resourceclaims/status gpu"]);
    assert_eq!(
        planned.writes[1].body["status"],
        json!({"reservedFor": allocated("a", &["two"])["status"]["reservedFor"]})
    );
}

#[test]
fn a_claim_that_is_allocated_out_of_reach_is_freed_unless_another_pod_has_it() {
    for (holders, is_freed) in [(&["web"][..], true), (&["other"], false)] {
        let mut fixture = one_device();
        fixture.add::<DeviceClaim>(claim("gpu", json!({})).with(allocated("gone", holders)));
        let planned = pass(fixture.add::<Pod>(user("web", "gpu")), Fate::Done);
        assert!(outcome(&planned, "web").contains("1 resourceclaim not available on the node"));
        assert_eq!(planned.actions().contains(&"patch resourceclaims/status gpu"), is_freed);
    }
}

#[test]
fn what_is_not_built_keeps_the_pod_pending_and_is_named() {
    let in_spec = |devices| claim("gpu", json!({})).with(json!({"spec": {"devices": devices}}));
    for (claim, feature) in [
        (claim("gpu", json!({"adminAccess": true})), "uses adminAccess"),
        (claim("gpu", json!({"capacity": {"requests": {}}})), "uses capacity"),
        (claim("gpu", json!({"allocationMode": "Most"})), "uses the allocationMode \"Most\""),
        (claim("gpu", json!({"count": 1u64 << 60})), "exceeds the limit of 32 devices"),
        (in_spec(json!({"constraints": [{"matchAttribute": "a/b"}]})), "uses constraints"),
        (in_spec(json!({"requests": [{"name": "main", "firstAvailable": [{}]}]})), "uses firstAvailable"),
    ] {
        let message = schedule(one_device().add::<DeviceClaim>(claim), user("web", "gpu"));
        assert!(message.contains(feature), "{message}");
    }
    let mut fixture = with_devices(json!([{"name": "gpu-0", "consumesCounters": [{}]}]));
    assert!(
        outcome(&pass(ask(&mut fixture, "web"), Fate::Done), "web").contains("devices with consumesCounters")
    );
}

#[test]
fn a_tainted_outdated_or_half_published_device_is_not_given_out() {
    let taint = json!({"key": "broken", "effect": "NoSchedule"});
    let tainted = with_devices(json!([{"name": "gpu-0", "taints": [taint]}]));
    let (mut ruled, mut outdated, mut partial) = (one_device(), one_device(), one_device());
    let rule = json!({"deviceSelector": {"pool": "a"}, "taint": taint});
    ruled.add::<TaintRule>(json!({"metadata": {"name": "rule"}, "spec": rule}));
    let newer = json!({"metadata": {"name": "newer"}, "spec": {"pool": {"generation": 2}}});
    outdated.add::<Slice>(slice("a", json!([])).with(newer));
    let half = json!({"spec": {"pool": {"resourceSliceCount": 2}}});
    partial.on_release(35).add::<Slice>(slice("a", json!([{"name": "gpu-0"}])).with(half));
    for mut fixture in [tainted, ruled, outdated, partial] {
        assert!(outcome(&pass(ask(&mut fixture, "web"), Fate::Done), "web").contains(NO_ROOM));
    }
}
