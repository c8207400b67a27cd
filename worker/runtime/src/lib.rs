//! Watch, cache, queue, reconcile and write, for the shards that a worker holds. It knows no controller.
//!
//! A [`Controller`] names the [`View`]s that it reads and a pure function from a key and a [`World`] to a
//! [`Plan`]. The [`Runtime`] does all input and output: it fills the cache, answers live reads, checks the right
//! to write before each request, and retries.

mod api;
mod cache;
mod catalog;
mod causes;
mod change;
mod clock;
mod controller;
mod core;
mod discovery;
mod every_kind;
mod feeder;
mod held;
mod home;
mod metrics;
mod object;
mod outside;
mod ownership;
mod pass;
mod permit;
mod plan;
mod queue;
mod readings;
mod runtime;
pub mod testing;
mod turns;
mod waking;
mod world;
mod writer;

pub use api::{ApiError, Query, RateLimit, Sieve, go_json};
#[doc(hidden)]
pub use cache::bench;
pub use catalog::{Catalog, Resource};
pub use change::{Change, Keys};
pub use clock::Seen;
pub use controller::{Controller, Gate, Right, Scope};
pub use every_kind::Metadata;
pub use object::{
    IndexKey, Kind, Labels, Meta, Name, Operator, OwnerRef, Reach, Remains, Requirement, Selector, Shared,
    Uid, Version, View, any_time, null_as_default, qualified,
};
pub use outside::Grant;
pub use plan::{Event, Fate, Halt, NewName, Outcome, Plan, Receipt, Target, Write, merge_patch};
pub use readings::{Metric, Reading};
pub use runtime::{Options, Runtime};
pub use world::World;
