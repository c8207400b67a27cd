//! The nodes that load balancers send traffic to. Readiness is left to the load balancer's own probes, since
//! following it would reconfigure every load balancer whenever a node flaps.

use std::hash::{DefaultHasher, Hash, Hasher};

use bulkhead_proto::provider::Node;
use bulkhead_runtime::{Change, Keys, World};

use super::service::Service;
use crate::cloud::node::CloudNode;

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

pub fn fingerprint(world: &World<'_>) -> Fingerprint {
    let mut hasher = DefaultHasher::new();
    world.all::<CloudNode>().into_iter().filter_map(essence).for_each(|essence| essence.hash(&mut hasher));
    Fingerprint(hasher.finish())
}

pub fn described(world: &World<'_>) -> Vec<Node> {
    world
        .all::<CloudNode>()
        .into_iter()
        .filter(|node| essence(node).is_some())
        .map(CloudNode::described)
        .collect()
}
