//! How many objects of a kind each namespace has, including those of other workers' shards.
//!
//! Without a relay, a worker sees them all go by anyway. Knowing where they are lets it list a gained shard at the cost of that
//! shard, and not of the cluster.

use std::collections::BTreeMap;

use bulkhead_model::ranges::RangeSet;
use bulkhead_model::shard::hash_name;
use tokio::time::Instant;

use crate::api::EventType;
use crate::kind::Name;
use crate::version::Version;

/// Up to here one list of everything is cheap, and it has the merit of being the newest state.
const FEW: usize = 1000;
/// What a request costs the apiserver, in objects listed.
const REQUEST_COST: usize = 24;

#[derive(Default)]
pub struct Population(BTreeMap<Name, usize>);

impl Population {
    pub fn note(&mut self, what: EventType, namespace: &Name) {
        let count = self.0.entry(namespace.clone()).or_default();
        *count = match what {
            EventType::Added => *count + 1,
            EventType::Modified => (*count).max(1),
            EventType::Deleted => count.saturating_sub(1),
            EventType::Bookmark | EventType::Error => *count,
        };
        if *count == 0 {
            self.0.remove(namespace);
        }
    }

    /// The namespaces in `ranges` that have any, if listing each is cheaper than listing everything.
    pub fn worth_listing_singly(&self, ranges: &RangeSet) -> Option<Vec<Name>> {
        let total: usize = self.0.values().sum();
        let within: Vec<_> = self.0.iter().filter(|(name, _)| ranges.contains(hash_name(name))).collect();
        let objects: usize = within.iter().map(|(_, count)| **count).sum();
        (total > FEW && objects + within.len() * REQUEST_COST < total)
            .then(|| within.into_iter().map(|(name, _)| name.clone()).collect())
    }
}

/// Where the objects of a kind are, by a list and all that the watch has said of the time after it.
pub struct Census {
    pub population: Population,
    pub version: Version,
    pub sent: Option<Instant>,
}

impl Census {
    pub fn note(&mut self, version: Version, what: EventType, namespace: &Name) {
        if version > self.version {
            self.population.note(what, namespace);
        }
    }
}

#[cfg(test)]
mod tests {
    use bulkhead_model::shard::HashRange;

    use super::*;

    fn only(namespace: &str) -> RangeSet {
        HashRange::new(hash_name(namespace), hash_name(namespace)).into_iter().collect()
    }

    #[test]
    fn only_a_small_part_of_a_large_kind_is_listed_singly() {
        let mut population = Population::default();
        (0..2).for_each(|_| population.note(EventType::Added, &"small".into()));
        assert_eq!(population.worth_listing_singly(&only("small")), None);

        (0..FEW).for_each(|_| population.note(EventType::Added, &"large".into()));
        assert_eq!(population.worth_listing_singly(&only("large")), None);
        for left in [vec![Name::from("small")], Vec::new()] {
            population.note(EventType::Deleted, &"small".into());
            population.note(EventType::Added, &"large".into());
            assert_eq!(population.worth_listing_singly(&only("small")), Some(left));
        }
    }
}
