use std::collections::BTreeSet;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::*;

fn bench(capacity: usize) -> Bench {
    let service = service_with(json!({"ports": [{"name": "http", "protocol": "TCP", "targetPort": "web"}]}));
    Bench::new(
        crate::endpoints::endpoint_slices,
        &[&format!("--max-endpoints-per-slice={capacity}")],
        service,
    )
}

fn pod_serving(number: usize, port: u64) -> Value {
    let ports = json!([{"name": "web", "protocol": "TCP", "containerPort": port}]);
    pod(number).with(json!({"spec": {"containers": [{"ports": ports}]}}))
}

fn sizes(bench: &Bench) -> Vec<usize> {
    bench.made.values().map(|slice| slice["endpoints"].as_array().unwrap().len()).collect()
}

#[test]
fn one_new_slice_is_preferred_to_topping_up_two() {
    let mut bench = bench(4).with_pods((0..8).map(|number| pod_serving(number, 80)));
    bench.run();
    bench.remove(Pod::KIND, "p0").remove(Pod::KIND, "p7");
    bench.run();
    bench.add::<Pod>(pod_serving(8, 80)).add::<Pod>(pod_serving(9, 80));
    assert_eq!((bench.run().writes.len(), sizes(&bench)), (1, vec![3, 3, 2]));
    bench.add::<Pod>(pod_serving(10, 80));
    assert_eq!((bench.run().writes.len(), sizes(&bench)), (1, vec![4, 3, 2]));
}

#[test]
fn an_endpoint_that_is_listed_twice_is_dropped_once() {
    let mut bench = bench(2).with_pods((0..3).map(|number| pod_serving(number, 80)));
    bench.run();
    let (twin, own) = (&bench.made["web-1"]["endpoints"][0], &bench.made["web-2"]["endpoints"][0]);
    bench.edit::<EndpointSlice>("web-2", json!({"endpoints": [twin, own]}));
    assert_eq!((bench.run().writes.len(), bench.endpoints().count()), (1, 3));
}

#[test]
fn after_any_changes_each_pod_is_listed_once_at_no_more_than_two_writes_a_change() {
    let mut rng = StdRng::seed_from_u64(7);
    for capacity in [1, 3, 8] {
        let (mut bench, mut ports) = (bench(capacity), BTreeMap::new());
        for _ in 0..60 {
            let changes = rng.random_range(1..6);
            for _ in 0..changes {
                let (number, port) = (rng.random_range(0..24), rng.random_range(80..83));
                if rng.random_bool(0.4) {
                    bench.remove(Pod::KIND, &format!("p{number}"));
                    ports.remove(&format!("p{number}"));
                } else {
                    let uid = json!({"metadata": {"uid": rng.random::<u64>().to_string()}});
                    bench.add::<Pod>(pod_serving(number, port).with(uid));
                    ports.insert(format!("p{number}"), port);
                }
            }
            assert!(bench.run().writes.len() <= 2 * changes);
            let mut listed = BTreeSet::new();
            for slice in bench.made.values() {
                for endpoint in slice["endpoints"].as_array().unwrap() {
                    let name = endpoint["targetRef"]["name"].as_str().unwrap();
                    assert!(listed.insert(name) && slice["ports"][0]["port"] == ports[name]);
                }
            }
            assert_eq!(listed.len(), ports.len());
            assert!(sizes(&bench) == [0] || sizes(&bench).iter().all(|size| (1..=capacity).contains(size)));
        }
    }
}
