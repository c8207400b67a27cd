//! The apiserver's collections as ordered streams. It knows no view, controller or shard table.
//!
//! A *feed* is one collection's stream: snapshots of the ranges that are asked for, and then their events.
//! [`Feeds::subscribe`] is the seam. [`ApiServer`] implements it with a list and a watch; what to list and when is
//! decided in `feed/step.rs`, which does no input or output.

mod api;
mod apiserver;
mod collection;
mod feed;
mod kind;
mod ranges;
mod seam;
mod version;

pub use api::{
    Age, Api, ApiError, Encoded, EventType, Glance, Header, Object, PAGE_SIZE, Query, Subset, Unreadable,
    from_json,
};
pub use apiserver::{ApiServer, Era, History};
pub use collection::{Collection, Detail};
pub use kind::{Kind, Name};
pub use ranges::{Ranges, Readers};
pub use seam::{Demand, Event, Feeds, Item, Piece, Snapshot, Subscription};
pub use version::Version;
