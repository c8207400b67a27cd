//! The cache: one partition per held namespace, node and duty, and one that every worker has.
//!
//! Methods return what they changed, so that the caller can wake controllers once no lock is held.

pub mod bench;
mod departures;
mod feed;
mod index;
mod partition;
mod population;
mod snapshot;
mod table;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;

use bulkhead_model::ranges::RangeSet;
use bulkhead_model::shard::{HashRange, Space};
use jiff::Timestamp;
use parking_lot::RwLock;
use tokio::time::Instant;

use crate::api::Detail;
use crate::api::wire::{Encoded, Glance, Header};
use crate::home::Home;
use crate::object::{Kind, Name, Uid};
pub use departures::Departures;
pub use feed::{Feed, FeedId, Source, hash_of};
pub use partition::{Partition, Tables};
pub use population::{Census, Population, is_worth_listing_singly};
pub use snapshot::{Snapshot, list_singly, take_snapshot};
pub use table::{Delta, Listed, Stored, Table};

pub struct Changed {
    pub feed: Arc<Feed>,
    pub partition: Arc<Partition>,
    pub delta: Delta,
}

/// A watch event, decoded.
pub struct Observation {
    pub home: Option<Home>,
    pub header: Header,
    pub news: News,
}

pub enum News {
    Present(Stored),
    Gone(Uid),
}

pub struct Cache {
    pub shared: Arc<Partition>,
    pub departures: Departures,
    partitions: RwLock<BTreeMap<Home, Arc<Partition>>>,
    feeds: RwLock<Vec<Arc<Feed>>>,
}

impl Default for Cache {
    fn default() -> Self {
        Self {
            shared: Partition::new(None).into(),
            departures: Departures::default(),
            partitions: RwLock::default(),
            feeds: RwLock::default(),
        }
    }
}

impl Cache {
    /// The feed for a source, which is added unless another controller has asked for it already.
    pub fn feed(&self, source: Source) -> Arc<Feed> {
        let mut feeds = self.feeds.write();
        let same =
            |feed: &&Arc<Feed>| feed.source.view == source.view && feed.kind() == source.collection.kind;
        feeds.iter().find(same).cloned().unwrap_or_else(|| {
            let feed = Feed::new(source);
            feeds.push(feed.clone());
            feed
        })
    }

    pub fn feeds(&self) -> Vec<Arc<Feed>> {
        self.feeds.read().clone()
    }

    pub fn remove_feed(&self, feed: &Feed) {
        self.feeds.write().retain(|other| other.id != feed.id);
        self.narrow(feed, &RangeSet::default());
    }

    pub fn partition(&self, home: Option<&Home>) -> Arc<Partition> {
        let Some(home) = home else { return self.shared.clone() };
        if let Some(partition) = self.partitions.read().get(home) {
            return partition.clone();
        }
        let mut partitions = self.partitions.write();
        partitions.entry(home.clone()).or_insert_with(|| Partition::new(Some(home.clone())).into()).clone()
    }

    /// By rising hash.
    pub fn partitions(&self, space: Space, range: HashRange) -> Vec<Arc<Partition>> {
        let first = Home { space, hash: range.first(), name: Name::default() };
        let partitions = self.partitions.read();
        let within = partitions
            .range(first..)
            .take_while(|(home, _)| home.space == space && range.contains(home.hash));
        within.map(|(_, partition)| partition.clone()).collect()
    }

    fn partitions_of(&self, feed: &Feed, ranges: &RangeSet) -> Vec<Arc<Partition>> {
        match feed.space() {
            Some(space) => ranges.iter().flat_map(|range| self.partitions(space, range)).collect(),
            None if ranges.is_empty() => Vec::new(),
            None => vec![self.shared.clone()],
        }
    }

    /// Whether a reply has brought this version before the watch, which then need not decode it.
    pub fn has_already(&self, feed: &Feed, home: Option<&Home>, header: &Header) -> bool {
        let partition = self.partition(home);
        let (tables, key) = (partition.tables.read(), feed.key_of(&header.namespace, &header.name));
        let cached = tables.get(&feed.id).and_then(|table| table.get(&key));
        let is_known = cached.is_some_and(|cached| cached.metadata().version >= header.version);
        // It still counts as load, as it does for the standby.
        if is_known {
            partition.activity(1);
        }
        is_known
    }

    /// Takes in the watch's next event.
    pub fn observe(
        &self,
        feed: &Arc<Feed>,
        Observation { home, header, news }: Observation,
    ) -> Option<Changed> {
        let partition = self.partition(home.as_ref());
        partition.activity(1);
        let key = feed.key_of(&header.namespace, &header.name);
        let mut tables = partition.tables.write();
        let table = tables.entry(feed.id).or_default();
        let delta = match news {
            News::Present(object) => table.observe(&key, object),
            News::Gone(uid) => table.observe_deletion(&key, &uid, header.version),
        };
        // Under the lock, so that a reply older than this event finds either the event or the position.
        feed.advance(header.version.max(feed.position()));
        drop(tables);
        Some(Changed { feed: feed.clone(), partition, delta: delta? })
    }

    /// Takes in a cluster-wide list for the homes in `ranges`.
    pub fn merge_snapshot(
        &self,
        feed: &Arc<Feed>,
        ranges: &RangeSet,
        mut snapshot: Snapshot,
    ) -> Vec<Changed> {
        for partition in self.partitions_of(feed, ranges) {
            snapshot.homes.entry(partition.home.clone()).or_default();
        }
        let mut changes = Vec::new();
        for (home, listed) in snapshot.homes {
            let partition = self.partition(home.as_ref());
            let deltas = partition.tables.write().entry(feed.id).or_default().merge_list(
                listed,
                snapshot.version,
                snapshot.sent,
            );
            changes.extend(changed(feed, &partition, deltas));
        }
        changes
    }

    /// Takes in a list of one partition, while the watch runs.
    pub fn confirm(
        &self,
        feed: &Arc<Feed>,
        partition: &Arc<Partition>,
        mut snapshot: Snapshot,
    ) -> Vec<Changed> {
        let mut tables = partition.tables.write();
        if !feed.is_synced(partition.home.as_ref()) {
            return Vec::new();
        }
        let table = tables.entry(feed.id).or_default();
        if snapshot.version < feed.position() {
            table.mark_listed(snapshot.sent);
            return Vec::new();
        }
        let listed = snapshot.homes.remove(&partition.home).unwrap_or_default();
        changed(feed, partition, table.merge_list(listed, snapshot.version, snapshot.sent)).collect()
    }

    /// Drops the feed's objects outside `wanted`. They are not gone, so no controller is told.
    pub fn narrow(&self, feed: &Feed, wanted: &RangeSet) {
        // In this order: a reconcile that finds the feed synced under a partition's lock finds its table too.
        let synced = feed.synced.read().intersection(wanted);
        *feed.synced.write() = synced;
        for partition in self.partitions_of(feed, &RangeSet::everything().without(wanted)) {
            partition.tables.write().remove(&feed.id);
        }
    }

    /// Takes in an object that a single request returned. Other replies, such as a Scale, are ignored.
    pub fn absorb(&self, kind: Kind, glance: &Glance, json: &[u8]) -> Vec<Changed> {
        let Header { namespace, name, version, .. } = &glance.metadata;
        self.edit(kind, namespace, name, |feed, table, key| {
            let is_partial =
                glance.kind == "PartialObjectMetadata" && feed.source.collection.detail == Detail::Metadata;
            // Behind the watch's position, the object may have been deleted since, unless an older version is still here.
            let is_newer = table.get(key).is_some_and(|cached| cached.metadata().version < *version);
            if !(glance.kind == kind.name || is_partial) || (*version <= feed.position() && !is_newer) {
                return None;
            }
            match feed.decode(Encoded::Bare(json)) {
                Some(object) => table.observe(key, object),
                None if table.get(key).is_none() => None,
                None => table.bury(key, &Encoded::Bare(json).metadata().ok()?.uid),
            }
        })
    }

    pub fn bury(&self, kind: Kind, namespace: &str, name: &str, uid: &Uid) -> Vec<Changed> {
        self.edit(kind, namespace, name, |_, table, key| table.bury(key, uid))
    }

    /// Marks an object that a write of unknown outcome may have changed; without a name, all in the namespace.
    pub fn doubt(&self, kind: Kind, namespace: &str, name: &str) {
        self.edit(kind, namespace, name, |_, table, _| {
            table.doubt(namespace, name);
            None
        });
    }

    /// A read of the object that was sent at `sent` has been taken in.
    pub fn settle(&self, kind: Kind, namespace: &str, name: &str, sent: Instant) {
        self.edit(kind, namespace, name, |_, table, _| {
            table.settle(namespace, name, sent);
            None
        });
    }

    /// The newest that any feed knows of an object.
    pub fn newest(&self, kind: Kind, namespace: &str, name: &str) -> Option<Stored> {
        let cached = self.holders(kind, namespace, name).into_iter().filter_map(|(feed, partition)| {
            partition.tables.read().get(&feed.id)?.get(&feed.key_of(namespace, name)).cloned()
        });
        cached.max_by_key(|object| object.metadata().version)
    }

    /// Since when a namespace is being deleted, if it is.
    pub fn namespace_going_since(&self, namespace: &str) -> Option<Timestamp> {
        self.newest(Kind::NAMESPACE, "", namespace)?.metadata().deleted
    }

    /// Drops what deleted namespaces and nodes have left behind.
    pub fn sweep(&self) {
        self.departures.sweep();
        let positions: BTreeMap<_, _> = self.feeds().iter().map(|feed| (feed.id, feed.position())).collect();
        let is_spent =
            |(id, table): (&FeedId, &Table)| positions.get(id).is_some_and(|at| table.is_spent(*at));
        self.partitions.write().retain(|_, partition| {
            Arc::get_mut(partition).is_none_or(|unused| !unused.tables.get_mut().iter().all(is_spent))
        });
    }

    fn holders(&self, kind: Kind, namespace: &str, name: &str) -> Vec<(Arc<Feed>, Arc<Partition>)> {
        let feeds: Vec<_> = self.feeds.read().iter().filter(|feed| feed.kind() == kind).cloned().collect();
        let with_partition = |feed: Arc<Feed>| {
            let home = feed.home_of(namespace, name);
            feed.is_synced(home.as_ref()).then(|| (feed, self.partition(home.as_ref())))
        };
        feeds.into_iter().filter_map(with_partition).collect()
    }

    fn edit(
        &self,
        kind: Kind,
        namespace: &str,
        name: &str,
        edit: impl Fn(&Feed, &mut Table, &str) -> Option<Delta>,
    ) -> Vec<Changed> {
        let edit_one = |(feed, partition): (Arc<Feed>, Arc<Partition>)| {
            let mut tables = partition.tables.write();
            // Again under the lock: the shard may have been dropped meanwhile.
            let table =
                feed.is_synced(partition.home.as_ref()).then(|| tables.entry(feed.id).or_default())?;
            let delta = edit(&feed, table, &feed.key_of(namespace, name))?;
            drop(tables);
            Some(Changed { feed, partition, delta })
        };
        self.holders(kind, namespace, name).into_iter().filter_map(edit_one).collect()
    }
}

fn changed(
    feed: &Arc<Feed>,
    partition: &Arc<Partition>,
    deltas: Vec<Delta>,
) -> impl Iterator<Item = Changed> {
    deltas.into_iter().map(|delta| Changed { feed: feed.clone(), partition: partition.clone(), delta })
}
