//! A controller at work, and what is kept for each of its keys.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use bulkhead_feeds::Name;
use tokio::time::Instant;

use super::journal::Journal;
use super::queue::{Key, WorkQueue};
use crate::cache::{Cache, CachedView, Discovered, Partition, Views};
use crate::home::{Home, Scope};
use crate::limits::{FairQueue, RateLimit, Slots};
use crate::metrics::Metrics;
use crate::plan::Kept;
use crate::reconciler::{Context, Controller, World};
use crate::writer::{Author, LONGEST_HOLD, Tenure};

pub struct Runner {
    pub controller: Controller,
    pub author: Arc<Author>,
    pub views: Vec<Arc<CachedView>>,
    pub journal: Journal,
    pub(super) queue: WorkQueue<Notes>,
    /// As many as keep half of the write slots busy, since a slow start has about four writes in flight.
    pub(super) bulk_turns: Slots,
}

/// What is kept for a key between passes, while the right to write lasts without a break.
#[derive(Default)]
pub(super) struct Notes {
    pub right: Option<(Tenure, Instant)>,
    pub memory: Option<Kept>,
    pub sources_of_memory: Vec<Arc<CachedView>>,
    pub has_lost_hints: bool,
    pub last_write: Option<Instant>,
    /// Since when a report of progress has been left out.
    pub held_since: Option<Instant>,
    /// Names of creates whose outcome is unknown. They are used again, so a late landing makes no surplus.
    pub doubtful_names: Vec<Name>,
}

impl Notes {
    pub fn are_worth_keeping(&self) -> bool {
        self.memory.is_some() || self.last_write.is_some_and(|written| written.elapsed() < LONGEST_HOLD)
    }
}

impl Runner {
    pub fn new(
        controller: Controller,
        views: &mut Views,
        writes_in_flight: NonZeroUsize,
        rate_limit: Option<RateLimit>,
        metrics: &Metrics,
    ) -> Self {
        let keep_room = controller.scope == Scope::Namespace;
        Self {
            author: Author::new(&controller, Slots::new(writes_in_flight.get(), keep_room), rate_limit)
                .into(),
            views: controller.sources.iter().map(|source| views.declare(*source)).collect(),
            journal: Journal::default(),
            queue: WorkQueue::new(
                FairQueue::new(controller.concurrency, keep_room),
                metrics.admit(&controller),
            ),
            bulk_turns: Slots::new(writes_in_flight.get().div_ceil(8), keep_room),
            controller,
        }
    }

    /// See [`WorkQueue::knock`].
    pub fn knock(&self) -> u32 {
        self.queue.knock()
    }

    /// For how long each running pass has run.
    pub fn running(&self) -> Vec<Duration> {
        self.queue.running()
    }

    /// What the key's last plan kept. `None` also while a pass has it.
    pub fn memory(&self, key: &Key) -> Option<Kept> {
        self.queue.peek(key, |notes, _| notes.memory.clone())?
    }

    pub fn next_pass(&self, key: &Key) -> Option<Instant> {
        self.queue.peek(key, |_, due| due)?
    }

    /// Whether all that the controller reads has been listed for this home.
    pub fn is_ready(&self, home: &Home, discovered: &Discovered) -> bool {
        self.views.iter().all(|view| view.is_unserved() || view.is_synced(view.space().and(Some(home))))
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
        let features = *cache.features.read();
        look(World {
            features,
            home: partition.home.as_ref(),
            local: local.as_deref().unwrap_or(&shared),
            shared: &shared,
            views: &self.views,
            discovered,
            departures: &cache.departures,
            context,
            trail: Default::default(),
        })
    }
}
