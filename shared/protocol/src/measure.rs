//! Boils a shard's per-key loads down to what the planner needs.

use bulkhead_support::host::KeyLoad;
use serde::{Deserialize, Serialize};

/// A cost in thousandths of an idle, empty namespace. Integers keep plans exactly repeatable.
pub type Load = u64;

/// The load of an idle, empty namespace.
pub const UNIT_LOAD: Load = 1000;

/// Far above any real shard, and low enough that sums over a whole table cannot overflow.
pub const MAX_LOAD: Load = 1 << 40;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Measure {
    pub load: Load,
    pub keys: u64,
    /// `None` if the shard cannot be divided.
    pub median: Option<Median>,
}

/// The cut that halves a shard's load most nearly.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Median {
    /// The first hash of the upper half.
    pub hash: u64,
    pub load_below: Load,
}

/// Never zero, since the planner takes a shard without load for one without keys.
pub(super) fn rounded(key: &KeyLoad) -> Load {
    ((key.load * UNIT_LOAD as f64) as Load).clamp(1, MAX_LOAD)
}

impl Measure {
    /// `keys` must be sorted by hash.
    pub fn of(keys: &[KeyLoad]) -> Self {
        let load: Load = keys.iter().map(rounded).sum();
        let mut load_below = 0;
        let cuts = keys.windows(2).filter_map(|pair| {
            load_below += rounded(&pair[0]);
            (pair[0].hash < pair[1].hash).then_some(Median { hash: pair[1].hash, load_below })
        });
        let median = cuts.min_by_key(|cut| (2 * cut.load_below).abs_diff(load));
        Self { load, keys: keys.len() as u64, median }
    }

    /// Whether the two have the same keys, and loads within `percent` of each other.
    pub(super) fn resembles(&self, other: &Self, percent: u64) -> bool {
        self.keys == other.keys && self.load.abs_diff(other.load) * 100 <= self.load * percent
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn measure(keys: &[(u64, f64)]) -> Measure {
        let key = |&(hash, load)| KeyLoad { name: String::new(), hash, load };
        Measure::of(&keys.iter().map(key).collect::<Vec<_>>())
    }

    #[test]
    fn the_median_halves_the_load_and_not_the_keys() {
        let median = Some(Median { hash: 4, load_below: 3000 });
        assert_eq!(
            measure(&[(1, 1.0), (2, 1.0), (3, 1.0), (4, 9.0)]),
            Measure { load: 12_000, keys: 4, median }
        );
    }

    #[test]
    fn a_shard_with_one_hash_has_no_median() {
        assert_eq!(measure(&[]), Measure::default());
        assert_eq!(measure(&[(7, 1.0), (7, 2.0)]).median, None);
    }

    #[test]
    fn senseless_loads_are_bounded() {
        assert_eq!(measure(&[(1, f64::NAN), (2, -4.0), (3, f64::INFINITY)]).load, MAX_LOAD + 2);
    }
}
