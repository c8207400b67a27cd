//! What each namespace, node and duty of a shard weighs. Every held shard is weighed once a second.

use std::sync::Arc;
use std::time::Duration;

use bulkhead_model::shard::{Shard, Space, hash_name};
use bulkhead_support::host::KeyLoad;
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::cache::{Cache, ViewId};
use crate::dispatcher::Runner;
use crate::home::Scope;

/// Load, in units of one empty namespace.
const LOAD_PER_OBJECT: f64 = 0.02;
const LOAD_PER_CHANGE_A_SECOND: f64 = 0.5;

/// A change of less than a hundredth in the number of nodes is noticed after this long.
const NODES_KEPT_FOR: Duration = Duration::from_secs(30);

pub struct Scales {
    /// The view whose objects are the keys of the controllers that work node by node.
    node_view: Option<ViewId>,
    /// The sorted hashes of all nodes, so that a shard costs its own nodes and not the cluster's.
    nodes: Mutex<Option<(Instant, Vec<u64>)>>,
}

impl Scales {
    pub fn new(runners: &[Arc<Runner>]) -> Self {
        let subject = |runner: &Arc<Runner>| {
            runner.views.iter().find(|view| Some(view.kind()) == runner.author.subject).map(|view| view.id)
        };
        let node_view =
            runners.iter().filter(|runner| runner.controller.scope == Scope::Node).find_map(subject);
        Self { node_view, nodes: Mutex::default() }
    }

    pub fn loads(&self, cache: &Cache, shard: &Shard) -> Vec<KeyLoad> {
        if shard.space() == Space::Node {
            return self.of_nodes(cache, shard);
        }
        let partitions = cache.partitions(shard.space(), shard.range());
        let loads = partitions.iter().filter_map(|partition| {
            let objects = Some(partition.object_count()).filter(|count| *count > 0)?;
            let load =
                1.0 + objects as f64 * LOAD_PER_OBJECT + partition.activity() * LOAD_PER_CHANGE_A_SECOND;
            partition.home.as_ref().map(|home| KeyLoad { name: home.name.to_string(), hash: home.hash, load })
        });
        loads.collect()
    }

    fn of_nodes(&self, cache: &Cache, shard: &Shard) -> Vec<KeyLoad> {
        let tables = cache.shared.tables.read();
        let Some(table) = self.node_view.and_then(|view| tables.get(&view)) else { return Vec::new() };
        let mut kept = self.nodes.lock();
        kept.take_if(|(since, nodes)| {
            since.elapsed() > NODES_KEPT_FOR
                || nodes.len().abs_diff(table.objects().len()) > nodes.len() / 100
        });
        let (_, nodes) = kept.get_or_insert_with(|| {
            let mut nodes: Vec<_> = table.objects().map(|node| hash_name(&node.metadata().name)).collect();
            nodes.sort_unstable();
            (Instant::now(), nodes)
        });
        let range = shard.range();
        let first = nodes.partition_point(|hash| *hash < range.first());
        let within = nodes[first..].iter().take_while(|hash| range.contains(**hash));
        within.map(|&hash| KeyLoad { name: String::new(), hash, load: 1.0 }).collect()
    }
}
