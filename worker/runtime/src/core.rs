//! The state that the runtime's tasks share.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use bytes::Bytes;
use parking_lot::RwLock;
use tokio::sync::{Notify, watch};

use crate::api::wire::{Glance, from_json};
use crate::api::{Api, ApiError, Query, RateLimiter};
use crate::cache::{Cache, Feed, Partition};
use crate::clock::Contact;
use crate::controller::{Controller, Scope};
use crate::discovery::Discovered;
use crate::held::Held;
use crate::home::Home;
use crate::metrics::Metrics;
use crate::ownership::Ownership;
use crate::pass::Notes;
use crate::queue::{FairQueue, WorkQueue};
use crate::runtime::Options;
use crate::world::{Context, Subject, World};
use crate::writer::{Slots, Writer};

/// A controller at work.
pub struct Runner {
    pub controller: Controller,
    pub feeds: Vec<Arc<Feed>>,
    pub queue: WorkQueue<Notes>,
    /// Each controller has its own, so none waits behind another's bulk work or hanging webhook.
    pub slots: Slots,
    /// As many as keep half of those slots busy, since a slow start has about four writes in flight.
    pub bulk_turns: Slots,
    pub limiter: RateLimiter,
    pub permit: crate::permit::Permit,
}

impl Runner {
    pub fn new(controller: Controller, cache: &Cache, options: &Options, metrics: &Metrics) -> Self {
        let keep_room = controller.scope == Scope::Namespace;
        Self {
            feeds: controller.sources.iter().map(|source| cache.feed(*source)).collect(),
            queue: WorkQueue::new(
                FairQueue::new(controller.concurrency, keep_room),
                metrics.queue(controller.name),
            ),
            slots: Slots::new(options.writes_in_flight.get(), keep_room),
            bulk_turns: Slots::new(options.writes_in_flight.get().div_ceil(8), keep_room),
            limiter: RateLimiter::new(options.rate_limit),
            permit: crate::permit::Permit::new(controller.lease.is_some()),
            controller,
        }
    }

    /// Whether all that the controller reads has been listed for this home.
    pub fn is_ready(&self, home: &Home, discovered: &Discovered) -> bool {
        self.feeds.iter().all(|feed| feed.is_synced(feed.space().and(Some(home))))
            && (!self.controller.uses_discovery || discovered.catalog.is_some())
    }

    /// Runs `look` with the partition and the shared objects locked for reading.
    pub fn in_world<T>(
        &self,
        cache: &Cache,
        partition: &Partition,
        discovered: &Discovered,
        context: &Context,
        look: impl FnOnce(World<'_>) -> T,
    ) -> T {
        let local = partition.home.as_ref().map(|_| partition.tables.read());
        let shared = cache.shared.tables.read();
        look(World {
            home: partition.home.as_ref(),
            local: local.as_deref().unwrap_or(&shared),
            shared: &shared,
            feeds: &self.feeds,
            discovered,
            departures: &cache.departures,
            context,
            trail: Default::default(),
        })
    }
}

pub struct Core {
    pub worker: String,
    pub gates: &'static [crate::Gate],
    pub causes: crate::causes::Causes,
    pub api: Api,
    pub cache: Cache,
    pub ownership: Ownership,
    pub writer: Writer,
    pub metrics: Metrics,
    pub runners: Vec<Arc<Runner>>,
    /// The feeds that controllers name, as opposed to those of discovered kinds.
    pub declared_feeds: Vec<Arc<Feed>>,
    pub discovery: RwLock<Arc<Discovered>>,
    pub contact: Contact,
    pub api_changed: Notify,
    pub held: watch::Sender<Held>,
    /// The most objects that a kind had when it was first listed.
    pub largest_kind: AtomicUsize,
    pub warmth: watch::Sender<()>,
}

impl Core {
    pub fn discovered(&self) -> Arc<Discovered> {
        self.discovery.read().clone()
    }

    /// Reads one object live, and lets the cache learn from the answer.
    pub async fn refresh(
        &self,
        query: &Query,
        Subject { kind, namespace, name }: &Subject,
    ) -> Result<Bytes, ApiError> {
        // Taken first: a 404 says nothing about a successor that is cached while the request is under way.
        let cached = self.cache.newest(*kind, namespace, name);
        let sent = tokio::time::Instant::now();
        let answer = self.api.query(query).await;
        match (&answer, cached) {
            (Ok(json), _) => {
                let glance: Glance = from_json(json).unwrap_or_default();
                self.route(self.cache.absorb(*kind, &glance, json));
            }
            (Err(error), Some(cached)) if error.is_not_found() => {
                self.route(self.cache.bury(*kind, namespace, name, &cached.metadata().uid));
            }
            (Err(_), _) => {}
        }
        if query.is_for_whole_object() && answer.as_ref().err().is_none_or(ApiError::is_not_found) {
            self.cache.settle(*kind, namespace, name, sent);
        }
        answer
    }
}
