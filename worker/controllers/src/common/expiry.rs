//! Writes that wait for a stored time.

use bulkhead_runtime::{Plan, World, Write};
use jiff::Timestamp;

/// Makes the write if its time has come, and otherwise wakes then. `None` stands for never.
pub fn when_due(time: Option<Timestamp>, write: impl Into<Option<Write>>, world: &World<'_>) -> Plan {
    let mut plan = Plan::new();
    match time {
        Some(time) if time <= world.now() => plan.write(write),
        later => plan.wake_at(later),
    }
    plan
}
