//! How a feed is listed. A small kind takes one consistent list. For a large one the apiserver's time matters, so it is
//! first read from the apiserver's cache, and what the fleet owns comes before what it stands by for.
//!
//! Lists from that cache may be old. They confirm no table, so a write never rests on one.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use bulkhead_model::ranges::RangeSet;
use bulkhead_model::shard::{HashRange, Space, hash_name};

use crate::api::{Age, ApiError, Subset};
use crate::cache::{Feed, Snapshot, Source, is_worth_listing_singly, list_singly, take_snapshot};
use crate::core::Core;
use crate::object::{Kind, Name, Version};

/// Up to here a kind fits in one page.
const SMALL: usize = 500;

/// A new worker's shards come in several steps, and each would start a long list again.
const NEXT_STEP: Duration = Duration::from_millis(300);

/// About what the owners' lists take. Others that ran beside them would only share the apiserver's time.
const DEFERRAL_PER_OBJECT: Duration = Duration::from_micros(120);
const LONGEST_DEFERRAL: Duration = Duration::from_secs(15);

pub enum Listing {
    Whole(Snapshot),
    /// Only these hashes, which are those of owned namespaces.
    HeadStart(Snapshot, RangeSet),
}

/// Why a feed needs a list.
pub enum Occasion {
    /// It has never had anything.
    First,
    /// It has had a head start, and its watch has come this far.
    Rest(Version),
    /// It has gained these namespaces, and its watch has come this far from a list that was sent then.
    FewGained(Vec<Name>, Version, Option<tokio::time::Instant>),
    /// Any other gain, or a watch that cannot be resumed.
    Other,
    /// The last one failed, perhaps on its selector, its version or its size.
    Retry,
}

pub struct Lister {
    pub core: Arc<Core>,
    pub feed: Arc<Feed>,
    pub ranges: RangeSet,
}

impl Lister {
    pub async fn list(&self, occasion: Occasion) -> Result<Listing, ApiError> {
        match occasion {
            Occasion::First => self.first().await,
            Occasion::Rest(position) => {
                self.defer(1).await;
                // The gaps that a head start leaves are too many for a selector.
                let wanted = self.core.held.borrow().wanted_by(&self.feed);
                self.whole(Subset::Hashes(&wanted), Age::AtLeast(position)).await
            }
            Occasion::FewGained(namespaces, position, sent) => {
                match list_singly(&self.core.api, &self.feed, namespaces, Age::Exactly(position)).await {
                    Some(snapshot) => Ok(Listing::Whole(Snapshot { sent, ..snapshot })),
                    None => self.whole(self.subset(), Age::Newest).await,
                }
            }
            Occasion::Other => self.whole(self.subset(), Age::Newest).await,
            Occasion::Retry => self.whole(Subset::All, Age::Newest).await,
        }
    }

    fn subset(&self) -> Subset<'_> {
        if self.feed.is_split_by_namespace() { Subset::Hashes(&self.ranges) } else { Subset::All }
    }

    async fn whole(&self, subset: Subset<'_>, age: Age) -> Result<Listing, ApiError> {
        take_snapshot(&self.core.api, &self.feed, subset, age, &self.ranges).await.map(Listing::Whole)
    }

    async fn first(&self) -> Result<Listing, ApiError> {
        let Self { core, feed, .. } = self;
        // What every worker keeps is not listed again before a namespace's writes, so it must not start out old.
        // The count is of the whole kind, since etcd must be read through to apply a field selector.
        let total = if feed.space().is_some() { core.api.count(feed.kind()).await? } else { 0 };
        if total <= SMALL {
            return self.whole(self.subset(), Age::Newest).await;
        }
        core.largest_kind.fetch_max(total, Ordering::Relaxed);
        tokio::time::sleep(NEXT_STEP).await;
        let serves_namespaces =
            |other: &Arc<Feed>| other.kind() == feed.kind() && other.is_split_by_namespace();
        if feed.space() == Some(Space::Cluster) && core.declared_feeds.iter().any(serves_namespaces) {
            self.defer(if self.owned().is_empty() { 2 } else { 1 }).await;
        } else if feed.is_split_by_namespace()
            && let Some(head_start) = self.head_start(total).await
        {
            return Ok(head_start);
        }
        self.whole(self.subset(), Age::Any).await
    }

    /// Lists the owned namespaces one by one, so that the fleet needs each object once before it can work, and not
    /// once for each worker. It cannot stand for the whole list, since objects can outlive their Namespace.
    async fn head_start(&self, total: usize) -> Option<Listing> {
        let (mut names, namespaces) = (Vec::<Name>::new(), Source::metadata_of(Kind::NAMESPACE).collection);
        self.core
            .api
            .list(namespaces, Subset::All, Age::Any, |header, _| names.push(header.name.clone()))
            .await
            .ok()?;
        let owns_any = |owned: RangeSet| names.iter().any(|name| owned.contains(hash_name(name)));
        if !owns_any(self.owned()) {
            self.defer(1).await;
        }
        let (each, owned) = (total / names.len().max(1), self.owned());
        names.retain(|name| owned.contains(hash_name(name)));
        // With half as much again, since the whole list must still follow.
        let weighted = names.len() * 3 / 2;
        if !is_worth_listing_singly(weighted, weighted * each, total) {
            return None;
        }
        let listed =
            names.iter().filter_map(|name| HashRange::new(hash_name(name), hash_name(name))).collect();
        Some(Listing::HeadStart(list_singly(&self.core.api, &self.feed, names, Age::Any).await?, listed))
    }

    fn owned(&self) -> RangeSet {
        self.core.held.borrow().owned_by(&self.feed)
    }

    /// Leaves the apiserver to more urgent lists, unless this one becomes urgent by a grant.
    async fn defer(&self, turns: u32) {
        let objects = u32::try_from(self.core.largest_kind.load(Ordering::Relaxed)).unwrap_or(u32::MAX);
        let (before, mut held) = (self.owned(), self.core.held.subscribe());
        let grant = held.wait_for(|held| !held.owned_by(&self.feed).without(&before).is_empty());
        let _ =
            tokio::time::timeout((DEFERRAL_PER_OBJECT * objects).min(LONGEST_DEFERRAL) * turns, grant).await;
    }
}
