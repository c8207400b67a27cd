//! The small string maps that objects carry.

use std::fmt;

use bulkhead_feeds::Name;
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::shared::Shared;

/// The keys whose values tell siblings apart. They are kept by themselves, so that all the others can be shared.
const PERSONAL: [&str; 4] = [
    "kubernetes.io/hostname",
    "statefulset.kubernetes.io/pod-name",
    "apps.kubernetes.io/pod-index",
    "batch.kubernetes.io/job-completion-index",
];

type Pair = (Name, Name);

/// Labels or annotations: a sorted map, stored flat because there is one or two per cached object.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Labels {
    common: Shared<Pair>,
    personal: Shared<Pair>,
}

impl Labels {
    pub fn get(&self, key: &str) -> Option<&str> {
        [&self.common, &self.personal].into_iter().find_map(|pairs| {
            Some(pairs[pairs.binary_search_by(|(other, _)| other.as_str().cmp(key)).ok()?].1.as_str())
        })
    }

    pub fn has(&self, key: &str) -> bool {
        self.get(key).is_some()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.pairs().map(|(key, value)| (key.as_str(), value.as_str()))
    }

    pub fn is_empty(&self) -> bool {
        self.common.is_empty() && self.personal.is_empty()
    }

    pub fn insert(&mut self, key: &str, value: impl Into<Name>) {
        *self = self.pairs().cloned().chain([(key.into(), value.into())]).collect();
    }

    pub fn remove(&mut self, key: &str) {
        if self.has(key) {
            self.retain(|other| other != key);
        }
    }

    pub fn retain(&mut self, mut keep: impl FnMut(&str) -> bool) {
        *self = self.pairs().filter(|(key, _)| keep(key)).cloned().collect();
    }

    /// Where many objects have the same few.
    pub fn share(&mut self) {
        self.common = Shared::intern(self.common.to_vec());
    }

    /// For `deserialize_with`, where many objects have the same ones.
    pub(super) fn shared<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self::new(deserializer.deserialize_any(Pairs)?, Shared::intern))
    }

    /// A later value for a key replaces an earlier one.
    fn new(mut pairs: Vec<Pair>, keep: fn(Vec<Pair>) -> Shared<Pair>) -> Self {
        pairs.reverse();
        pairs.sort_by(|a, b| a.0.cmp(&b.0));
        pairs.dedup_by(|a, b| a.0 == b.0);
        let personal: Vec<_> = pairs.extract_if(.., |(key, _)| PERSONAL.contains(&key.as_str())).collect();
        Self { common: keep(pairs), personal: personal.into() }
    }

    fn pairs(&self) -> impl Iterator<Item = &Pair> {
        itertools::merge(&self.common, &self.personal)
    }
}

impl<K: Into<Name>, V: Into<Name>> FromIterator<(K, V)> for Labels {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        Self::new(pairs.into_iter().map(|(key, value)| (key.into(), value.into())).collect(), Shared::from)
    }
}

impl fmt::Debug for Labels {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}

impl Serialize for Labels {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

impl<'de> Deserialize<'de> for Labels {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self::new(deserializer.deserialize_any(Pairs)?, Shared::from))
    }
}

struct Pairs;

impl<'de> Visitor<'de> for Pairs {
    type Value = Vec<Pair>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map of strings")
    }

    fn visit_unit<E>(self) -> Result<Self::Value, E> {
        Ok(Vec::new())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        std::iter::from_fn(|| map.next_entry().transpose()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_are_sorted_and_the_last_value_wins() {
        let mut labels: Labels = [("b", "1"), ("a", "2"), ("b", "3")].into_iter().collect();
        labels.insert("aa", "4");
        assert_eq!(labels.iter().collect::<Vec<_>>(), [("a", "2"), ("aa", "4"), ("b", "3")]);
        assert_eq!((labels.get("b"), labels.get("c")), (Some("3"), None));
    }

    #[test]
    fn nodes_share_all_but_their_host_names() {
        let of = |host: u32| {
            let json =
                serde_json::json!({"zone": "a", "kubernetes.io/hostname": host.to_string(), "arch": "b"});
            Labels::shared(json).unwrap()
        };
        assert_eq!(
            Vec::from_iter(of(7).iter()),
            [("arch", "b"), ("kubernetes.io/hostname", "7"), ("zone", "a")]
        );
        assert_eq!(of(7).get("kubernetes.io/hostname"), Some("7"));
        assert_ne!(of(7), of(8));
        // Of many pairs, since another test's list may push this one out.
        assert!((0..100).filter(|host| std::ptr::eq(&*of(*host).common, &*of(host + 1).common)).count() > 50);
    }

    #[test]
    fn null_reads_as_empty() {
        assert!(serde_json::from_str::<Labels>("null").unwrap().is_empty());
    }
}
