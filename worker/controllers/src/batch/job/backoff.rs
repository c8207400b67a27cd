//! How long replacements wait after failures, counted from the times that the pods record.

use std::cmp::Reverse;
use std::collections::HashMap;

use bulkhead_runtime::Uid;
use bulkhead_views::pod::Phase;
use jiff::Timestamp;

use super::census::{Census, finish_time};
use super::tracking::is_tracked;
use crate::batch::seconds_after;
use crate::common::count;

const FIRST_DELAY_SECONDS: i64 = 10;
const LONGEST_DELAY_SECONDS: i64 = 600;

/// With this many failures in a row, the delay is at its longest.
const LONGEST_STREAK: i32 = 7;

/// When to try again, if the last of `failures` in a row was at `last`.
pub fn retry_time(last: Timestamp, failures: i32) -> Timestamp {
    let doublings = failures.clamp(1, LONGEST_STREAK) - 1;
    seconds_after(last, (FIRST_DELAY_SECONDS << doublings).min(LONGEST_DELAY_SECONDS))
}

/// A Job's failures since its last success. They are read from its pods on every pass; memory adds only those
/// whose pods are gone, which stock also forgets when it restarts.
pub struct Streak {
    job: Uid,
    last_success: Option<Timestamp>,
    /// The latest first.
    failures: Vec<(Uid, Timestamp)>,
}

impl Streak {
    pub fn new(census: &Census<'_>, remembered: Option<&Self>) -> Self {
        let job = census.job;
        let remembered = remembered.filter(|streak| streak.job == job.meta.uid);
        // How a pod ends that the Job itself has dismissed says nothing about the work.
        let telling = || census.pods.iter().filter(|pod| is_tracked(pod) || !pod.meta.is_deleting());
        let last_success = (telling().filter(|pod| pod.status.phase == Phase::Succeeded))
            .map(|pod| finish_time(pod))
            .chain(remembered.and_then(|streak| streak.last_success))
            .max();
        let mut times: HashMap<&Uid, Timestamp> = telling()
            .filter(|pod| job.has_failed(pod))
            .map(|pod| (&pod.meta.uid, finish_time(pod)))
            .collect();
        times.extend(remembered.iter().flat_map(|streak| &streak.failures).map(|(uid, time)| (uid, *time)));
        // Times are whole seconds. A tie counts, or a Job could spend all its retries within one.
        let mut failures: Vec<_> =
            times.into_iter().filter(|(_, time)| Some(*time) >= last_success).collect();
        failures.sort_by_key(|(_, time)| Reverse(*time));
        let failures =
            failures.into_iter().take(LONGEST_STREAK as usize).map(|(uid, time)| (uid.clone(), time));
        Self { job: job.meta.uid.clone(), last_success, failures: failures.collect() }
    }

    pub fn retry_time(&self) -> Option<Timestamp> {
        self.failures.first().map(|(_, last)| retry_time(*last, count(&self.failures)))
    }
}
