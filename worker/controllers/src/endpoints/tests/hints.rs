use super::*;

fn auto() -> Value {
    service().with(json!({"metadata": {"annotations": {"service.kubernetes.io/topology-mode": "Auto"}}}))
}

/// All pods are in zone `a`, which has 4 CPUs.
fn bench(service: Value, cpus_in_b: u32, pods: usize) -> Bench {
    let mut bench = Bench::new(crate::endpoints::endpoint_slices, &["--max-endpoints-per-slice=10"], service);
    bench.add::<Node>(node("node-2", "b", cpus_in_b));
    bench.with_pods((0..pods).map(pod))
}

/// How many endpoints are hinted at `a`, and at `b`.
fn served(bench: &Bench) -> [usize; 2] {
    ["a", "b"].map(|zone| {
        bench.endpoints().filter(|it| it["hints"] == json!({"forZones": [{"name": zone}]})).count()
    })
}

fn disabled(why: &str) -> String {
    format!("Warning TopologyAwareHintsDisabled {why}, addressType: IPv4")
}

#[test]
fn traffic_distribution_hints_ready_endpoints_at_their_own_place() {
    let mut bench = bench(service(), 4, 1).with_pods([unready_pod(1)]);
    let zone = json!({"forZones": [{"name": "a"}]});
    for (distribution, hints) in [
        ("PreferClose", zone.clone()),
        ("PreferSameNode", zone.clone().with(json!({"forNodes": [{"name": "node-1"}]}))),
        ("PreferSameZone", zone),
        ("FromTheFuture", Value::Null),
    ] {
        bench.add::<Service>(service_with(json!({"trafficDistribution": distribution})));
        assert!(bench.run().events.is_empty());
        assert_eq!(bench.endpoints().map(|it| &it["hints"]).collect::<Vec<_>>(), [&hints, &Value::Null]);
    }
}

#[test]
fn auto_mode_shares_by_cpu_and_announces_its_start_and_its_end() {
    let mut bench = bench(auto().with(json!({"spec": {"trafficDistribution": "PreferSameNode"}})), 8, 9);
    let enabled = "Normal TopologyAwareHintsEnabled Topology Aware Hints has been enabled, addressType: IPv4";
    assert_eq!(bench.run().events, [enabled]);
    assert_eq!(served(&bench), [3, 6]);
    bench.run().assert_does_nothing();

    let (old, new) = (node("node-2", "b", 8), node("node-2", "b", 2));
    assert!(bench.woken_by(Node::KIND, Some(old.clone()), Some(old.clone())).is_empty());
    assert_eq!(bench.woken_by(Node::KIND, Some(old), Some(new.clone())), ["web"]);
    bench.add::<Node>(new);
    assert!(bench.run().events.is_empty());
    assert_eq!(served(&bench), [6, 3]);

    bench.add::<Service>(service());
    assert_eq!(bench.run().events, [disabled("Topology Aware Hints has been disabled")]);
    assert_eq!(served(&bench), [0, 0]);
    bench.run().assert_does_nothing();
}

#[test]
fn auto_mode_says_why_it_gives_no_hints() {
    let overload =
        "Unable to allocate minimum required endpoints to each zone without exceeding overload threshold";
    let no_cpus = "Insufficient Node information: allocatable CPU or zone not specified on one or more nodes";
    for (cpus, pods, why) in [
        (0, 4, no_cpus),
        (4, 1, "Insufficient number of endpoints (1 endpoints, 2 zones)"),
        (4, 3, &format!("{overload} (3 endpoints, 2 zones)")),
    ] {
        let mut bench = bench(auto(), cpus, pods);
        assert_eq!(bench.run().events, [disabled(why)]);
        assert_eq!(served(&bench), [0, 0]);
    }
    let on_control_plane = pod(9).with(json!({"spec": {"nodeName": "control"}}));
    let role = json!({"metadata": {"labels": {"node-role.kubernetes.io/control-plane": ""}}});
    let mut bench = bench(auto(), 4, 3).with_pods([on_control_plane]);
    bench.add::<Node>(node("control", "", 4).with(role));
    assert_eq!(bench.run().events, [disabled("One or more endpoints do not have a zone specified")]);
}

#[test]
fn a_sharing_within_the_limits_stands_and_a_change_disturbs_few_slices() {
    let mut bench = bench(auto(), 4, 60);
    bench.run();
    bench.add::<Node>(node("node-2", "b", 5));
    bench.run().assert_does_nothing();
    bench.add::<Node>(node("node-2", "b", 4));
    for number in (0..60).step_by(7) {
        bench.remove(Pod::KIND, &format!("p{number}"));
        assert!(bench.run().writes.len() <= 2);
        let [a, b] = served(&bench);
        assert!(a.abs_diff(b) <= 1 && a + b == bench.endpoints().count(), "{a} and {b}");
    }
}
