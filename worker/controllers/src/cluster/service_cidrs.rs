//! Keeps a deleted ServiceCIDR while a Service has an address that no other range covers.

use std::net::IpAddr;

use bulkhead_runtime::{
    Controller, Keys, Kind, Meta, Name, Outcome, Plan, Reach, Reason, Scope, View, World, Write,
};
use bulkhead_views::conditions::{Condition, Conditions};
use bulkhead_views::ip;
use ipnet::IpNet;
use jiff::SignedDuration;
use serde::{Deserialize, Serialize};

use super::DUTY;
use crate::common::expiry::when_due;
use crate::common::finalizers;

const FINALIZER: &str = "networking.k8s.io/service-cidr-finalizer";
/// Apiservers that have not heard of the deletion may still allocate from the range.
const GRACE: SignedDuration = SignedDuration::from_secs(10);
const IN_USE: &str =
    "There are still IPAddresses referencing the ServiceCIDR, please remove them or create a new ServiceCIDR";

#[derive(Deserialize)]
struct Range {
    #[serde(rename = "metadata")]
    meta: Meta,
    spec: Spec,
    #[serde(default)]
    status: Status,
}

#[derive(Deserialize)]
struct Spec {
    #[serde(default)]
    cidrs: Vec<Name>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Status {
    conditions: Conditions,
}

impl View for Range {
    const KIND: Kind = Kind::cluster_scoped("networking.k8s.io", "v1", "ServiceCIDR", "servicecidrs");
    const REACH: Reach = Reach::Duty(DUTY);

    fn meta(&self) -> &Meta {
        &self.meta
    }
}

impl Range {
    fn networks(&self) -> impl Iterator<Item = IpNet> {
        self.spec.cidrs.iter().filter_map(|cidr| cidr.parse().ok())
    }
}

/// Its name is the address.
#[derive(Deserialize)]
struct Address {
    #[serde(rename = "metadata")]
    meta: Meta,
}

impl View for Address {
    const KIND: Kind = Kind::cluster_scoped("networking.k8s.io", "v1", "IPAddress", "ipaddresses");
    const REACH: Reach = Reach::Duty(DUTY);
    const METADATA_ONLY: bool = true;

    fn meta(&self) -> &Meta {
        &self.meta
    }
}

pub fn controller() -> Controller {
    Controller::new("service-cidr-controller", Scope::Duty(DUTY), reconcile)
        .account("service-cidrs-controller")
        .reconciles::<Range>()
        .watches::<Range>(|_, world, keys| wake_deleted(world, keys))
        .watches::<Address>(|_, world, keys| wake_deleted(world, keys))
        .may(&["patch"], Range::KIND)
        .may_on(&["patch"], Range::KIND, "status")
}

fn wake_deleted(world: &World<'_>, keys: &mut Keys) {
    keys.add_all(world.all::<Range>().into_iter().filter(|range| range.meta.is_deleting()));
}

fn reconcile(name: &str, world: &World<'_>) -> Outcome {
    let Some(range) = world.get::<Range>(name) else { return Ok(Plan::new()) };
    let report = |is_ready, reason, message: &str| {
        let mut status = range.status.clone();
        status.conditions.set(Condition::new("Ready", is_ready, reason, message, world.now()));
        Write::status(range, &range.status, &status)
    };
    Ok(match range.meta.deleted {
        None => {
            let mut plan = Plan::from(finalizers::add(Range::KIND, &range.meta, FINALIZER));
            plan.write(report(true, "", "Kubernetes Service CIDR is ready"));
            plan
        }
        Some(_) if is_needed(range, world) => {
            let text = "is being deleted, and a Service has an address that no other range covers";
            world.explain(|| Reason::cause(range, "InUse", text));
            report(false, "Terminating", IN_USE).into()
        }
        Some(deleted) => {
            world.insist_on_fresh_lists();
            when_due(Some(deleted + GRACE), finalizers::remove(Range::KIND, &range.meta, FINALIZER), world)
        }
    })
}

fn is_needed(range: &Range, world: &World<'_>) -> bool {
    let own: Vec<_> = range.networks().collect();
    if own.len() < range.spec.cidrs.len() {
        // Any address may lie in a network that cannot be read.
        return true;
    }
    // Another range that cannot be read covers nothing.
    world.unreadable::<Range>();
    let staying: Vec<_> = world
        .all::<Range>()
        .into_iter()
        .filter(|other| !other.meta.is_deleting())
        .flat_map(Range::networks)
        .collect();
    let is_of_a_service = |address: &&Address| {
        address.meta.labels.get("ipaddress.kubernetes.io/managed-by") == Some("ipallocator.k8s.io")
    };
    let mut addresses = world
        .all::<Address>()
        .into_iter()
        .filter(is_of_a_service)
        .filter_map(|address| ip::parse(&address.meta.name));
    addresses.any(|address| {
        own.iter().any(|net| can_give(net, address)) && !staying.iter().any(|net| can_give(net, address))
    })
}

/// The first address of a range is never allocated, nor is the last of an IPv4 range.
fn can_give(network: &IpNet, address: IpAddr) -> bool {
    network.contains(&address)
        && address != network.network()
        && (address.is_ipv6() || address != network.broadcast())
}

#[cfg(test)]
mod tests {
    use bulkhead_runtime::testing::{Fixture, ago};
    use bulkhead_views::testing::Edit;
    use serde_json::{Value, json};

    use super::*;

    fn range(name: &str, cidr: &str) -> Value {
        json!({"metadata": {"name": name}, "spec": {"cidrs": [cidr]}})
    }

    #[test]
    fn a_new_range_is_protected_and_then_ready() {
        let mut fixture = Fixture::new(controller());
        let planned = fixture.add::<Range>(range("a", "10.0.0.0/24")).reconcile("a");
        assert_eq!(planned.actions(), ["patch servicecidrs a", "patch servicecidrs/status a"]);
        let settled =
            planned.writes.into_iter().fold(range("a", "10.0.0.0/24"), |range, write| range.with(write.body));
        fixture.add::<Range>(settled).reconcile("a").assert_does_nothing();
    }

    #[test]
    fn a_deleted_range_stays_until_its_addresses_are_covered_and_the_grace_is_over() {
        let deleted = |age| {
            range("a", "10.0.0.0/24")
                .with(json!({"metadata": {"deletionTimestamp": ago(age), "finalizers": [FINALIZER]}}))
        };
        let mut fixture = Fixture::new(controller());
        fixture.add::<Address>(json!({"metadata": {"name": "10.0.0.7", "labels": {"ipaddress.kubernetes.io/managed-by": "ipallocator.k8s.io"}}}));
        assert_eq!(
            fixture.add::<Range>(deleted(60)).reconcile("a").actions(),
            ["patch servicecidrs/status a"]
        );
        assert_eq!(
            fixture.add::<Range>(range("b", "10.0.0.0/28")).reconcile("a").actions(),
            ["patch servicecidrs a"]
        );
        let early = fixture.add::<Range>(deleted(4)).reconcile("a");
        assert_eq!((early.actions(), early.wake_at), (vec![], Some(ago(-6))));
    }

    #[test]
    fn what_cannot_be_read_keeps_only_itself() {
        let deleted = json!({"metadata": {"deletionTimestamp": ago(60), "finalizers": [FINALIZER]}});
        let mut fixture = Fixture::new(controller());
        fixture.add::<Range>(range("a", "10.0.0.0/24").with(deleted.clone()));
        fixture.add::<Range>(range("odd", "010.1.0.0/033").with(deleted));
        fixture.add::<Range>(json!({"metadata": {"name": "unreadable"}, "spec": 7}));
        assert_eq!(fixture.reconcile("a").actions(), ["patch servicecidrs a"]);
        assert_eq!(fixture.reconcile("odd").actions(), ["patch servicecidrs/status odd"]);
    }
}
