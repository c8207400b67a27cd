//! What a subscriber asks for, and what it gets.

use futures::stream::BoxStream;
use tokio::sync::watch;
use tokio::time::Instant;

use crate::api::{ApiError, EventType, Object};
use crate::collection::Topic;
use crate::ranges::{Ranges, Readers};
use crate::relays::NewestKnown;
use crate::version::Version;

/// Where feeds come from.
pub trait Feeds: Send + Sync {
    /// The stream never ends, and does its work only while it is polled.
    fn subscribe(&self, subscription: Subscription) -> BoxStream<'static, Item>;
}

pub struct Subscription {
    pub topic: Topic,
    /// It may change at any time. The stream says when a change has taken effect.
    pub wanted: watch::Receiver<Ranges>,
    /// The version up to which the subscriber has all that it first wants. Without it, a snapshot comes first.
    pub after: Option<Version>,
    pub newest_known: NewestKnown,
}

/// For each reader and range there comes a snapshot, and then every later event, in order and once.
pub enum Item {
    Snapshot(Piece),
    Event(Event),
    /// Every event up to this version has come. It falls back before a snapshot that is behind, and the other ranges lose
    /// nothing by that.
    Progress(Version),
    /// Only these ranges are kept up from here on.
    Narrowed(Ranges),
    /// The versions so far mean nothing, as after a restore from a backup. All that has come is void, except
    /// the pieces of an unfinished snapshot.
    Reset,
    /// Why nothing comes at present; `None` once that is over.
    Trouble(Option<ApiError>),
}

/// A snapshot comes in pieces, since it may be gigabytes long. Events of other ranges can come between them.
pub enum Piece {
    /// Drops the pieces of an unfinished snapshot. The ranges may be empty.
    Begin(Ranges),
    /// The snapshot will be of no more than these ranges. Objects of the others may still come.
    Narrowed(Ranges),
    Object(Object),
    /// The list is getting on: with objects of other ranges, or in an apiserver that prepares a huge one.
    Others,
    End(Snapshot),
}

/// The objects since the beginning are all that there are in these ranges, which may have had others before.
pub struct Snapshot {
    pub ranges: Ranges,
    /// No object is older than its state at this version.
    pub version: Version,
    /// It shows every write that had finished by then. `None` if its age is unknown, so that no write may rest on it.
    pub sent: Option<Instant>,
    /// What has happened in these ranges since.
    pub newer: Vec<Event>,
}

/// It also counts as [progress](Item::Progress), unless it is part of a snapshot.
pub struct Event {
    pub what: EventType,
    pub object: Object,
    /// Those to whom it is news.
    pub readers: Readers,
}
