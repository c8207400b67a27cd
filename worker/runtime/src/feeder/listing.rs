//! How a feed is listed. A small kind takes one consistent list. For a large one the apiserver's time matters, so it is
//! read from the apiserver's cache, and what the worker owns comes before what it stands by for.
//!
//! Lists from the cache may be old. They confirm no table, so a write never rests on one.

use std::sync::Arc;
use std::time::Duration;

use bulkhead_shared::shard::{HashRange, Space, hash_name};
use tokio::time::Instant;

use crate::api::{Age, ApiError, Subset};
use crate::cache::{Feed, Snapshot, Source, is_worth_listing_singly, list_singly, take_snapshot};
use crate::core::Core;
use crate::object::{Kind, Name};
use crate::ranges::RangeSet;

/// Up to here a kind fits in one page.
const SMALL: usize = 500;

/// A new worker's shards come in several steps, and each would start a long list again.
const NEXT_STEP: Duration = Duration::from_millis(300);

const LONGEST_DEFERRAL: Duration = Duration::from_secs(10);

pub enum Listing {
    Whole(Snapshot),
    /// Only these hashes, which are those of owned namespaces, and how long to leave the apiserver to other workers'
    /// head starts.
    HeadStart(Snapshot, RangeSet, Duration),
}

pub struct Lister {
    pub core: Arc<Core>,
    pub feed: Arc<Feed>,
    pub ranges: RangeSet,
}

impl Lister {
    pub async fn whole(&self, age: Age) -> Result<Listing, ApiError> {
        take_snapshot(&self.core.api, &self.feed, self.subset(), age, &self.ranges).await.map(Listing::Whole)
    }

    /// Without a shard selector, which may be what the apiserver failed on.
    pub async fn plainly(&self) -> Result<Listing, ApiError> {
        take_snapshot(&self.core.api, &self.feed, Subset::All, Age::Newest, &self.ranges)
            .await
            .map(Listing::Whole)
    }

    /// For a feed that has never had anything.
    pub async fn first(&self) -> Result<Listing, ApiError> {
        let (Self { core, feed, .. }, began) = (self, Instant::now());
        // What every worker keeps is not listed again before a namespace's writes, so it must not start out old.
        if feed.space().is_none() {
            return self.whole(Age::Newest).await;
        }
        // Of the whole kind: to apply a field selector, etcd must be read through.
        let total = core.api.count(feed.kind()).await?;
        if total <= SMALL {
            return self.whole(Age::Newest).await;
        }
        tokio::time::sleep(NEXT_STEP).await;
        if feed.space() == Some(Space::Cluster) {
            self.until_namespaces_are_served().await;
            if core.held.borrow().owned_by(feed).is_empty() {
                tokio::time::sleep(began.elapsed().min(LONGEST_DEFERRAL)).await;
            }
        } else if let Some((snapshot, listed)) = self.head_start(total).await {
            return Ok(Listing::HeadStart(snapshot, listed, began.elapsed().min(LONGEST_DEFERRAL)));
        }
        self.whole(Age::Any).await
    }

    fn subset(&self) -> Subset<'_> {
        if self.feed.is_split_by_namespace() { Subset::Hashes(&self.ranges) } else { Subset::All }
    }

    /// Lists the owned namespaces one by one, so that the fleet needs each object once before it can work, and not
    /// once for each worker. It cannot stand for the whole list, since objects can outlive their Namespace.
    async fn head_start(&self, total: usize) -> Option<(Snapshot, RangeSet)> {
        let Self { core, feed, .. } = self;
        let owned = core.held.borrow().owned_by(feed);
        if owned.is_empty()
            || !feed.is_split_by_namespace()
            || feed.source.collection.field_selector.is_some()
        {
            return None;
        }
        let (mut names, namespaces) = (Vec::<Name>::new(), Source::metadata_of(Kind::NAMESPACE).collection);
        core.api
            .list(namespaces, Subset::All, Age::Any, |header, _| names.push(header.name.clone()))
            .await
            .ok()?;
        let each = total / names.len().max(1);
        names.retain(|name| owned.contains(hash_name(name)));
        if !is_worth_listing_singly(names.len(), names.len() * each, total * 2 / 3) {
            return None;
        }
        let listed =
            names.iter().filter_map(|name| HashRange::new(hash_name(name), hash_name(name))).collect();
        Some((list_singly(&core.api, feed, names, Age::Any).await?, listed))
    }

    /// Side by side, the lists for namespaces and for a duty would both take twice as long.
    async fn until_namespaces_are_served(&self) {
        let is_due = |other: &Arc<Feed>| {
            other.kind() == self.feed.kind()
                && other.is_split_by_namespace()
                && self.core.is_unlisted(other)
                && other.problem.lock().is_none()
        };
        let mut changes = self.core.warmth.subscribe();
        while self.core.declared_feeds.iter().any(is_due) {
            let _ = changes.changed().await;
        }
    }
}
