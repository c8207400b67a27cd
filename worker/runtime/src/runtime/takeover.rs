//! In which order the keys of gained shards are queued.
//!
//! All of them are reconciled, which takes seconds for thousands of namespaces, and nearly all have nothing to do. What
//! the last owner has left undone is most likely where something has just changed.

use std::sync::Arc;
use std::time::Duration;

use bulkhead_model::ranges::RangeSet;
use bulkhead_model::shard::{HashRange, Space};

use crate::cache::Cache;
use crate::dispatcher::Router;

/// Three times the default lease.
const RECENT: Duration = Duration::from_secs(15);

/// With this many homes to follow, the passes of the recent ones would wait behind theirs at every step.
const CROWD: usize = 500;
const HEAD_START: Duration = Duration::from_millis(500);

pub async fn seed_gains(router: Arc<Router>, cache: Arc<Cache>, gained: Vec<(Space, HashRange)>) {
    let in_space = |space| -> RangeSet {
        gained.iter().filter(|(its_space, _)| *its_space == space).map(|(_, range)| *range).collect()
    };
    let partitions =
        Vec::from_iter(gained.iter().flat_map(|(space, range)| cache.partitions(*space, *range)));
    let recent = partitions.iter().filter(|partition| partition.has_changed_within(RECENT));
    let recent =
        recent.filter_map(|partition| partition.home.as_ref()).filter(|home| home.space == Space::Namespace);
    let recent: RangeSet = recent.map(|home| HashRange::single(home.hash)).collect();
    let (needs_head_start, calm) =
        (partitions.len() >= CROWD && !recent.is_empty(), in_space(Space::Namespace).without(&recent));

    // A large shard takes a while, and the runtime's threads have the first keys to work on.
    let seed = |turns: [(Space, RangeSet); 2]| {
        let (router, cache) = (router.clone(), cache.clone());
        tokio::task::spawn_blocking(move || {
            turns.iter().for_each(|(space, ranges)| router.seed_after_gain(&cache, *space, ranges))
        })
    };
    drop(seed([(Space::Namespace, recent), (Space::Cluster, in_space(Space::Cluster))]).await);
    if needs_head_start {
        tokio::time::sleep(HEAD_START).await;
    }
    seed([(Space::Namespace, calm), (Space::Node, in_space(Space::Node))]);
}
