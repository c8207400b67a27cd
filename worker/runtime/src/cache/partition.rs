//! Everything that is cached for one home.

use std::collections::BTreeMap;
use std::time::Duration;

use parking_lot::{Mutex, RwLock};
use tokio::time::Instant;

use super::table::Table;
use super::view::ViewId;
use crate::home::Home;

/// Long enough that a passing burst does not move shards.
const ACTIVITY_MEMORY: Duration = Duration::from_secs(30);

/// Boxed, since a map has room for eleven from the start, and a node's partition needs one.
pub type Tables = BTreeMap<ViewId, Box<Table>>;

/// To avoid deadlock, a home's tables are locked before the shared ones, and never while writing to those.
pub struct Partition {
    /// `None` for the partition that every worker has.
    pub home: Option<Home>,
    pub tables: RwLock<Tables>,
    /// Changes a second as of the last one, and when that was.
    activity: Mutex<Option<(f64, Instant)>>,
}

impl Partition {
    pub fn new(home: Option<Home>) -> Self {
        Self { home, tables: RwLock::default(), activity: Mutex::default() }
    }

    pub fn object_count(&self) -> usize {
        self.tables.read().values().map(|table| table.objects().len()).sum()
    }

    pub fn count_change(&self) {
        let (activity, now) = (&mut *self.activity.lock(), Instant::now());
        *activity = Some((decayed(*activity, now) + ACTIVITY_MEMORY.as_secs_f64().recip(), now));
    }

    /// The recent number of changes a second.
    pub fn activity(&self) -> f64 {
        decayed(*self.activity.lock(), Instant::now())
    }

    pub fn has_changed_within(&self, time: Duration) -> bool {
        self.activity.lock().is_some_and(|(_, last)| last.elapsed() <= time)
    }
}

fn decayed(activity: Option<(f64, Instant)>, now: Instant) -> f64 {
    activity.map_or(0.0, |(rate, then)| rate * (-(now - then).div_duration_f64(ACTIVITY_MEMORY)).exp())
}
