//! Cache, reconcile and write, for the shards that a worker holds. It knows no controller.
//!
//! A [`Controller`] names the [`View`]s that it reads and a pure function from a key and a [`World`] to a
//! [`Plan`]. The [`Runtime`] does all input and output, in four parts that each own their state:
//!
//! ```text
//! feeds --snapshots, events--> cache --changes--> dispatcher --plans--> writer
//!                                ^------------------ replies -------------'
//! ```
//!
//! To follow an event from the socket to a write, read `bulkhead_feeds`' `feed/step.rs`, and then `cache/intake.rs`,
//! `dispatcher/router.rs` with `dispatcher/pass.rs`, and `writer/changes.rs`.

#[doc(hidden)]
pub mod bench;
mod cache;
mod catalog;
mod clock;
mod dispatcher;
mod health;
mod home;
mod limits;
mod looking;
mod metrics;
mod object;
mod plan;
mod readings;
mod reconciler;
mod runtime;
pub mod testing;
mod writer;

pub use bulkhead_feeds::{ApiError, Kind, Name, Query, RECYCLER_NAMESPACE, Version};
pub use bulkhead_model::features::Feature;
pub use cache::{Sieve, Subject};
pub use catalog::{Catalog, Resource};
pub use clock::Seen;
pub use health::Stuck;
pub use home::Scope;
pub use limits::RateLimit;
pub use looking::{Describer, LookError, Looker, Territory};
pub use object::{
    IndexKey, Labels, Meta, Operator, OwnerRef, Reach, Remains, Requirement, Selector, Shared, Uid, View,
    any_time, null_as_default, qualified,
};
pub use plan::{Event, Fate, Halt, NewName, Outcome, Plan, Reason, Receipt, Target, Write, merge_patch};
pub use readings::{Ending, Label, Metric, Reading};
pub use reconciler::{Change, Controller, Gate, Grant, Keys, Memory, Metadata, Right, World};
pub use runtime::{Death, Options, Runtime};
pub use writer::go_json;
