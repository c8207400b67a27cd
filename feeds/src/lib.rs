//! The apiserver's collections as ordered streams. It knows no view, controller or shard table.
//!
//! A *feed* is one collection's stream: snapshots of the ranges that are asked for, and then their events.
//! [`Feeds::subscribe`] is the seam. [`Upstream`] implements it with a list and a watch, each from a [`Relay`] if one can be
//! used and else from the apiserver. What to list and when is decided in `feed/step.rs`, which does no input or output.

mod api;
mod collection;
mod feed;
mod kind;
mod ranges;
mod relays;
mod seam;
mod upstream;
mod version;

pub use api::{
    Age, Api, ApiError, Encoded, EventType, Form, Glance, Header, Object, PAGE_SIZE, Pruner, Query,
    RECYCLER_NAMESPACE, Subset, Unreadable, from_json,
};
pub use collection::{Collection, Detail, Topic};
pub use kind::{Kind, Name, keep_word};
pub use ranges::{Hashes, Place, Ranges, Readers};
pub use relays::{LONG_LIST, ListPart, NewestKnown, Relay, Relays, Route, WatchPart};
pub use seam::{Event, Feeds, Item, Piece, Snapshot, Subscription};
pub use upstream::{Era, History, Upstream};
pub use version::Version;
