//! Gives each Node its pod CIDRs. The Nodes are the only record of what is taken.

mod flags;
mod metrics;
mod offers;
mod pool;

use std::collections::HashSet;

use bulkhead_runtime::{
    Change, Controller, Event, Halt, Keys, Kind, Memory, Meta, Name, Outcome, Plan, Scope, View, World, Write,
};
use bulkhead_views::{Node, ip};
use ipnet::IpNet;
use serde::Deserialize;
use serde_json::json;

pub use flags::{BadCidrFlags, CidrFlags};
use offers::Offers;
use pool::Pool;

const DUTY: &str = "pod-cidrs";

/// Set for a moment, only to change a Node's resourceVersion.
const FENCE: &str = "bulkhead.internal/cidr-fence";

/// All that is needed of a Node that cannot be read otherwise.
#[derive(Deserialize)]
struct RangeHolder {
    #[serde(rename = "metadata")]
    meta: Meta,
    #[serde(default)]
    spec: HeldRanges,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct HeldRanges {
    #[serde(rename = "podCIDRs")]
    pod_cidrs: Vec<Name>,
}

impl View for RangeHolder {
    const KIND: Kind = Node::KIND;

    fn meta(&self) -> &Meta {
        &self.meta
    }
}

/// What one pass leaves for the next.
struct LastPass {
    offers: Offers,
    /// The ranges that Nodes had. They serve only to count releases.
    held: HashSet<IpNet>,
}

pub fn controller(flags: &CidrFlags) -> Controller {
    // Flags that do not fit together are refused at start.
    let (pools, reserved) = (flags.pools().unwrap_or_default(), flags.service_cluster_ip_range.clone());
    Controller::with_memory("node-ipam-controller", Scope::Duty(DUTY), move |_, world, memory| {
        reconcile(world, &pools, &reserved, memory)
    })
    .account(super::ACCOUNT)
    .event_source("cidrAllocator")
    .measures(&metrics::ALL)
    .spaced()
    .seeded_by::<Node>(wake)
    .may(&["patch"], Node::KIND)
}

fn wake(change: &Change<'_, Node>, _: &World<'_>, keys: &mut Keys) {
    if change.alters(|node| (&node.meta.uid, &node.spec.pod_cidrs)) {
        keys.add(DUTY);
    }
}

fn ranges_of(node: &Node) -> impl Iterator<Item = IpNet> {
    node.spec.pod_cidrs.iter().filter_map(|text| parse_range(text))
}

/// A range that is spelt irregularly, as the API still allows, is taken all the same.
fn parse_range(text: &str) -> Option<IpNet> {
    let (written, prefix) = text.split_once('/')?;
    let (address, prefix) = (ip::parse(written)?, prefix.parse::<u8>().ok()?);
    let is_mapped = address.is_ipv4() && written.contains(':');
    IpNet::new(address, if is_mapped { prefix.checked_sub(96)? } else { prefix }).ok()
}

fn ranges_of_unreadable(nodes: &[&Meta], world: &World<'_>) -> Result<Vec<IpNet>, Halt> {
    let reads: Vec<_> = nodes.iter().map(|node| world.live::<RangeHolder>(&node.name)).collect();
    let holders = reads.into_iter().collect::<Result<Vec<_>, Halt>>()?;
    let texts = holders.iter().flatten().flat_map(|holder| &holder.spec.pod_cidrs);
    Ok(texts.filter_map(|text| parse_range(text)).collect())
}

fn reconcile(
    world: &World<'_>,
    pools: &[Pool],
    reserved: &[IpNet],
    memory: &mut Memory<LastPass>,
) -> Outcome {
    let unreadable = world.unreadable::<Node>();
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

    let held: HashSet<_> = served.iter().flat_map(|node| ranges_of(node)).collect();
    let mut taken: Vec<_> = held.iter().chain(reserved).copied().collect();
    if !waiting.is_empty() {
        taken.extend(ranges_of_unreadable(&unreadable, world)?);
    }
    let after_newest = || {
        let newest = served.iter().max_by_key(|node| (node.meta.created, ranges_of(node).next()));
        Offers::starting_after(newest.into_iter().flat_map(|node| ranges_of(node)).collect())
    };
    let before =
        memory.last().unwrap_or_else(|| LastPass { offers: after_newest(), held: HashSet::new() }.into());
    let released: Vec<_> = before.held.difference(&held).copied().collect();
    pools.iter().for_each(|pool| metrics::show(pool, &taken, &released, &mut plan));
    let offers = before.offers.renewed(&waiting, &taken, pools, world);

    // A patch by the duty's last owner may yet give any waiting Node one of the ranges that look free. It carries
    // that Node's version, so it is void once the version has changed; and if it has landed, this step conflicts.
    let is_fenced =
        world.late_writes_until().is_some() && waiting.iter().any(|node| offers.to(node).is_some());
    if is_fenced {
        // A Node that cannot be touched holds the others up only until then.
        plan.wake_at(world.late_writes_until());
        plan.in_parallel(
            waiting
                .iter()
                .map(|node| Write::patch(*node, json!({"metadata": {"annotations": {FENCE: world.now()}}}))),
        );
    }
    let mut writes = Vec::new();
    for node in waiting {
        let mut patch = json!({"metadata": {"annotations": {FENCE: null}}});
        if let Some(ranges) = offers.to(node) {
            let texts: Vec<_> = ranges.iter().map(IpNet::to_string).collect();
            patch["spec"] = json!({"podCIDR": texts.first(), "podCIDRs": texts});
            writes.push(
                Write::patch(node, patch).count(metrics::of_assignment(pools)).complain(status_change(
                    node,
                    "CIDRAssignmentFailed",
                    ": ",
                )),
            );
        } else {
            writes.extend(is_fenced.then(|| Write::patch(node, patch)));
            plan.event(status_change(node, "CIDRNotAvailable", "").once());
        }
    }
    plan.in_parallel(writes);
    memory.keep(LastPass { offers, held });
    Ok(plan)
}

fn status_change(node: &Node, status: &'static str, suffix: &str) -> Event {
    Event::normal(node, status, format!("Node {} status is now: {status}{suffix}", node.meta.name))
}

#[cfg(test)]
mod tests {
    use bulkhead_runtime::testing::{Fixture, Planned, ago};
    use bulkhead_views::testing::Edit;
    use serde_json::Value;

    use super::*;
    use crate::Settings;
    use crate::nodes::test_nodes::unreadable;

    fn flags(line: &str) -> CidrFlags {
        Settings::parse(["--allocate-node-cidrs"].into_iter().chain(line.split_whitespace()))
            .unwrap()
            .families
            .cidrs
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
    fn the_range_of_a_deleted_node_counts_as_released_once() {
        let mut fixture = fixture("--cluster-cidr=10.0.0.0/22", &[&["10.0.0.0/24"], &["10.0.1.0/24"]]);
        let assert_releases = |fixture: &mut Fixture, count: u8| {
            let readings = fixture.reconcile(DUTY).readings();
            let expected = format!("node_ipam_controller_cidrset_cidrs_releases{{10.0.0.0/22}} {count}");
            assert!(readings.contains(&expected), "{readings:?}");
        };
        assert_releases(&mut fixture, 0);
        fixture.remove(Node::KIND, "n0");
        assert_releases(&mut fixture, 1);
        assert_releases(&mut fixture, 0);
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

    fn waiting(name: &str) -> Value {
        json!({"metadata": {"name": name}})
    }

    #[test]
    fn a_write_of_unknown_outcome_holds_only_its_own_node_and_range() {
        let mut fixture = fixture("--cluster-cidr=10.0.0.0/23", &[&[]]);
        assert_eq!(granted(&fixture.reconcile(DUTY)), json!([["10.0.0.0/24"]]));
        fixture.doubt(Node::KIND, "", "n0", ago(-30)).add::<Node>(waiting("n1")).add::<Node>(waiting("n2"));
        let planned = fixture.reconcile(DUTY);
        assert_eq!(granted(&planned), json!([["10.0.0.0/24"], ["10.0.1.0/24"]]));
        assert_eq!(planned.actions_despite("patch nodes n0"), ["patch nodes n1"]);
    }

    #[test]
    fn a_node_that_is_refused_gives_the_last_range_up_once_no_write_can_land() {
        let mut fixture = fixture("--cluster-cidr=10.0.0.0/24", &[&[]]);
        fixture.reconcile(DUTY);
        fixture.doubt(Node::KIND, "", "n0", ago(-30)).add::<Node>(waiting("n1")).add::<Node>(waiting("n2"));
        let planned = fixture.reconcile(DUTY);
        assert_eq!((planned.actions(), planned.insists_on_fresh_lists), (vec!["patch nodes n0"], false));
        fixture.now = ago(-30);
        for next in ["patch nodes n1", "patch nodes n2"] {
            let planned = fixture.reconcile(DUTY);
            assert_eq!((planned.actions(), planned.insists_on_fresh_lists), (vec![next], true));
        }
    }

    #[test]
    fn a_range_is_taken_however_it_is_spelt_and_also_by_a_node_that_cannot_be_read() {
        let mut fixture =
            fixture("--cluster-cidr=10.0.0.0/22", &[&["010.0.00.0/024"], &["::ffff:10.0.1.0/120"], &[]]);
        let odd = waiting("odd").with(json!({"spec": {"podCIDRs": ["10.0.2.0/24"]}})).with(unreadable());
        let planned = fixture.add::<Node>(odd).add::<Node>(waiting("n3")).reconcile(DUTY);
        assert_eq!(granted(&planned), json!([["10.0.3.0/24"]]));
    }
}
