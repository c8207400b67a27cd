//! What Bulkhead's coordinator and workers have in common.

pub mod host;
pub mod ids;
pub mod shard;
