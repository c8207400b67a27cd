//! Sets of completion indexes, written as `0,1,3-5`. Their cost follows the number of runs, not of indexes.

use std::fmt;
use std::ops::Range;

/// Sorted runs that do not touch.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Indexes(Vec<Range<i32>>);

impl Indexes {
    /// Leaves out what is unreadable, and what a Job that has shrunk to `count` indexes no longer has.
    pub fn parse(text: &str, count: i32) -> Self {
        Self::of_runs(text.split(',').filter_map(|run| {
            let (first, last) = run.split_once('-').unwrap_or((run, run));
            Some(first.parse().ok()?..last.parse::<i32>().ok()?.saturating_add(1).min(count))
        }))
    }

    fn of_runs(runs: impl Iterator<Item = Range<i32>>) -> Self {
        let mut runs: Vec<_> = runs.filter(|run| !run.is_empty()).collect();
        runs.sort_by_key(|run| run.start);
        runs.dedup_by(|next, run| {
            let touches = next.start <= run.end;
            if touches {
                run.end = run.end.max(next.end);
            }
            touches
        });
        Self(runs)
    }

    pub fn with(&self, more: impl Iterator<Item = i32>) -> Self {
        Self::of_runs(self.0.iter().cloned().chain(more.map(|index| index..index.saturating_add(1))))
    }

    pub fn union(&self, other: &Self) -> Self {
        Self::of_runs(self.0.iter().chain(&other.0).cloned())
    }

    pub fn count(&self) -> i32 {
        self.0.iter().map(|run| run.end - run.start).sum()
    }

    pub fn count_shared_with(&self, other: &Self) -> i32 {
        self.count() - (self.union(other).count() - other.count())
    }

    pub fn contains(&self, index: i32) -> bool {
        self.0.get(self.0.partition_point(|run| run.end <= index)).is_some_and(|run| run.contains(&index))
    }

    /// The indexes below `count` that are not in the set, lowest first.
    pub fn missing(&self, count: i32) -> impl Iterator<Item = i32> {
        let starts = [0].into_iter().chain(self.0.iter().map(|run| run.end));
        let ends = self.0.iter().map(|run| run.start).chain([count]);
        starts.zip(ends).flat_map(move |(start, end)| start..end.min(count))
    }
}

impl fmt::Display for Indexes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let runs = self.0.iter().map(|run| match (run.start, run.end - 1) {
            (first, last) if first == last => first.to_string(),
            (first, last) if first + 1 == last => format!("{first},{last}"),
            (first, last) => format!("{first}-{last}"),
        });
        f.write_str(&runs.collect::<Vec<_>>().join(","))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn only_runs_of_three_or_more_are_written_as_ranges() {
        assert_eq!(Indexes::parse("0-1,3,4,5,x,7-99", 8).to_string(), "0,1,3-5,7");
        assert_eq!(Indexes::parse("", 8).to_string(), "");
        assert_eq!(Indexes::parse("0-2147483647", i32::MAX).count(), i32::MAX);
    }

    #[test]
    fn behaves_as_a_plain_set() {
        let mut rng = StdRng::seed_from_u64(1);
        for _ in 0..500 {
            let [a, b]: [BTreeSet<i32>; 2] = [(); 2].map(|()| (0..20).filter(|_| rng.random()).collect());
            let [left, right] = [&a, &b].map(|set| Indexes::default().with(set.iter().rev().copied()));
            let count = rng.random_range(0..25);
            assert!((0..25).all(|index| left.contains(index) == a.contains(&index)));
            assert!(left.missing(count).eq((0..count).filter(|index| !a.contains(index))));
            assert_eq!(left.count_shared_with(&right) as usize, a.intersection(&b).count());
            let trimmed = Indexes::default().with(a.range(..count).copied());
            assert_eq!(Indexes::parse(&left.to_string(), count), trimmed);
        }
    }
}
