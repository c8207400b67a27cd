//! Whether a Job has succeeded or failed. That is stored as soon as it is known, since the evidence goes with the
//! pods; `Complete` or `Failed` follows once they have all stopped and been counted.

use bulkhead_runtime::Name;
use bulkhead_views::pod::{Phase, RestartPolicy};
use jiff::Timestamp;
use serde::Deserialize;

use super::census::Census;
use crate::batch::view::{FAILED, Job};

pub const SUCCESS_CRITERIA_MET: &str = "SuccessCriteriaMet";
pub const FAILURE_TARGET: &str = "FailureTarget";

const POD_FAILURE_POLICY: &str = "PodFailurePolicy";
const BACKOFF_LIMIT: &str = "BackoffLimitExceeded";
const DEADLINE: &str = "DeadlineExceeded";
const MAX_FAILED_INDEXES: &str = "MaxFailedIndexesExceeded";
const FAILED_INDEXES: &str = "FailedIndexes";

pub struct Verdict {
    pub is_success: bool,
    pub reason: Name,
    pub message: String,
    pub is_stored: bool,
}

impl Verdict {
    /// Where several apply at once, failure comes before success.
    pub fn reach(census: &Census<'_>, deadline: Option<Timestamp>, now: Timestamp) -> Option<Self> {
        let new = |is_success, (reason, message): Finding| Self {
            is_success,
            reason: reason.into(),
            message,
            is_stored: false,
        };
        Self::stored(census.job)
            .or_else(|| Some(new(false, failure(census, deadline, now)?)))
            .or_else(|| Some(new(true, success(census)?)))
    }

    /// The reason of a failure's Event. Someone else may have stored the verdict, in words of their own.
    pub fn event_reason(&self) -> &'static str {
        let known = [POD_FAILURE_POLICY, BACKOFF_LIMIT, DEADLINE, MAX_FAILED_INDEXES, FAILED_INDEXES];
        known.into_iter().find(|reason| self.reason == reason).unwrap_or(FAILED)
    }

    fn stored(job: &Job) -> Option<Self> {
        job.status.holding([SUCCESS_CRITERIA_MET, FAILURE_TARGET]).map(|condition| Self {
            is_success: condition.name == SUCCESS_CRITERIA_MET,
            reason: condition.reason.clone(),
            message: condition.message.clone(),
            is_stored: true,
        })
    }
}

/// A reason and a message.
type Finding = (&'static str, String);

fn failure(census: &Census<'_>, deadline: Option<Timestamp>, now: Timestamp) -> Option<Finding> {
    let (job, spec) = (census.job, &census.job.spec);
    let mut failed = census.pods.iter().filter(|pod| job.has_failed(pod));
    if let Some(policy) = &spec.pod_failure_policy
        && let Some(message) = failed.find_map(|pod| policy.why_fatal(pod))
    {
        return Some((POD_FAILURE_POLICY, message));
    }
    let failed_indexes = census.failed_indexes.count();
    let (reason, message) = if census.failed > spec.backoff_limit || has_restarted_too_often(census) {
        (BACKOFF_LIMIT, "Job has reached the specified backoff limit")
    } else if deadline.is_some_and(|deadline| deadline <= now) {
        (DEADLINE, "Job was active longer than specified deadline")
    } else if spec.max_failed_indexes.is_some_and(|most| failed_indexes > most) {
        (MAX_FAILED_INDEXES, "Job has exceeded the specified maximal number of failed indexes")
    } else if failed_indexes > 0 && job.index_count() <= Some(failed_indexes.saturating_add(census.succeeded))
    {
        (FAILED_INDEXES, "Job has failed indexes")
    } else {
        return None;
    };
    Some((reason, message.to_owned()))
}

fn success(census: &Census<'_>) -> Option<Finding> {
    let job = census.job;
    if let Some(count) = job.index_count()
        && let Some(rule) = job.spec.success_policy.first_met(&census.completed_indexes, count)
    {
        return Some(("SuccessPolicy", format!("Matched rules at index {rule}")));
    }
    (census.succeeded >= job.spec.completions.unwrap_or(1) && census.active.is_empty())
        .then(|| ("CompletionsReached", "Reached expected number of succeeded pods".to_owned()))
}

/// Under `OnFailure`, containers are retried in place. Reaching the limit is then enough, where failed pods must
/// exceed it.
fn has_restarted_too_often(census: &Census<'_>) -> bool {
    #[derive(Default, Deserialize)]
    struct Template {
        spec: Spec,
    }
    #[derive(Default, Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Spec {
        restart_policy: RestartPolicy,
    }

    let spec = &census.job.spec;
    let restarts: i64 = (census.pods.iter())
        .filter(|pod| matches!(pod.status.phase, Phase::Pending | Phase::Running))
        .flat_map(|pod| pod.status.container_statuses.iter().chain(&pod.status.init_container_statuses))
        .map(|status| i64::from(status.restart_count))
        .sum();
    restarts >= spec.backoff_limit.max(1).into()
        && spec.template.read::<Template>().spec.restart_policy == RestartPolicy::OnFailure
}
