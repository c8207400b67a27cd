//! CronJobs.

use bulkhead_runtime::{Kind, Meta, Name, Uid, View, any_time, null_as_default};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::batch::view::{CompletionMode, Job, SCHEDULED_AT};
use crate::common::names::{self, LONGEST_LABEL};
use crate::common::template::Template;

#[derive(Debug, Deserialize)]
pub struct CronJob {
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
    pub schedule: String,
    pub time_zone: Option<Name>,
    pub suspend: bool,
    pub concurrency_policy: Concurrency,
    pub starting_deadline_seconds: Option<i64>,
    pub successful_jobs_history_limit: Option<usize>,
    pub failed_jobs_history_limit: Option<usize>,
    pub job_template: Template,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub enum Concurrency {
    Forbid,
    Replace,
    #[default]
    Allow,
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    #[serde(deserialize_with = "null_as_default")]
    pub active: Vec<JobRef>,
    #[serde(deserialize_with = "any_time")]
    pub last_schedule_time: Option<Timestamp>,
    #[serde(deserialize_with = "any_time")]
    pub last_successful_time: Option<Timestamp>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct JobRef {
    api_version: Name,
    kind: Name,
    namespace: Name,
    pub name: Name,
    pub uid: Uid,
    resource_version: Name,
}

impl From<&Job> for JobRef {
    fn from(job: &Job) -> Self {
        Self {
            api_version: Job::KIND.api_version().into(),
            kind: Job::KIND.name.into(),
            namespace: job.meta.namespace.clone(),
            name: job.meta.name.clone(),
            uid: job.meta.uid.clone(),
            resource_version: job.meta.version.to_string().into(),
        }
    }
}

impl View for CronJob {
    const KIND: Kind = Kind::namespaced("batch", "v1", "CronJob", "cronjobs");

    fn meta(&self) -> &Meta {
        &self.meta
    }

    fn trim(&mut self) {
        self.meta.annotations.retain(|_| false);
    }
}

impl CronJob {
    /// The name is the lock: whoever starts a time's Job again finds it taken.
    pub fn job_name(&self, time: Timestamp) -> Name {
        #[derive(Default, Deserialize)]
        struct Head {
            spec: Indexing,
        }
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Indexing {
            completion_mode: CompletionMode,
            completions: Option<i32>,
        }
        let Indexing { completion_mode, completions } = self.spec.job_template.read::<Head>().spec;
        self.name_for(time, completions.filter(|_| completion_mode == CompletionMode::Indexed))
    }

    /// The apiserver refuses an Indexed Job whose name, with its last index, is no host name.
    fn name_for(&self, time: Timestamp, index_count: Option<i32>) -> Name {
        let name = format!("{}-{}", self.meta.name, time.as_second() / 60);
        match index_count {
            Some(count @ 1..) => names::fit_as_host(&name, LONGEST_LABEL - format!("-{}", count - 1).len()),
            _ => names::fit(&name, LONGEST_LABEL),
        }
    }

    /// The time for which the Job was started. `None` for one made by hand, as by `kubectl create job --from`.
    pub fn time_of(&self, job: &Job) -> Option<Timestamp> {
        let time = job.meta.annotations.get(SCHEDULED_AT)?.parse().ok()?;
        let is_named_for = |index_count| job.meta.name == self.name_for(time, index_count);
        (is_named_for(None) || is_named_for(job.index_count())).then_some(time)
    }
}
