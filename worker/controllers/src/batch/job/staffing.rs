//! Which pods a Job starts, and which it stops.

use std::cmp::Reverse;
use std::collections::HashSet;

use bulkhead_runtime::{Plan, Reason, Write};
use bulkhead_views::Pod;
use jiff::Timestamp;

use super::backoff::{Streak, retry_time};
use super::census::{Census, Tries, finish_time};
use super::drafts;
use super::tracking::{is_tracked, track, untrack};
use super::verdict::Verdict;
use crate::batch::view::Job;
use crate::common::pod_writes::{self, MOST_PER_PASS};
use crate::common::removal_order::{progress, restarts};

pub const DELETED: &str = "pods_deleted";

/// Stops the pods of a Job whose verdict is in.
pub fn wind_down(census: &Census<'_>, verdict: &Verdict, plan: &mut Plan) {
    let pods = &census.active[..census.active.len().min(MOST_PER_PASS)];
    if verdict.is_success {
        dismiss(census.job, pods, plan);
    } else {
        plan.in_parallel(pods.iter().map(|pod| pod_writes::delete(census.job, pod)));
    }
}

/// Keeps as many pods running as the Job can use. Returns what that took, as metrics call it.
pub fn adjust(census: &Census<'_>, streak: &Streak, now: Timestamp, plan: &mut Plan) -> Option<&'static str> {
    let (job, wanted) = (census.job, wanted(census));
    let surplus = surplus(census, wanted);
    if !surplus.is_empty() {
        dismiss(job, &surplus, plan);
        return Some(DELETED);
    }
    let mut holders = census.active.clone();
    if job.waits_for_terminating_pods() {
        holders.extend(&census.terminating);
    }
    if holders.len() < wanted {
        start(census, &holders, (wanted - holders.len()).min(MOST_PER_PASS), streak, now, plan);
    }
    let action = plan.has_writes().then_some("pods_created");
    // A dismissal may have stopped half way, and the pod be wanted again. Untracked, its work would be done twice.
    // One whose reference has another name would only be freed again, as the leftover of a Job of that name.
    let names_the_job = |pod: &&&Pod| pod.meta.controller().is_some_and(|owner| owner.name == job.meta.name);
    plan.regardless();
    plan.in_parallel(census.active.iter().filter(names_the_job).filter_map(|pod| track(pod)));
    action
}

/// Why a pod that the Job could use is not started yet.
pub fn back_off(census: &Census<'_>, streak: &Streak, now: Timestamp) -> Option<Reason> {
    let job = census.job;
    let of_index = |pod: &&Pod| retry_time(finish_time(pod), Tries::including(pod, job).total());
    let until = match job.spec.backoff_limit_per_index {
        Some(_) => census.predecessors.values().map(of_index).filter(|time| *time > now).min(),
        None => streak.retry_time().filter(|time| *time > now),
    };
    let text = format!("is in back-off after {} failed pods, and starts no other", census.failed);
    (until.is_some() && census.active.len() < wanted(census))
        .then(|| Reason::cause(job, "BackOff", text).until(until))
}

fn wanted(census: &Census<'_>) -> usize {
    let spec = &census.job.spec;
    let wanted = match spec.completions {
        _ if spec.suspend => 0,
        Some(completions) => spec.parallelism.min(completions.saturating_sub(census.succeeded)),
        // The queue is empty, and those that still work on its last items may finish.
        None if census.succeeded > 0 => return census.active.len(),
        None => spec.parallelism,
    };
    wanted.try_into().unwrap_or(0)
}

/// The pods without an index of their own, and then those that have come least far.
fn surplus<'a>(census: &Census<'a>, wanted: usize) -> Vec<&'a Pod> {
    let job = census.job;
    let mut pods = census.active.clone();
    pods.sort_by_cached_key(|pod| {
        let age = (pod.ready_since().map(Reverse), Reverse(restarts(pod)), Reverse(pod.meta.created));
        Reverse((is_tracked(pod), progress(pod), age))
    });
    let mut taken = HashSet::new();
    let (mut kept, mut surplus): (Vec<_>, Vec<_>) = pods.into_iter().partition(|pod| {
        job.index_count().is_none() || job.index_of(pod).is_some_and(|index| taken.insert(index))
    });
    surplus.extend(kept.drain(wanted.min(kept.len())..).rev());
    surplus.truncate(MOST_PER_PASS);
    surplus
}

/// Deletes pods without counting them as failed. One that has just finished makes the first write conflict, and
/// so is still counted.
fn dismiss(job: &Job, pods: &[&Pod], plan: &mut Plan) {
    plan.in_parallel(pods.iter().filter_map(|pod| untrack(pod)).map(Write::disruptive));
    plan.in_parallel(pods.iter().map(|pod| pod_writes::delete(job, pod)));
}

fn start(
    census: &Census<'_>,
    holders: &[&Pod],
    missing: usize,
    streak: &Streak,
    now: Timestamp,
    plan: &mut Plan,
) {
    let job = census.job;
    let mut must_wait = |until: Option<Timestamp>| {
        plan.wake_at(until.filter(|time| *time > now));
        until > Some(now)
    };
    if job.spec.backoff_limit_per_index.is_none() && must_wait(streak.retry_time()) {
        return;
    }
    let Some(count) = job.index_count() else {
        return plan.slow_start(std::iter::repeat_n(drafts::create_plain(job), missing));
    };
    // An index that is backing off keeps its place among those that may run.
    let mut creates = Vec::new();
    for index in census.ended_or_held_by(holders).missing(count).take(missing) {
        let predecessor = census.predecessors.get(&index);
        let tries = predecessor.map(|pod| Tries::including(pod, job)).unwrap_or_default();
        if !must_wait(predecessor.map(|pod| retry_time(finish_time(pod), tries.total()))) {
            creates.push(drafts::create_indexed(job, index, tries));
        }
    }
    plan.slow_start(creates);
}
