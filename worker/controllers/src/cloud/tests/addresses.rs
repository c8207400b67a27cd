use bulkhead_runtime::View;
use bulkhead_runtime::testing::{Fixture, NAMESPACE, ago};

use super::*;
use crate::cloud::load_balancers::claims::{Claim, Holder};
use crate::cloud::load_balancers::from_pools;
use crate::cloud::load_balancers::service::Service;

fn part(index: usize) -> Fixture {
    let pools = serde_json::from_value(json!(["192.0.2.1", "192.0.2.2", "2001:db8::1"])).unwrap();
    Fixture::new(from_pools(pools).swap_remove(index))
}

fn claim(address: &str, service: &str) -> Value {
    let labels = json!({"ipaddress.kubernetes.io/managed-by": "static.bulkhead.internal", "bulkhead.internal/service-uid": format!("{service}-uid")});
    json!({"metadata": {"name": address, "labels": labels}, "spec": {"parentRef": {"resource": "services", "namespace": NAMESPACE, "name": service}}})
}

#[test]
fn each_family_gets_a_free_address_that_is_claimed_before_it_is_shown() {
    let mut fixture = part(0);
    let dual = held_service().with(json!({"spec": {"ipFamilies": ["IPv6", "IPv4"]}}));
    let planned =
        fixture.add::<Claim>(claim("192.0.2.1", "other")).add::<Service>(dual.clone()).reconcile("web");
    assert_eq!(
        planned.actions(),
        ["create ipaddresses 2001:db8::1", "create ipaddresses 192.0.2.2", "patch services/status web"]
    );
    assert_eq!(
        (&planned.writes[1].body, &planned.writes[2].body),
        (&claim("192.0.2.2", "web"), &showing(&["2001:db8::1", "192.0.2.2"]))
    );
    fixture.add::<Claim>(claim("2001:db8::1", "web")).add::<Claim>(claim("192.0.2.2", "web"));
    fixture
        .add::<Service>(dual.with(showing(&["2001:db8::1", "192.0.2.2"])))
        .reconcile("web")
        .assert_does_nothing();
}

#[test]
fn after_lost_replies_one_claim_is_renewed_and_the_other_released() {
    let mut fixture = part(0);
    fixture
        .add::<Claim>(claim("192.0.2.1", "web"))
        .add::<Claim>(claim("192.0.2.2", "web"))
        .add::<Service>(held_service());
    assert_eq!(
        fixture.reconcile("web").actions(),
        ["patch ipaddresses 192.0.2.1", "patch services/status web", "delete ipaddresses 192.0.2.2"]
    );
    fixture
        .set_live(Service::KIND, held_service().with(showing(&["192.0.2.2"])))
        .reconcile("web")
        .assert_does_nothing();
}

#[test]
fn an_address_that_is_shown_is_kept_unless_it_is_anothers() {
    let mut fixture = part(0);
    fixture.add::<Service>(held_service().with(showing(&["192.0.2.2"])));
    assert_eq!(fixture.reconcile("web").actions(), ["create ipaddresses 192.0.2.2"]);
    assert_eq!(
        fixture.add::<Claim>(claim("192.0.2.2", "other")).reconcile("web").body("patch services/status web"),
        &showing(&["192.0.2.1"])
    );
}

#[test]
fn what_cannot_be_given_is_explained_and_retried_when_an_address_comes_free() {
    let mut fixture = part(0);
    fixture
        .add::<Claim>(claim("192.0.2.1", "other"))
        .add::<Claim>(json!({"metadata": {"name": "192.0.2.2"}}));
    for (requested, cause) in [
        ("", "have no free address"),
        ("192.0.2.1", "is taken"),
        ("192.0.2.9", "is in no pool"),
        ("2001:db8::1", "IP families"),
    ] {
        let planned = fixture
            .add::<Service>(held_service().with(json!({"spec": {"loadBalancerIP": requested}})))
            .reconcile("web");
        assert!(planned.writes.is_empty() && planned.events[0].ends_with(cause), "{:?}", planned.events);
    }
    assert_eq!(
        fixture.woken_by(Claim::KIND, Some(json!({"metadata": {"name": "192.0.2.2"}})), None),
        ["web"]
    );
}

#[test]
fn an_address_is_withdrawn_then_released_and_then_the_service_may_go() {
    let mut fixture = part(0);
    let deleted =
        held_service().with(showing(&["192.0.2.1"])).with(json!({"metadata": {"deletionTimestamp": ago(0)}}));
    let planned = fixture.add::<Claim>(claim("192.0.2.1", "web")).add::<Service>(deleted).reconcile("web");
    assert_eq!(
        planned.actions(),
        ["patch services/status web", "delete ipaddresses 192.0.2.1", "patch services/status web"]
    );
    assert_eq!(planned.writes[0].body, showing(&[]));
}

#[test]
fn a_claim_is_swept_only_once_its_service_is_really_gone() {
    let mut fixture = part(1);
    fixture.add::<Claim>(claim("192.0.2.1", "web")).add::<Claim>(json!({"metadata": {"name": "10.96.0.1"}}));
    fixture.reconcile("10.96.0.1").assert_does_nothing();
    fixture.set_live(Service::KIND, held_service()).reconcile("192.0.2.1").assert_does_nothing();
    fixture.add::<Holder>(held_service().with(json!({"metadata": {"uid": "second"}})));
    assert_eq!(fixture.reconcile("192.0.2.1").actions(), ["delete ipaddresses 192.0.2.1"]);
}
