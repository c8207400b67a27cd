//! The cache's state: one partition per held namespace, node and duty, and one that every worker has.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use bulkhead_feeds::{Detail, Encoded, Glance, Header, History, Kind, Name, Version};
use bulkhead_model::features::Features;
use bulkhead_model::ranges::RangeSet;
use bulkhead_model::shard::{HashRange, Space};
use jiff::Timestamp;
use parking_lot::RwLock;
use tokio::sync::{Notify, watch};
use tokio::time::Instant;

use super::departures::Departures;
use super::discovered::Discovered;
use super::held::HeldRanges;
use super::partition::{Partition, Tables};
use super::source::{Source, uid_of};
use super::table::{Delta, Listed, Stored, Table};
use super::view::{CachedView, Views};
use crate::catalog::Catalog;
use crate::home::Home;
use crate::object::Uid;

/// Is told what happens to the cache, at once and while none of its locks is held.
pub trait Listener: Send + Sync {
    /// Only of homes that are synced.
    fn changed(&self, cache: &Cache, change: Changed);

    /// These homes are newly synced, and no change to them has been told.
    fn filled(&self, _cache: &Cache, _view: &CachedView, _ranges: &RangeSet) {}

    fn catalog_changed(&self, _cache: &Cache) {}
}

pub struct Changed {
    pub view: Arc<CachedView>,
    pub partition: Arc<Partition>,
    pub delta: Delta,
}

pub(super) enum News {
    Present(Stored),
    Gone(Uid),
}

pub struct Cache {
    pub shared: Arc<Partition>,
    pub departures: Departures,
    pub features: RwLock<Features>,
    partitions: RwLock<BTreeMap<Home, Arc<Partition>>>,
    declared: Vec<Arc<CachedView>>,
    views: RwLock<HashMap<Kind, Vec<Arc<CachedView>>>>,
    discovered: RwLock<Arc<Discovered>>,
    history: Arc<History>,
    held: watch::Sender<HeldRanges>,
    warmth: watch::Sender<()>,
    api_changed: Notify,
    listener: Arc<dyn Listener>,
}

impl Cache {
    pub fn new(Views { history, declared }: Views, listener: Arc<dyn Listener>) -> Self {
        let mut views: HashMap<_, Vec<_>> = HashMap::new();
        declared.iter().for_each(|view| views.entry(view.kind()).or_default().push(view.clone()));
        Self {
            shared: Partition::new(None).into(),
            departures: Departures::default(),
            features: RwLock::default(),
            partitions: RwLock::default(),
            declared,
            views: views.into(),
            discovered: RwLock::default(),
            history,
            held: watch::Sender::default(),
            warmth: watch::Sender::default(),
            api_changed: Notify::new(),
            listener,
        }
    }

    pub fn declared_views(&self) -> &[Arc<CachedView>] {
        &self.declared
    }

    pub fn views_of(&self, kind: Kind) -> Vec<Arc<CachedView>> {
        self.views.read().get(&kind).cloned().unwrap_or_default()
    }

    /// One that has all of the kind's objects, each in its usual home.
    pub fn whole_view(&self, kind: Kind) -> Option<Arc<CachedView>> {
        self.views_of(kind).into_iter().find(|view| view.source.is_whole())
    }

    pub fn add_metadata_view(&self, kind: Kind) -> Arc<CachedView> {
        let view = CachedView::new(Source::metadata_of(kind), false, self.history.clone());
        self.views.write().entry(kind).or_default().push_mut(view).clone()
    }

    pub fn remove_view(&self, view: &CachedView) {
        self.views.write().retain(|_, views| {
            views.retain(|other| other.id != view.id);
            !views.is_empty()
        });
        self.narrow(view, &RangeSet::default());
    }

    pub fn discovered(&self) -> Arc<Discovered> {
        self.discovered.read().clone()
    }

    pub fn publish(&self, discovered: Discovered) {
        *self.discovered.write() = discovered.into();
        self.listener.catalog_changed(self);
    }

    /// What is [withdrawn](Discovered::withdrawn) once `catalog` has replaced the present one.
    pub fn withdrawn_under(&self, catalog: &Catalog) -> BTreeMap<Kind, BTreeSet<Uid>> {
        let before = self.discovered();
        let mut withdrawn = before.withdrawn.clone();
        withdrawn.retain(|kind, _| !catalog.serves(*kind));
        for (kind, view) in before.views.iter().filter(|(kind, _)| !catalog.serves(**kind)) {
            for partition in self.partitions_of(view, &RangeSet::everything()) {
                let tables = partition.tables.read();
                let objects = tables.get(&view.id).into_iter().flat_map(|table| table.objects());
                for owner in objects.flat_map(|object| &object.metadata().owners) {
                    withdrawn.entry(*kind).or_default().insert(owner.uid.clone());
                }
            }
        }
        withdrawn
    }

    /// Waits for a change to an object that adds kinds to the API.
    pub(super) async fn api_changed(&self) {
        self.api_changed.notified().await;
    }

    pub fn hold(&self, mut held: HeldRanges) {
        self.change_held(|before| {
            held.kept.clone_from(&before.kept);
            std::mem::replace(before, held) != *before
        });
    }

    /// While this is on, what was held at its start stays cached.
    pub fn keep_what_is_held(&self, keeps: bool) {
        self.change_held(|held| held.keep(keeps));
    }

    fn change_held(&self, change: impl FnOnce(&mut HeldRanges) -> bool) {
        if self.held.send_if_modified(change) {
            self.announce_warmth();
        }
    }

    pub fn held(&self) -> watch::Receiver<HeldRanges> {
        self.held.subscribe()
    }

    /// Whether something is wanted of the view, and it has nothing yet.
    pub fn awaits_first_list(&self, view: &CachedView) -> bool {
        view.synced().is_empty() && !self.held.borrow().wanted_by(view).is_empty()
    }

    /// Changes whenever what is held or synced does, and when a view has trouble.
    pub fn warmth(&self) -> watch::Receiver<()> {
        self.warmth.subscribe()
    }

    pub(super) fn announce_warmth(&self) {
        self.warmth.send_replace(());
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

    fn partitions_of(&self, view: &CachedView, ranges: &RangeSet) -> Vec<Arc<Partition>> {
        match view.space().filter(|_| view.is_divided()) {
            Some(space) => ranges.iter().flat_map(|range| self.partitions(space, range)).collect(),
            None if ranges.is_empty() => Vec::new(),
            None => vec![self.partition(view.home_of("", "").as_ref())],
        }
    }

    pub fn object_count(&self) -> usize {
        let partitions: Vec<_> = self.partitions.read().values().cloned().collect();
        partitions.iter().chain([&self.shared]).map(|partition| partition.object_count()).sum()
    }

    /// Whether a reply has brought this version before the feed, which then need not be decoded.
    pub(super) fn has_already(&self, view: &CachedView, partition: &Partition, header: &Header) -> bool {
        let (tables, key) = (partition.tables.read(), view.key_of(&header.namespace, &header.name));
        let cached = tables.get(&view.id).and_then(|table| table.get(&key));
        cached.is_some_and(|cached| cached.metadata().version >= header.version)
    }

    /// Takes in the feed's next event.
    pub(super) fn observe(
        &self,
        view: &Arc<CachedView>,
        partition: Arc<Partition>,
        header: &Header,
        news: News,
    ) {
        let key = view.key_of(&header.namespace, &header.name);
        let mut tables = partition.tables.write();
        let table = tables.entry(view.id).or_default();
        let delta = match news {
            News::Present(object) => table.observe(&key, object),
            News::Gone(uid) => table.observe_deletion(&key, &uid, header.version),
        };
        // Under the lock, so that a reply older than this event finds either the event or the position.
        view.advance(header.version);
        drop(tables);
        self.tell(view, &partition, delta);
    }

    /// Takes in a snapshot of the homes in `ranges`.
    pub(super) fn merge(
        &self,
        view: &Arc<CachedView>,
        ranges: &RangeSet,
        mut homes: HashMap<Option<Home>, Listed>,
        version: Version,
        sent: Option<Instant>,
    ) {
        // An empty table spares a list before the first write. For a thousand discovered kinds that costs too much.
        let needs_table =
            |partition: &Arc<Partition>| view.is_declared || partition.tables.read().contains_key(&view.id);
        for partition in self.partitions_of(view, ranges).into_iter().filter(needs_table) {
            homes.entry(partition.home.clone()).or_default();
        }
        for (home, listed) in homes {
            let partition = self.partition(home.as_ref());
            // Nothing else edits such a table, so it is filled without the lock, which for Nodes every pass needs.
            if !view.is_synced(home.as_ref()) && !partition.tables.read().contains_key(&view.id) {
                let mut table = Box::<Table>::default();
                table.merge_list(listed, version, sent);
                partition.tables.write().insert(view.id, table);
                continue;
            }
            let deltas =
                partition.tables.write().entry(view.id).or_default().merge_list(listed, version, sent);
            self.tell(view, &partition, deltas);
        }
    }

    pub(super) fn mark_synced(&self, view: &CachedView, ranges: &RangeSet) {
        let gained = ranges.without(&view.synced());
        view.change_synced(|synced| synced.union(ranges));
        view.set_unserved(false);
        self.listener.filled(self, view, &gained);
        self.announce_warmth();
    }

    pub(super) fn mark_unserved(&self, view: &CachedView) {
        if !view.set_unserved(true) {
            self.listener.filled(self, view, &RangeSet::everything());
        }
    }

    /// Takes in a list of one partition, while the feed runs.
    pub(super) fn confirm(
        &self,
        view: &Arc<CachedView>,
        partition: &Arc<Partition>,
        listed: Listed,
        version: Version,
        sent: Instant,
    ) {
        let mut tables = partition.tables.write();
        if !view.is_synced(partition.home.as_ref()) {
            return;
        }
        let table = tables.entry(view.id).or_default();
        if version < view.position() {
            return table.mark_listed(Some(sent));
        }
        let deltas = table.merge_list(listed, version, Some(sent));
        drop(tables);
        self.tell(view, partition, deltas);
    }

    /// Drops the view's objects outside `kept`. They are not gone, so nobody is told.
    pub(super) fn narrow(&self, view: &CachedView, kept: &RangeSet) {
        // In this order: a reconcile that finds the view synced under a partition's lock finds its table too.
        view.change_synced(|synced| synced.intersection(kept));
        for partition in self.partitions_of(view, &RangeSet::everything().without(kept)) {
            partition.tables.write().remove(&view.id);
        }
        self.announce_warmth();
    }

    pub(super) fn reset(&self, view: &CachedView) {
        self.narrow(view, &RangeSet::default());
        // What was seen to go may be back, with its old UID.
        self.departures.clear();
        view.begin_era();
        self.announce_warmth();
    }

    /// Takes in an object that a single request returned. Other replies, such as a Scale, are ignored.
    pub fn absorb(&self, kind: Kind, glance: &Glance, json: &[u8]) {
        let header @ Header { namespace, name, version, .. } = &glance.metadata;
        let is_metadata = glance.kind == "PartialObjectMetadata";
        if is_metadata || glance.kind == kind.name {
            self.note_version(kind, *version);
        }
        self.edit(kind, namespace, name, |view, table, key| {
            let is_partial = is_metadata && view.source.collection.detail == Detail::Metadata;
            // Behind the feed's position, the object may have been deleted since, unless an older version is still here.
            let is_newer = table.get(key).is_some_and(|cached| cached.metadata().version < *version);
            if !(glance.kind == kind.name || is_partial) || (*version <= view.position() && !is_newer) {
                return None;
            }
            match view.source.decode(header, Encoded::Bare(json)) {
                Some(object) => table.observe(key, object),
                None if table.get(key).is_none() => None,
                None => table.bury(key, &uid_of(Encoded::Bare(json))),
            }
        });
    }

    /// An object of the kind has been seen at this version, so a feed of the whole kind must come that far.
    pub fn note_version(&self, kind: Kind, version: Version) {
        self.views.read().get(&kind).into_iter().flatten().for_each(|view| view.note_version(version));
    }

    pub fn bury(&self, kind: Kind, namespace: &str, name: &str, uid: &Uid) {
        self.edit(kind, namespace, name, |_, table, key| table.bury(key, uid));
    }

    /// Marks an object that a write of unknown outcome may have changed; without a name, all in the namespace.
    pub fn doubt(&self, kind: Kind, namespace: &str, name: &str) {
        self.edit(kind, namespace, name, |_, table, _| {
            table.doubt(namespace, name);
            None
        });
    }

    /// A read of the object that was sent at `sent` has been taken in.
    pub(super) fn settle(&self, kind: Kind, namespace: &str, name: &str, sent: Instant) {
        self.edit(kind, namespace, name, |_, table, _| {
            table.settle(namespace, name, sent);
            None
        });
    }

    /// The newest that any view knows of an object.
    pub fn newest(&self, kind: Kind, namespace: &str, name: &str) -> Option<Stored> {
        let cached = self.holders(kind, namespace, name).filter_map(|(view, partition)| {
            partition.tables.read().get(&view.id)?.get(&view.key_of(namespace, name)).cloned()
        });
        cached.max_by_key(|object| object.metadata().version)
    }

    /// Since when a namespace is being deleted, if it is and some view shows that.
    pub fn namespace_going_since(&self, namespace: &str) -> Option<Timestamp> {
        let view = self.declared.iter().find(|view| view.stands_for_homes())?;
        self.newest(view.kind(), "", namespace)?.metadata().deleted
    }

    /// Drops what deleted namespaces and nodes have left behind.
    pub fn sweep(&self) {
        self.departures.sweep();
        let positions: BTreeMap<_, _> =
            self.views.read().values().flatten().map(|view| (view.id, view.position())).collect();
        let is_spent = |tables: &Tables| {
            tables.iter().all(|(id, table)| positions.get(id).is_some_and(|at| table.is_spent(*at)))
        };
        self.partitions.write().retain(|_, partition| {
            Arc::get_mut(partition).is_none_or(|unused| !is_spent(unused.tables.get_mut()))
        });
    }

    fn holders(
        &self,
        kind: Kind,
        namespace: &str,
        name: &str,
    ) -> impl Iterator<Item = (Arc<CachedView>, Arc<Partition>)> {
        self.views_of(kind).into_iter().filter_map(move |view| {
            let home = view.home_of(namespace, name);
            view.is_synced(home.as_ref()).then(|| (view, self.partition(home.as_ref())))
        })
    }

    fn edit(
        &self,
        kind: Kind,
        namespace: &str,
        name: &str,
        edit: impl Fn(&CachedView, &mut Table, &str) -> Option<Delta>,
    ) {
        for (view, partition) in self.holders(kind, namespace, name) {
            let mut tables = partition.tables.write();
            // Again under the lock: the shard may have been dropped meanwhile.
            if view.is_synced(partition.home.as_ref()) {
                let delta = edit(&view, tables.entry(view.id).or_default(), &view.key_of(namespace, name));
                drop(tables);
                self.tell(&view, &partition, delta);
            }
        }
    }

    fn tell(
        &self,
        view: &Arc<CachedView>,
        partition: &Arc<Partition>,
        deltas: impl IntoIterator<Item = Delta>,
    ) {
        if !view.is_synced(partition.home.as_ref()) {
            return;
        }
        for delta in deltas {
            if Catalog::is_extended_by(view.kind()) {
                self.api_changed.notify_one();
            }
            // An object can leave a narrowed view and still exist. Standbys take note too, ready for a move.
            if let Some(gone) = delta.old.as_ref().map(|old| old.metadata())
                && delta.new.as_ref().is_none_or(|new| new.metadata().uid != gone.uid)
                && view.source.is_whole()
            {
                self.departures.note(view.kind(), gone);
            }
            self.listener.changed(self, Changed { view: view.clone(), partition: partition.clone(), delta });
        }
    }
}
