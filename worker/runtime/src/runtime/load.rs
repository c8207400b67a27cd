//! What each namespace, node and duty of a shard weighs. Every held shard is weighed once a second.

use std::time::Duration;

use bulkhead_model::shard::{Shard, Space, hash_name};
use bulkhead_support::host::KeyLoad;
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::core::Core;

/// Load, in units of one empty namespace.
const LOAD_PER_OBJECT: f64 = 0.02;
const LOAD_PER_CHANGE_A_SECOND: f64 = 0.5;

/// A node that replaces another leaves their number as it was, and is noticed after this long.
const NODES_KEPT_FOR: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Scales {
    /// All nodes by rising hash, so that a shard costs its own nodes and not the cluster's.
    nodes: Mutex<Option<(Instant, Vec<KeyLoad>)>>,
}

fn key_load(name: &str, load: f64) -> KeyLoad {
    KeyLoad { name: name.to_owned(), hash: hash_name(name), load }
}

impl Scales {
    pub fn loads(&self, core: &Core, shard: &Shard) -> Vec<KeyLoad> {
        if shard.space() == Space::Node {
            return self.of_nodes(core, shard);
        }
        let partitions = core.cache.partitions(shard.space(), shard.range());
        let loads = partitions.iter().filter_map(|partition| {
            let objects = Some(partition.object_count()).filter(|count| *count > 0)?;
            let load =
                1.0 + objects as f64 * LOAD_PER_OBJECT + partition.activity(0) * LOAD_PER_CHANGE_A_SECOND;
            Some(key_load(&partition.home.as_ref()?.name, load))
        });
        loads.collect()
    }

    fn of_nodes(&self, core: &Core, shard: &Shard) -> Vec<KeyLoad> {
        let feed =
            core.declared_feeds.iter().find(|feed| feed.kind().plural == "nodes" && feed.space().is_none());
        let tables = core.cache.shared.tables.read();
        let Some(table) = feed.and_then(|feed| tables.get(&feed.id)) else { return Vec::new() };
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
