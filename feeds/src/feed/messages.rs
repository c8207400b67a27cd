//! What a feed is told, and what it asks for. It has at most one watch, and one list or wait.

use std::time::Duration;

use tokio::time::Instant;

use super::census::Population;
use crate::api::{ApiError, EventType, Object};
use crate::kind::Name;
use crate::ranges::{Hashes, Ranges};
use crate::seam::Item;
use crate::version::Version;

pub enum Input {
    Wanted(Ranges),
    /// The cluster's history is no longer the one that the feed has followed.
    Restored,
    WaitOver,
    Listed(Object),
    ListedOthers,
    /// The list starts over in another way.
    ListAgain,
    ListEnded(Result<Listed, ApiError>),
    /// A filtered watch has only the events of the hashes that it was asked for. It opens before any other input.
    WatchOpened {
        is_filtered: bool,
    },
    Watched(EventType, Object),
    /// The watch has no more events up to this version.
    Progress(Version),
    /// The watch is to go on from another source.
    WatchMoves,
    WatchEnded(Option<ApiError>),
}

pub struct Listed {
    pub version: Version,
    pub sent: Option<Instant>,
    /// If the whole collection was listed, including what was not asked for.
    pub population: Option<Population>,
}

pub enum Output {
    Emit(Item),
    /// Each of these three replaces the list or wait under way. A relay may answer in place of the `method`, at any
    /// version from `oldest` on.
    List {
        method: Method,
        hashes: Hashes,
        oldest: Version,
    },
    Wait(Duration),
    StopListing,
    /// Each of these two replaces the watch.
    Watch {
        hashes: Hashes,
        after: Version,
        pause: Duration,
    },
    StopWatching,
}

/// How the apiserver is asked.
#[derive(Clone, Debug, PartialEq)]
pub enum Method {
    /// The cheapest way to start. It may be old.
    First,
    /// These namespaces one by one, at exactly this version, which shows the writes that had finished by then.
    Singly(Vec<Name>, Version, Option<Instant>),
    Newest,
}
