//! Nodes, and what their state does to pods.
//!
//! Work on one Node runs in its node shard, what needs a view of all of them in a cluster duty, and work on pods in
//! their namespace's shard, where the keys are the names of the pods' nodes.

pub mod cidrs;
mod conditions;
mod countdown;
mod eviction;
mod finished_pods;
mod heartbeat;
mod lost_pods;
mod taint_times;
#[cfg(test)]
mod test_nodes;
pub mod ttl;
mod unready_pods;
mod zones;

use std::time::Duration;

use bulkhead_runtime::{Change, Controller, Keys, Plan, World, Write};
use bulkhead_support::flags;
use jiff::Timestamp;

use crate::views::{Node, Pod};

const ACCOUNT: &str = "node-controller";

#[derive(Clone, Copy, Debug, clap::Args)]
#[command(next_help_heading = "Nodes")]
pub struct NodeFlags {
    /// How long a node has been unready before it gets a NoExecute taint, so that a wider outage is seen first
    #[arg(long, value_name = "DURATION", value_parser = flags::duration, default_value = "5s")]
    pub(crate) node_monitor_period: Duration,

    /// How long a node may be silent before it is declared unreachable
    #[arg(long, value_name = "DURATION", value_parser = flags::positive_duration, default_value = "50s")]
    node_monitor_grace_period: Duration,

    /// The same, for a node that has never reported its status
    #[arg(long, value_name = "DURATION", value_parser = flags::positive_duration, default_value = "1m")]
    node_startup_grace_period: Duration,

    /// How many unready nodes of a zone are tainted a second
    #[arg(long, value_name = "RATE", value_parser = non_negative, default_value = "0.1")]
    node_eviction_rate: f64,

    /// The same, for a large zone that is unhealthy. A small one then gets no taints
    #[arg(long, value_name = "RATE", value_parser = non_negative, default_value = "0.01")]
    secondary_node_eviction_rate: f64,

    /// The share of unready nodes, at least three, that makes a zone unhealthy
    #[arg(long, value_name = "SHARE", value_parser = non_negative, default_value = "0.55")]
    unhealthy_zone_threshold: f64,

    /// A zone with more nodes than this is large
    #[arg(long, value_name = "N", default_value = "50")]
    large_cluster_size_threshold: usize,

    /// How many finished pods the cluster keeps; zero or less keeps all
    #[arg(long, value_name = "N", allow_negative_numbers = true, default_value = "12500")]
    terminated_pod_gc_threshold: i64,
}

fn non_negative(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|number: &f64| number.is_finite() && *number >= 0.0)
        .ok_or("expected a number, zero or more")
}

pub fn life_cycle(flags: NodeFlags) -> Vec<Controller> {
    let name = "node-lifecycle-controller";
    let parts =
        [heartbeat::controller(name, flags), zones::controller(name, flags), unready_pods::controller(name)];
    parts.map(|part| part.account(ACCOUNT).event_source(ACCOUNT)).into()
}

pub fn taint_eviction() -> Vec<Controller> {
    let name = "taint-eviction-controller";
    [taint_times::controller(name), eviction::controller(name)].map(|part| part.account(ACCOUNT)).into()
}

pub fn pod_collector(flags: NodeFlags) -> Vec<Controller> {
    let name = "pod-garbage-collector-controller";
    let threshold =
        usize::try_from(flags.terminated_pod_gc_threshold).ok().filter(|threshold| *threshold > 0);
    let parts = [lost_pods::controller(name)]
        .into_iter()
        .chain(threshold.map(|most| finished_pods::controller(name, most)));
    parts.map(|part| part.account("pod-garbage-collector")).collect()
}

/// Wakes a changed node's key, in a namespace that has pods on it.
fn wake_if_pods_here(change: &Change<'_, Node>, world: &World<'_>, keys: &mut Keys) {
    keys.add_all(
        change.sides().take(1).filter(|node| !world.indexed::<Pod>(Pod::on_node(&node.meta.name)).is_empty()),
    );
}

/// The pods on a node. One that cannot be read may be on any: it is kept, and keeps no other.
fn readable_pods_on<'a>(node: &str, world: &World<'a>) -> Vec<&'a Pod> {
    world.unreadable::<Pod>();
    world.indexed::<Pod>(Pod::on_node(node))
}

/// A pod's deletion, and the change to its status that must come first.
struct Removal {
    mark: Option<Write>,
    delete: Option<Write>,
}

/// A pod that cannot be marked is not deleted. Its neighbours are marked all the same, and so go in the next pass.
fn plan_removals(removals: impl Iterator<Item = Removal>, plan: &mut Plan) {
    let (marked, unmarked): (Vec<_>, Vec<_>) = removals.partition(|removal| removal.mark.is_none());
    plan.in_parallel(marked.into_iter().filter_map(|removal| removal.delete));
    plan.regardless();
    let (marks, deletes): (Vec<_>, Vec<_>) =
        unmarked.into_iter().map(|removal| (removal.mark, removal.delete)).unzip();
    plan.in_parallel(marks.into_iter().flatten());
    plan.in_parallel(deletes.into_iter().flatten());
}

/// `None` beyond the end of time, which a flag or a toleration can ask for.
fn after(start: Timestamp, wait: Duration) -> Option<Timestamp> {
    start.checked_add(wait).ok()
}
