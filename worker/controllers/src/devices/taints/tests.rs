use bulkhead_runtime::Kind;
use bulkhead_runtime::testing::{Fixture, NOW, ago};
use bulkhead_views::testing::{Edit, ready_pod};
use serde_json::{Value, json};

use super::*;

const RULE: Kind = Kind::cluster_scoped("resource.k8s.io", "v1", "DeviceTaintRule", "devicetaintrules");
const EVICTION: [&str; 2] = ["patch pods/status web", "delete pods web"];

fn taint() -> Value {
    json!({"key": "broken", "effect": "NoExecute", "timeAdded": ago(10)})
}

fn slice(name: &str, generation: i64, taints: &[Value]) -> Value {
    let devices = [json!({"name": "gpu-0", "taints": taints})];
    json!({"metadata": {"name": name}, "spec": {"driver": "d", "pool": {"name": "p", "generation": generation}, "devices": devices}})
}

fn claim(tolerations: Value) -> Value {
    let device = json!({"driver": "d", "pool": "p", "device": "gpu-0", "tolerations": tolerations});
    let consumer = json!({"resource": "pods", "name": "web", "uid": "web-uid"});
    json!({"metadata": {"name": "gpu"}, "status": {"allocation": {"devices": {"results": [device]}}, "reservedFor": [consumer]}})
}

fn rule(selector: Value) -> Value {
    json!({"metadata": {"name": "drain"}, "spec": {"deviceSelector": selector, "taint": taint()}})
}

fn evicting(tolerations: Value) -> Fixture {
    let mut fixture = Fixture::new(controllers().remove(0));
    fixture.on_release(37).add::<Pod>(ready_pod("web", "web")).add::<ResourceClaim>(claim(tolerations));
    fixture
}

#[test]
fn a_taint_in_the_pools_newest_slices_evicts_once_a_live_read_agrees() {
    let mut fixture = evicting(json!([]));
    assert_eq!(fixture.add::<Slice>(slice("a", 1, &[taint()])).reconcile(ALL_CLAIMS).actions(), EVICTION);
    fixture.on_release(35).reconcile(ALL_CLAIMS).assert_does_nothing();
    fixture
        .on_release(36)
        .set_live(Slice::KIND, slice("a", 1, &[]))
        .reconcile(ALL_CLAIMS)
        .assert_does_nothing();
    fixture.add::<Slice>(slice("a", 1, &[taint()])).add::<Slice>(slice("b", 2, &[]));
    fixture.reconcile(ALL_CLAIMS).assert_does_nothing();
}

#[test]
fn the_shortest_toleration_counts_unless_one_is_for_ever() {
    let wake_at = |limits: &[Option<i64>]| {
        let tolerations =
            limits.iter().map(|seconds| json!({"operator": "Exists", "tolerationSeconds": seconds}));
        let planned =
            evicting(tolerations.collect()).add::<Slice>(slice("a", 1, &[taint()])).reconcile(ALL_CLAIMS);
        planned.assert_does_nothing();
        planned.wake_at
    };
    assert_eq!(wake_at(&[Some(90), Some(30)]), Some(ago(-20)));
    assert_eq!([wake_at(&[Some(1), None]), wake_at(&[Some(i64::MAX)])], [None; 2]);
}

#[test]
fn a_rule_evicts_only_what_it_clearly_selects() {
    for (selector, evicts) in [
        (json!({"driver": "d", "device": "gpu-0"}), true),
        (json!({}), true),
        (json!(null), false),
        (json!({"pool": "other"}), false),
        (json!({"deviceClassName": "gpu"}), false),
    ] {
        let mut fixture = evicting(json!([]));
        fixture.serve(RULE, &[], true).add_any(RULE, rule(selector.clone()));
        fixture.answer(&RULE.collection_path(""), Ok(json!({"items": [rule(selector)]})));
        assert_eq!(fixture.reconcile(ALL_CLAIMS).actions(), if evicts { &EVICTION[..] } else { &[] });
    }
}

#[test]
fn a_rule_is_in_progress_until_its_pods_have_gone() {
    let (mut fixture, claims) =
        (Fixture::new(controllers().remove(1)), ResourceClaim::KIND.collection_path(""));
    fixture.on_release(37).serve(RULE, &["status"], true).add_any(RULE, rule(json!({})));
    let report = |fixture: &mut Fixture, items: Value| {
        let status =
            fixture.answer(&claims, Ok(json!({"items": items}))).reconcile("drain").writes.remove(0).body;
        fixture.add_any(RULE, rule(json!({})).with(status.clone())).reconcile("drain").assert_does_nothing();
        status["status"]["conditions"][0].clone()
    };
    let pending = json!({
        "type": "EvictionInProgress", "status": "True", "reason": "PodsPendingEviction", "observedGeneration": 1,
        "message": "To be evicted: 1 pods in 1 namespaces.", "lastTransitionTime": NOW,
    });
    assert_eq!(report(&mut fixture, json!([claim(json!([]))])), pending);
    assert_eq!(report(&mut fixture, json!([]))["reason"], "Completed");
}
