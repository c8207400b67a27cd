//! Bounds on what runs at once, and on how often.

mod fair;
mod rate;
mod slots;
mod turns;

pub use fair::{FairQueue, noting_stall};
pub use rate::RateLimit;
pub(crate) use rate::RateLimiter;
pub use slots::{Slot, Slots};
pub use turns::Turns;
