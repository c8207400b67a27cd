use bulkhead_provider::node::CloudNode;
use bulkhead_runtime::View;
use bulkhead_runtime::testing::{Fixture, ago};

use super::*;
use crate::cloud::load_balancers::from_provider;
use crate::cloud::load_balancers::service::Service;

fn with(service: Value) -> (Fixture, Arc<Fake>) {
    let fake = Arc::new(Fake::default());
    let mut fixture = Fixture::new(from_provider(fake.clone()));
    fixture.add::<CloudNode>(node("a")).add::<Service>(service);
    (fixture, fake)
}

fn served() -> Value {
    held_service().with(showing(&["192.0.2.1"]))
}

fn converged() -> (Fixture, Arc<Fake>) {
    let (mut fixture, fake) = with(served());
    fixture.reconcile("web").assert_does_nothing();
    assert_eq!(fake.calls(), ["ensure [a] []"]);
    (fixture, fake)
}

#[test]
fn the_finalizer_is_stored_before_anything_is_made() {
    let (mut fixture, fake) = with(new_service());
    assert_eq!(
        fixture.reconcile("web").body("patch services/status web"),
        &json!({"metadata": {"finalizers": [FINALIZER]}})
    );
    assert_eq!(fake.calls(), ["capabilities"]);
    let planned = fixture.add::<Service>(held_service()).reconcile("web");
    assert_eq!(planned.body("patch services/status web"), &showing(&["192.0.2.1"]));
    assert_eq!(
        planned.events,
        [
            "Normal EnsuringLoadBalancer Ensuring load balancer",
            "Normal EnsuredLoadBalancer Ensured load balancer"
        ]
    );
    fixture.add::<Service>(served()).reconcile("web").assert_does_nothing();
    assert_eq!(fake.calls(), ["ensure [a] []"]);
}

#[test]
fn other_types_and_classes_are_left_alone() {
    for service in [
        new_service().with(json!({"spec": {"type": "NodePort"}})),
        served().with(json!({"spec": {"loadBalancerClass": "example.com/own"}})),
    ] {
        let (mut fixture, fake) = with(service);
        fixture.reconcile("web").assert_does_nothing();
        assert!(fake.calls().is_empty());
    }
}

#[test]
fn nothing_is_made_for_a_service_that_only_the_cache_has() {
    let (mut fixture, fake) = with(served());
    fixture.remove_live(Service::KIND, "web").reconcile("web").assert_does_nothing();
    assert!(fake.calls().is_empty());
}

#[test]
fn source_ranges_come_from_the_spec_or_else_the_annotation() {
    let (mut fixture, fake) = converged();
    let annotated = |list| {
        served().with(json!({"metadata": {"annotations": {"service.beta.kubernetes.io/load-balancer-source-ranges": list}}}))
    };
    fixture.add::<Service>(annotated("10.0.0.1/8, 2001:DB8::/32")).reconcile("web");
    fixture
        .add::<Service>(
            annotated("10.0.0.0/8").with(json!({"spec": {"loadBalancerSourceRanges": [" 192.0.2.0/24"]}})),
        )
        .reconcile("web");
    assert!(
        fixture.add::<Service>(annotated("office")).reconcile("web").events[0]
            .ends_with("\"office\" is not a CIDR")
    );
    assert_eq!(fake.calls(), ["ensure [a] [10.0.0.0/8,2001:db8::/32]", "ensure [a] [192.0.2.0/24]"]);
}

#[test]
fn changes_to_nodes_are_gathered_into_one_update() {
    let (mut fixture, fake) = converged();
    for joining in [
        node("b"),
        node("c"),
        node("excluded").with(
            json!({"metadata": {"labels": {"node.kubernetes.io/exclude-from-external-load-balancers": ""}}}),
        ),
        node("leaving").with(json!({"spec": {"taints": [{"key": "ToBeDeletedByClusterAutoscaler"}]}})),
    ] {
        assert_eq!(fixture.add::<CloudNode>(joining).reconcile("web").wake_at, Some(ago(-1)));
    }
    fixture.now = ago(-1);
    assert_eq!(
        fixture.reconcile("web").events,
        ["Normal UpdatedLoadBalancer Updated load balancer with new hosts"]
    );
    assert_eq!(fake.calls(), ["update [a,b,c]"]);
    let unready = node("a").with(json!({"status": {"conditions": [{"type": "Ready", "status": "False"}]}}));
    assert!(fixture.woken_by(CloudNode::KIND, Some(node("a")), Some(unready)).is_empty());
    assert_eq!(fixture.woken_by(CloudNode::KIND, Some(node("a")), None), ["web"]);
}

#[test]
fn a_load_balancer_that_has_vanished_is_made_again() {
    let (mut fixture, fake) = converged();
    fake.script().failing = Some(("get", ProviderError::NotFound("none".into())));
    fixture.now = ago(-300);
    fixture.reconcile("web");
    assert_eq!(fake.calls(), ["get", "ensure [a] []"]);
}

#[test]
fn the_finalizer_stays_until_the_provider_has_deleted_it() {
    let (mut fixture, fake) = converged();
    fake.fail("delete");
    let failed = fixture
        .add::<Service>(served().with(json!({"metadata": {"deletionTimestamp": ago(0)}})))
        .reconcile("web");
    assert!(failed.writes.is_empty() && failed.events[1].ends_with("failed to delete load balancer: down"));
    fixture.reconcile("web").assert_does_nothing();
    assert_eq!(fake.calls(), ["delete web-uid"]);

    (fake.script().failing, fixture.now) = (None, ago(-1));
    let bodies: Vec<_> = fixture.reconcile("web").writes.into_iter().map(|write| write.body).collect();
    assert_eq!(bodies, [showing(&[]), json!({"metadata": {"finalizers": []}})]);
}

#[test]
fn a_service_that_was_replaced_by_force_loses_its_old_load_balancer() {
    let (mut fixture, fake) = converged();
    fixture.add::<Service>(held_service().with(json!({"metadata": {"uid": "second"}}))).reconcile("web");
    assert_eq!(fake.calls(), ["delete web-uid", "ensure [a] []"]);
}

#[test]
fn an_unreadable_node_stays_among_the_backends() {
    let (mut fixture, fake) = with(served());
    fixture.add::<CloudNode>(node("odd").with(json!({"spec": "unreadable"}))).reconcile("web");
    assert_eq!(fake.calls(), ["ensure [a,odd] []"]);
}
