mod history;
mod reports;
mod simulation;
mod sizes;

use bulkhead_runtime::testing::{Fixture, NOW, Planned, ago};
use bulkhead_views::testing::{Edit, controlled_by, pod_template};
use serde_json::{Value, json};

use super::annotations::*;
use super::fingerprint::HASH_LABEL;
use super::*;

const STATUS: &str = "patch deployments/status web";

fn template(version: i64) -> Value {
    pod_template("web")
        .with(json!({"spec": {"containers": [{"name": "main", "image": format!("app:{version}")}]}}))
}

/// Wants this version of the template, which is also its revision. It may surge by 3, and lack 2.
fn deployment(version: i64, replicas: i32) -> Value {
    json!({
        "metadata": {"name": "web", "annotations": {REVISION: version.to_string()}},
        "spec": {
            "replicas": replicas,
            "selector": {"matchLabels": {"app": "web"}},
            "template": template(version),
            "strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 3, "maxUnavailable": 2}},
            "progressDeadlineSeconds": 600,
            "revisionHistoryLimit": 10,
        },
    })
}

/// `web-<version>`, which was last scaled when the Deployment had ten replicas.
fn set(version: i64, replicas: i32, available: i32) -> Value {
    json!({
        "metadata": {
            "name": format!("web-{version}"),
            "creationTimestamp": ago(1000 - version),
            "labels": {"app": "web"},
            "annotations": {REVISION: version.to_string(), DESIRED_REPLICAS: "10", MAX_REPLICAS: "13"},
        },
        "spec": {
            "replicas": replicas,
            "template": template(version).with(json!({"metadata": {"labels": {HASH_LABEL: "anything"}}})),
        },
        "status": {"observedGeneration": 1, "replicas": replicas, "readyReplicas": available, "availableReplicas": available},
    })
    .with(controlled_by::<Deployment>("web"))
}

fn spec(fields: Value) -> Value {
    json!({"spec": fields})
}

fn annotated(annotations: Value) -> Value {
    json!({"metadata": {"annotations": annotations}})
}

fn fixture(deployment: Value, sets: impl IntoIterator<Item = Value>) -> Fixture {
    let mut fixture = Fixture::new(controller());
    fixture.add::<Deployment>(deployment);
    sets.into_iter().for_each(|set| _ = fixture.add::<ReplicaSet>(set));
    fixture
}

fn plan(deployment: Value, sets: impl IntoIterator<Item = Value>) -> Planned {
    fixture(deployment, sets).reconcile("web")
}

/// The Deployment after it has reported on these sets.
fn reported<const N: usize>(deployment: Value, sets: [Value; N]) -> Value {
    let patch = plan(deployment.clone(), sets).body(STATUS).clone();
    deployment.with(patch)
}
