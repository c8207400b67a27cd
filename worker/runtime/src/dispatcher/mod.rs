//! The dispatcher: turns the cache's changes into queued keys, calls the reconcilers, and hands their plans to the
//! writer.

mod activity;
mod calls;
mod execute;
mod journal;
mod mapping;
mod pass;
mod planning;
mod queue;
mod router;
mod runner;
mod setting;

pub use activity::{Activity, Culprit, Rates};
pub use calls::Calls;
pub use mapping::Mapping;
pub use pass::dispatch;
pub use planning::MOST_ROUNDS;
pub use queue::Key;
pub use router::Router;
pub use runner::Runner;
pub use setting::{Dispatcher, to_timestamp};
