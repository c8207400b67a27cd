//! The modelled cluster's objects, and every change that they have had.

use std::collections::{BTreeMap, HashMap};

use bulkhead_runtime::Name;
use serde_json::Value;
use tokio::sync::watch;

use super::stencil::Item;

/// Namespace and name.
pub type Key = (Name, Name);

/// So that every version has ten digits.
const FIRST_VERSION: u64 = 1_000_000_000;

pub const PODS: &str = "pods";
pub const NODES: &str = "nodes";
pub const LEASES: &str = "leases.coordination.k8s.io";

pub struct Store {
    pub version: u64,
    /// As kubectl names them.
    pub collections: HashMap<String, Collection>,
    /// By namespace and `generateName`, the pods that have been taken away and not replaced.
    pub vacancies: HashMap<Key, Vec<Value>>,
    /// By its token, each list's version and the pages that it has yet to send.
    pub lists: Vec<(u64, std::vec::IntoIter<Item>)>,
    /// How many there have been of each, such as `PATCH nodes/status`.
    pub requests: BTreeMap<String, usize>,
}

#[derive(Default)]
pub struct Collection {
    pub kind: String,
    pub objects: BTreeMap<Key, Item>,
    pub log: Vec<Event>,
    pub changes: watch::Sender<()>,
}

#[derive(Clone)]
pub struct Event {
    pub what: &'static str,
    pub key: Key,
    pub item: Item,
}

pub fn key_of(item: &Item) -> Key {
    let [namespace, name] = item.key();
    (namespace.into(), name.into())
}

impl Default for Store {
    fn default() -> Self {
        let (collections, vacancies, lists, requests) = Default::default();
        Self { version: FIRST_VERSION, collections, vacancies, lists, requests }
    }
}

impl Store {
    /// Adds objects that have been there since before any watch.
    pub fn fill(&mut self, resource: &str, kind: &str, items: impl Iterator<Item = Item>) {
        let collection = self.collections.entry(resource.into()).or_default();
        collection.kind = kind.into();
        for mut item in items {
            self.version += 1;
            item.version = self.version;
            collection.objects.insert(key_of(&item), item);
        }
    }

    pub fn vacant(&self) -> usize {
        self.vacancies.values().map(Vec::len).sum()
    }

    pub fn get(&self, resource: &str, key: &Key) -> Option<&Item> {
        self.collections.get(resource)?.objects.get(key)
    }

    /// An empty `namespace` stands for all.
    pub fn list<'a>(
        &'a self,
        resource: &str,
        namespace: &'a str,
    ) -> impl Iterator<Item = (&'a Key, &'a Item)> + use<'a> {
        let first = (Name::from(namespace), Name::default());
        let objects = self.collections.get(resource).map(|collection| collection.objects.range(first..));
        objects
            .into_iter()
            .flatten()
            .take_while(move |((its, _), _)| namespace.is_empty() || its == namespace)
    }

    pub fn put(&mut self, resource: &str, item: Item) -> Item {
        let key = key_of(&item);
        let what = if self.get(resource, &key).is_some() { "MODIFIED" } else { "ADDED" };
        self.record(resource, Event { what, key, item })
    }

    /// Gives an object a new version, as a heartbeat does.
    pub fn touch(&mut self, resource: &str, key: &Key) -> Option<Item> {
        let item = self.get(resource, key)?.clone();
        Some(self.record(resource, Event { what: "MODIFIED", key: key.clone(), item }))
    }

    pub fn remove(&mut self, resource: &str, key: &Key) -> Option<Item> {
        let item = self.get(resource, key)?.clone();
        Some(self.record(resource, Event { what: "DELETED", key: key.clone(), item }))
    }

    fn record(&mut self, resource: &str, mut event: Event) -> Item {
        self.version += 1;
        event.item.version = self.version;
        let (collection, item) = (self.collections.entry(resource.into()).or_default(), event.item.clone());
        match event.what {
            "DELETED" => collection.objects.remove(&event.key),
            _ => collection.objects.insert(event.key.clone(), item.clone()),
        };
        collection.log.push(event);
        collection.changes.send_replace(());
        item
    }
}
