//! The pods that wait for a node: who is next, and when a pod that failed is tried again.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use bulkhead_runtime::Name;
use jiff::{SignedDuration, Timestamp};

use crate::plugin::Plugins;
use crate::views::PodFacts;

/// A safety net, in case a change helps a pod without being known to.
const LONGEST_PARKING: SignedDuration = SignedDuration::from_mins(5);
/// Back-off protects the scheduler from pods that do not fit, so a few of them at a time may be let off.
const EARLY_PODS: usize = 16;
const EARLY_PERIOD: SignedDuration = SignedDuration::from_millis(100);

#[derive(Clone, Copy, Debug)]
pub struct Backoff {
    pub initial: SignedDuration,
    pub longest: SignedDuration,
}

/// By priority, and then by the time of the last attempt or else of creation.
type Rank = (Reverse<i32>, Timestamp, Name);

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Ready,
    /// It is being tried or bound.
    Out,
    /// These filters refused it, and nothing has happened since that could change their minds.
    Parked(Plugins),
    /// Something has, but its back-off still runs.
    Cooling,
    /// A write for it failed, and its back-off still runs.
    Resting,
}

struct Entry {
    pod: Arc<PodFacts>,
    place: Place,
    since: Timestamp,
    failures: u32,
    backoff_ends: Timestamp,
}

impl Entry {
    fn rank(&self) -> Rank {
        (Reverse(self.pod.priority), self.since, self.pod.key.clone())
    }

    fn timer(&self) -> Option<(Timestamp, Name)> {
        let due = match self.place {
            Place::Ready | Place::Out => return None,
            Place::Parked(_) => self.backoff_ends + LONGEST_PARKING,
            Place::Cooling | Place::Resting => self.backoff_ends,
        };
        Some((due, self.pod.key.clone()))
    }
}

pub struct Queue {
    backoff: Backoff,
    entries: HashMap<Name, Entry>,
    ready: BTreeSet<Rank>,
    cooling: BTreeSet<Rank>,
    parked: BTreeMap<Plugins, BTreeSet<Name>>,
    timers: BTreeSet<(Timestamp, Name)>,
    next_early: Timestamp,
}

impl Queue {
    pub fn new(backoff: Backoff) -> Self {
        let (entries, ready, cooling, parked, timers, next_early) = Default::default();
        Self { backoff, entries, ready, cooling, parked, timers, next_early }
    }

    pub fn get(&self, key: &str) -> Option<&Arc<PodFacts>> {
        self.entries.get(key).map(|entry| &entry.pod)
    }

    pub fn keys(&self) -> impl Iterator<Item = &Name> {
        self.entries.keys()
    }

    /// Adds a pod, or takes in a new version of one.
    pub fn put(&mut self, pod: &Arc<PodFacts>) {
        let entry = match self.take(&pod.key).filter(|old| old.pod.meta.uid == pod.meta.uid) {
            Some(old) => Entry { pod: pod.clone(), ..old },
            None => {
                let created = pod.meta.created;
                Entry {
                    pod: pod.clone(),
                    place: Place::Ready,
                    since: created,
                    failures: 0,
                    backoff_ends: created,
                }
            }
        };
        self.file(entry);
    }

    pub fn remove(&mut self, key: &str) {
        self.take(key);
    }

    /// The first ready pod whose key `may_go`.
    pub fn pop(&mut self, may_go: impl Fn(&str) -> bool) -> Option<Arc<PodFacts>> {
        let (.., key) = self.ready.iter().find(|(.., key)| may_go(key))?.clone();
        self.shift(&key, Place::Out);
        self.get(&key).cloned()
    }

    pub fn retry_now(&mut self, key: &str) {
        self.shift(key, Place::Ready);
    }

    /// Until a change could help against one of `causes`.
    pub fn park(&mut self, key: &str, causes: Plugins, now: Timestamp) {
        self.fail(key, Place::Parked(causes), now);
    }

    pub fn retry_later(&mut self, key: &str, now: Timestamp) {
        self.fail(key, Place::Resting, now);
    }

    /// Reacts to a change that may get pods past these filters.
    pub fn unpark(&mut self, helped: Plugins) {
        let groups: Vec<_> = self.parked.extract_if(.., |causes, _| causes.overlaps(helped)).collect();
        groups.iter().flat_map(|(_, keys)| keys).for_each(|key| self.shift(key, Place::Cooling));
    }

    /// Makes ready those whose time has come.
    pub fn tick(&mut self, now: Timestamp) {
        while let Some((_, key)) = self.timers.first().filter(|(due, _)| *due <= now).cloned() {
            self.retry_now(&key);
        }
        if self.next_early <= now && !self.cooling.is_empty() {
            self.next_early = now + EARLY_PERIOD;
            let early: Vec<_> = self.cooling.iter().take(EARLY_PODS).cloned().collect();
            early.iter().for_each(|(.., key)| self.retry_now(key));
        }
    }

    /// Under the names of kube-scheduler's queues.
    pub fn lengths(&self) -> [(&'static str, usize); 3] {
        let parked = self.parked.values().map(BTreeSet::len).sum();
        [("active", self.ready.len()), ("backoff", self.timers.len() - parked), ("unschedulable", parked)]
    }

    pub fn has_ready(&self) -> bool {
        !self.ready.is_empty()
    }

    pub fn next_tick(&self) -> Option<Timestamp> {
        let early = self.cooling.first().map(|_| self.next_early);
        self.timers.first().map(|(due, _)| *due).into_iter().chain(early).min()
    }

    fn fail(&mut self, key: &str, place: Place, now: Timestamp) {
        let Some(entry) = self.take(key) else { return };
        let Backoff { initial, longest } = self.backoff;
        let pause = initial.saturating_mul(1 << entry.failures.min(30)).min(longest);
        self.file(Entry {
            place,
            since: now,
            failures: entry.failures.saturating_add(1),
            backoff_ends: now + pause,
            ..entry
        });
    }

    fn shift(&mut self, key: &str, place: Place) {
        if let Some(entry) = self.take(key) {
            self.file(Entry { place, ..entry });
        }
    }

    fn take(&mut self, key: &str) -> Option<Entry> {
        let entry = self.entries.remove(key)?;
        match entry.place {
            Place::Ready => self.ready.remove(&entry.rank()),
            Place::Cooling => self.cooling.remove(&entry.rank()),
            Place::Parked(causes) => self.parked.get_mut(&causes).is_some_and(|keys| keys.remove(key)),
            Place::Out | Place::Resting => false,
        };
        if let Some(timer) = entry.timer() {
            self.timers.remove(&timer);
        }
        Some(entry)
    }

    fn file(&mut self, entry: Entry) {
        let key = entry.pod.key.clone();
        match entry.place {
            Place::Ready => self.ready.insert(entry.rank()),
            Place::Cooling => self.cooling.insert(entry.rank()),
            Place::Parked(causes) => self.parked.entry(causes).or_default().insert(key.clone()),
            Place::Out | Place::Resting => false,
        };
        self.timers.extend(entry.timer());
        self.entries.insert(key, entry);
    }
}
