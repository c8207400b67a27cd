use super::*;

const CREATE: &str = "create endpointslices web-*";
const PATCH: &str = "patch endpointslices web-1";

fn bench(service: Value, pods: impl IntoIterator<Item = Value>) -> Bench {
    Bench::new(crate::endpoints::endpoint_slices, &[], service).with_pods(pods)
}

fn endpoint(number: usize, [ready, serving, terminating]: [bool; 3]) -> Value {
    json!({
        "addresses": [format!("10.0.0.{number}")],
        "conditions": {"ready": ready, "serving": serving, "terminating": terminating},
        "nodeName": "node-1",
        "zone": "a",
        "targetRef": pod_ref(number),
    })
}

#[test]
fn a_slice_lists_ready_unready_and_terminating_pods() {
    let host = |subdomain| json!({"spec": {"hostname": "first", "subdomain": subdomain}});
    let pods = [pod(1).with(host("web")), unready_pod(2).with(host("db")), pod(3).with(terminating())];
    let expected = json!({
        "metadata": {
            "generateName": "web-",
            "ownerReferences": [controller_ref::<Service>("web")],
            "labels": {
                "team": "a",
                "kubernetes.io/service-name": "web",
                "endpointslice.kubernetes.io/managed-by": "endpointslice-controller.k8s.io",
            },
            "annotations": {TRIGGER_TIME: ago(3600)},
        },
        "addressType": "IPv4",
        "ports": http(),
        "endpoints": [
            endpoint(1, [true, true, false]).with(json!({"hostname": "first"})),
            endpoint(2, [false, false, false]),
            endpoint(3, [false, true, true]),
        ],
    });
    assert_eq!(bench(service(), pods).run().body(CREATE), &expected);
}

#[test]
fn the_placeholder_is_filled_and_emptied_in_place() {
    let mut bench = bench(service(), []);
    assert_eq!(bench.run().actions(), [CREATE]);
    bench.add::<Pod>(pod(1));
    assert_eq!(bench.run().actions(), [PATCH]);
    bench.remove(Pod::KIND, "p1");
    let patch = json!({"metadata": {"annotations": {TRIGGER_TIME: null}}, "ports": [], "endpoints": []});
    assert_eq!(bench.run().body(PATCH), &patch);
}

#[test]
fn the_metrics_count_what_one_reconcile_changes() {
    let mut bench = bench(service(), [pod(1), pod(2)]);
    bench.run();
    bench.remove(Pod::KIND, "p1").add::<Pod>(pod(3)).add::<Pod>(pod(4));
    let expected = [
        "endpoints_desired{} 3",
        "num_endpoint_slices{} 1",
        "desired_endpoint_slices{} 1",
        "syncs{success} 1",
        "endpoints_added_per_sync{} 2",
        "endpoints_removed_per_sync{} 1",
    ];
    assert_eq!(bench.run().readings(), expected.map(|it| format!("endpoint_slice_controller_{it}")));
}

#[test]
fn each_family_has_its_slices_for_as_long_as_the_service_has_it() {
    let mut bench = bench(service_with(json!({"ipFamilies": ["IPv4", "IPv6"]})), [pod(1)]);
    assert_eq!(bench.run().writes[1].body["endpoints"][0]["addresses"], json!(["fd00::1"]));
    bench.add::<Service>(service());
    assert_eq!(bench.run().actions(), ["delete endpointslices web-2"]);
}

#[test]
fn one_change_among_five_thousand_endpoints_rewrites_one_slice() {
    let mut bench = bench(service(), (0..5000).map(pod));
    assert_eq!(bench.run().actions(), [CREATE; 50]);
    bench.remove(Pod::KIND, "p0").add::<Pod>(pod(5000));
    assert_eq!(bench.run().actions(), [PATCH]);
}

#[test]
fn an_earlier_services_slices_are_replaced_unless_it_is_the_cache_that_is_behind() {
    let mut bench = bench(service(), [pod(1)]);
    bench.run();
    bench.add::<Service>(service().with(json!({"metadata": {"uid": "other"}})));
    assert_eq!(bench.reconcile("web").actions(), [CREATE, "delete endpointslices web-1"]);
    assert!(bench.set_live(Service::KIND, service()).try_reconcile("web").is_err());
}

#[test]
fn slices_that_an_orphan_deletion_has_freed_stay_even_if_the_cache_has_yet_to_show_it() {
    let mut bench = bench(service(), [pod(1)]);
    bench.run();
    bench.edit::<EndpointSlice>("web-1", json!({"metadata": {"ownerReferences": []}}));
    bench.set_live(Service::KIND, service().with(terminating()));
    assert!(!bench.reconcile("web").actions().contains(&"delete endpointslices web-1"));
    bench.add::<Service>(service().with(terminating()));
    bench.reconcile("web").assert_does_nothing();
}

#[test]
fn slices_of_other_managers_and_those_being_deleted_do_not_count() {
    let theirs = json!({"metadata": {"labels": {"endpointslice.kubernetes.io/managed-by": "mesh"}}});
    for edit in [theirs, terminating()] {
        let mut bench = bench(service(), [pod(1)]);
        bench.run();
        bench.edit::<EndpointSlice>("web-1", edit);
        assert_eq!(bench.run().actions(), [CREATE]);
    }
}

#[test]
fn a_service_that_is_being_deleted_gets_no_new_slices() {
    bench(service().with(terminating()), [pod(1)]).run().assert_does_nothing();
}

#[test]
fn an_endpoint_goes_only_if_its_node_is_surely_gone() {
    let mut bench = bench(service(), [pod(1)]);
    bench.run();
    bench.remove(Node::KIND, "node-1").set_live(Node::KIND, node("node-1", "a", 4));
    bench.run().assert_does_nothing();

    bench.remove_live(Node::KIND, "node-1");
    let planned = bench.run();
    assert_eq!(planned.body(PATCH)["endpoints"], json!([]));
    let event = "Warning FailedToUpdateEndpointSlices Error updating Endpoint Slices for Service shop/web: \
                 skipping Pod p1 for Service shop/web: Node node-1 Not Found";
    assert_eq!(planned.events, [event]);

    bench.add::<Service>(service_with(json!({"publishNotReadyAddresses": true})));
    let zoneless = endpoint(1, [true, true, false]).with(json!({"zone": null}));
    assert_eq!(bench.run().body(PATCH)["endpoints"], json!([zoneless]));
}

#[test]
fn a_node_wakes_its_pods_services_when_it_comes_goes_or_changes_zone() {
    let mut bench = bench(service(), [pod(1)]);
    let (before, bigger) = (Some(node("node-1", "a", 4)), Some(node("node-1", "a", 8)));
    for after in [None, Some(node("node-1", "b", 4))] {
        assert_eq!(bench.woken_by(Node::KIND, before.clone(), after), ["web"]);
    }
    assert!(bench.woken_by(Node::KIND, before, bigger).is_empty());
    assert!(bench.woken_by(Node::KIND, None, Some(node("node-2", "b", 4))).is_empty());
}

#[test]
fn a_refused_slice_keeps_only_the_slices_whose_endpoints_it_was_to_take_over() {
    for (number, is_kept) in [(1, true), (2, false)] {
        let mut bench = bench(service(), [pod(1)]);
        bench.run();
        bench.add::<Pod>(pod(1).with(json!({"status": pod(number)["status"]})));
        let planned =
            bench.add::<Service>(service().with(json!({"metadata": {"uid": "other"}}))).reconcile("web");
        assert_eq!(!planned.actions_despite(CREATE).contains(&"delete endpointslices web-1"), is_kept);
    }
}

#[test]
fn a_node_that_cannot_be_read_keeps_its_endpoints_up_to_date() {
    let mut bench = bench(service(), [pod(1)]);
    bench.add::<Node>(node("node-1", "a", 4).with(json!({"spec": {"taints": "many"}})));
    assert_eq!(bench.run().body(CREATE)["endpoints"], json!([endpoint(1, [true, true, false])]));
}
