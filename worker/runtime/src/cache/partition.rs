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
    /// Changes a second, as of an instant.
    activity: Mutex<(f64, Instant)>,
}

impl Partition {
    pub fn new(home: Option<Home>) -> Self {
        Self { home, tables: RwLock::default(), activity: Mutex::new((0.0, Instant::now())) }
    }

    pub fn object_count(&self) -> usize {
        self.tables.read().values().map(|table| table.objects().len()).sum()
    }

    /// Counts `changes` more, and returns the recent number a second.
    pub fn activity(&self, changes: u32) -> f64 {
        let mut activity = self.activity.lock();
        let (rate, then) = *activity;
        let now = Instant::now();
        let decay = (-(now - then).div_duration_f64(ACTIVITY_MEMORY)).exp();
        *activity = (rate * decay + f64::from(changes) / ACTIVITY_MEMORY.as_secs_f64(), now);
        activity.0
    }
}
