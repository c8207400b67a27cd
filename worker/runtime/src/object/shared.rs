//! Lists that sibling objects have in common, such as the labels and the containers of one ReplicaSet's pods.

use std::any::Any;
use std::fmt;
use std::hash::{BuildHasher, Hash};
use std::ops::Deref;
use std::sync::Arc;

use foldhash::quality::FixedState;
use parking_lot::Mutex;
use serde::{Deserialize, Deserializer};

/// Lately decoded lists, by hash. Siblings arrive close together, and a bounded table needs no clean-up. Being
/// pushed out of it costs a copy and nothing else.
static RECENT: [Mutex<Option<Box<dyn Any + Send>>>; 4096] = [const { Mutex::new(None) }; _];

/// An immutable list. Decoding one that equals a recent one gives the same allocation.
#[derive(PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Shared<T>(Option<Arc<[T]>>);

impl<T: Hash + Eq + Send + Sync + 'static> Shared<T> {
    pub fn intern(items: Vec<T>) -> Self {
        if items.is_empty() {
            return Self::default();
        }
        let mut slot = RECENT[FixedState::default().hash_one(&items) as usize % RECENT.len()].lock();
        let known = slot.as_ref().and_then(|known| known.downcast_ref::<Self>());
        known.filter(|known| ***known == *items).cloned().unwrap_or_else(|| {
            let list = Self::from(items);
            *slot = Some(Box::new(list.clone()));
            list
        })
    }
}

impl<T> From<Vec<T>> for Shared<T> {
    fn from(items: Vec<T>) -> Self {
        Self((!items.is_empty()).then(|| items.into()))
    }
}

impl<T> Default for Shared<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<T> Clone for Shared<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Deref for Shared<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        self.0.as_deref().unwrap_or_default()
    }
}

impl<'a, T> IntoIterator for &'a Shared<T> {
    type Item = &'a T;
    type IntoIter = std::slice::Iter<'a, T>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl<T: fmt::Debug> fmt::Debug for Shared<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.deref().fmt(f)
    }
}

impl<'de, T: Deserialize<'de> + Hash + Eq + Send + Sync + 'static> Deserialize<'de> for Shared<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        super::lenient::null_as_default(deserializer).map(Self::intern)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decode(json: &str) -> Shared<u32> {
        serde_json::from_str(json).unwrap()
    }

    #[test]
    fn equal_lists_share_their_memory() {
        // Of many pairs, since another test's list may take the slot between the two halves of one.
        let is_shared = |_: &u32| std::ptr::eq(&*decode("[7, 8]"), &*decode("[7,8]"));
        assert!((0..100).filter(is_shared).count() > 50);
    }

    #[test]
    fn lists_that_meet_in_a_slot_keep_their_own_contents() {
        for number in 0..3 * RECENT.len() as u32 {
            assert_eq!(*decode(&format!("[{number}]")), [number]);
        }
        assert!(decode("null").is_empty());
    }
}
