use std::time::Duration;

use bulkhead_proto::provider::NodeAddress;
use bulkhead_provider::node::{CloudNode, PROVIDED_IPS, UNINITIALIZED};
use bulkhead_runtime::testing::{Fixture, ago};

use super::*;
use crate::cloud::instances::{SHUT_DOWN, life_cycle, set_up};

fn setting_up(node: Value) -> (Fixture, Arc<Fake>) {
    let fake = Arc::new(Fake::default());
    fake.script().metadata = InstanceMetadata {
        provider_id: "fake://a".into(),
        addresses: ["10.0.0.1", "10.0.0.2", "10.0.0.1"]
            .map(|ip| NodeAddress { r#type: "InternalIP".into(), address: ip.into() })
            .into(),
        zone: "north-1".into(),
        labels: [("example.com/rack", "7"), ("node-role.kubernetes.io/control-plane", "")]
            .map(|(key, value)| (key.into(), value.into()))
            .into(),
        ..InstanceMetadata::default()
    };
    let mut fixture = Fixture::new(set_up(fake.clone(), Duration::from_secs(300)));
    fixture.add::<CloudNode>(node);
    (fixture, fake)
}

fn new_node() -> Value {
    let taints =
        json!([{"key": UNINITIALIZED, "effect": "NoSchedule"}, {"key": "own", "effect": "NoSchedule"}]);
    node("a").with(json!({"spec": {"taints": taints}}))
}

fn addresses(list: &[(&str, &str)]) -> Value {
    json!({"status": {"addresses": list.iter().map(|(kind, address)| json!({"type": kind, "address": address})).collect::<Value>()}})
}

#[test]
fn a_new_node_gets_its_addresses_and_then_loses_its_taint() {
    let planned = setting_up(new_node().with(addresses(&[("Hostname", "a")]))).0.reconcile("a");
    let labels = json!({"example.com/rack": "7", "topology.kubernetes.io/zone": "north-1", "failure-domain.beta.kubernetes.io/zone": "north-1"});
    assert_eq!(planned.actions(), ["patch nodes/status a", "patch nodes a"]);
    assert_eq!(
        planned.writes[0].body,
        addresses(&[("InternalIP", "10.0.0.1"), ("InternalIP", "10.0.0.2"), ("Hostname", "a")])
    );
    assert_eq!(
        planned.writes[1].body,
        json!({"metadata": {"labels": labels}, "spec": {"providerID": "fake://a", "taints": [{"key": "own", "effect": "NoSchedule"}]}})
    );
}

#[test]
fn the_kubelets_node_ip_wins_and_must_be_the_machines() {
    let plan = |ip| {
        setting_up(new_node().with(json!({"metadata": {"annotations": {PROVIDED_IPS: ip}}}))).0.reconcile("a")
    };
    assert_eq!(plan("10.0.0.2").writes[0].body, addresses(&[("InternalIP", "10.0.0.2")]));
    for bad in ["10.0.0.2,fd00::2", "ten"] {
        assert!(plan(bad).writes.is_empty() && plan(bad).failure.is_some());
    }
}

#[test]
fn a_failure_leaves_the_taint_and_is_not_repeated_at_once() {
    let (mut fixture, fake) = setting_up(new_node());
    fake.fail("metadata");
    let planned = fixture.reconcile("a");
    assert!(planned.writes.is_empty());
    assert_eq!(planned.events, ["Warning InitializationFailed Cannot initialize the node: down"]);
    fixture.reconcile("a").assert_does_nothing();
    assert_eq!(fake.calls(), ["metadata"]);
}

#[test]
fn addresses_are_refreshed_once_a_period() {
    let (mut fixture, fake) =
        setting_up(node("a").with(addresses(&[("InternalIP", "10.0.0.1"), ("InternalIP", "10.0.0.2")])));
    fixture.now = fixture.reconcile("a").wake_at.unwrap();
    assert!(fake.calls().is_empty() && fixture.now <= ago(-300));
    let unchanged = fixture.reconcile("a");
    unchanged.assert_does_nothing();
    assert_eq!(unchanged.wake_at, Some(fixture.now + Duration::from_secs(300)));
    fake.script().metadata.addresses.truncate(1);
    fixture.now = unchanged.wake_at.unwrap();
    assert_eq!(
        fixture.reconcile("a").body("patch nodes/status a"),
        &addresses(&[("InternalIP", "10.0.0.1")])
    );
}

#[test]
fn only_a_machine_that_is_certainly_gone_loses_its_node() {
    for (reply, actions) in [
        (Ok(InstanceState::Gone), &["delete nodes a"][..]),
        (Ok(InstanceState::ShutDown), &["patch nodes a"]),
        (Ok(InstanceState::Running), &[]),
        (Ok(InstanceState::Unknown), &[]),
        (Err(ProviderError::NotFound("no such path".into())), &[]),
        (Err(ProviderError::Failed("timed out".into())), &[]),
    ] {
        let fake = Arc::new(Fake::default());
        fake.script().state = reply.clone().unwrap_or(InstanceState::Gone);
        fake.script().failing = reply.err().map(|error| ("state", error));
        let mut fixture = Fixture::new(life_cycle(fake.clone(), Duration::from_secs(5)));
        assert_eq!(fixture.add::<CloudNode>(node("a")).reconcile("a").actions(), actions);
        assert_eq!((fixture.reconcile("a").wake_at, fake.calls().len()), (Some(ago(-5)), 1));
    }
}

#[test]
fn a_ready_node_is_not_asked_about_and_loses_the_shutdown_taint() {
    let fake = Arc::new(Fake::default());
    let mut fixture = Fixture::new(life_cycle(fake.clone(), Duration::from_secs(5)));
    let ready = node("a").with(json!({"status": {"conditions": [{"type": "Ready", "status": "True"}]}}));
    fixture.add::<CloudNode>(ready.clone()).reconcile("a").assert_does_nothing();
    let planned = fixture
        .add::<CloudNode>(ready.with(json!({"spec": {"taints": [{"key": SHUT_DOWN}]}})))
        .reconcile("a");
    assert_eq!((planned.body("patch nodes a"), fake.calls().len()), (&json!({"spec": {"taints": []}}), 0));
}
