//! Puts NoExecute taints on unready nodes, zone by zone, at a rate that holds for the whole cluster.
//!
//! Many unready nodes more likely mean a broken network than broken machines, so the rate falls as they multiply.

use std::collections::BTreeMap;
use std::time::Duration;

use bulkhead_runtime::{
    Change, Controller, Keys, Label, Labels, Memory, Metric, Name, Outcome, Plan, Reason, Scope, Uid, View,
    World, Write,
};
use bulkhead_views::Node;
use bulkhead_views::conditions::Truth;
use bulkhead_views::taints::{NO_EXECUTE, Taint};
use jiff::{SignedDuration, Timestamp};

use super::flags::{NodeFlags, after};
use super::taint_times::{self, NOT_READY, Record, UNREACHABLE};

const EXCLUDE_DISRUPTION: &str = "node.kubernetes.io/exclude-disruption";

const BY_ZONE: &[Label] = &[("zone", &[])];
static SIZE: Metric = Metric::gauge("node_collector_zone_size", "Nodes in the zone", BY_ZONE);
static HEALTH: Metric =
    Metric::gauge("node_collector_zone_health", "The percentage of the zone's nodes that are ready", BY_ZONE);
static UNHEALTHY: Metric =
    Metric::gauge("node_collector_unhealthy_nodes_in_zone", "Nodes in the zone that are not ready", BY_ZONE);
static EVICTIONS: Metric =
    Metric::counter("node_collector_evictions", "Nodes that were tainted for eviction", BY_ZONE);

/// Region and zone.
type ZoneName = [Name; 2];

/// A stored time that lies further ahead was not written by any worker's clock.
const CLOCK_SKEW: SignedDuration = SignedDuration::from_mins(1);

#[derive(Default)]
struct Turns {
    /// When each zone last had a node tainted. The taints say that too, until their nodes recover.
    of_zones: BTreeMap<ZoneName, Timestamp>,
    /// When each waiting node last had its turn. One that cannot be tainted goes to the back.
    of_nodes: BTreeMap<Uid, Timestamp>,
}

#[derive(Default)]
struct Zone<'a> {
    nodes: Vec<&'a Node>,
    ready: usize,
    unready: usize,
    /// They count as ready or not, whichever leads to fewer taints.
    unreadable: usize,
}

pub fn controller(name: &'static str, flags: NodeFlags) -> Controller {
    Controller::with_memory(name, Scope::Duty("node-eviction"), move |_, world, memory| {
        reconcile(world, flags, memory)
    })
    .measures(&[&SIZE, &HEALTH, &UNHEALTHY, &EVICTIONS])
    .spaced()
    .seeded_by::<Node>(wake)
    .may(&["patch"], Node::KIND)
}

fn wake(change: &Change<'_, Node>, _: &World<'_>, keys: &mut Keys) {
    if change.alters(|node| (wanted_taint(node), node.is_ready(), &node.spec.taints, &node.meta.labels)) {
        keys.add("zones");
    }
}

fn reconcile(world: &World<'_>, flags: NodeFlags, memory: &mut Memory<Turns>) -> Outcome {
    let now = world.now();
    let zones = zones(world);
    let all_are_down =
        zones.values().all(|zone| zone.ready == 0) && zones.values().any(|zone| zone.unready > 0);
    let remembered = memory.last().unwrap_or_default();
    let (mut plan, mut writes, mut turns) = (Plan::new(), Vec::new(), Turns::default());
    for (name, zone) in zones {
        // Stock's label has a NUL between the two colons.
        let label = if name.iter().all(Name::is_empty) { String::new() } else { name.join("::") };
        let size = (zone.ready + zone.unready) as f64;
        plan.show(SIZE.of(&[&label], size));
        plan.show(UNHEALTHY.of(&[&label], zone.unready as f64));
        plan.show(HEALTH.of(&[&label], 100.0 - 100.0 * zone.unready as f64 / size.max(1.0)));
        let none_yet = EVICTIONS.of(&[&label], 0.0);
        plan.tally(move |_| vec![none_yet.clone()]);
        let mut waiting = Vec::new();
        for &node in &zone.nodes {
            let wanted = wanted_taint(node).filter(|_| !all_are_down);
            match (own_taints(node).next(), wanted) {
                (None, Some(key)) => {
                    let tried = remembered.of_nodes.get(&node.meta.uid).copied();
                    turns.of_nodes.extend(tried.map(|tried| (node.meta.uid.clone(), tried)));
                    world.explain(|| Reason::cause(node, "EvictionRate", zone.pace(flags)));
                    waiting.extend(due_at(node, world, flags).map(|due| (tried, due, node, key)));
                }
                // Taking a taint off, or swapping it for its twin, evicts nothing more and needs no turn.
                (Some(held), wanted) if own_taints(node).any(|taint| Some(taint.key.as_str()) != wanted) => {
                    writes.push(retaint(node, wanted, held.time_added.unwrap_or(now), now));
                }
                (None, None) if all_are_down => {
                    let text = "is not ready and loses no pods, since no node is ready, which looks like a broken network";
                    world.explain(|| Reason::cause(node, "FullDisruption", text));
                }
                _ => {}
            }
        }
        let stored = zone.nodes.iter().filter_map(|node| last_tainted(node));
        let stored = stored.filter(|time| *time <= now + CLOCK_SKEW).max();
        let mut last = stored.max(remembered.of_zones.get(&name).copied());
        if let Some(interval) = zone.interval(flags)
            && let Some((_, due, node, key)) =
                waiting.into_iter().min_by_key(|(tried, due, ..)| (*tried, *due))
        {
            match last.map_or(Some(due), |last| after(last, interval)).map(|turn| turn.max(due)) {
                Some(turn) if turn <= now => {
                    writes.push(
                        retaint(node, Some(key), now, now).disruptive().count([EVICTIONS.of(&[&label], 1.0)]),
                    );
                    last = Some(now);
                    turns.of_nodes.insert(node.meta.uid.clone(), now);
                    plan.wake_at(after(now, interval));
                }
                turn => plan.wake_at(turn),
            }
        }
        turns.of_zones.extend(last.map(|last| (name, last)));
    }
    plan.in_parallel(writes);
    memory.keep(turns);
    Ok(plan)
}

fn zone_of(labels: &Labels) -> ZoneName {
    [
        ("failure-domain.beta.kubernetes.io/region", "topology.kubernetes.io/region"),
        ("failure-domain.beta.kubernetes.io/zone", "topology.kubernetes.io/zone"),
    ]
    .map(|(legacy, stable)| labels.get(legacy).or(labels.get(stable)).unwrap_or_default().into())
}

fn zones<'a>(world: &World<'a>) -> BTreeMap<ZoneName, Zone<'a>> {
    let mut zones: BTreeMap<_, Zone<'_>> = BTreeMap::new();
    for node in world.unreadable::<Node>().into_iter().filter(|node| !node.labels.has(EXCLUDE_DISRUPTION)) {
        zones.entry(zone_of(&node.labels)).or_default().unreadable += 1;
    }
    for node in world.all::<Node>() {
        let labels = &node.meta.labels;
        let zone = zones.entry(zone_of(labels)).or_default();
        zone.nodes.push(node);
        match node.is_ready() {
            _ if labels.has(EXCLUDE_DISRUPTION) => {}
            true => zone.ready += 1,
            false => zone.unready += 1,
        }
    }
    zones
}

impl Zone<'_> {
    fn pace(&self, flags: NodeFlags) -> String {
        let state =
            format!("{} of the {} nodes in its zone are not ready", self.unready, self.unready + self.ready);
        match self.interval(flags) {
            Some(interval) => format!(
                "waits its turn for a NoExecute taint: {state}, and one is tainted every {interval:.0?}"
            ),
            None => format!("gets no NoExecute taint, and loses no pods, while {state}"),
        }
    }

    /// The time between two taints; `None` for no taints at all.
    fn interval(&self, flags: NodeFlags) -> Option<Duration> {
        let (most_ready, most_unready) = (self.ready + self.unreadable, self.unready + self.unreadable);
        let size = self.ready + most_unready;
        // A zone that is down altogether, while others are up, is taken to be truly lost.
        let is_unhealthy = most_ready > 0
            && most_unready > 2
            && most_unready as f64 / size as f64 >= flags.unhealthy_zone_threshold;
        let rate = match is_unhealthy {
            false => flags.node_eviction_rate,
            true if size > flags.large_cluster_size_threshold => flags.secondary_node_eviction_rate,
            true => 0.0,
        };
        Duration::try_from_secs_f64(rate.recip()).ok()
    }
}

fn wanted_taint(node: &Node) -> Option<&'static str> {
    match node.status_of("Ready")? {
        Truth::True => None,
        Truth::False => Some(NOT_READY),
        Truth::Unknown => Some(UNREACHABLE),
    }
}

fn is_own(taint: &Taint) -> bool {
    taint.effect == NO_EXECUTE && [NOT_READY, UNREACHABLE].contains(&taint.key.as_str())
}

fn own_taints(node: &Node) -> impl Iterator<Item = &Taint> {
    node.spec.taints.iter().filter(|taint| is_own(taint))
}

/// Our own record is exact. A taint that stock added has only its `timeAdded`.
fn last_tainted(node: &Node) -> Option<Timestamp> {
    let taint = own_taints(node).next()?;
    Record::of(node).key_since(taint).or(taint.time_added)
}

/// Nodes that fail together are noticed one by one, so each waits a period for the size of the outage to show.
fn due_at(node: &Node, world: &World<'_>, flags: NodeFlags) -> Option<Timestamp> {
    // Stored times are cut to the second, and a kubelet's clock may run ahead.
    let reported = node
        .ready_condition()?
        .last_transition_time
        .and_then(|time| time.checked_add(SignedDuration::from_secs(1)).ok());
    after(reported.into_iter().fold(world.time_of(node.seen), Timestamp::min), flags.node_monitor_period)
}

fn retaint(node: &Node, key: Option<&str>, added: Timestamp, now: Timestamp) -> Write {
    let others = node.spec.taints.iter().filter(|taint| !is_own(taint)).cloned();
    let taints: Vec<_> = others.chain(key.map(|key| Taint::new(key, NO_EXECUTE, added))).collect();
    taint_times::set_taints(node, &taints, now)
}

#[cfg(test)]
mod tests {
    use bulkhead_runtime::testing::{Fixture, NOW, ago};
    use bulkhead_views::testing::Edit;
    use serde_json::{Value, json};

    use super::*;
    use crate::nodes::test_nodes::{flags, no_execute, node, swapped_in, unreadable};

    fn in_zone(zone: &str, node: Value) -> Value {
        node.with(json!({"metadata": {"labels": {"topology.kubernetes.io/zone": zone}}}))
    }

    /// Zones of (name, ready nodes, unreachable nodes). The latter are called `<zone>-down-<n>`.
    fn cluster(zones: &[(&str, usize, usize)]) -> Fixture {
        let mut fixture = Fixture::new(controller("test", flags(&[])));
        for &(zone, ready, unready) in zones {
            (0..ready).for_each(|n| {
                _ = fixture.add::<Node>(in_zone(zone, node(&format!("{zone}-up-{n}"), "True", 900)))
            });
            (0..unready).for_each(|n| {
                _ = fixture.add::<Node>(in_zone(zone, node(&format!("{zone}-down-{n}"), "Unknown", 60)))
            });
        }
        fixture
    }

    #[test]
    fn a_healthy_cluster_gets_no_writes() {
        cluster(&[("a", 3, 0)]).reconcile("zones").assert_does_nothing();
    }

    #[test]
    fn each_zone_has_one_node_tainted_per_turn_also_across_a_move() {
        let planned = cluster(&[("a", 5, 2), ("b", 0, 4)]).reconcile("zones");
        assert_eq!(planned.actions(), ["patch nodes a-down-0", "patch nodes b-down-0"]);
        assert_eq!(planned.writes[0].body, swapped_in(UNREACHABLE, NOW, NOW));

        let mut moved = cluster(&[("a", 5, 2)]);
        moved
            .add::<Node>(in_zone("a", node("a-down-0", "Unknown", 60).with(no_execute(UNREACHABLE, ago(4)))));
        let planned = moved.reconcile("zones");
        assert_eq!((planned.writes.len(), planned.wake_at), (0, Some(ago(-6))));
        moved.now = ago(-6);
        assert_eq!(moved.reconcile("zones").actions(), ["patch nodes a-down-1"]);
    }

    #[test]
    fn an_unhealthy_zone_slows_down_if_it_is_large_and_stops_if_it_is_small() {
        cluster(&[("a", 2, 3)]).reconcile("zones").assert_does_nothing();
        let planned = cluster(&[("a", 21, 30)]).reconcile("zones");
        assert_eq!((planned.writes.len(), planned.wake_at), (1, Some(ago(-100))));
    }

    #[test]
    fn when_every_zone_is_down_the_taints_come_off() {
        let mut fixture = cluster(&[("a", 0, 2), ("b", 0, 1)]);
        fixture.add::<Node>(in_zone(
            "a",
            node("a-down-0", "Unknown", 60).with(no_execute(UNREACHABLE, ago(60))),
        ));
        let planned = fixture.reconcile("zones");
        assert_eq!(planned.actions(), ["patch nodes a-down-0"]);
        assert_eq!(planned.writes[0].body["spec"], json!({"taints": []}));
    }

    #[test]
    fn a_node_that_has_just_failed_waits_one_period() {
        let planned =
            cluster(&[("a", 3, 0)]).add::<Node>(in_zone("a", node("new", "Unknown", 2))).reconcile("zones");
        assert_eq!((planned.writes.len(), planned.wake_at), (0, Some(ago(-3))));
    }

    #[test]
    fn a_taint_is_swapped_for_its_twin_with_its_times() {
        let flipped = in_zone("a", node("n1", "False", 0).with(no_execute(UNREACHABLE, ago(3))));
        let planned = cluster(&[("a", 3, 0)]).add::<Node>(flipped).reconcile("zones");
        assert_eq!(planned.body("patch nodes n1"), &swapped_in(NOT_READY, ago(3), NOW));
    }

    #[test]
    fn a_node_that_cannot_be_tainted_does_not_take_every_turn() {
        let mut fixture = cluster(&[("a", 5, 2)]);
        for (seconds, node) in [(0, "a-down-0"), (10, "a-down-1"), (20, "a-down-0")] {
            fixture.now = ago(-seconds);
            assert_eq!(fixture.reconcile("zones").actions(), [format!("patch nodes {node}")]);
        }
    }

    #[test]
    fn a_node_that_cannot_be_read_stops_no_taints_unless_its_zone_may_be_unhealthy() {
        let plan_for = |ready, unready| {
            let odd = in_zone("a", node("odd", "True", 0).with(unreadable()));
            cluster(&[("a", ready, unready), ("b", 1, 0)]).add::<Node>(odd).reconcile("zones")
        };
        assert_eq!(plan_for(5, 1).actions(), ["patch nodes a-down-0"]);
        plan_for(2, 2).assert_does_nothing();
        plan_for(0, 3).assert_does_nothing();
    }

    #[test]
    fn a_status_that_is_none_of_the_three_gets_no_taint() {
        cluster(&[("a", 3, 0)]).add::<Node>(node("odd", "true", 60)).reconcile("zones").assert_does_nothing();
    }

    #[test]
    fn a_taint_from_the_future_does_not_stop_its_zone() {
        let ahead = in_zone("a", node("ahead", "Unknown", 60).with(no_execute(UNREACHABLE, ago(-9000))));
        let planned = cluster(&[("a", 5, 1)]).add::<Node>(ahead).reconcile("zones");
        assert_eq!(planned.actions(), ["patch nodes a-down-0"]);
    }
}
