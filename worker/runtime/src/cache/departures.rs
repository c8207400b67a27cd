//! The objects that were lately seen to go. Unlike absence from the cache, that proves something.

use std::collections::{HashSet, VecDeque};

use parking_lot::Mutex;

use crate::object::{IndexKey, Uid};

/// How many sweeps a departure is remembered for.
const GENERATIONS: usize = 12;

#[derive(Default)]
pub struct Departures(Mutex<(HashSet<IndexKey>, VecDeque<HashSet<IndexKey>>)>);

impl Departures {
    pub fn note(&self, uid: &Uid) {
        self.0.lock().0.insert(IndexKey::owner(uid));
    }

    pub fn include(&self, uid: &Uid) -> bool {
        let (key, (latest, earlier)) = (IndexKey::owner(uid), &*self.0.lock());
        latest.contains(&key) || earlier.iter().any(|generation| generation.contains(&key))
    }

    pub fn sweep(&self) {
        let (latest, earlier) = &mut *self.0.lock();
        earlier.push_front(std::mem::take(latest));
        earlier.truncate(GENERATIONS);
    }
}
