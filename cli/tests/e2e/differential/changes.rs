//! The workloads, and the changes that are drawn for them. A change picks pods only by what both engines agree on.

use k8s_openapi::api::apps::v1::{DaemonSet, Deployment, ReplicaSet, StatefulSet};
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{Pod, ResourceQuota, Service};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;

use crate::harness::*;

const APPS: [&str; 4] = ["web", "plain", "db", "agent"];

pub async fn set_up(cx: &Cx) -> Result<()> {
    cx.add_node(NodeSpec::new("node")).await?;
    let history = json!({"revisionHistoryLimit": 1});
    cx.create(deployment("web", 2).spec(history.clone())).await?;
    cx.create(replica_set("plain", 1)).await?;
    cx.create(stateful_set("db", 2).spec(history.clone())).await?;
    cx.create(cx.on_own_nodes(daemon_set("agent").spec(history))).await?;
    cx.create(job("batch").spec(json!({"completionMode": "Indexed", "completions": 3, "parallelism": 2})))
        .await?;
    cx.create(service("web")).await?;
    cx.create(service("db").spec(json!({"clusterIP": "None"}))).await?;
    let budget = json!({"spec": {"maxUnavailable": "40%", "selector": {"matchLabels": {"app": "web"}}}});
    cx.create(object::<PodDisruptionBudget>("web", budget)).await?;
    // Not on pods: stock corrects a charge that raced with its count only at the next full recount.
    cx.create(object::<ResourceQuota>("limits", json!({"spec": {"hard": {"services": "5"}}}))).await.map(drop)
}

async fn running(cx: &Cx, app: &str) -> Result<Vec<Pod>> {
    let mut pods = cx.pods(app).await?;
    pods.retain(|pod| phase(pod) == "Running");
    Ok(pods)
}

/// Returns what it did.
pub async fn make_one(cx: &Cx, rng: &mut StdRng) -> Result<String> {
    let (app, number) = (*APPS.choose(rng).unwrap(), rng.random_range(0..4));
    let image = format!("app:v{number}");
    let victim = running(cx, app).await?.into_iter().nth(number as usize % 2).as_ref().map(Pod::name_any);
    let what = match (rng.random_range(0..12), app, victim) {
        (0..3, "db", _) => cx.set_image::<StatefulSet>(app, &image).await.map(|_| "set the image of"),
        (0..3, "agent", _) => cx.set_image::<DaemonSet>(app, &image).await.map(|_| "set the image of"),
        (0..3, ..) => cx.set_image::<Deployment>("web", &image).await.map(|_| "set web's image, for"),
        (3..5, "db", _) => cx.scale::<StatefulSet>(app, number).await.map(|_| "scale"),
        (3..5, "plain", _) => cx.scale::<ReplicaSet>(app, number).await.map(|_| "scale"),
        (3..5, ..) => cx.scale::<Deployment>("web", number).await.map(|_| "scale web, for"),
        (5, _, Some(pod)) => cx.delete::<Pod>(&pod).await.map(|()| "delete a pod of"),
        (6..8, _, Some(pod)) => {
            let unready = json!([{"type": "Ready", "status": "False"}]);
            let status = json!({"phase": "Failed", "conditions": unready});
            cx.patch_status::<Pod>(&pod, status).await.map(|_| "fail a pod of")
        }
        (8, ..) => {
            let spec = json!({"ports": [{"name": "http", "port": 80, "targetPort": 8080 + number}]});
            cx.merge::<Service>("web", json!({"spec": spec})).await.map(|_| "change a port, for")
        }
        _ => change_job(cx, number).await,
    };
    Ok(format!("{} {app} ({number})", what?))
}

async fn change_job(cx: &Cx, number: i32) -> Result<&'static str> {
    let job = cx.get::<Job>("batch").await?;
    let is_suspended = field(&job, "/spec/suspend") == true;
    match running(cx, "batch").await?.first() {
        // Each further failure would double stock's ten seconds of back-off.
        Some(pod) if number == 0 && field(&job, "/status/failed").is_null() => {
            cx.kubelets().finish(pod, 1).await.map(|()| "fail a pod of the Job, for")
        }
        Some(pod) if number < 3 => {
            cx.kubelets().finish(pod, 0).await.map(|()| "finish a pod of the Job, for")
        }
        None if !is_suspended => Ok("leave the finished Job, for"),
        _ => {
            let patch = json!({"spec": {"suspend": !is_suspended}});
            cx.patch::<Job>("batch", patch).await.map(|_| "suspend or resume the Job, for")
        }
    }
}

/// Fails while a workload has work left, including work that waits for a timer.
pub async fn require_all_done(cx: &Cx) -> Result<()> {
    let pods = cx.list::<Pod>("").await?;
    ensure!(pods.iter().all(|pod| pod.metadata.deletion_timestamp.is_none() && phase(pod) != "Pending"));
    let count = |app: &str, wanted: &str| {
        pods.iter().filter(|pod| pod.labels()["app"] == app && phase(pod) == wanted).count() as i64
    };
    let number = |object: &Value, pointer: &str| field(object, pointer).as_i64().unwrap_or_default();
    let workloads = [
        ("web", json!(cx.get::<Deployment>("web").await?), "/spec/replicas", "/status/updatedReplicas"),
        ("plain", json!(cx.get::<ReplicaSet>("plain").await?), "/spec/replicas", "/status/availableReplicas"),
        ("db", json!(cx.get::<StatefulSet>("db").await?), "/spec/replicas", "/status/updatedReplicas"),
        (
            "agent",
            json!(cx.get::<DaemonSet>("agent").await?),
            "/status/desiredNumberScheduled",
            "/status/updatedNumberScheduled",
        ),
    ];
    for (app, object, wanted, done) in &workloads {
        ensure!(
            number(object, "/status/observedGeneration") == number(object, "/metadata/generation"),
            "{app}"
        );
        let wanted = number(object, wanted);
        ensure!(number(object, done) == wanted && count(app, "Running") == wanted, "{app}");
    }

    let job = json!(cx.get::<Job>("batch").await?);
    let succeeded = count("batch", "Succeeded");
    let active = if job["spec"]["suspend"] == true { 0 } else { (3 - succeeded).min(2) };
    let counts = ["succeeded", "failed", "active", "ready", "terminating"];
    let counts = counts.map(|name| number(&job, &format!("/status/{name}")));
    ensure!(
        count("batch", "Running") == active
            && counts == [succeeded, count("batch", "Failed"), active, active, 0]
    );
    ensure!(succeeded < 3 || condition(&job, "Complete").is_some());
    Ok(())
}
