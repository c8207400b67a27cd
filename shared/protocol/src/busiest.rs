//! The namespaces that weigh most on a worker, for the status page.

use bulkhead_support::host::KeyLoad;
use serde::{Deserialize, Serialize};

use super::measure::rounded;
use crate::measure::Load;

pub const BUSIEST_KEPT: usize = 10;
/// Smaller changes are not reported, so that a steady fleet writes nothing to etcd.
const DRIFT_PERCENT: u64 = 10;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BusyNamespace {
    pub name: String,
    pub load: Load,
}

/// Heaviest first.
#[derive(Default)]
pub(super) struct Busiest(Vec<BusyNamespace>);

impl Busiest {
    pub fn consider(&mut self, keys: &[KeyLoad]) {
        for key in keys {
            let load = rounded(key);
            let place = self.0.partition_point(|busy| busy.load >= load);
            if place < BUSIEST_KEPT {
                self.0.insert(place, BusyNamespace { name: key.name.clone(), load });
                self.0.truncate(BUSIEST_KEPT);
            }
        }
    }

    /// The list to report in place of `reported`.
    pub fn replacing(self, reported: &[BusyNamespace]) -> Vec<BusyNamespace> {
        let was_reported = |new: &BusyNamespace| {
            let is_close =
                |old: &BusyNamespace| old.load.abs_diff(new.load) * 100 <= old.load * DRIFT_PERCENT;
            reported.iter().any(|old| old.name == new.name && is_close(old))
        };
        if self.0.len() == reported.len() && self.0.iter().all(was_reported) {
            reported.to_vec()
        } else {
            self.0
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(loads: impl IntoIterator<Item = f64>) -> Busiest {
        let mut busiest = Busiest::default();
        for (number, load) in loads.into_iter().enumerate() {
            busiest.consider(&[KeyLoad { name: number.to_string(), hash: 0, load }]);
        }
        busiest
    }

    #[test]
    fn the_heaviest_are_kept_in_order() {
        let kept = of((0..30).map(|number| f64::from(number * 7 % 30))).replacing(&[]);
        assert!(kept.iter().map(|busy| busy.load).eq((20..30).rev().map(|load| load * 1000)), "{kept:?}");
    }

    #[test]
    fn only_a_real_change_is_reported() {
        let reported = of([2.0, 2.1]).replacing(&[]);
        assert_eq!(of([2.1, 2.0]).replacing(&reported), reported);
        assert_ne!(of([3.0, 2.1]).replacing(&reported), reported);
        assert_ne!(of([2.0]).replacing(&reported), reported);
    }
}
