//! What a Job adds to its pod template.

use serde_json::{Value, json};

use super::census::Tries;
use crate::batch::view::Job;
use crate::common::template::Draft;
use crate::views::pod::{COMPLETION_INDEX, INDEX_FAILURES, INDEX_IGNORED_FAILURES, JOB_TRACKING};

const INDEX_VARIABLE: &str = "JOB_COMPLETION_INDEX";

/// A longer `generateName` loses its end.
const LONGEST_PREFIX: usize = 58;

pub fn plain(job: &Job) -> Draft {
    let mut pod = job.spec.template.draft_for(job);
    if !pod.metadata.finalizers.iter().any(|held| held == JOB_TRACKING) {
        pod.metadata.finalizers.push(JOB_TRACKING.into());
    }
    pod
}

pub fn indexed(mut pod: Draft, job: &Job, index: i32, tries: Tries) -> Draft {
    let (name, suffix, meta) = (&job.meta.name, format!("-{index}-"), &mut pod.metadata);
    meta.generate_name =
        format!("{}{suffix}", &name[..name.floor_char_boundary(LONGEST_PREFIX - suffix.len())]);
    meta.labels.insert(COMPLETION_INDEX, index.to_string());
    meta.annotations.insert(COMPLETION_INDEX, index.to_string());
    if job.spec.backoff_limit_per_index.is_some() {
        meta.annotations.insert(INDEX_FAILURES, tries.counted.to_string());
    }
    if tries.ignored > 0 {
        meta.annotations.insert(INDEX_IGNORED_FAILURES, tries.ignored.to_string());
    }
    pod.spec["hostname"] = format!("{name}-{index}").into();
    for list in ["initContainers", "containers"] {
        pod.spec.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten().for_each(expose_index);
    }
    pod
}

fn expose_index(container: &mut Value) {
    let mut variables = container["env"].as_array().cloned().unwrap_or_default();
    if variables.iter().all(|variable| variable["name"] != INDEX_VARIABLE) {
        let field = json!({"fieldPath": format!("metadata.labels['{COMPLETION_INDEX}']")});
        variables.push(json!({"name": INDEX_VARIABLE, "valueFrom": {"fieldRef": field}}));
        container["env"] = variables.into();
    }
}
