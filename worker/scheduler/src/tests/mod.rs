mod binding;
mod devices;
mod isolation;
mod preemption;
mod rules;
mod volumes;

use bulkhead_runtime::testing::{Fixture, Planned};
use bulkhead_runtime::{Fate, View};
use bulkhead_views::testing::Edit;
use clap::{Args, Command, FromArgMatches};
use jiff::SignedDuration;
use serde_json::{Value, json};

use crate::SchedulerFlags;
use crate::duty::DUTY;
use crate::views::*;

fn cluster(nodes: impl IntoIterator<Item = Value>) -> Fixture {
    let defaults = SchedulerFlags::augment_args(Command::new("")).get_matches_from([""]);
    let mut fixture = Fixture::new(super::controller(&SchedulerFlags::from_arg_matches(&defaults).unwrap()));
    nodes.into_iter().for_each(|node| _ = fixture.add::<Node>(node));
    fixture
}

fn node(name: &str, cpus: u32) -> Value {
    json!({
        "metadata": {"name": name, "labels": {"kubernetes.io/hostname": name}},
        "status": {"allocatable": {"cpu": cpus.to_string(), "memory": "8Gi", "pods": "110"}},
    })
}

fn labelled(labels: Value) -> Value {
    json!({"metadata": {"labels": labels}})
}

fn asking(cpus: u32) -> Value {
    json!({"name": "main", "image": "app", "resources": {"requests": {"cpu": cpus.to_string()}}})
}

/// Its label `app` is its name up to the first hyphen.
fn pod(name: &str, cpus: u32, spec: Value) -> Value {
    let spec = json!({"schedulerName": "default-scheduler", "containers": [asking(cpus)]}).with(spec);
    json!({"metadata": {"name": name, "labels": {"app": name.split('-').next()}}, "spec": spec})
}

/// A pass whose errands all end in this way. Their replies do not reach the cache.
fn pass(fixture: &mut Fixture, fate: Fate) -> Planned {
    let planned = fixture.reconcile(DUTY);
    planned.end_errands(&fate);
    planned
}

fn later(fixture: &mut Fixture, seconds: i64) -> &mut Fixture {
    fixture.now += SignedDuration::from_secs(seconds);
    fixture
}

/// The pod's node or, failing that, the message of its condition.
#[track_caller]
fn outcome(planned: &Planned, pod: &str) -> String {
    let bind = format!("create pods/binding {pod}");
    let text = match planned.actions().contains(&bind.as_str()) {
        true => &planned.body(&bind)["target"]["name"],
        false => &planned.body(&format!("patch pods/status {pod}"))["status"]["conditions"][0]["message"],
    };
    text.as_str().unwrap().to_owned()
}

#[track_caller]
fn schedule(fixture: &mut Fixture, pod: Value) -> String {
    let name = pod["metadata"]["name"].as_str().unwrap().to_owned();
    outcome(&pass(fixture.add::<Pod>(pod), Fate::Done), &name)
}
