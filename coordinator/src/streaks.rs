//! Since when something has been true of shards without a break, through splits and merges.

use std::collections::BTreeMap;

use bulkhead_model::shard::Shard;
use bulkhead_protocol::overlapping;
use tokio::time::Instant;

#[derive(Default)]
pub struct Streaks(BTreeMap<Shard, Instant>);

impl Streaks {
    /// It is true of these, and of no others.
    pub fn update<'a>(&mut self, shards: impl IntoIterator<Item = &'a Shard>, now: Instant) {
        let since = |shard| overlapping(&self.0, shard).copied().min().unwrap_or(now);
        self.0 = shards.into_iter().map(|shard| (shard.clone(), since(shard))).collect();
    }

    pub fn since(&self, shard: &Shard) -> Option<Instant> {
        self.0.get(shard).copied()
    }

    pub fn oldest(&self) -> Option<Instant> {
        self.0.values().copied().min()
    }
}
