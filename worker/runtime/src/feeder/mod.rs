//! Keeps one feed filled: one watch, and a list beside it whenever the worker gains shards.

mod listing;

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use bulkhead_model::ranges::RangeSet;
use bulkhead_support::backoff::Backoff;
use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::time::Instant;

use self::listing::{Lister, Listing, Occasion};
use crate::api::wire::EventType;
use crate::api::{ApiError, Sighting, Subset, Watch};
use crate::cache::{Census, Feed, News, Observation, hash_of};
use crate::core::Core;
use crate::home::Home;
use crate::object::{Name, Version};

const RETRY: Backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(5));

/// A watch that ends sooner is resumed only after a pause.
const HEALTHY_WATCH: Duration = Duration::from_secs(1);
/// A new worker's shards come in several steps. Within this time the first list starts again to take them in, which
/// is cheaper than a second one.
const SETTLING: Duration = Duration::from_secs(2);

/// A list under way.
struct Fill {
    ranges: RangeSet,
    /// What the watch has said of the unfilled homes meanwhile. It may be newer than the list.
    missed: Vec<Observation>,
    /// Likewise for all namespaces, while there is no census to count it in.
    uncounted: Vec<(Version, EventType, Name)>,
    listing: BoxFuture<'static, Result<Listing, ApiError>>,
}

enum Stream {
    /// No version to watch from: everything must be listed.
    Lost,
    Opening(BoxFuture<'static, Result<Watch, ApiError>>),
    Open(Watch, Instant),
}

impl Stream {
    /// Dropping the future loses nothing.
    async fn next(&mut self) -> Result<Option<Sighting>, ApiError> {
        loop {
            match self {
                Self::Lost => pending().await,
                Self::Opening(opening) => *self = Self::Open(opening.await?, Instant::now()),
                Self::Open(watch, _) => return watch.next().await,
            }
        }
    }
}

pub struct Feeder {
    core: Arc<Core>,
    feed: Arc<Feed>,
    wanted: RangeSet,
    owned: RangeSet,
    stream: Stream,
    /// The hashes that the watch is narrowed to, if the apiserver has shown that it can do that.
    watched: Option<RangeSet>,
    census: Option<Census>,
    has_only_head_start: bool,
    /// When the feed was last wanted after not being so.
    wanted_since: Instant,
    fill: Option<Fill>,
    /// Lists that the watch has yet to catch up with.
    floors: Vec<(RangeSet, Version)>,
    list_retry: Backoff,
    watch_retry: Backoff,
}

impl Feeder {
    pub fn new(core: Arc<Core>, feed: Arc<Feed>) -> Self {
        let (wanted, floors) = (RangeSet::default(), Vec::new());
        Self {
            core,
            feed,
            wanted,
            stream: Stream::Lost,
            watched: None,
            census: None,
            has_only_head_start: false,
            owned: RangeSet::default(),
            wanted_since: Instant::now(),
            fill: None,
            floors,
            list_retry: RETRY,
            watch_retry: RETRY,
        }
    }

    pub async fn run(mut self) {
        let mut held = self.core.held.subscribe();
        held.mark_changed();
        loop {
            self.start_fill();
            let filled = async {
                match &mut self.fill {
                    Some(fill) => (&mut fill.listing).await,
                    None => pending().await,
                }
            };
            tokio::select! {
                biased;
                _ = held.changed() => {
                    let (wanted, owned) = {
                        let held = held.borrow_and_update();
                        (held.wanted_by(&self.feed), held.owned_by(&self.feed))
                    };
                    self.want(wanted, owned);
                }
                listing = filled => self.finish_fill(listing),
                sighting = self.stream.next() => match sighting {
                    Ok(Some(sighting)) => self.take(sighting),
                    ended => self.resume(ended.err()),
                },
            }
        }
    }

    fn want(&mut self, wanted: RangeSet, owned: RangeSet) {
        if !self.wanted.without(&wanted).is_empty() {
            self.core.cache.narrow(&self.feed, &wanted);
        }
        // A range that comes back may be listed at an older version than it was before.
        self.floors.iter_mut().for_each(|(ranges, _)| *ranges = ranges.intersection(&wanted));
        if let Some(fill) = &mut self.fill {
            fill.ranges = fill.ranges.intersection(&wanted);
        }
        if self.wanted.is_empty() {
            self.wanted_since = Instant::now();
        } else if matches!(self.stream, Stream::Lost) && self.wanted_since.elapsed() < SETTLING {
            self.fill.take_if(|fill| fill.ranges != wanted || self.owned != owned);
        }
        if wanted.is_empty() {
            (self.stream, self.fill) = (Stream::Lost, None);
            self.report(None);
        }
        (self.wanted, self.owned) = (wanted, owned);
        // Before the gain is listed, so that the watch has everything that follows the list.
        let is_too_narrow =
            self.watched.as_ref().is_some_and(|watched| !self.wanted.without(watched).is_empty());
        if is_too_narrow && !matches!(self.stream, Stream::Lost) {
            self.open();
        }
    }

    fn start_fill(&mut self) {
        let is_lost = matches!(self.stream, Stream::Lost);
        if self.fill.is_some()
            || (!is_lost && *self.feed.synced.read() == self.wanted)
            || self.wanted.is_empty()
        {
            return;
        }
        let ranges =
            if is_lost { self.wanted.clone() } else { self.wanted.without(&self.feed.synced.read()) };
        let lister = Lister { core: self.core.clone(), feed: self.feed.clone(), ranges: ranges.clone() };
        let (mut retry, position) = (self.list_retry.clone(), self.feed.position());
        let census = self.census.as_ref().filter(|census| census.version <= position);
        let few = || {
            census.and_then(|it| {
                Some(Occasion::FewGained(it.population.worth_listing_singly(&ranges)?, position, it.sent))
            })
        };
        // A list that was merely cut off gets every other try as it was, since pages of the newest state cost far more.
        let was_refused = self.feed.problem.lock().as_ref().is_some_and(|problem| problem.code >= Some(400));
        let occasion = if retry.failures() > 0 && (was_refused || retry.failures().is_multiple_of(2)) {
            Occasion::Retry
        } else if position == Version::default() {
            Occasion::First
        } else if is_lost {
            Occasion::Other
        } else if self.has_only_head_start {
            Occasion::Rest(position)
        } else {
            few().unwrap_or(Occasion::Other)
        };
        let listing = async move {
            if retry.failures() > 0 {
                retry.wait().await;
            }
            lister.list(occasion).await
        };
        self.fill =
            Some(Fill { ranges, missed: Vec::new(), uncounted: Vec::new(), listing: listing.boxed() });
    }

    fn finish_fill(&mut self, listing: Result<Listing, ApiError>) {
        let Some(Fill { ranges, missed, uncounted, .. }) = self.fill.take() else { return };
        let (mut snapshot, ranges, is_head_start) = match listing {
            Ok(Listing::Whole(snapshot)) => (snapshot, ranges, false),
            Ok(Listing::HeadStart(snapshot, listed)) => (snapshot, ranges.intersection(&listed), true),
            Err(error) => {
                self.list_retry.next_pause();
                return self.report(Some(error));
            }
        };
        self.list_retry.reset();
        let follows_head_start = std::mem::replace(&mut self.has_only_head_start, is_head_start);
        let (cache, version, sent) = (&self.core.cache, snapshot.version, snapshot.sent);
        let census = snapshot.population.take().map(|population| Census { population, version, sent });
        if matches!(self.stream, Stream::Lost) && version < self.feed.position() {
            // The apiserver's store was restored from a backup, so the versions that we hold mean nothing.
            cache.narrow(&self.feed, &RangeSet::default());
        }
        snapshot.homes.retain(|home, _| ranges.contains(hash_of(home.as_ref())));
        let mut changes = cache.merge_snapshot(&self.feed, &ranges, snapshot);
        let newer = missed
            .into_iter()
            .filter(|seen| seen.header.version > version && ranges.contains(hash_of(seen.home.as_ref())));
        changes.extend(newer.filter_map(|seen| cache.observe(&self.feed, seen)));

        let before = self.feed.synced.read().clone();
        // Homes that were not synced yet are seeded whole, below.
        changes.retain(|change| before.contains(hash_of(change.partition.home.as_ref())));
        self.core.route(changes);
        if matches!(self.stream, Stream::Lost) {
            self.feed.advance(version);
            self.floors.clear();
            self.watched = (census.is_none() && !is_head_start).then(RangeSet::default);
            self.census = census;
            self.open();
        } else {
            self.floors.push((ranges.clone(), version));
            if follows_head_start && census.is_none() {
                self.watched = Some(RangeSet::default());
                self.open();
            }
            if let Some(mut census) = census.filter(|_| self.census.is_none() && self.watched.is_none()) {
                uncounted
                    .iter()
                    .for_each(|(version, what, namespace)| census.note(*version, *what, namespace));
                self.census = Some(census);
            }
        }
        *self.feed.synced.write() = before.union(&ranges);
        self.core.seed_after_sync(&self.feed, &ranges.without(&before));
        self.report(None);
    }

    fn take(&mut self, sighting: Sighting) {
        let version = sighting.header.version;
        let home = self.feed.home_of(&sighting.header.namespace, &sighting.header.name);
        let hash = hash_of(home.as_ref());
        match (&mut self.census, &mut self.fill) {
            _ if !self.feed.is_split_by_namespace() => {}
            (Some(census), _) => census.note(version, sighting.what, &sighting.header.namespace),
            (None, Some(fill)) => {
                fill.uncounted.push((version, sighting.what, sighting.header.namespace.clone()))
            }
            (None, None) => {}
        }
        self.floors.retain(|(_, floor)| *floor >= version);
        let is_news = sighting.what != EventType::Bookmark
            && !self.floors.iter().any(|(ranges, _)| ranges.contains(hash));
        if is_news && self.feed.is_synced(home.as_ref()) {
            let is_echo = sighting.what != EventType::Deleted
                && self.core.cache.has_already(&self.feed, home.as_ref(), &sighting.header);
            let seen = if is_echo { None } else { decode(&self.feed, home, sighting) };
            self.core.route(seen.and_then(|seen| self.core.cache.observe(&self.feed, seen)));
        } else if is_news && let Some(fill) = self.fill.as_mut().filter(|fill| fill.ranges.contains(hash)) {
            fill.missed.extend(decode(&self.feed, home, sighting));
        }
        self.feed.advance(version.max(self.feed.position()));
    }

    fn resume(&mut self, error: Option<ApiError>) {
        if matches!(self.stream, Stream::Open(_, opened) if opened.elapsed() > HEALTHY_WATCH) {
            self.watch_retry.reset();
        } else {
            self.watch_retry.next_pause();
        }
        match error {
            // The apiserver no longer has our version, or will not serve a watch from it for another reason.
            Some(error) if error.code.is_some() && !error.is_throttled() => {
                tracing::debug!(kind = %self.feed.kind(), %error, "listing again");
                (self.stream, self.fill) = (Stream::Lost, None);
            }
            Some(error) => {
                self.report(Some(error));
                self.open();
            }
            None => self.open(),
        }
    }

    fn open(&mut self) {
        let (core, feed, mut retry) = (self.core.clone(), self.feed.clone(), self.watch_retry.clone());
        self.watched = self.watched.as_ref().map(|_| self.wanted.clone());
        let watched = self.watched.clone();
        let opening = async move {
            if retry.failures() > 0 {
                retry.wait().await;
            }
            let subset = watched.as_ref().map_or(Subset::All, Subset::Hashes);
            let watch = core.api.watch(feed.source.collection, subset, feed.position()).await?;
            feed.problem.lock().take_if(|problem| problem.code.is_none() || problem.is_throttled());
            Ok(watch)
        };
        self.stream = Stream::Opening(opening.boxed());
    }

    fn report(&self, problem: Option<ApiError>) {
        if problem.as_ref().is_some_and(|problem| problem.code.is_none()) {
            self.core.contact.lose();
        }
        let before = std::mem::replace(&mut *self.feed.problem.lock(), problem.clone());
        match (before, problem) {
            (None, Some(error)) => {
                tracing::warn!(kind = %self.feed.kind(), %error, "cannot list or watch; retrying")
            }
            (Some(_), None) => tracing::info!(kind = %self.feed.kind(), "listed after earlier failures"),
            _ => {}
        }
        self.core.warmth.send_replace(());
    }
}

pub fn decode(feed: &Feed, home: Option<Home>, sighting: Sighting) -> Option<Observation> {
    let object = sighting.object().ok()?;
    let present = (sighting.what != EventType::Deleted).then(|| feed.decode(object)).flatten();
    let news = match present {
        Some(object) => News::Present(object),
        None => News::Gone(object.metadata().ok()?.uid),
    };
    Some(Observation { home, header: sighting.header, news })
}
