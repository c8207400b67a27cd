use super::*;

const PATCH: &str = "patch endpoints web";

fn bench(service: Value, pods: impl IntoIterator<Item = Value>) -> Bench {
    Bench::new(crate::endpoints::endpoints, &[], service).with_pods(pods)
}

fn address(number: usize) -> Value {
    json!({"ip": format!("10.0.0.{number}"), "nodeName": "node-1", "targetRef": pod_ref(number)})
}

#[test]
fn running_pods_are_listed_by_readiness_in_the_order_of_their_addresses_as_text() {
    let finished = pod(5).with(json!({"status": {"phase": "Succeeded"}}));
    let planned =
        bench(service(), [pod(2), pod(10), unready_pod(3), pod(4).with(terminating()), finished]).run();
    let expected = json!({
        "metadata": {
            "name": "web",
            "labels": {"team": "a", "endpoints.kubernetes.io/managed-by": "endpoint-controller"},
            "annotations": {TRIGGER_TIME: ago(3600)},
        },
        "subsets": [{"addresses": [address(10), address(2)], "notReadyAddresses": [address(3)], "ports": http()}],
    });
    assert_eq!(planned.body("create endpoints web"), &expected);
    let complaint = "Warning FailedToCreateEndpoint Failed to create endpoint for service shop/web: ";
    assert_eq!(planned.writes[0].complaint.as_deref(), Some(complaint));
}

#[test]
fn publishing_lists_terminating_and_unready_pods_as_ready() {
    let service = service_with(json!({"publishNotReadyAddresses": true, "clusterIP": "None", "ports": null}));
    let planned = bench(service, [unready_pod(1), pod(2).with(terminating())]).run();
    assert_eq!(planned.writes[0].body["subsets"], json!([{"addresses": [address(1), address(2)]}]));
}

#[test]
fn a_pod_that_has_none_of_the_named_ports_is_left_out() {
    let service = service_with(json!({"ports": [{"name": "http", "protocol": "TCP", "targetPort": "web"}]}));
    let port = |protocol| json!([{"ports": [{"name": "web", "protocol": protocol, "containerPort": 8080}]}]);
    let pods = [
        pod(1).with(json!({"spec": {"containers": port("TCP")}})),
        pod(2).with(json!({"spec": {"containers": port("UDP")}})),
        pod(3).with(json!({"spec": {"initContainers": port("TCP")}})),
    ];
    let planned = bench(service, pods).run();
    assert_eq!(planned.writes[0].body["subsets"], json!([{"addresses": [address(1)], "ports": http()}]));
}

#[test]
fn another_order_is_left_alone_and_an_edit_is_undone() {
    let mut bench = bench(service(), [pod(1), pod(2)]);
    bench.run();
    let versioned = address(1).with(json!({"targetRef": {"resourceVersion": "7"}}));
    bench.edit::<Endpoints>(
        "web",
        json!({"subsets": [{"addresses": [address(2), versioned], "ports": http()}]}),
    );
    bench.run().assert_does_nothing();

    bench.edit::<Endpoints>(
        "web",
        json!({"metadata": {"labels": {"stray": ""}, "annotations": {"theirs": ""}}}),
    );
    let patch = json!({"metadata": {"labels": {"stray": null}, "annotations": {TRIGGER_TIME: null}}});
    assert_eq!(bench.run().body(PATCH), &patch);
    bench.edit::<Endpoints>("web", json!({"subsets": null}));
    assert_eq!(bench.run().body(PATCH)["subsets"][0]["addresses"], json!([address(1), address(2)]));
}

#[test]
fn beyond_a_thousand_addresses_the_unready_go_first() {
    let mut bench = bench(service(), (0..998).map(pod).chain((998..1003).map(unready_pod)));
    let run = |bench: &mut Bench| {
        bench.run();
        let Value::Object(subset) = &bench.made["web"]["subsets"][0] else { panic!() };
        let count = |list| subset.get(list).and_then(Value::as_array).map_or(0, Vec::len);
        let mark = &bench.made["web"]["metadata"]["annotations"]["endpoints.kubernetes.io/over-capacity"];
        (count("addresses"), count("notReadyAddresses"), mark == "truncated")
    };
    assert_eq!(run(&mut bench), (998, 2, true));
    (998..1002).for_each(|number| _ = bench.add::<Pod>(pod(number)));
    assert_eq!(run(&mut bench), (1000, 0, true));
    (0..3).for_each(|number| _ = bench.remove(Pod::KIND, &format!("p{number}")));
    assert_eq!(run(&mut bench), (999, 1, false));
}

#[test]
fn leftovers_go_once_their_service_is_surely_gone_but_hand_made_endpoints_stay() {
    let mut bench = bench(service(), []);
    bench.run();
    bench
        .remove(Service::KIND, "web")
        .set_live(Service::KIND, service())
        .reconcile("web")
        .assert_does_nothing();
    assert_eq!(bench.remove_live(Service::KIND, "web").reconcile("web").actions(), ["delete endpoints web"]);
    bench.edit::<Endpoints>("web", json!({"metadata": {"labels": null}}));
    bench.run().assert_does_nothing();
}
