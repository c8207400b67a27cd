//! The objects that were lately seen to go. Unlike absence from the cache, that proves something.

use std::collections::{HashSet, VecDeque};

use bulkhead_feeds::Kind;
use parking_lot::Mutex;

use crate::object::{IndexKey, Meta, OwnerRef, Uid};

/// How many sweeps a departure is remembered for.
const GENERATIONS: usize = 12;

#[derive(Default)]
pub struct Departures(Mutex<(HashSet<IndexKey>, VecDeque<HashSet<IndexKey>>)>);

impl Departures {
    pub fn note(&self, kind: Kind, object: &Meta) {
        self.0.lock().0.insert(key_of(kind.group, kind.name, &object.name, &object.uid));
    }

    pub fn include(&self, owner: &OwnerRef) -> bool {
        let key = key_of(owner.group(), &owner.kind, &owner.name, &owner.uid);
        let (latest, earlier) = &*self.0.lock();
        latest.contains(&key) || earlier.iter().any(|generation| generation.contains(&key))
    }

    pub fn clear(&self) {
        *self.0.lock() = Default::default();
    }

    pub fn sweep(&self) {
        let (latest, earlier) = &mut *self.0.lock();
        earlier.push_front(std::mem::take(latest));
        earlier.truncate(GENERATIONS);
    }
}

fn key_of(group: &str, kind: &str, name: &str, uid: &Uid) -> IndexKey {
    IndexKey::of((group, kind, name, uid))
}
