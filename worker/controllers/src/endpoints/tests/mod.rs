mod hints;
mod legacy;
mod mirroring;
mod packing;
mod slices;

use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut};

use bulkhead_runtime::testing::{Fixture, NOW, Planned, ago};
use bulkhead_runtime::{Controller, View};
use bulkhead_views::testing::{Edit, controller_ref, readiness, ready_pod};
use bulkhead_views::{Node, Pod, Service};
use serde_json::{Value, json};

use super::flags::EndpointFlags;
use super::metadata::TRIGGER_TIME;
use super::views::{EndpointSlice, Endpoints};
use crate::Settings;

fn service() -> Value {
    json!({
        "metadata": {"name": "web", "labels": {"team": "a"}},
        "spec": {
            "selector": {"app": "web"},
            "clusterIP": "10.96.0.1",
            "ipFamilies": ["IPv4"],
            "ports": [{"name": "http", "protocol": "TCP", "port": 80, "targetPort": 8080}],
        },
    })
}

fn service_with(spec: Value) -> Value {
    service().with(json!({"spec": spec}))
}

/// The ready pod `p<number>`, on `node-1`, with an address of each family.
fn pod(number: usize) -> Value {
    let ips =
        json!([{"ip": format!("10.0.{}.{}", number / 250, number % 250)}, {"ip": format!("fd00::{number}")}]);
    ready_pod(&format!("p{number}"), "web").with(json!({"status": {"podIPs": ips}}))
}

fn unready_pod(number: usize) -> Value {
    pod(number).with(readiness(false, 60))
}

fn terminating() -> Value {
    json!({"metadata": {"deletionTimestamp": NOW}})
}

fn node(name: &str, zone: &str, cpus: u32) -> Value {
    json!({
        "metadata": {"name": name, "labels": {"topology.kubernetes.io/zone": zone}},
        "status": {"allocatable": {"cpu": cpus.to_string()}, "conditions": [{"type": "Ready", "status": "True"}]},
    })
}

fn pod_ref(number: usize) -> Value {
    json!({"kind": "Pod", "namespace": "shop", "name": format!("p{number}"), "uid": format!("p{number}-uid")})
}

fn http() -> Value {
    json!([{"name": "http", "port": 8080, "protocol": "TCP"}])
}

/// A fixture that carries out the plans for `web`.
struct Bench {
    fixture: Fixture,
    /// What the controller has made, by name.
    made: BTreeMap<String, Value>,
    names_given: usize,
}

impl Bench {
    fn new(controller: fn(EndpointFlags) -> Controller, flags: &[&str], service: Value) -> Self {
        let flags = Settings::parse(flags.iter().copied()).unwrap().families.endpoints;
        let mut fixture = Fixture::new(controller(flags));
        fixture.add::<Service>(service).add::<Node>(node("node-1", "a", 4));
        Self { fixture, made: BTreeMap::new(), names_given: 0 }
    }

    fn with_pods(mut self, pods: impl IntoIterator<Item = Value>) -> Self {
        pods.into_iter().for_each(|pod| _ = self.add::<Pod>(pod));
        self
    }

    /// Reconciles and applies the writes. One pass must be enough.
    #[track_caller]
    fn run(&mut self) -> Planned {
        let planned = self.reconcile("web");
        for write in &planned.writes {
            let [verb, resource, name] = write.action.split(' ').collect::<Vec<_>>()[..] else { panic!() };
            let kind = if resource == "endpoints" { Endpoints::KIND } else { EndpointSlice::KIND };
            self.names_given += usize::from(name.ends_with('*'));
            let name = name.replace('*', &self.names_given.to_string());
            let old = self.made.remove(&name).unwrap_or(json!({"metadata": {"name": name}}));
            if verb == "delete" {
                self.remove(kind, &name);
            } else {
                let new = old.with(write.body.clone());
                self.add_any(kind, new.clone());
                self.made.insert(name, new);
            }
        }
        assert_eq!(self.reconcile("web").writes, [], "it did not converge");
        planned
    }

    /// Changes what the controller has made behind its back.
    fn edit<T: View>(&mut self, name: &str, patch: Value) {
        let edited = self.made[name].clone().with(patch);
        self.add::<T>(edited.clone());
        self.made.insert(name.to_owned(), edited);
    }

    fn endpoints(&self) -> impl Iterator<Item = &Value> {
        self.made.values().flat_map(|slice| slice["endpoints"].as_array().unwrap())
    }
}

impl Deref for Bench {
    type Target = Fixture;

    fn deref(&self) -> &Fixture {
        &self.fixture
    }
}

impl DerefMut for Bench {
    fn deref_mut(&mut self) -> &mut Fixture {
        &mut self.fixture
    }
}

/// The two controllers that list pods.
fn both(flags: &[&str]) -> [Bench; 2] {
    [super::endpoints, super::endpoint_slices].map(|controller| Bench::new(controller, flags, service()))
}

#[test]
fn services_that_select_nothing_get_no_writes() {
    for mut bench in both(&[]) {
        bench.reconcile("gone").assert_does_nothing();
        for spec in [json!({"selector": null}), json!({"type": "ExternalName"})] {
            bench
                .add::<Pod>(pod(1))
                .add::<Service>(service_with(spec))
                .reconcile("web")
                .assert_does_nothing();
        }
    }
}

#[test]
fn only_pod_changes_that_can_matter_wake_a_service() {
    let no_ip = pod(1).with(json!({"status": {"podIPs": null}}));
    let labelled = |labels: Value| pod(1).with(json!({"metadata": {"labels": labels}}));
    let restarted = pod(1).with(json!({"status": {"containerStatuses": [{"restartCount": 1}]}}));
    let failed = pod(1).with(json!({"status": {"phase": "Failed"}}));
    for mut bench in both(&[]) {
        for (old, new, wakes) in [
            (None, Some(no_ip.clone()), false),
            (Some(pod(1)), Some(restarted.clone()), false),
            (Some(pod(1)), Some(labelled(json!({"extra": "x"}))), false),
            (Some(failed.clone()), None, false),
            (Some(no_ip.clone()), Some(pod(1)), true),
            (Some(pod(1)), Some(unready_pod(1)), true),
            (Some(pod(1)), Some(pod(1).with(terminating())), true),
            (Some(pod(1)), Some(pod(1).with(json!({"metadata": {"uid": "another"}}))), true),
            (Some(pod(1)), Some(labelled(json!({"app": "db"}))), true),
            (Some(labelled(json!({"app": "db"}))), Some(pod(1)), true),
            (Some(pod(1)), Some(failed.clone()), true),
            (Some(pod(1)), None, true),
        ] {
            assert_eq!(
                bench.woken_by(Pod::KIND, old.clone(), new.clone()) == ["web"],
                wakes,
                "{old:?} to {new:?}"
            );
        }
    }
}

#[test]
fn only_additions_wait_and_only_while_more_pods_are_coming() {
    for bench in both(&[]) {
        let mut bench = bench.with_pods([ready_pod("p9", "web").with(readiness(false, 1))]);
        assert!(!bench.run().writes[0].may_wait, "the first object");
        for (pod, may_wait, what) in [
            (unready_pod(1), true, "an address that is not ready"),
            (pod(1), false, "the first ready address"),
            (pod(2), true, "a further ready address"),
            (pod(2).with(terminating()), false, "a withdrawal"),
            (pod(9), false, "the last address"),
        ] {
            bench.add::<Pod>(pod);
            assert_eq!(bench.run().writes[0].may_wait, may_wait, "{what}");
        }
    }
}

#[test]
fn the_trigger_time_is_that_of_the_earliest_cause_and_is_never_a_cause_itself() {
    for bench in both(&[]) {
        let mut bench = bench.with_pods([pod(1)]);
        let run = |bench: &mut Bench| {
            bench.run();
            bench.made.values().next().unwrap()["metadata"]["annotations"][TRIGGER_TIME].clone()
        };
        assert_eq!(run(&mut bench), json!(ago(3600)));
        bench.add::<Pod>(pod(2).with(readiness(true, 5))).add::<Pod>(pod(3).with(readiness(false, 9)));
        assert_eq!(run(&mut bench), json!(ago(9)));
        bench.add::<Pod>(pod(2).with(readiness(true, 1))).reconcile("web").assert_does_nothing();
        bench.remove(Pod::KIND, "p3");
        assert_eq!(run(&mut bench), Value::Null);
    }
}

#[test]
fn a_batch_period_delays_pod_changes_but_not_service_changes() {
    for mut bench in both(&["--endpoint-updates-batch-period=5s", "--endpointslice-updates-batch-period=5s"])
    {
        assert_eq!(bench.run().writes.len(), 1);
        for (number, now) in [(1, NOW), (2, ago(-4))] {
            bench.now = now;
            let planned = bench.add::<Pod>(pod(number)).reconcile("web");
            assert_eq!((planned.writes.len(), planned.wake_at), (0, Some(ago(-5))));
        }
        bench.now = ago(-5);
        assert_eq!(bench.run().writes.len(), 1);
        bench.add::<Service>(service().with(json!({"metadata": {"labels": {"team": "b"}}})));
        assert_eq!(bench.run().writes.len(), 1);
    }
}

#[test]
fn slice_sizes_that_the_api_would_refuse_are_refused() {
    for flag in ["--max-endpoints-per-slice=0", "--mirroring-max-endpoints-per-subset=1001"] {
        assert!(Settings::parse([flag]).is_err(), "{flag}");
    }
}
