//! A view as the cache keeps it: where its objects go, which homes are filled, and how far its feed has come.

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering};

use bulkhead_feeds::{ApiError, Era, History, Kind, Subset, Version};
use bulkhead_model::ranges::RangeSet;
use bulkhead_model::shard::Space;
use parking_lot::{Mutex, RwLock};

use super::source::Source;
use crate::home::Home;
use crate::limits::Turns;
use crate::object::{Reach, qualified};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ViewId(u32);

pub struct CachedView {
    pub id: ViewId,
    pub source: Source,
    /// Whether a controller names it, as opposed to reading the metadata of every kind.
    pub is_declared: bool,
    position: AtomicU64,
    newest_known: AtomicU64,
    listed_objects: AtomicU64,
    /// The homes whose tables are filled and follow the feed, and in which era. A view that is not divided has
    /// all hashes or none.
    synced: RwLock<(Era, RangeSet)>,
    history: Arc<History>,
    /// Why its feed brings nothing at present.
    pub trouble: Mutex<Option<ApiError>>,
    /// From a refusal until a list. A throttled or failed attempt in between does not say that it is over.
    is_refused: AtomicBool,
    /// From a 404 until a list. Other errors leave it, so that a restart of the apiserver holds nobody up.
    is_unserved: AtomicBool,
    /// Held while one home is listed again.
    pub listing: Turns<Option<Home>>,
}

/// The views that controllers name, each once.
#[derive(Default)]
pub struct Views {
    pub history: Arc<History>,
    pub declared: Vec<Arc<CachedView>>,
}

impl Views {
    pub fn declare(&mut self, source: Source) -> Arc<CachedView> {
        let known = self.declared.iter().find(|view| view.source.view == source.view).cloned();
        known.unwrap_or_else(|| {
            self.declared.push_mut(CachedView::new(source, true, self.history.clone())).clone()
        })
    }
}

impl CachedView {
    pub(super) fn new(source: Source, is_declared: bool, history: Arc<History>) -> Arc<Self> {
        static NEXT_ID: AtomicU32 = AtomicU32::new(0);
        Arc::new(Self {
            id: ViewId(NEXT_ID.fetch_add(1, Ordering::Relaxed)),
            source,
            is_declared,
            position: AtomicU64::new(0),
            newest_known: AtomicU64::new(0),
            listed_objects: AtomicU64::new(0),
            synced: RwLock::default(),
            history,
            trouble: Mutex::default(),
            is_refused: AtomicBool::new(false),
            is_unserved: AtomicBool::new(false),
            listing: Turns::default(),
        })
    }

    pub fn kind(&self) -> Kind {
        self.source.collection.kind
    }

    /// The feed has delivered everything up to this version.
    pub fn position(&self) -> Version {
        Version(self.position.load(Ordering::Acquire))
    }

    /// A feed goes back for a snapshot that is behind, but what it has delivered stays delivered.
    pub fn advance(&self, position: Version) {
        self.position.fetch_max(position.0, Ordering::AcqRel);
    }

    /// The newest version that any object of its kind is known to have had, from its feed or from a reply.
    pub fn newest_known(&self) -> Version {
        Version(self.newest_known.load(Ordering::Relaxed))
    }

    pub(super) fn note_version(&self, version: Version) {
        self.newest_known.fetch_max(version.0, Ordering::Relaxed);
    }

    /// Rises while a list is coming in.
    pub fn listed_objects(&self) -> u64 {
        self.listed_objects.load(Ordering::Relaxed)
    }

    pub(super) fn count_listed_object(&self) {
        self.listed_objects.fetch_add(1, Ordering::Relaxed);
    }

    /// Returns whether it had trouble before.
    pub(super) fn set_trouble(&self, trouble: Option<ApiError>) -> bool {
        if trouble.as_ref().is_none_or(|error| error.is_refusal() && !error.is_unavailable()) {
            self.is_refused.store(trouble.is_some(), Ordering::Release);
        }
        std::mem::replace(&mut *self.trouble.lock(), trouble).is_some()
    }

    pub fn is_refused(&self) -> bool {
        self.is_refused.load(Ordering::Acquire)
    }

    /// Nothing, from the moment that an era ends, although the feed may not have said so yet.
    pub fn synced(&self) -> RangeSet {
        let (era, ranges) = &*self.synced.read();
        if *era == self.history.era() { ranges.clone() } else { RangeSet::default() }
    }

    pub fn is_synced(&self, home: Option<&Home>) -> bool {
        let (era, ranges) = &*self.synced.read();
        ranges.contains(home.map_or(0, |home| home.hash)) && *era == self.history.era()
    }

    /// Whether it counts as empty without having been listed.
    pub fn is_unserved(&self) -> bool {
        self.is_unserved.load(Ordering::Acquire)
    }

    /// Returns what it was.
    pub(super) fn set_unserved(&self, is_unserved: bool) -> bool {
        self.is_unserved.swap(is_unserved, Ordering::AcqRel)
    }

    pub fn change_synced(&self, change: impl FnOnce(&RangeSet) -> RangeSet) {
        let (_, ranges) = &mut *self.synced.write();
        *ranges = change(ranges);
    }

    /// What is synced from here on belongs to the present era.
    pub(super) fn begin_era(&self) {
        *self.synced.write() = (self.history.era(), RangeSet::default());
        self.position.store(0, Ordering::Release);
        self.newest_known.store(0, Ordering::Relaxed);
    }

    /// The space that divides this view's objects; `None` if every worker has them all.
    pub fn space(&self) -> Option<Space> {
        match self.source.reach {
            Reach::Namespace => Some(Space::Namespace),
            Reach::Node => Some(Space::Node),
            Reach::Duty(_) => Some(Space::Cluster),
            Reach::Everywhere => None,
        }
    }

    /// Whether it has many homes, and so can have a part of the hashes.
    pub fn is_divided(&self) -> bool {
        matches!(self.source.reach, Reach::Namespace | Reach::Node)
    }

    /// Whether its objects are the namespaces themselves.
    pub fn stands_for_homes(&self) -> bool {
        self.source.reach == Reach::Namespace && !self.kind().namespaced
    }

    pub fn home_of(&self, namespace: &str, name: &str) -> Option<Home> {
        let home = match self.source.reach {
            Reach::Duty(duty) => duty,
            Reach::Namespace if self.kind().namespaced => namespace,
            _ => name,
        };
        self.space().map(|space| Home::new(space, home))
    }

    pub fn key_of<'a>(&self, namespace: &str, name: &'a str) -> Cow<'a, str> {
        match self.source.reach {
            Reach::Node | Reach::Duty(_) | Reach::Everywhere if self.kind().namespaced => {
                qualified(namespace, name).into_string().into()
            }
            _ => name.into(),
        }
    }

    /// The list that returns exactly one home's objects.
    pub fn subset_for<'a>(&self, home: Option<&'a Home>) -> Subset<'a> {
        match home.filter(|_| self.source.reach == Reach::Namespace) {
            Some(home) if self.kind().namespaced => Subset { namespace: &home.name, name: "" },
            Some(home) => Subset { namespace: "", name: &home.name },
            None => Subset::default(),
        }
    }
}
