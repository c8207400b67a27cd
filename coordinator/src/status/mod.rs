//! The fleet as operators see it.

mod disagreements;
mod headline;
mod outlook;
mod shard_state;
mod tables;
mod warnings;

pub use self::disagreements::differing_settings;
pub use self::headline::{WELL, counted};
pub use self::outlook::Outlook;
pub use self::shard_state::ShardState;
#[cfg(test)]
pub use self::tables::fleet;
pub use self::tables::{is_fence_enforced, shard, units};
pub use self::warnings::troubles;
