//! The nodes that load balancers send traffic to. Readiness is left to the load balancer's own probes, since
//! following it would reconfigure every load balancer whenever a node flaps.

use std::hash::{DefaultHasher, Hash, Hasher};

use bulkhead_proto::provider::Node;
use bulkhead_provider::node::CloudNode;
use bulkhead_runtime::{Change, Keys, Meta, World};

use super::service::Service;

const EXCLUDED: &str = "node.kubernetes.io/exclude-from-external-load-balancers";
const SCALING_DOWN: &str = "ToBeDeletedByClusterAutoscaler";

/// Stands for a set of nodes, within this process.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Fingerprint(u64);

/// What load balancers must be told about when it changes; `None` for a node that gets no traffic.
fn essence(node: &CloudNode) -> Option<impl Hash + PartialEq> {
    let is_left_out =
        node.meta.is_deleting() || node.meta.labels.has(EXCLUDED) || node.has_taint(SCALING_DOWN);
    (!is_left_out).then_some((&node.meta.uid, &node.spec.provider_id, &node.status.addresses))
}

pub fn matters(change: &Change<'_, CloudNode>) -> bool {
    change.old.and_then(essence) != change.new.and_then(essence)
}

pub fn wake(_: &Change<'_, CloudNode>, world: &World<'_>, keys: &mut Keys) {
    keys.add_all(world.indexed::<Service>(Service::wanting()));
}

/// Calls `visit` for each node that gets traffic. One that cannot be read is known by its metadata alone, and is not
/// taken out of the load balancers for that.
fn each_backend(world: &World<'_>, visit: impl FnMut(&CloudNode)) {
    let bare = |meta: &Meta| CloudNode { meta: meta.clone(), ..CloudNode::default() };
    let unreadable: Vec<_> = world.unreadable::<CloudNode>().into_iter().map(bare).collect();
    let nodes = world.all::<CloudNode>().into_iter().chain(&unreadable);
    nodes.filter(|node| essence(node).is_some()).for_each(visit);
}

pub fn fingerprint(world: &World<'_>) -> Fingerprint {
    let mut hasher = DefaultHasher::new();
    each_backend(world, |node| essence(node).hash(&mut hasher));
    Fingerprint(hasher.finish())
}

pub fn described(world: &World<'_>) -> Vec<Node> {
    let mut nodes = Vec::new();
    each_backend(world, |node| nodes.push(node.described()));
    nodes
}
