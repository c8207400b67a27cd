//! Sets of name hashes.

use bulkhead_shared::shard::HashRange;

/// Sorted ranges that neither overlap nor touch.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RangeSet(Vec<HashRange>);

impl RangeSet {
    pub fn everything() -> Self {
        Self(vec![HashRange::ALL])
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn contains(&self, hash: u64) -> bool {
        self.range_from(hash).is_some_and(|range| range.contains(hash))
    }

    pub fn covers(&self, wanted: HashRange) -> bool {
        self.range_from(wanted.first()).is_some_and(|range| range.intersection(wanted) == Some(wanted))
    }

    pub fn iter(&self) -> impl Iterator<Item = HashRange> {
        self.0.iter().copied()
    }

    pub fn union(&self, other: &Self) -> Self {
        self.iter().chain(other.iter()).collect()
    }

    pub fn without(&self, other: &Self) -> Self {
        self.complement().union(other).complement()
    }

    pub fn intersection(&self, other: &Self) -> Self {
        self.without(&other.complement())
    }

    fn complement(&self) -> Self {
        let firsts = [Some(0)].into_iter().chain(self.iter().map(|range| range.last().checked_add(1)));
        let lasts = self.iter().map(|range| range.first().checked_sub(1)).chain([Some(u64::MAX)]);
        Self(firsts.zip(lasts).filter_map(|(first, last)| HashRange::new(first?, last?)).collect())
    }

    /// The first range that does not end before `hash`.
    fn range_from(&self, hash: u64) -> Option<HashRange> {
        self.0.get(self.0.partition_point(|range| range.last() < hash)).copied()
    }
}

impl FromIterator<HashRange> for RangeSet {
    fn from_iter<I: IntoIterator<Item = HashRange>>(ranges: I) -> Self {
        let mut ranges: Vec<_> = ranges.into_iter().collect();
        ranges.sort();
        ranges.dedup_by(|next, kept| {
            let touches = next.first() <= kept.last().saturating_add(1);
            if touches && let Some(joined) = HashRange::new(kept.first(), kept.last().max(next.last())) {
                *kept = joined;
            }
            touches
        });
        Self(ranges)
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn set_operations_agree_with_their_members() {
        let points: Vec<u64> = (0..8).chain(u64::MAX - 7..=u64::MAX).collect();
        let mut rng = StdRng::seed_from_u64(1);
        let mut random_ranges = || -> Vec<HashRange> {
            let mut point = || points[rng.random_range(0..points.len())];
            (0..4).filter_map(|_| HashRange::new(point(), point())).collect()
        };
        for _ in 0..1000 {
            let (left, right) = (random_ranges(), random_ranges());
            let [a, b] = [&left, &right].map(|ranges| ranges.iter().copied().collect::<RangeSet>());
            assert!(left.iter().all(|range| a.covers(*range)));
            for &point in &points {
                let [in_a, in_b] =
                    [&left, &right].map(|ranges| ranges.iter().any(|range| range.contains(point)));
                assert_eq!(a.union(&b).contains(point), in_a || in_b);
                assert_eq!(a.without(&b).contains(point), in_a && !in_b);
                assert_eq!(a.intersection(&b).contains(point), in_a && in_b);
            }
        }
    }
}
