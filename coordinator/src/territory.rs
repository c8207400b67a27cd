//! A set of namespaces, nodes and duties by their hashes, which means the same however shards are split and merged.

use bulkhead_model::ranges::RangeSet;
use bulkhead_model::shard::{HashRange, Shard, Space};

const SPACES: [Space; 3] = [Space::Namespace, Space::Node, Space::Cluster];

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Territory([RangeSet; 3]);

impl Territory {
    pub fn of<'a>(shards: impl IntoIterator<Item = &'a Shard>) -> Self {
        shards.into_iter().map(|shard| (shard.space(), shard.range())).collect()
    }

    pub fn in_space(&self, space: Space) -> &RangeSet {
        &self.0[space as usize]
    }

    pub fn is_empty(&self) -> bool {
        self.0.iter().all(RangeSet::is_empty)
    }

    pub fn overlaps(&self, shard: &Shard) -> bool {
        self.in_space(shard.space()).overlaps(shard.range())
    }

    pub fn intersection(&self, other: &Self) -> Self {
        Self(SPACES.map(|space| self.in_space(space).intersection(other.in_space(space))))
    }

    pub fn without(&self, other: &Self) -> Self {
        Self(SPACES.map(|space| self.in_space(space).without(other.in_space(space))))
    }

    /// In each space, all from its first hash to its last.
    pub fn span(&self) -> Self {
        let span = |set: &RangeSet| HashRange::new(set.iter().next()?.first(), set.iter().last()?.last());
        Self(self.0.each_ref().map(|set| span(set).into_iter().collect()))
    }
}

impl FromIterator<(Space, HashRange)> for Territory {
    fn from_iter<I: IntoIterator<Item = (Space, HashRange)>>(ranges: I) -> Self {
        let ranges: Vec<_> = ranges.into_iter().collect();
        Self(SPACES.map(|wanted| {
            ranges.iter().filter(|(space, _)| *space == wanted).map(|(_, range)| *range).collect()
        }))
    }
}
