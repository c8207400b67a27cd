//! What a reconcile can see: the cache, the time, and the answers to what it has asked.

use std::any::{Any, TypeId};
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use jiff::Timestamp;
use serde::de::DeserializeOwned;

use crate::api::{ApiError, Query};
use crate::cache::{Feed, FeedId, Stored, Table, Tables};
use crate::catalog::Catalog;
use crate::discovery::Discovered;
use crate::home::Home;
use crate::object::{IndexKey, Kind, Labels, Meta, MetaOnly, Name, Selector, Uid, View};
use crate::plan::{Halt, Memory};

/// All that a reconcile knows beside the cache.
#[derive(Default)]
pub(crate) struct Context {
    pub now: Timestamp,
    pub owned_since: Timestamp,
    pub late_writes_until: Option<Timestamp>,
    pub memory: Option<Memory>,
    pub answers: BTreeMap<Query, Result<Bytes, ApiError>>,
}

/// The object that a live read is about, so that the cache can learn from the answer.
#[derive(Clone)]
pub(crate) struct Subject {
    pub kind: Kind,
    pub namespace: Name,
    pub name: Name,
}

/// What a reconcile read and asked for.
#[derive(Default)]
pub(crate) struct Trail {
    pub read: BTreeMap<FeedId, Arc<Feed>>,
    pub wants_fresh: bool,
    pub asked: BTreeMap<Query, Option<Subject>>,
    pub undecodable: Option<String>,
}

/// One namespace, node or duty, with the cluster-scoped objects that every worker has.
///
/// The cache shows this worker's own writes at once, but may lag behind anyone else's. Before deleting or
/// adopting because of what it shows or lacks, check with [`World::live`]. Lists are sorted by name.
///
/// # Panics
///
/// If asked for a view that the controller has not declared.
pub struct World<'a> {
    pub(crate) home: Option<&'a Home>,
    pub(crate) local: &'a Tables,
    pub(crate) shared: &'a Tables,
    pub(crate) feeds: &'a [Arc<Feed>],
    pub(crate) discovered: &'a Discovered,
    pub(crate) context: &'a Context,
    pub(crate) trail: RefCell<Trail>,
}

impl<'a> World<'a> {
    pub fn now(&self) -> Timestamp {
        self.context.now
    }

    /// The namespace being worked on; empty for node and cluster controllers.
    pub fn namespace(&self) -> &'a str {
        self.home
            .filter(|home| home.space == bulkhead_shared::shard::Space::Namespace)
            .map_or("", |home| &home.name)
    }

    /// Since when this worker has owned the shard without a break. Nothing from before is remembered.
    pub fn owned_since(&self) -> Timestamp {
        self.context.owned_since
    }

    /// Set while a write of unknown outcome, ours or an earlier owner's, may still land.
    pub fn late_writes_until(&self) -> Option<Timestamp> {
        self.context.late_writes_until
    }

    /// What this key's last plan [remembered](crate::Plan::remember).
    pub fn memory<M: Any + Send + Sync>(&self) -> Option<Arc<M>> {
        self.context.memory.clone()?.downcast().ok()
    }

    pub fn get<T: View>(&self, name: &str) -> Option<&'a T> {
        self.views(self.table::<T>().get(name)).pop()
    }

    pub fn all<T: View>(&self) -> Vec<&'a T> {
        self.views(self.table::<T>().objects())
    }

    /// The objects that name `owner` in any owner reference.
    pub fn owned_by<T: View>(&self, owner: &Uid) -> Vec<&'a T> {
        self.indexed(IndexKey::owner(owner))
    }

    /// The objects whose [`View::index_keys`] hold `key`.
    pub fn indexed<T: View>(&self, key: IndexKey) -> Vec<&'a T> {
        self.views(self.table::<T>().indexed(key))
    }

    /// The objects that `selector` matches.
    pub fn selected<T: View>(&self, selector: &Selector) -> Vec<&'a T> {
        self.views(self.table::<T>().selected(selector, T::INDEX_LABELS))
    }

    /// The objects whose own [`View::selector`] matches `labels`.
    pub fn selecting<T: View>(&self, labels: &Labels) -> Vec<&'a T> {
        self.views(self.table::<T>().selecting(labels))
    }

    /// The object as it is now, read from the apiserver once per pass. Its view need not be declared.
    pub fn live<T: View>(&self, name: &str) -> Result<Option<T>, Halt> {
        self.live_in(self.namespace(), name)
    }

    pub fn live_in<T: View>(&self, namespace: &str, name: &str) -> Result<Option<T>, Halt> {
        self.live_object(Query::object(T::KIND, namespace, name), T::KIND, namespace, name)
    }

    /// Like [`World::live`], for any kind. Annotations are included.
    pub fn live_metadata(&self, kind: Kind, namespace: &str, name: &str) -> Result<Option<Meta>, Halt> {
        let object = self.live_object(Query::metadata(kind, namespace, name), kind, namespace, name)?;
        Ok(object.map(|object: MetaOnly| object.meta))
    }

    /// The apiserver's answer to any query, fetched once per pass. To have several fetched at once, ask for all
    /// of them before the first `?`. Waiting for these holds up no other key.
    pub fn ask<T: DeserializeOwned>(&self, query: Query) -> Result<Result<T, ApiError>, Halt> {
        self.answer(query, None)
    }

    /// Has the plan carried out only if every table that the reconcile read in this namespace, node or duty was
    /// listed anew during this pass. For acting on the absence of objects whose names are not known.
    pub fn insist_on_fresh_lists(&self) {
        self.trail.borrow_mut().wants_fresh = true;
    }

    /// The kinds that are served, a few seconds old at worst. Empty unless the controller uses discovery.
    pub fn catalog(&self) -> &'a Catalog {
        static NONE: Catalog = Catalog { resources: Vec::new(), unavailable: Vec::new() };
        self.discovered.catalog.as_ref().unwrap_or(&NONE)
    }

    pub fn live_catalog(&self) -> Result<Catalog, Halt> {
        let [legacy, groups] = Catalog::queries().map(|query| self.ask(query));
        Ok(Catalog::new([legacy??, groups??]))
    }

    /// The cached metadata of a kind in the [catalog](World::catalog), for a controller that watches every kind.
    /// `None` if the kind is not listed yet, cannot be, or is namespaced while this world is not.
    pub fn metadata(&self, kind: Kind) -> Option<Metadata<'a>> {
        let feed = self.discovered.feeds.get(&kind)?;
        let in_reach = feed.space().is_none_or(|space| self.home.is_some_and(|home| home.space == space));
        (in_reach && feed.is_synced(self.home)).then(|| Metadata(self.table_of(feed)))
    }

    /// Whether [`World::metadata`] has the kind, or is meant to once it is listed.
    pub fn is_watched(&self, kind: Kind) -> bool {
        self.discovered.feeds.contains_key(&kind)
    }

    fn live_object<T: DeserializeOwned>(
        &self,
        query: Query,
        kind: Kind,
        namespace: &str,
        name: &str,
    ) -> Result<Option<T>, Halt> {
        // No object has such a name, and the path would mean something else.
        if matches!(name, "" | "." | "..") {
            return Ok(None);
        }
        let namespace = if kind.namespaced { namespace } else { "" };
        match self.answer(query, Some(Subject { kind, namespace: namespace.into(), name: name.into() }))? {
            Err(error) if error.is_not_found() => Ok(None),
            answer => Ok(Some(answer?)),
        }
    }

    fn answer<T: DeserializeOwned>(
        &self,
        query: Query,
        subject: Option<Subject>,
    ) -> Result<Result<T, ApiError>, Halt> {
        let Some(answer) = self.context.answers.get(&query) else {
            self.trail.borrow_mut().asked.insert(query, subject);
            return Err(Halt::Asked);
        };
        Ok(answer.clone().and_then(|json| serde_json::from_slice(&json).map_err(ApiError::unreadable)))
    }

    fn table<T: View>(&self) -> &'a Table {
        match self.feeds.iter().find(|feed| feed.source.view == TypeId::of::<T>()) {
            Some(feed) => self.table_of(feed),
            None => panic!("the controller reads {} without declaring it", std::any::type_name::<T>()),
        }
    }

    fn table_of(&self, feed: &Arc<Feed>) -> &'a Table {
        static EMPTY: LazyLock<Table> = LazyLock::new(Table::default);
        self.trail.borrow_mut().read.entry(feed.id).or_insert_with(|| feed.clone());
        let tables = if feed.space().is_some() { self.local } else { self.shared };
        tables.get(&feed.id).unwrap_or(&EMPTY)
    }

    fn views<T: View>(&self, objects: impl IntoIterator<Item = &'a Stored>) -> Vec<&'a T> {
        let view = |object: &'a Stored| {
            object.view().or_else(|| {
                self.trail.borrow_mut().undecodable =
                    Some(format!("{} {}", T::KIND.name, object.metadata().name));
                None
            })
        };
        objects.into_iter().filter_map(view).collect()
    }
}

/// The objects of one discovered kind, without their annotations.
#[derive(Clone, Copy)]
pub struct Metadata<'a>(&'a Table);

impl<'a> Metadata<'a> {
    pub fn get(self, name: &str) -> Option<&'a Meta> {
        self.0.get(name).map(|object| object.metadata())
    }

    pub fn all(self) -> impl ExactSizeIterator<Item = &'a Meta> {
        self.0.objects().map(|object| object.metadata())
    }

    pub fn owned_by(self, owner: &Uid) -> impl Iterator<Item = &'a Meta> + use<'a> {
        self.0.indexed(IndexKey::owner(owner)).map(|object| object.metadata())
    }
}
