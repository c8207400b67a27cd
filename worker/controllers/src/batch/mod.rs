//! Work that ends: Jobs, their expiry, and the CronJobs that start them.

pub mod cron;
mod indexes;
pub mod job;
mod policy;
pub mod ttl;
mod view;

use jiff::{SignedDuration, Timestamp};

/// The API bounds few of its durations, so the result stops at either end of time.
fn seconds_after(time: Timestamp, seconds: i64) -> Timestamp {
    let end = if seconds < 0 { Timestamp::MIN } else { Timestamp::MAX };
    time.checked_add(SignedDuration::from_secs(seconds)).unwrap_or(end)
}
