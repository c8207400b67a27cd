use super::*;

const CREATE: &str = "create endpointslices web-*";
const DELETE: &str = "delete endpointslices web-1";

fn hand_made() -> Value {
    json!({
        "metadata": {"name": "web", "labels": {"own": "1"}, "annotations": {"note": "x", TRIGGER_TIME: NOW}},
        "subsets": [{
            "addresses": [{"ip": "192.0.2.02", "hostname": "two", "nodeName": "node-1", "targetRef": pod_ref(2)}],
            "notReadyAddresses": [{"ip": "192.0.2.1"}],
            "ports": http(),
        }],
    })
}

fn without_selector() -> Value {
    service_with(json!({"selector": null}))
}

fn bench(flags: &[&str]) -> Bench {
    let mut bench = Bench::new(crate::endpoints::mirroring, flags, without_selector());
    bench.add::<Endpoints>(hand_made());
    bench
}

#[test]
fn a_subset_becomes_a_slice_with_its_labels_and_annotations() {
    let expected = json!({
        "metadata": {
            "generateName": "web-",
            "ownerReferences": [controller_ref::<Endpoints>("web")],
            "labels": {
                "own": "1",
                "kubernetes.io/service-name": "web",
                "endpointslice.kubernetes.io/managed-by": "endpointslicemirroring-controller.k8s.io",
            },
            "annotations": {"note": "x"},
        },
        "addressType": "IPv4",
        "ports": http(),
        "endpoints": [
            {
                "addresses": ["192.0.2.2"],
                "conditions": {"ready": true},
                "hostname": "two",
                "nodeName": "node-1",
                "targetRef": pod_ref(2),
            },
            {"addresses": ["192.0.2.1"], "conditions": {"ready": false}},
        ],
    });
    let mut bench = bench(&[]);
    assert_eq!(bench.run().body(CREATE), &expected);
    bench.run().assert_does_nothing();
    bench.add::<Endpoints>(hand_made().with(json!({"metadata": {"annotations": null}})));
    assert_eq!(
        bench.run().body("patch endpointslices web-1"),
        &json!({"metadata": {"annotations": {"note": null}}})
    );
    bench.add::<Endpoints>(hand_made().with(json!({"subsets": null})));
    assert_eq!(bench.run().actions(), [DELETE]);
}

#[test]
fn the_limit_keeps_ready_addresses_and_is_reported() {
    let mut bench = bench(&["--mirroring-max-endpoints-per-subset=1"]);
    let event = "Warning TooManyAddressesToMirror A max of 1 addresses can be mirrored to EndpointSlices per \
                 Endpoints subset. 1 addresses were skipped";
    assert_eq!(bench.run().events, [event]);
    assert_eq!(bench.endpoints().map(|it| &it["hostname"]).collect::<Vec<_>>(), ["two"]);
}

#[test]
fn mirrors_go_once_the_apiserver_confirms_that_they_are_unwanted() {
    let marked = |metadata: Value| Some(hand_made().with(json!({"metadata": metadata})));
    for (kind, replacement, original) in [
        (Service::KIND, None, without_selector()),
        (Service::KIND, Some(service()), without_selector()),
        (Endpoints::KIND, None, hand_made()),
        (
            Endpoints::KIND,
            marked(json!({"labels": {"endpointslice.kubernetes.io/skip-mirror": "true"}})),
            hand_made(),
        ),
        (
            Endpoints::KIND,
            marked(json!({"annotations": {"control-plane.alpha.kubernetes.io/leader": ""}})),
            hand_made(),
        ),
    ] {
        let mut bench = bench(&[]);
        bench.run();
        assert_eq!(bench.woken_by(kind, Some(original.clone()), replacement.clone()), ["web"]);
        match replacement {
            Some(replacement) => bench.add_any(kind, replacement),
            None => bench.remove(kind, "web"),
        };
        assert_eq!(bench.reconcile("web").actions(), [DELETE]);
        bench.set_live(kind, original).reconcile("web").assert_does_nothing();
    }
}

#[test]
fn the_endpoints_of_a_service_with_a_selector_wake_nothing() {
    assert!(
        bench(&[]).add::<Service>(service()).woken_by(Endpoints::KIND, None, Some(hand_made())).is_empty()
    );
}

#[test]
fn the_batch_period_delays_only_repairs() {
    let mut bench = bench(&["--mirroring-endpointslice-updates-batch-period=2s"]);
    assert_eq!(bench.run().actions(), [CREATE]);
    bench.remove(EndpointSlice::KIND, "web-1");
    assert_eq!(bench.run().wake_at, Some(ago(-2)));
    bench.now = ago(-2);
    assert_eq!(bench.run().actions(), [CREATE]);
}
