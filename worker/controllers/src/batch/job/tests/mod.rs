mod counting;
mod endings;
mod indexed;
mod interrupted;
mod pods;

use bulkhead_runtime::testing::{Fixture, NOW, Planned, ago};
use bulkhead_views::pod::{COMPLETION_INDEX, JOB_TRACKING};
use bulkhead_views::testing::{Edit, controlled_by, pod_template, ready_pod};
use serde_json::{Value, json};

use super::*;

const STATUS: &str = "patch jobs/status work";
const CREATE: &str = "create pods work-*";

/// Started a minute ago, and last seen without pods.
fn job(spec: Value) -> Value {
    let template = pod_template("work").with(json!({"spec": {"restartPolicy": "Never"}}));
    json!({
        "metadata": {"name": "work"},
        "spec": {
            "parallelism": 1, "completions": 1, "backoffLimit": 6,
            "selector": {"matchLabels": {"app": "work"}}, "template": template,
        },
        "status": {"startTime": ago(60), "ready": 0, "terminating": 0, "uncountedTerminatedPods": {}},
    })
    .with(json!({"spec": spec}))
}

fn status(fields: Value) -> Value {
    json!({"status": fields})
}

fn running(name: &str) -> Value {
    ready_pod(name, "work")
        .with(controlled_by::<Job>("work"))
        .with(json!({"metadata": {"finalizers": [JOB_TRACKING]}}))
}

/// A patch for a pod that exited `seconds` ago.
fn exit(code: i32, seconds: i64) -> Value {
    let state = json!({"terminated": {"exitCode": code, "finishedAt": ago(seconds)}});
    let phase = if code == 0 { "Succeeded" } else { "Failed" };
    status(json!({"phase": phase, "conditions": [], "containerStatuses": [{"name": "main", "state": state}]}))
}

fn exited(name: &str, code: i32) -> Value {
    running(name).with(exit(code, 0))
}

fn untracked() -> Value {
    json!({"metadata": {"finalizers": []}})
}

fn deleted() -> Value {
    json!({"metadata": {"deletionTimestamp": ago(-30), "deletionGracePeriodSeconds": 30}})
}

fn at_index(index: i32) -> Value {
    json!({"metadata": {"annotations": {COMPLETION_INDEX: index.to_string()}}})
}

fn holding(condition: &str, reason: &str) -> Value {
    status(json!({"conditions": [{"type": condition, "status": "True", "reason": reason, "message": "so"}]}))
}

fn fixture(job: Value, pods: impl IntoIterator<Item = Value>) -> Fixture {
    let mut fixture = Fixture::new(controller());
    fixture.add::<Job>(job);
    pods.into_iter().for_each(|pod| _ = fixture.add::<Pod>(pod));
    fixture
}

fn plan(job: Value, pods: impl IntoIterator<Item = Value>) -> Planned {
    fixture(job, pods).reconcile("work")
}

fn changes(planned: &Planned) -> &Value {
    &planned.body(STATUS)["status"]
}

/// The last of the conditions that the plan writes, as `type reason: message`.
fn new_condition(planned: &Planned) -> Option<String> {
    let write = planned.writes.iter().find(|write| write.action == STATUS)?;
    let condition = write.body["status"]["conditions"].as_array()?.last()?;
    let [name, reason, message] =
        ["type", "reason", "message"].map(|field| condition[field].as_str().unwrap());
    assert!(!write.may_wait);
    Some(format!("{name} {reason}: {message}"))
}
