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

/// A node that replaces another leaves their number as it was, and is noticed after this long.
const NODES_KEPT_FOR: Duration = Duration::from_secs(30);

pub struct Scales {
    /// The view whose objects are the keys of the controllers that work node by node.
    node_view: Option<ViewId>,
    /// All nodes by rising hash, so that a shard costs its own nodes and not the cluster's.
    nodes: Mutex<Option<(Instant, Vec<KeyLoad>)>>,
}

fn key_load(name: &str, load: f64) -> KeyLoad {
    KeyLoad { name: name.to_owned(), hash: hash_name(name), load }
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
                1.0 + objects as f64 * LOAD_PER_OBJECT + partition.activity(0) * LOAD_PER_CHANGE_A_SECOND;
            Some(key_load(&partition.home.as_ref()?.name, load))
        });
        loads.collect()
    }

    fn of_nodes(&self, cache: &Cache, shard: &Shard) -> Vec<KeyLoad> {
        let tables = cache.shared.tables.read();
        let Some(table) = self.node_view.and_then(|view| tables.get(&view)) else { return Vec::new() };
        let mut kept = self.nodes.lock();
        kept.take_if(|(since, nodes)| {
            since.elapsed() > NODES_KEPT_FOR || nodes.len() != table.objects().len()
        });
        let (_, nodes) = kept.get_or_insert_with(|| {
            let mut nodes: Vec<_> =
                table.objects().map(|node| key_load(&node.metadata().name, 1.0)).collect();
            nodes.sort_by_key(|node| node.hash);
            (Instant::now(), nodes)
        });
        let range = shard.range();
        let first = nodes.partition_point(|node| node.hash < range.first());
        nodes[first..].iter().take_while(|node| range.contains(node.hash)).cloned().collect()
    }
}
