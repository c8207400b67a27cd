//! Stock's metrics of Jobs.

use bulkhead_runtime::{Ending, Label, Metric, Plan, Reading, Uid};
use bulkhead_views::Pod;

use super::census::Census;
use super::verdict::Verdict;
use crate::batch::policy::Action;
use crate::batch::view::{Job, Status};

const MODE: Label = ("completion_mode", &["NonIndexed", "Indexed"]);
const OUTCOME: Label = ("result", &["succeeded", "failed"]);
const REASON: Label = (
    "reason",
    &[
        "CompletionsReached",
        "SuccessPolicy",
        "BackoffLimitExceeded",
        "DeadlineExceeded",
        "PodFailurePolicy",
        "MaxFailedIndexesExceeded",
        "FailedIndexes",
    ],
);
const OF_SYNCS: &[Label] =
    &[MODE, ("result", &["success", "error"]), ("action", &["tracking", "pods_created", "pods_deleted"])];

static SYNCS: Metric = Metric::counter("job_controller_job_syncs", "Reconciles of unfinished Jobs", OF_SYNCS);
static SYNC_TIME: Metric = Metric::histogram(
    "job_controller_job_sync_duration_seconds",
    "How long reconciles of unfinished Jobs took",
    OF_SYNCS,
    (0.004, 15),
);
static JOBS: Metric =
    Metric::counter("job_controller_jobs_finished", "Jobs that ended", &[MODE, OUTCOME, REASON]);
static PODS: Metric =
    Metric::counter("job_controller_job_pods_finished", "Pods that their Job has counted", &[MODE, OUTCOME]);
static HANDLED: Metric = Metric::counter(
    "job_controller_pod_failures_handled_by_failure_policy",
    "Failed pods that a rule matched",
    &[("action", &["FailJob", "FailIndex", "Ignore", "Count"])],
);
static TRACKED: Metric = Metric::counter(
    "job_controller_terminated_pods_tracking_finalizer",
    "Finished pods that were seen with the finalizer, and that lost it",
    &[("event", &["add", "delete"])],
);

pub static ALL: [&Metric; 6] = [&SYNCS, &SYNC_TIME, &JOBS, &PODS, &HANDLED, &TRACKED];

fn mode(job: &Job) -> &'static str {
    if job.index_count().is_some() { "Indexed" } else { "NonIndexed" }
}

pub fn count_sync(job: &Job, action: &'static str, plan: &mut Plan) {
    let mode = mode(job);
    plan.tally(move |Ending { seconds, has_failed }| {
        let labels = [mode, if has_failed { "error" } else { "success" }, action];
        vec![SYNCS.of(&labels, 1.0), SYNC_TIME.of(&labels, seconds)]
    });
}

/// Counts the finished pods that are not among those `seen` before, and returns them all.
pub fn count_tracked(census: &Census<'_>, seen: Option<&[Uid]>, plan: &mut Plan) -> Box<[Uid]> {
    let finished = census.listed.iter().chain(&census.unlisted).filter(|pod| pod.is_finished());
    let mut finished: Vec<_> = finished.map(|pod| pod.meta.uid.clone()).collect();
    finished.sort();
    let new = finished.iter().filter(|uid| seen.unwrap_or_default().binary_search(uid).is_err()).count();
    if new > 0 {
        plan.tally(move |_| vec![TRACKED.of(&["add"], new as f64)]);
    }
    finished.into()
}

/// What the write of a new status adds.
pub fn of_status(job: &Job, new: &Status, verdict: Option<&Verdict>, has_ended: bool) -> Vec<Reading> {
    let more =
        [("succeeded", new.succeeded, job.status.succeeded), ("failed", new.failed, job.status.failed)];
    let pods = more.into_iter().filter(|(_, new, old)| new > old);
    let pods = pods.map(|(outcome, new, old)| PODS.of(&[mode(job), outcome], new.abs_diff(old).into()));
    let ending = verdict.filter(|_| has_ended).map(|verdict| {
        // Someone else may have stored the verdict, in words of their own.
        let reason = REASON.1.iter().find(|known| verdict.reason == **known).unwrap_or(&"");
        JOBS.of(&[mode(job), if verdict.is_success { "succeeded" } else { "failed" }, reason], 1.0)
    });
    pods.chain(ending).collect()
}

/// What taking the finalizer off a pod adds.
pub fn of_release(job: &Job, pod: &Pod) -> Vec<Reading> {
    let policy = job.spec.pod_failure_policy.as_ref().filter(|_| job.has_failed(pod));
    let action = policy.and_then(|policy| policy.matched_action(pod)).map(|action| match action {
        Action::FailJob => "FailJob",
        Action::FailIndex => "FailIndex",
        Action::Ignore => "Ignore",
        Action::Count | Action::Unknown => "Count",
    });
    let handled = action.map(|action| HANDLED.of(&[action], 1.0));
    handled.into_iter().chain(pod.is_finished().then(|| TRACKED.of(&["delete"], 1.0))).collect()
}
