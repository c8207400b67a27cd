use std::time::Duration;

use bulkhead_provider::node::CloudNode;
use bulkhead_runtime::testing::{Fixture, ago};
use bulkhead_runtime::{ApiError, View};

use super::*;
use crate::cloud::routes::controller;

fn with(routes: &[(&str, &str, bool)]) -> (Fixture, Arc<Fake>) {
    let fake = Arc::new(Fake::default());
    let route = |&(cidr, node, blackhole): &(&str, &str, bool)| Route {
        destination_cidr: cidr.into(),
        target_node: node.into(),
        blackhole,
        ..Route::default()
    };
    fake.script().routes = routes.iter().map(route).collect();
    let ranges = ["10.8.0.0/16", "fd00::/48"].map(|range| range.parse().unwrap());
    (Fixture::new(controller(fake.clone(), ranges.into(), Duration::from_secs(10))), fake)
}

fn routed(name: &str, ranges: &[&str]) -> Value {
    node(name).with(json!({"spec": {"podCIDRs": ranges}}))
}

#[test]
fn a_node_is_available_once_each_of_its_ranges_has_a_route() {
    let (mut fixture, fake) = with(&[("10.8.1.0/24", "a", false)]);
    fake.fail("create fd00:0:0:2::/64");
    fixture
        .add::<CloudNode>(routed("a", &["10.8.1.0/24", "fd00:0:0:1::/64"]))
        .add::<CloudNode>(routed("b", &["10.8.2.0/24", "fd00:0:0:2::/64"]));
    let planned = fixture.add::<CloudNode>(node("without-a-range")).reconcile("routes");
    assert_eq!(
        fake.calls(),
        ["list", "create fd00:0:0:1::/64 a", "create 10.8.2.0/24 b", "create fd00:0:0:2::/64 b"]
    );
    let reasons: Vec<_> =
        planned.writes.iter().map(|write| &write.body["status"]["conditions"][0]["reason"]).collect();
    assert_eq!(reasons, ["RouteCreated", "NoRouteCreated"]);
    assert_eq!(
        planned.events,
        ["Warning FailedToCreateRoute Could not create route fd00:0:0:2::/64 for node b: down"]
    );
}

#[test]
fn routes_that_are_in_place_cost_only_a_list() {
    let (mut fixture, fake) = with(&[("FD00:0000:0:1::/64", "a", false)]);
    let available = json!({"status": {"conditions": [{"type": "NetworkUnavailable", "status": "False"}]}});
    let planned =
        fixture.add::<CloudNode>(routed("a", &["fd00:0:0:1::/64"]).with(available)).reconcile("routes");
    planned.assert_does_nothing();
    assert_eq!((fake.calls(), planned.wake_at), (vec!["list".to_owned()], Some(ago(-10))));
}

#[test]
fn stale_routes_go_only_within_the_clusters_range_and_after_a_live_read() {
    let (mut fixture, fake) = with(&[
        ("10.8.1.0/24", "a", true),
        ("10.8.2.0/24", "gone", false),
        ("10.8.3.0/24", "not-cached", false),
        ("10.8.0.0/15", "wider", true),
        ("172.16.0.0/24", "gone", true),
        ("nonsense", "gone", true),
    ]);
    fixture
        .add::<CloudNode>(routed("a", &["10.8.1.0/24"]))
        .set_live(CloudNode::KIND, routed("not-cached", &["10.8.3.0/24"]));
    fixture.reconcile("routes");
    assert_eq!(fake.calls(), ["list", "delete 10.8.1.0/24", "delete 10.8.2.0/24", "create 10.8.1.0/24 a"]);
}

#[test]
fn a_range_gets_no_second_route_while_its_old_one_stands() {
    let (mut fixture, fake) = with(&[("10.8.1.0/24", "gone", false)]);
    fake.fail("delete");
    fixture.add::<CloudNode>(routed("a", &["10.8.1.0/24"])).reconcile("routes").assert_does_nothing();
    assert_eq!(fake.calls(), ["list", "delete 10.8.1.0/24"]);
}

#[test]
fn a_node_that_cannot_be_read_keeps_its_route_and_holds_up_no_other() {
    let (mut fixture, fake) = with(&[
        ("10.8.1.0/24", "odd", false),
        ("10.8.2.0/24", "unanswered", false),
        ("10.8.3.0/24", "gone", false),
    ]);
    fixture.add::<CloudNode>(node("odd").with(json!({"spec": "unreadable"})));
    fixture.answer("/api/v1/nodes/unanswered", Err(ApiError::new(500, "InternalError", "down")));
    let planned = fixture.add::<CloudNode>(routed("new", &["10.8.4.0/24"])).reconcile("routes");
    assert_eq!(fake.calls(), ["list", "delete 10.8.3.0/24", "create 10.8.4.0/24 new"]);
    assert_eq!(planned.actions(), ["patch nodes/status new"]);
    assert_eq!(planned.failure.unwrap(), "the route 10.8.2.0/24 to node unanswered is kept: down");
}

#[test]
fn a_range_keeps_its_route_however_it_is_spelt() {
    for spelling in ["010.008.001.000/24", "::ffff:10.8.1.0/120", "nonsense"] {
        let (mut fixture, fake) = with(&[("10.8.1.0/24", "a", false)]);
        fixture.add::<CloudNode>(routed("a", &[spelling])).reconcile("routes");
        assert_eq!(fake.calls(), ["list"], "{spelling}");
    }
}
