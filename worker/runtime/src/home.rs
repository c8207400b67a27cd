//! The unit of ownership, caching and fairness.

use bulkhead_model::shard::{Shard, Space, hash_name};

use crate::object::Name;

/// One namespace, node or cluster duty.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Home {
    pub space: Space,
    pub hash: u64,
    pub name: Name,
}

impl Home {
    pub fn new(space: Space, name: &str) -> Self {
        Self { space, hash: hash_name(name), name: name.into() }
    }

    pub fn is_in(&self, shard: &Shard) -> bool {
        self.space == shard.space() && shard.range().contains(self.hash)
    }
}
