//! Counts each pod exactly once, although no write can change both a pod and its Job.
//!
//! First the pod's outcome is stored: its UID goes into `uncountedTerminatedPods`, or its index into
//! `completedIndexes`. Then its finalizer comes off. Then the UID moves into a counter. Each step is taken on the
//! stored result of the one before, so work can stop anywhere, and one status write serves as the last step for
//! one batch of pods and the first for the next.

use std::collections::HashSet;

use bulkhead_runtime::{Uid, Write};
use bulkhead_views::Pod;
use bulkhead_views::pod::Phase;

use super::census::Census;
use super::metrics;
use super::tracking::untrack;
use super::verdict::Verdict;
use crate::batch::view::Status;
use crate::common::count;
use crate::common::pod_writes::MOST_PER_PASS;

/// Keeps the status under about 20 KB.
const MOST_UNCOUNTED: usize = 500;

/// What an unlisted pod with the finalizer needs next.
#[derive(PartialEq)]
enum Step {
    Wait,
    ListAsSucceeded,
    ListAsFailed,
    Free,
}

/// Brings the counters and lists up to date. Returns whether so many pods wait that the write should not.
pub fn record(census: &Census<'_>, verdict: Option<&Verdict>, status: &mut Status) -> bool {
    let still_held: HashSet<&Uid> = census.listed.iter().map(|pod| &pod.meta.uid).collect();
    let uncounted = status.uncounted.get_or_insert_default();
    for (uids, counter) in
        [(&mut uncounted.succeeded, &mut status.succeeded), (&mut uncounted.failed, &mut status.failed)]
    {
        *counter = counter.saturating_add(count(uids.extract_if(.., |uid| !still_held.contains(uid))));
    }

    let kept = uncounted.uids().count();
    let due = census.unlisted.iter().map(|pod| (pod, step(census, verdict, pod)));
    let due = due.filter(|(_, step)| matches!(step, Step::ListAsSucceeded | Step::ListAsFailed));
    for (pod, step) in due.take(MOST_UNCOUNTED.saturating_sub(kept)) {
        let list = if step == Step::ListAsFailed { &mut uncounted.failed } else { &mut uncounted.succeeded };
        list.push(pod.meta.uid.clone());
    }
    let is_backed_up = uncounted.uids().count() - kept >= MOST_UNCOUNTED / 2;

    if census.job.index_count().is_some() {
        status.succeeded = census.succeeded;
        status.completed_indexes = census.completed_indexes.to_string();
        status.failed_indexes =
            census.job.spec.backoff_limit_per_index.map(|_| census.failed_indexes.to_string());
    }
    is_backed_up
}

/// Takes the finalizer off the pods that have nothing more to tell. A new verdict must be stored before these.
pub fn free(census: &Census<'_>, verdict: Option<&Verdict>) -> Vec<Write> {
    let needless = census.unlisted.iter().filter(|pod| step(census, verdict, pod) == Step::Free);
    // A verdict has the active pods deleted first.
    let due = census.listed.iter().chain(needless).filter(|pod| verdict.is_none() || !pod.is_active());
    let release = |pod: &&Pod| Some(untrack(pod)?.count(metrics::of_release(census.job, pod)));
    due.take(MOST_PER_PASS).filter_map(release).collect()
}

fn step(census: &Census<'_>, verdict: Option<&Verdict>, pod: &Pod) -> Step {
    let job = census.job;
    if pod.status.phase == Phase::Succeeded {
        return match job.index_of(pod) {
            _ if job.index_count().is_none() => Step::ListAsSucceeded,
            Some(index) if !census.recorded_indexes.contains(index) => Step::Wait,
            _ => Step::Free,
        };
    }
    // When a Job fails, so do its unfinished pods.
    if !job.has_failed(pod) && verdict.is_none_or(|verdict| verdict.is_success) {
        return if census.is_going { Step::Free } else { Step::Wait };
    }
    if verdict.is_none() && !census.is_going && census.is_predecessor(pod) {
        return Step::Wait;
    }
    if job.counts_failure_of(pod) { Step::ListAsFailed } else { Step::Free }
}
