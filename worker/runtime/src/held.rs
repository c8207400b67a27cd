//! The shards that are cached, as owner or as standby.

use std::collections::BTreeMap;

use bulkhead_model::ranges::RangeSet;
use bulkhead_model::shard::{Shard, Space};
use bulkhead_support::host::{Holding, Role};

use crate::cache::Feed;
use crate::object::Reach;

#[derive(Default, PartialEq)]
pub struct Held {
    all: BySpace,
    owned: BySpace,
}

#[derive(Default, PartialEq)]
struct BySpace(BTreeMap<Space, RangeSet>);

impl Held {
    pub fn new(holdings: &[Holding]) -> Self {
        let owned = holdings.iter().filter(|held| matches!(held.role, Role::Owner { .. }));
        Self { all: BySpace::new(holdings.iter()), owned: BySpace::new(owned) }
    }

    pub fn wanted_by(&self, feed: &Feed) -> RangeSet {
        self.all.concerning(feed)
    }

    pub fn owned_by(&self, feed: &Feed) -> RangeSet {
        self.owned.concerning(feed)
    }
}

impl BySpace {
    fn new<'a>(holdings: impl Iterator<Item = &'a Holding> + Clone) -> Self {
        let in_space = |space| {
            holdings
                .clone()
                .filter(|held| held.shard.space() == space)
                .map(|held| held.shard.range())
                .collect()
        };
        Self([Space::Namespace, Space::Node, Space::Cluster].map(|space| (space, in_space(space))).into())
    }

    fn concerning(&self, feed: &Feed) -> RangeSet {
        let Some(space) = feed.space() else { return RangeSet::everything() };
        let held = self.0.get(&space).cloned().unwrap_or_default();
        match feed.source.reach {
            Reach::Duty(duty) => {
                held.intersection(&RangeSet::from_iter([Shard::Duty(duty.to_owned()).range()]))
            }
            _ => held,
        }
    }
}
