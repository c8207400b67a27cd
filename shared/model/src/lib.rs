//! Identifiers, shards and ranges. Nothing here does input or output, or needs an async runtime.

pub mod features;
pub mod fleet;
pub mod ids;
pub mod ranges;
pub mod shard;

use std::time::Duration;

/// For how long the apiserver may go on with a write after admitting it.
pub const LATE_WRITES: Duration = Duration::from_secs(34);
