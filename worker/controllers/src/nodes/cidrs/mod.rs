//! Gives each Node its pod CIDRs. The Nodes are the only record of what is taken.

mod flags;
mod pool;

use bulkhead_runtime::{Change, Controller, Event, Keys, Outcome, Plan, Scope, View, World, Write};
use ipnet::IpNet;
use serde_json::json;

pub use flags::CidrFlags;
use pool::Pool;

use crate::views::Node;

const DUTY: &str = "pod-cidrs";

/// Set for a moment, only to change a Node's resourceVersion.
const FENCE: &str = "bulkhead.internal/cidr-fence";

/// The ranges that were given last.
struct Last(Vec<IpNet>);

pub fn controller(flags: &CidrFlags) -> Controller {
    // Flags that do not fit together are refused at start.
    let (pools, reserved) = (flags.pools().unwrap_or_default(), flags.service_cluster_ip_range.clone());
    Controller::new("node-ipam-controller", Scope::Duty(DUTY), move |_, world| {
        reconcile(world, &pools, &reserved)
    })
    .account(super::ACCOUNT)
    .event_source("cidrAllocator")
    .seeded_by::<Node>(wake)
    .may(&["patch"], Node::KIND)
}

fn wake(change: &Change<'_, Node>, _: &World<'_>, keys: &mut Keys) {
    if change.alters(|node| (&node.meta.uid, &node.spec.pod_cidrs)) {
        keys.add(DUTY);
    }
}

fn ranges_of(node: &Node) -> impl Iterator<Item = IpNet> {
    node.spec.pod_cidrs.iter().filter_map(|text| text.parse().ok())
}

fn reconcile(world: &World<'_>, pools: &[Pool], reserved: &[IpNet]) -> Outcome {
    let (mut waiting, served): (Vec<_>, Vec<_>) =
        world.all::<Node>().into_iter().partition(|node| node.spec.pod_cidrs.is_empty());
    waiting.sort_by_key(|node| node.meta.created);
    let mut plan = Plan::new();
    for node in &served {
        if let Some(foreign) = ranges_of(node).find(|range| !pools.iter().any(|pool| pool.overlaps(range))) {
            plan.event(
                Event::warning(
                    *node,
                    "CIDROutOfRange",
                    format!("Pod CIDR {foreign} is outside --cluster-cidr"),
                )
                .once(),
            );
        }
    }

    let taken: Vec<_> =
        served.iter().flat_map(|node| ranges_of(node)).chain(reserved.iter().copied()).collect();
    let of_newest = || {
        served
            .iter()
            .max_by_key(|node| (node.meta.created, ranges_of(node).next()))
            .into_iter()
            .flat_map(|node| ranges_of(node))
            .collect()
    };
    let mut last = world.memory::<Last>().map_or_else(of_newest, |last| last.0.clone());
    let mut free: Vec<_> = pools
        .iter()
        .map(|pool| pool.free_blocks(&taken, last.iter().copied().find(|range| pool.overlaps(range))))
        .collect();
    let grants: Vec<Option<Vec<IpNet>>> =
        waiting.iter().map(|_| free.iter_mut().map(Iterator::next).collect()).collect();

    // A patch of unknown outcome may yet give a waiting Node one of the ranges that look free. It carries that
    // Node's version, so it is void once the version has changed; and if it has landed, this step conflicts.
    let is_fenced = world.any_late_write_until().is_some() && grants.iter().any(Option::is_some);
    if is_fenced {
        plan.in_parallel(
            waiting
                .iter()
                .map(|node| Write::patch(*node, json!({"metadata": {"annotations": {FENCE: world.now()}}}))),
        );
    }
    let mut writes = Vec::new();
    for (node, grant) in waiting.into_iter().zip(grants) {
        let mut patch = json!({"metadata": {"annotations": {FENCE: null}}});
        if let Some(ranges) = grant {
            let texts: Vec<_> = ranges.iter().map(IpNet::to_string).collect();
            patch["spec"] = json!({"podCIDR": texts.first(), "podCIDRs": texts});
            writes.push(Write::patch(node, patch).complain(status_change(
                node,
                "CIDRAssignmentFailed",
                ": ",
            )));
            last = ranges;
        } else {
            writes.extend(is_fenced.then(|| Write::patch(node, patch)));
            plan.event(status_change(node, "CIDRNotAvailable", "").once());
        }
    }
    plan.in_parallel(writes);
    plan.remember(Last(last));
    Ok(plan)
}

fn status_change(node: &Node, status: &'static str, suffix: &str) -> Event {
    Event::normal(node, status, format!("Node {} status is now: {status}{suffix}", node.meta.name))
}

#[cfg(test)]
mod tests {
    use bulkhead_runtime::testing::{Fixture, Planned, ago};
    use serde_json::Value;

    use super::*;
    use crate::Settings;

    fn flags(line: &str) -> CidrFlags {
        Settings::parse(["--allocate-node-cidrs"].into_iter().chain(line.split_whitespace())).unwrap().cidrs
    }

    /// One node for each entry, called `n<index>`.
    fn fixture(line: &str, nodes: &[&[&str]]) -> Fixture {
        let mut fixture = Fixture::new(controller(&flags(line)));
        for (n, ranges) in nodes.iter().enumerate() {
            fixture.add::<Node>(json!({"metadata": {"name": format!("n{n}")}, "spec": {"podCIDRs": ranges}}));
        }
        fixture
    }

    fn granted(planned: &Planned) -> Value {
        planned.writes.iter().map(|write| write.body["spec"]["podCIDRs"].clone()).collect()
    }

    #[test]
    fn served_nodes_get_no_writes() {
        fixture("--cluster-cidr=10.0.0.0/22", &[&["10.0.1.0/24"]]).reconcile(DUTY).assert_does_nothing();
    }

    #[test]
    fn nodes_get_a_range_of_each_family_outside_the_services() {
        let line = "--cluster-cidr=fd00::/48,10.0.0.0/16 --service-cluster-ip-range=10.0.0.0/23 --node-cidr-mask-size-ipv4=25";
        let planned = fixture(line, &[&[], &[]]).reconcile(DUTY);
        assert_eq!(
            granted(&planned),
            json!([["fd00::/64", "10.0.2.0/25"], ["fd00:0:0:1::/64", "10.0.2.128/25"]])
        );
        assert_eq!(planned.writes[0].body["spec"]["podCIDR"], "fd00::/64");
    }

    #[test]
    fn exhaustion_and_a_foreign_range_are_reported_and_stop_nobody_else() {
        let planned =
            fixture("--cluster-cidr=10.0.0.0/23", &[&["172.16.0.0/24"], &["10.0.1.0/24"], &[], &[]])
                .reconcile(DUTY);
        assert_eq!(granted(&planned), json!([["10.0.0.0/24"]]));
        let events = [
            "Warning CIDROutOfRange Pod CIDR 172.16.0.0/24 is outside --cluster-cidr",
            "Normal CIDRNotAvailable Node n3 status is now: CIDRNotAvailable",
        ];
        assert_eq!(planned.events, events);
    }

    #[test]
    fn while_a_late_write_may_land_every_waiting_node_is_touched_first() {
        let mut fixture = fixture("--cluster-cidr=10.0.0.0/24", &[&[], &[]]);
        fixture.late_writes_until = Some(ago(-30));
        let planned = fixture.reconcile(DUTY);
        assert_eq!(
            planned.actions(),
            ["patch nodes n0", "patch nodes n1", "patch nodes n0", "patch nodes n1"]
        );
        assert_eq!(granted(&planned), json!([null, null, ["10.0.0.0/24"], null]));
    }

    #[test]
    fn flags_that_do_not_fit_together_are_refused() {
        for line in [
            "",
            "--cluster-cidr=10.0.0.0/25",
            "--cluster-cidr=10.0.0.0/16,10.1.0.0/16",
            "--cluster-cidr=10.0.0.0/16,fd00::/48 --node-cidr-mask-size=24",
        ] {
            assert!(flags(line).pools().is_err(), "{line}");
        }
    }
}
