//! Sets of name hashes.

use rangemap::RangeInclusiveSet;

use crate::shard::HashRange;

/// Sorted ranges that neither overlap nor touch.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RangeSet(RangeInclusiveSet<u64>);

impl RangeSet {
    pub fn everything() -> Self {
        Self::from_iter([HashRange::ALL])
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn contains(&self, hash: u64) -> bool {
        self.0.contains(&hash)
    }

    pub fn covers(&self, wanted: HashRange) -> bool {
        self.0.get(&wanted.first()).is_some_and(|range| range.contains(&wanted.last()))
    }

    pub fn overlaps(&self, range: HashRange) -> bool {
        self.0.overlaps(&(range.first()..=range.last()))
    }

    pub fn iter(&self) -> impl Iterator<Item = HashRange> {
        self.0.iter().filter_map(|range| HashRange::new(*range.start(), *range.end()))
    }

    pub fn union(&self, other: &Self) -> Self {
        Self(&self.0 | &other.0)
    }

    pub fn without(&self, other: &Self) -> Self {
        Self(self.0.iter().flat_map(|range| other.0.gaps(range)).collect())
    }

    pub fn intersection(&self, other: &Self) -> Self {
        Self(&self.0 & &other.0)
    }
}

impl FromIterator<HashRange> for RangeSet {
    fn from_iter<I: IntoIterator<Item = HashRange>>(ranges: I) -> Self {
        Self(ranges.into_iter().map(|range| range.first()..=range.last()).collect())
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
            let has_same_members = points.iter().all(|&point| a.contains(point) == b.contains(point));
            assert!(has_same_members || a != b);
            assert_eq!(a.without(&b).union(&a.intersection(&b)), a);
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
