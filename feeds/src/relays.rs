//! What a feed asks of relays: the same list and watch as of the apiserver, but only of some hashes.
//!
//! Versions are the apiserver's, so a watch can go on from any source where it stopped at another.

use std::sync::Arc;
use std::time::Duration;

use futures::stream::BoxStream;
use tokio::sync::watch;

use crate::api::{EventType, Header, Object};
use crate::collection::Topic;
use crate::ranges::Hashes;
use crate::version::Version;

/// A relay's first list is long once it has shown life for this time. If such a list breaks off, workers wait for
/// another: theirs would take as long, and would all burden the apiserver at once.
pub const LONG_LIST: Duration = Duration::from_secs(5);

/// A version that a collection's events are known to have reached, as by the reply to a write.
pub type NewestKnown = Arc<dyn Fn() -> Version + Send + Sync>;

pub trait Relays: Send + Sync {
    /// Has the relays keep the topic for as long as the receiver lives.
    fn routes(&self, topic: Topic, newest_known: NewestKnown) -> watch::Receiver<Route>;
}

/// Where a topic is best read at present.
#[derive(Clone, Default)]
pub enum Route {
    /// It will soon be known.
    Undecided,
    #[default]
    Direct,
    /// This relay is still listing the topic. It passes that list on, and can do nothing else yet.
    Warming(Arc<dyn Relay>),
    Via(Arc<dyn Relay>),
}

/// One topic at one relay. A stream that ends without saying why has failed, and the route has changed by then.
pub trait Relay: Send + Sync {
    /// The list is not behind `oldest`.
    fn list(&self, hashes: &Hashes, oldest: Version) -> BoxStream<'static, ListPart>;

    fn watch(&self, hashes: &Hashes, after: Version) -> BoxStream<'static, WatchPart>;
}

pub enum ListPart {
    /// What has come so far is void.
    Again,
    Object(Object),
    /// The relay's own list is getting on, with no object of these hashes.
    Others,
    End(Version),
}

pub enum WatchPart {
    Event(EventType, Object),
    /// The newest change to an object of other hashes, for the [`History`](crate::History).
    Witness(Header),
    Progress(Version),
    /// The relay does not have all the events since then.
    Expired,
}

impl Route {
    /// The relay that can serve a watch.
    pub fn relay(&self) -> Option<&Arc<dyn Relay>> {
        match self {
            Self::Via(relay) => Some(relay),
            _ => None,
        }
    }
}

impl PartialEq for Route {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Undecided, Self::Undecided) | (Self::Direct, Self::Direct) => true,
            (Self::Warming(ours), Self::Warming(theirs)) | (Self::Via(ours), Self::Via(theirs)) => {
                Arc::ptr_eq(ours, theirs)
            }
            _ => false,
        }
    }
}
