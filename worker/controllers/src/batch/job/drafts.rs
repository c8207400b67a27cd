//! Creating a Job's pods, with what it adds to its template.

use bulkhead_runtime::{Labels, Write};
use bulkhead_views::pod::{COMPLETION_INDEX, INDEX_FAILURES, INDEX_IGNORED_FAILURES, JOB_TRACKING};
use serde_json::{Value, json};

use super::census::Tries;
use crate::batch::view::Job;
use crate::common::names::{self, LONGEST_LABEL};
use crate::common::pod_writes;
use crate::common::template::Draft;

const INDEX_VARIABLE: &str = "JOB_COMPLETION_INDEX";

/// A longer `generateName` loses its end.
const LONGEST_PREFIX: usize = 58;

pub fn create_plain(job: &Job) -> Write {
    pod_writes::create(job, &job.spec.template, add_finalizer)
}

pub fn create_indexed(job: &Job, index: i32, tries: Tries) -> Write {
    let (name, suffix) = (&job.meta.name, format!("-{index}-"));
    let stem = name[..name.floor_char_boundary(LONGEST_PREFIX - suffix.len())].trim_end_matches('.');
    // The apiserver checks that this fits only when the Job is made, and its completions can grow.
    let hostname = names::fit_as_host(&format!("{name}-{index}"), LONGEST_LABEL);
    let mut annotations = Labels::from_iter([(COMPLETION_INDEX, index.to_string())]);
    if job.spec.backoff_limit_per_index.is_some() {
        annotations.insert(INDEX_FAILURES, tries.counted.to_string());
    }
    if tries.ignored > 0 {
        annotations.insert(INDEX_IGNORED_FAILURES, tries.ignored.to_string());
    }
    pod_writes::create_with_prefix(job, &job.spec.template, &format!("{stem}{suffix}"), move |pod| {
        add_finalizer(pod);
        pod.metadata.labels.insert(COMPLETION_INDEX, index.to_string());
        pod.metadata.annotations = pod.metadata.annotations.iter().chain(annotations.iter()).collect();
        pod.spec["hostname"] = json!(hostname);
        for list in ["initContainers", "containers"] {
            pod.spec.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten().for_each(expose_index);
        }
    })
}

fn add_finalizer(pod: &mut Draft) {
    if !pod.metadata.finalizers.iter().any(|held| held == JOB_TRACKING) {
        pod.metadata.finalizers.push(JOB_TRACKING.into());
    }
}

fn expose_index(container: &mut Value) {
    let mut variables = container["env"].as_array().cloned().unwrap_or_default();
    if variables.iter().all(|variable| variable["name"] != INDEX_VARIABLE) {
        let field = json!({"fieldPath": format!("metadata.labels['{COMPLETION_INDEX}']")});
        variables.push(json!({"name": INDEX_VARIABLE, "valueFrom": {"fieldRef": field}}));
        container["env"] = variables.into();
    }
}
