//! The objects of one view in one partition, and the rules that keep them from going back in time.
//!
//! Three sources feed a table, each at its own pace: the watch, replies to single requests, and lists. The
//! higher version wins. What is gone has no version to compare, which is what tombstones and the floor are for.

use std::collections::{BTreeMap, HashMap};
use std::ops::Bound;
use std::sync::Arc;

use bulkhead_feeds::{Name, Version};
use tokio::time::Instant;

use super::index::{Index, Key};
use crate::object::{IndexKey, Labels, Object, Selector, Uid};

pub type Stored = Arc<dyn Object>;

pub type Listed = BTreeMap<Key, Stored>;

pub struct Delta {
    pub old: Option<Stored>,
    pub new: Option<Stored>,
}

/// An object that we know to be gone, although the watch has not said so yet.
struct Tombstone {
    uid: Uid,
    last_seen: Version,
    buried: Instant,
}

/// More objects in doubt are cheaper to list than to read one by one.
const MOST_READ_SINGLY: usize = 16;

#[derive(Default)]
pub struct Table {
    objects: BTreeMap<Key, Stored>,
    index: Index,
    tombstones: HashMap<Key, Tombstone>,
    /// The version of the last list. Everything up to it is already reflected here.
    floor: Version,
    /// When the last list was sent.
    listed: Option<Instant>,
    /// By namespace and name, when a write ended without a known outcome, unless the object was read since.
    doubted: BTreeMap<(Name, Name), Instant>,
}

impl Table {
    pub fn get(&self, key: &str) -> Option<&Stored> {
        self.objects.get(key)
    }

    pub fn objects(&self) -> impl ExactSizeIterator<Item = &Stored> {
        self.objects.values()
    }

    pub fn entries_after<'a>(
        &'a self,
        key: Option<&str>,
    ) -> impl Iterator<Item = (&'a str, &'a Stored)> + use<'a> {
        let after = (key.map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded);
        self.objects.range::<str, _>(after).map(|(key, object)| (&**key, object))
    }

    pub fn indexed(&self, wanted: IndexKey) -> impl Iterator<Item = &Stored> {
        self.index.find(wanted).filter_map(|key| self.get(key))
    }

    pub fn selected(&self, selector: &Selector, labels_are_indexed: bool) -> Vec<&Stored> {
        let matches = |object: &&Stored| selector.matches(&object.metadata().labels);
        match self.index.with_rarest_of(&selector.match_labels).filter(|_| labels_are_indexed) {
            Some(candidates) => candidates.filter_map(|key| self.get(key)).filter(matches).collect(),
            None => self.objects().filter(matches).collect(),
        }
    }

    pub fn selecting(&self, labels: &Labels) -> Vec<&Stored> {
        let mut keys: Vec<_> = self.index.selecting(labels).collect();
        keys.sort();
        let selects =
            |object: &&Stored| object.label_selector().is_some_and(|selector| selector.matches(labels));
        keys.into_iter().filter_map(|key| self.get(key)).filter(selects).collect()
    }

    pub fn unreadable(&self) -> impl Iterator<Item = &Stored> {
        self.indexed(IndexKey::unreadable())
    }

    /// Whether the table was listed after `since`, and each object read after its last write of unknown outcome.
    pub fn is_confirmed(&self, since: Instant) -> bool {
        self.listed >= Some(since) && self.doubted.is_empty()
    }

    /// The objects whose reading would confirm the table. `None` if that takes a list.
    pub fn few_doubts(&self, since: Instant) -> Option<Vec<(Name, Name)>> {
        let are_few =
            self.doubted.len() <= MOST_READ_SINGLY && self.doubted.keys().all(|(_, name)| !name.is_empty());
        (self.listed >= Some(since) && are_few).then(|| self.doubted.keys().cloned().collect())
    }

    pub fn doubt(&mut self, namespace: &str, name: &str) {
        // From here on only a list will do, so one entry without a name can stand for any number.
        let object = if self.doubted.len() > MOST_READ_SINGLY { ("", "") } else { (namespace, name) };
        self.doubted.insert((object.0.into(), object.1.into()), Instant::now());
    }

    pub fn settle(&mut self, namespace: &str, name: &str, sent: Instant) {
        self.doubted
            .retain(|object, doubted| *doubted >= sent || (&*object.0, &*object.1) != (namespace, name));
    }

    /// Whether dropping the table would lose nothing, given how far its watch has come.
    pub fn is_spent(&self, position: Version) -> bool {
        self.objects.is_empty() && self.tombstones.is_empty() && self.floor <= position
    }

    /// Takes in one version of an object, unless something newer is known.
    pub fn observe(&mut self, key: &str, object: Stored) -> Option<Delta> {
        let meta = object.metadata();
        let outdated = meta.version <= self.floor
            || self.get(key).is_some_and(|cached| cached.metadata().version >= meta.version)
            || self
                .tombstones
                .get(key)
                .is_some_and(|gone| gone.uid == meta.uid || gone.last_seen >= meta.version);
        (!outdated).then(|| self.set(key, Some(object)))
    }

    /// The watch says that an object left the view at `version`.
    pub fn observe_deletion(&mut self, key: &str, uid: &Uid, version: Version) -> Option<Delta> {
        if self.tombstones.get(key).is_some_and(|gone| gone.uid == *uid) {
            self.tombstones.remove(key);
        }
        let applies = version > self.floor && self.get(key)?.metadata().version <= version;
        applies.then(|| self.set(key, None))
    }

    /// A reply says that the object with this UID is gone.
    pub fn bury(&mut self, key: &str, uid: &Uid) -> Option<Delta> {
        let last_seen =
            self.get(key).map(|cached| cached.metadata()).filter(|meta| meta.uid == *uid)?.version;
        self.tombstones.insert(key.into(), Tombstone { uid: uid.clone(), last_seen, buried: Instant::now() });
        Some(self.set(key, None))
    }

    /// Takes in a complete list at `version`, which shows every write that had finished at `sent`.
    pub fn merge_list(&mut self, listed: Listed, version: Version, sent: Option<Instant>) -> Vec<Delta> {
        self.mark_listed(sent);
        if version < self.floor {
            return Vec::new();
        }
        self.tombstones.retain(|key, gone| {
            let is_listed = listed.get(key).is_some_and(|object| object.metadata().uid == gone.uid);
            // Present in a list that was sent after the burial: the reply was misread. Absent from a list
            // that could have shown it: the floor takes over.
            if is_listed { Some(gone.buried) >= sent } else { gone.last_seen > version }
        });
        // The list has the last word on all up to its version. It can show an older object only after a restore.
        let is_overruled = |key: &Key, cached: Version| {
            cached <= version && listed.get(key).is_none_or(|listed| listed.metadata().version < cached)
        };
        let overruled: Vec<Key> = (self.objects.iter())
            .filter(|(key, cached)| is_overruled(key, cached.metadata().version))
            .map(|(key, _)| key.clone())
            .collect();
        let mut deltas: Vec<Delta> =
            overruled.iter().map(|key| self.set(key, listed.get(key).cloned())).collect();
        // Listed objects are mostly older than the floor, and are not to be refused for that.
        self.floor = Version::default();
        deltas.extend(listed.into_iter().filter_map(|(key, object)| self.observe(&key, object)));
        self.floor = version;
        deltas
    }

    pub fn mark_listed(&mut self, sent: Option<Instant>) {
        self.listed = self.listed.max(sent);
        self.doubted.retain(|_, doubted| Some(*doubted) >= sent);
    }

    fn set(&mut self, key: &str, new: Option<Stored>) -> Delta {
        let key = self.objects.get_key_value(key).map_or_else(|| key.into(), |(key, _)| key.clone());
        let old = match &new {
            Some(object) => self.objects.insert(key.clone(), object.clone()),
            None => self.objects.remove(&key),
        };
        self.index.replace(&key, old.as_deref(), new.as_deref());
        Delta { old, new }
    }
}
