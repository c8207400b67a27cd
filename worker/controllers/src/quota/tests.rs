use bulkhead_runtime::Kind;
use bulkhead_runtime::testing::{Fixture, NOW, ago};
use bulkhead_views::testing::Edit;
use serde_json::{Value, json};

use super::*;
use crate::settings::Settings;

const SECRETS: Kind = Kind::namespaced("", "v1", "Secret", "secrets");
const CATS: Kind = Kind::namespaced("zoo.io", "v1", "Cat", "cats");
const STATUS: &str = "patch resourcequotas/status q";

fn fixture(objects: impl IntoIterator<Item = (Kind, Value)>) -> Fixture {
    let mut fixture = Fixture::new(quotas(&Settings::parse([]).unwrap().families.quota));
    fixture.serve(Pod::KIND, &[], true).serve(SECRETS, &[], true).serve(CATS, &[], false);
    for (index, (kind, object)) in objects.into_iter().enumerate() {
        fixture.add_any(kind, object.with(json!({"metadata": {"name": format!("o{index}")}})));
    }
    fixture
}

fn quota(hard: &Value) -> Value {
    json!({"metadata": {"name": "q"}, "spec": {"hard": hard}})
}

fn pod_quota(used: &str) -> Value {
    quota(&json!({"pods": "9"})).with(json!({"status": {"hard": {"pods": "9"}, "used": {"pods": used}}}))
}

/// Checks what a new quota with these names counts. A null stands for no figure.
#[track_caller]
fn assert_counts(fixture: &mut Fixture, scopes: Value, expected: Value) {
    let hard: Value = expected.as_object().unwrap().keys().map(|name| (name.clone(), "1k")).collect();
    fixture.now += SignedDuration::from_secs(1);
    let planned = fixture.add::<Quota>(quota(&hard).with(json!({"spec": scopes}))).reconcile("q");
    assert_eq!(planned.body(STATUS), &json!({"status": {"hard": hard, "used": json!({}).with(expected)}}));
}

fn container(name: &str, cpu: &str) -> Value {
    json!({"name": name, "resources": {"requests": {"cpu": cpu}}})
}

fn pod(spec: Value) -> (Kind, Value) {
    (Pod::KIND, json!({"spec": spec}))
}

#[test]
fn a_true_status_gets_no_write_whatever_its_notation() {
    let status = json!({"hard": {"memory": "1Gi"}, "used": {"memory": "1048576"}});
    let mut fixture = fixture([pod(json!({"containers": [{"resources": {"requests": {"memory": "1Mi"}}}]}))]);
    let planned = fixture.add::<Quota>(quota(&status["hard"]).with(json!({"status": status}))).reconcile("q");
    planned.assert_does_nothing();
    assert_eq!(planned.wake_at, Some(ago(-300)));
    fixture.reconcile("gone").assert_does_nothing();
}

#[test]
fn limits_reach_the_status_as_written_and_huge_requests_add_up() {
    let hard =
        json!({"cpu": "1e30", "memory": "1e4294967296", "pods": "1234567890123456789012345678901234567891"});
    let pods = ["2e40", "3e40"].map(|cpu| pod(json!({"containers": [container("a", cpu)]})));
    let planned = fixture(pods).add::<Quota>(quota(&hard)).reconcile("q");
    let used = json!({"cpu": "50e39", "memory": "0", "pods": "2"});
    assert_eq!(planned.body(STATUS), &json!({"status": {"hard": hard, "used": used}}));
}

#[test]
fn an_unreadable_pod_keeps_its_charge_and_other_figures_are_still_counted() {
    let hard = json!({"pods": "9", "secrets": "9"});
    let charged = quota(&hard).with(json!({"status": {"hard": hard, "used": {"pods": "1", "secrets": "1"}}}));
    let planned = fixture([pod(json!(7))]).add::<Quota>(charged).reconcile("q/released");
    assert_eq!(planned.body(STATUS), &json!({"status": {"used": {"secrets": "0"}}}));
    assert_eq!(planned.failure.unwrap(), "Pod o0 cannot be decoded");
}

#[test]
fn compute_is_charged_under_each_of_its_names() {
    let amounts =
        json!({"memory": "1Gi", "hugepages-2Mi": "4Mi", "example.com/gpu": "2", "ephemeral-storage": "1G"});
    let spec = json!({
        "containers": [{"resources": {"requests": amounts, "limits": amounts}}],
        "overhead": {"cpu": "100m", "memory": "512Mi"},
    });
    let expected = json!({
        "cpu": "200m", "requests.cpu": "200m", "limits.cpu": "0", "memory": "3Gi", "limits.memory": "3Gi",
        "hugepages-2Mi": "8Mi", "requests.hugepages-2Mi": "8Mi", "limits.ephemeral-storage": "2G",
        "requests.example.com/gpu": "4", "limits.example.com/gpu": null, "example.com/gpu": null,
    });
    assert_counts(&mut fixture([pod(spec.clone()), pod(spec)]), json!({}), expected);
}

#[test]
fn a_pod_is_charged_the_most_that_it_needs_at_one_time() {
    let sidecar = container("side", "2").with(json!({"restartPolicy": "Always"}));
    let resized = |cpu| json!({"containerStatuses": [container("main", cpu)]});
    let infeasible =
        json!({"conditions": [{"type": "PodResizePending", "status": "True", "reason": "Infeasible"}]});
    let cases = [
        (json!({"initContainers": [container("init", "5"), sidecar]}), json!({}), "5"),
        (json!({"initContainers": [sidecar, container("init", "5")]}), json!({}), "7"),
        (json!({"initContainers": [container("init", "1"), sidecar]}), json!({}), "4"),
        (json!({"resources": {"requests": {"cpu": "8"}}}), json!({}), "8"),
        (json!({}), resized("3"), "3"),
        (json!({}), resized("1"), "2"),
        (json!({}), resized("1").with(infeasible), "1"),
    ];
    for (spec, status, cpu) in cases {
        let pod =
            json!({"spec": spec.with(json!({"containers": [container("main", "2")]})), "status": status});
        assert_counts(&mut fixture([(Pod::KIND, pod)]), json!({}), json!({"cpu": cpu}));
    }
}

#[test]
fn finished_and_stuck_pods_count_only_as_objects() {
    let deleted =
        |seconds| json!({"metadata": {"deletionTimestamp": ago(seconds), "deletionGracePeriodSeconds": 30}});
    let mut fixture = fixture(
        [json!({"status": {"phase": "Failed"}}), deleted(31), deleted(10)].map(|pod| (Pod::KIND, pod)),
    );
    assert_counts(&mut fixture, json!({}), json!({"pods": "1", "count/pods": "3"}));
    assert_eq!(fixture.reconcile("q/released").wake_at, Some(ago(-20)));
}

#[test]
fn each_scope_counts_only_its_own_pods() {
    let across = json!({"weight": 1, "podAffinityTerm": {"namespaceSelector": {}}});
    let mut fixture = fixture([
        pod(
            json!({"affinity": {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": "a"}]}}}),
        ),
        pod(json!({"activeDeadlineSeconds": 9, "priorityClassName": "high"})),
        pod(json!({"containers": [container("main", "1")], "priorityClassName": "low"})),
        pod(
            json!({"affinity": {"podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [across]}}}),
        ),
        (SECRETS, json!({})),
    ]);
    let plain = |scopes: &[&str]| json!({"scopes": scopes});
    let class = |operator| json!({"scopeSelector": {"matchExpressions": [{"scopeName": "PriorityClass", "operator": operator, "values": ["high"]}]}});
    let cases = [
        (plain(&["Terminating"]), "1"),
        (plain(&["NotTerminating"]), "3"),
        (plain(&["BestEffort", "NotTerminating"]), "2"),
        (plain(&["NotBestEffort"]), "1"),
        (plain(&["CrossNamespacePodAffinity"]), "1"),
        (plain(&["PriorityClass"]), "2"),
        (class("In"), "1"),
        (class("NotIn"), "3"),
    ];
    for (scopes, pods) in cases {
        assert_counts(&mut fixture, scopes, json!({"pods": pods, "count/secrets": "0"}));
    }
}

#[test]
fn storage_is_charged_by_class_in_whole_bytes() {
    let claim = |class, size| json!({"spec": {"storageClassName": class, "resources": {"requests": {"storage": size}}}});
    let grown = json!({"status": {"allocatedResources": {"storage": "3Gi"}, "currentVolumeAttributesClassName": "fast"}});
    let claims = [claim("gold", "1Gi"), claim("gold", "1Gi").with(grown), claim("tin", "1500m")];
    let mut fixture = fixture(claims.map(|claim| (Claim::KIND, claim)));
    let expected = json!({
        "persistentvolumeclaims": "3",
        "gold.storageclass.storage.k8s.io/persistentvolumeclaims": "2",
        "gold.storageclass.storage.k8s.io/requests.storage": "4Gi",
        "tin.storageclass.storage.k8s.io/requests.storage": "2",
    });
    assert_counts(&mut fixture, json!({}), expected);
    assert_counts(
        &mut fixture,
        json!({"scopes": ["VolumeAttributesClass"]}),
        json!({"requests.storage": "3Gi"}),
    );
}

#[test]
fn services_are_charged_for_the_node_ports_that_they_hold() {
    let service = |kind| json!({"spec": {"type": kind, "ports": [{"nodePort": 30000}, {}]}});
    let frugal = service("LoadBalancer").with(json!({"spec": {"allocateLoadBalancerNodePorts": false}}));
    let services = [service("ClusterIP"), service("NodePort"), service("LoadBalancer"), frugal];
    let expected = json!({"services.nodeports": "5", "services.loadbalancers": "2"});
    assert_counts(&mut fixture(services.map(|service| (Service::KIND, service))), json!({}), expected);
}

#[test]
fn devices_are_charged_at_the_worst_case() {
    let choice =
        |class, mode, count| json!({"deviceClassName": class, "allocationMode": mode, "count": count});
    let requests = json!([
        {"exactly": choice("gpu", "ExactCount", 2)},
        {"firstAvailable": [choice("gpu", "ExactCount", 1), choice("gpu", "ExactCount", 3), choice("nic", "All", 0)]},
    ]);
    let mut fixture = fixture([]);
    let claims = json!({"items": [{"spec": {"devices": {"requests": requests}}}]});
    fixture.answer("/apis/resource.k8s.io/v1/namespaces/shop/resourceclaims", Ok(claims));
    let expected = json!({"gpu.deviceclass.resource.k8s.io/devices": "5", "nic.deviceclass.resource.k8s.io/devices": "32"});
    assert_counts(&mut fixture, json!({}), expected);
}

#[test]
fn a_kind_that_is_not_listed_gets_no_figure_and_stops_no_other() {
    let expected =
        json!({"secrets": "1", "count/secrets": "1", "count/cats.zoo.io": null, "count/dodos.zoo.io": null});
    assert_counts(&mut fixture([(SECRETS, json!({}))]), json!({}), expected);
}

#[test]
fn a_release_is_written_at_once() {
    let mut fixture = fixture([]);
    fixture.add::<Quota>(pod_quota("1"));
    let pod = json!({"metadata": {"name": "p"}});
    let finished = pod.clone().with(json!({"status": {"phase": "Succeeded"}}));
    assert_eq!(fixture.woken_by(Pod::KIND, Some(pod.clone()), None), ["q/released"]);
    assert_eq!(fixture.woken_by(Pod::KIND, Some(pod), Some(finished)), ["q/released"]);
    assert_eq!(fixture.reconcile("q/released").body(STATUS), &json!({"status": {"used": {"pods": "0"}}}));
}

#[test]
fn charges_starting_pods_and_other_kinds_wake_nothing() {
    let mut fixture = fixture([]);
    fixture.add::<Quota>(pod_quota("1"));
    let pod = json!({"metadata": {"name": "p"}, "spec": {"containers": [container("main", "1")]}});
    let running = pod
        .clone()
        .with(json!({"status": {"phase": "Running", "containerStatuses": [container("main", "1")]}}));
    assert_eq!(fixture.woken_by(Quota::KIND, Some(pod_quota("1")), Some(pod_quota("2"))), [""; 0]);
    assert_eq!(fixture.woken_by(Pod::KIND, Some(pod), Some(running)), [""; 0]);
    assert_eq!(fixture.woken_by(SECRETS, Some(json!({"metadata": {"name": "s"}})), None), [""; 0]);
}

#[test]
fn a_charge_is_otherwise_undone_only_once_it_has_stood_and_on_fresh_lists() {
    let mut fixture = fixture([]);
    let planned = fixture.add::<Quota>(pod_quota("1")).reconcile("q");
    planned.assert_does_nothing();
    assert_eq!(planned.wake_at, Some(NOW + ADMISSION_TIME));

    fixture.now = ago(-1);
    fixture.add::<Quota>(pod_quota("2")).reconcile("q").assert_does_nothing();

    fixture.now = ago(-2);
    let planned = fixture.reconcile("q");
    assert_eq!(planned.body(STATUS), &json!({"status": {"used": {"pods": "0"}}}));
    assert!(planned.insists_on_fresh_lists);
}

#[test]
fn counts_of_a_large_namespace_are_spaced_out() {
    let mut fixture = fixture((0..100).map(|_| pod(json!({}))));
    assert_eq!(fixture.add::<Quota>(pod_quota("0")).reconcile("q/released").actions(), [STATUS]);
    let planned = fixture.reconcile("q/released");
    assert_eq!((planned.writes.len(), planned.wake_at), (0, Some(NOW + REST_PER_OBJECT * 100)));
}

#[test]
fn from_1_36_on_claims_count_towards_extended_resources_but_not_twice() {
    let asking =
        json!({"spec": {"containers": [{"name": "a", "resources": {"requests": {"example.com/gpu": "2"}}}]}});
    let claim = |count: i64| {
        let request =
            json!({"exactly": {"deviceClassName": "gpu", "allocationMode": "ExactCount", "count": count}});
        json!({"spec": {"devices": {"requests": [request]}}})
    };
    let annotations = json!({"resource.kubernetes.io/extended-resource-claim": "true"});
    let pods_own = claim(2)
        .with(json!({"metadata": {"annotations": annotations}}))
        .with(bulkhead_views::testing::controlled_by::<Pod>("o0"));
    let class = json!({"metadata": {"name": "gpu"}, "spec": {"extendedResourceName": "example.com/gpu"}});
    let mut fixture = fixture([(Pod::KIND, asking)]);
    fixture.answer(
        "/apis/resource.k8s.io/v1/namespaces/shop/resourceclaims",
        Ok(json!({"items": [claim(3), pods_own]})),
    );
    fixture.answer("/apis/resource.k8s.io/v1/deviceclasses", Ok(json!({"items": [class]})));
    let used = |named: &str, by_class: Value| json!({"requests.example.com/gpu": named, "requests.deviceclass.resource.kubernetes.io/gpu": by_class});
    assert_counts(&mut fixture, json!({}), used("2", json!(null)));
    assert_counts(fixture.on_release(36), json!({}), used("5", json!("5")));
}
