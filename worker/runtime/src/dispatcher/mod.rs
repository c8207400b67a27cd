//! The dispatcher: turns the cache's changes into queued keys, calls the reconcilers, and hands their plans to the
//! writer.

mod calls;
mod execute;
mod pass;
mod planning;
mod queue;
mod router;
mod runner;
mod setting;

pub use calls::Calls;
pub use pass::dispatch;
pub use planning::MOST_ROUNDS;
#[cfg(test)]
pub use queue::Key;
pub use router::Router;
pub use runner::Runner;
pub use setting::Dispatcher;
