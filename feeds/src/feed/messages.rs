//! What a feed is told, and what it asks for. It has at most one watch, and one list or wait.

use std::time::Duration;

use bulkhead_model::ranges::RangeSet;
use tokio::time::Instant;

use super::census::Population;
use crate::api::{ApiError, EventType, Object};
use crate::kind::Name;
use crate::seam::{Demand, Item};
use crate::version::Version;

pub enum Input {
    Demand(Demand),
    /// The cluster's history is no longer the one that the feed has followed.
    Restored,
    WaitOver,
    Listed(Object),
    /// The kind is large, so the list that is about to come is only for the readers that work is waiting for.
    ListIsLarge,
    /// The list starts over in another way.
    ListAgain,
    ListEnded(Result<Listed, ApiError>),
    WatchOpened,
    Watched(EventType, Object),
    WatchEnded(Option<ApiError>),
}

pub struct Listed {
    pub version: Version,
    pub sent: Option<Instant>,
    pub coverage: Coverage,
}

pub enum Coverage {
    /// The whole collection, with the count of what was left out too.
    Whole(Population),
    /// The hashes that were asked for.
    Asked,
    /// Only these hashes, of urgent namespaces.
    HeadStart(RangeSet),
}

pub enum Output {
    Emit(Item),
    /// Each of these three replaces the list or wait under way.
    List(Method, RangeSet),
    Wait(Wait),
    StopListing,
    /// Each of these two replaces the watch.
    Watch {
        after: Version,
        pause: Duration,
    },
    StopWatching,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Method {
    /// The cheapest way to start. It may be old, and may cover only what is urgent.
    First,
    /// From the apiserver's cache.
    AtLeast(Version),
    /// These namespaces one by one, at exactly this version, which shows the writes that had finished by then.
    Singly(Vec<Name>, Version, Option<Instant>),
    Newest,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Wait {
    Pause(Duration),
    /// Until the fleet's urgent lists are likely to be done.
    Turn,
}
