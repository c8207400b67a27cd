//! The filters and scores that simulated kubelets cannot bring about, or that depend on exact sums.

use super::*;

fn fits(cpus: u32, pod: &Value) -> bool {
    schedule(&mut cluster([node("a", cpus)]), pod.clone()) == "a"
}

#[test]
fn a_pod_needs_its_peak_with_sidecars_and_overhead() {
    let sidecar = asking(2).with(json!({"name": "proxy", "restartPolicy": "Always"}));
    for (spec, needed) in [
        (json!({"initContainers": [asking(4), sidecar]}), 4),
        (json!({"initContainers": [sidecar, asking(4)]}), 6),
        (json!({"initContainers": [sidecar], "overhead": {"cpu": "2"}}), 5),
        (json!({"resources": {"requests": {"cpu": "7"}}}), 7),
    ] {
        let pod = pod("web", 1, spec);
        assert_eq!([fits(needed - 1, &pod), fits(needed, &pod)], [false, true], "{pod}");
    }
}

#[test]
fn a_resizing_pod_holds_the_larger_amount_unless_it_can_never_have_it() {
    let infeasible = json!([{"type": "PodResizePending", "status": "True", "reason": "Infeasible"}]);
    for (asked, granted, conditions, leaves_room) in
        [(1, 2, json!([]), false), (2, 1, json!([]), false), (9, 1, infeasible, true)]
    {
        let status = json!({"status": {"conditions": conditions, "containerStatuses": [asking(granted)]}});
        let mut fixture = cluster([node("a", 2)]);
        fixture.add::<Pod>(pod("resizing", asked, json!({"nodeName": "a"})).with(status));
        assert_eq!(schedule(&mut fixture, pod("web", 1, json!({}))) == "a", leaves_room);
    }
}

#[test]
fn absurd_requests_overflow_nothing() {
    let greedy = json!([{"name": "main", "resources": {"requests": {"cpu": "9E", "memory": "9E"}}}]);
    let mut fixture = cluster([node("a", 1), node("b", 1)]);
    for name in ["one", "two", "three"] {
        fixture.add::<Pod>(pod(name, 0, json!({"nodeName": "a", "containers": greedy})));
    }
    assert_eq!(schedule(&mut fixture, pod("web", 0, json!({}))), "b");
}

#[test]
fn a_services_pods_are_spread_by_default_although_one_node_is_emptier() {
    for (has_service, expected) in [(false, "a"), (true, "b")] {
        let mut fixture = cluster([node("a", 100), node("b", 100)]);
        fixture.add::<Pod>(pod("web-1", 0, json!({"nodeName": "a"}))).add::<Pod>(pod(
            "other",
            10,
            json!({"nodeName": "b"}),
        ));
        if has_service {
            fixture
                .add::<Service>(json!({"metadata": {"name": "web"}, "spec": {"selector": {"app": "web"}}}));
        }
        assert_eq!(schedule(&mut fixture, pod("web-2", 1, json!({}))), expected);
    }
}

#[test]
fn anti_affinity_reaches_the_namespaces_that_it_selects() {
    let term = json!({"topologyKey": "kubernetes.io/hostname", "labelSelector": {}, "namespaceSelector": {"matchLabels": {"team": "x"}}});
    let shy =
        json!({"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}});
    let namespace = |team| json!({"metadata": {"name": "other"}}).with(labelled(json!({"team": team})));
    let mut fixture = cluster([node("a", 1)]);
    fixture.add::<Namespace>(namespace("x"));
    fixture.add::<Pod>(
        pod("resident", 0, json!({"nodeName": "a"})).with(json!({"metadata": {"namespace": "other"}})),
    );
    assert!(schedule(&mut fixture, pod("web", 0, shy)).contains("didn't match pod anti-affinity rules"));
    assert_eq!(outcome(&pass(fixture.add::<Namespace>(namespace("y")), Fate::Done), "web"), "a");
}

#[test]
fn in_a_large_cluster_the_only_fitting_node_is_found() {
    let mut fixture = cluster((0..300).map(|at| node(&format!("n{at}"), 1)));
    for host in ["n0", "n150", "n299"] {
        assert_eq!(
            schedule(&mut fixture, pod(host, 1, json!({"nodeSelector": {"kubernetes.io/hostname": host}}))),
            host
        );
    }
}

#[test]
fn a_time_at_the_end_of_the_calendar_stops_nothing() {
    let never = "9999-12-31T23:59:59Z";
    let taint = json!({"spec": {"taints": [{"key": "old", "effect": "NoExecute", "timeAdded": never}]}});
    let status = json!({"startTime": never, "conditions": [{"type": "Ready", "lastTransitionTime": never}]});
    let mut fixture = cluster([node("a", 2).with(taint), node("b", 2)]);
    let leaving = json!({"metadata": {"deletionTimestamp": never}, "status": status});
    fixture.add::<Pod>(pod("leaving", 1, json!({"nodeName": "b"})).with(leaving));
    assert_eq!(schedule(&mut fixture, pod("web", 1, json!({}))), "b");
}

#[test]
fn room_that_the_kubelet_has_set_aside_for_a_resize_is_taken() {
    let status = asking(1).with(json!({"allocatedResources": {"cpu": "2"}}));
    let mut fixture = cluster([node("a", 2)]);
    let resizing = pod("resizing", 1, json!({"nodeName": "a"}));
    fixture.add::<Pod>(resizing.with(json!({"status": {"containerStatuses": [status]}})));
    assert_ne!(schedule(&mut fixture, pod("web", 1, json!({}))), "a");
}

#[test]
fn amounts_of_petabytes_are_told_apart() {
    for (asked, fits) in [("10Pi", true), ("11Pi", false)] {
        let room = json!({"status": {"allocatable": {"ephemeral-storage": "10Pi"}}});
        let spec =
            json!({"containers": [{"name": "app", "resources": {"requests": {"ephemeral-storage": asked}}}]});
        assert_eq!(schedule(&mut cluster([node("a", 2).with(room)]), pod("web", 0, spec)) == "a", fits);
    }
}
