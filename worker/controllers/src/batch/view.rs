//! Jobs, as all three controllers read them.

use bulkhead_runtime::{Kind, Meta, Name, Selector, Uid, View, any_time, null_as_default};
use bulkhead_views::conditions::{Condition, Conditions};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::policy::{FailurePolicy, SuccessPolicy};
use crate::common::template::Template;
use crate::common::unknown;

pub const COMPLETE: &str = "Complete";
pub const FAILED: &str = "Failed";

/// The time for which a CronJob started the Job.
pub const SCHEDULED_AT: &str = "batch.kubernetes.io/cronjob-scheduled-timestamp";

const BUILT_IN_MANAGER: &str = "kubernetes.io/job-controller";

#[derive(Debug, Deserialize)]
pub struct Job {
    #[serde(rename = "metadata")]
    pub meta: Meta,
    #[serde(default)]
    pub spec: Spec,
    #[serde(default)]
    pub status: Status,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    pub parallelism: i32,
    /// `None` for a work queue, which is done once any pod has succeeded and the rest have stopped.
    pub completions: Option<i32>,
    pub completion_mode: CompletionMode,
    pub suspend: bool,
    pub active_deadline_seconds: Option<i64>,
    pub backoff_limit: i32,
    pub backoff_limit_per_index: Option<i32>,
    pub max_failed_indexes: Option<i32>,
    pub pod_failure_policy: Option<FailurePolicy>,
    pub success_policy: SuccessPolicy,
    pub ttl_seconds_after_finished: Option<i64>,
    pub template: Template,
    pod_replacement_policy: Name,
    managed_by: Option<Name>,
    selector: Option<Selector>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub enum CompletionMode {
    #[default]
    NonIndexed,
    Indexed,
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub conditions: Conditions,
    #[serde(deserialize_with = "any_time")]
    pub start_time: Option<Timestamp>,
    #[serde(deserialize_with = "any_time")]
    pub completion_time: Option<Timestamp>,
    pub active: i32,
    pub ready: Option<i32>,
    pub terminating: Option<i32>,
    pub succeeded: i32,
    pub failed: i32,
    pub completed_indexes: String,
    pub failed_indexes: Option<String>,
    #[serde(rename = "uncountedTerminatedPods")]
    pub uncounted: Option<Uncounted>,
}

/// Pods whose outcome is on record, but not yet in the counters.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Uncounted {
    #[serde(deserialize_with = "null_as_default", skip_serializing_if = "Vec::is_empty")]
    pub succeeded: Vec<Uid>,
    #[serde(deserialize_with = "null_as_default", skip_serializing_if = "Vec::is_empty")]
    pub failed: Vec<Uid>,
}

impl View for Job {
    const KIND: Kind = Kind::namespaced("batch", "v1", "Job", "jobs");

    fn meta(&self) -> &Meta {
        &self.meta
    }

    fn trim(&mut self) {
        self.meta.annotations.retain(|key| key == SCHEDULED_AT);
        // Finished Jobs pile up, and will make no more pods.
        if self.is_finished() {
            self.spec.template = Template::default();
        }
    }

    fn selector(&self) -> Option<&Selector> {
        self.spec.selector.as_ref()
    }
}

impl Job {
    /// Its `Complete` or `Failed` condition. The apiserver lets neither be taken back.
    pub fn ending(&self) -> Option<&Condition> {
        self.status.holding([COMPLETE, FAILED])
    }

    pub fn is_finished(&self) -> bool {
        self.ending().is_some()
    }

    pub fn is_managed_elsewhere(&self) -> bool {
        self.spec.managed_by.as_ref().is_some_and(|manager| manager != BUILT_IN_MANAGER)
    }

    /// The number of indexes, if it is an Indexed Job.
    pub fn index_count(&self) -> Option<i32> {
        self.spec.completions.filter(|_| self.spec.completion_mode == CompletionMode::Indexed)
    }

    /// Whether a deleted pod keeps its place until it has stopped. A failure policy needs its exit codes.
    pub fn waits_for_terminating_pods(&self) -> bool {
        self.spec.pod_replacement_policy == "Failed" || self.spec.pod_failure_policy.is_some()
    }

    pub fn unknown_field(&self) -> Option<&'static str> {
        unknown::first_of([(
            "spec.podReplacementPolicy",
            &self.spec.pod_replacement_policy,
            &["Failed", "TerminatingOrFailed"],
        )])
    }
}

impl Status {
    /// The first of these conditions that is true.
    pub fn holding(&self, names: [&str; 2]) -> Option<&Condition> {
        names.into_iter().find_map(|name| self.conditions.get(name).filter(|condition| condition.is_true()))
    }
}

impl Uncounted {
    pub fn uids(&self) -> impl Iterator<Item = &Uid> {
        self.succeeded.iter().chain(&self.failed)
    }
}
