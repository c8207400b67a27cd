//! Where a pod would rather go. The wanted node is made a little fuller where it can be, so that no tie decides.

use k8s_openapi::api::apps::v1::ReplicaSet;

use super::trial::*;
use crate::harness::*;

checks![allocation, balance, node_preferences, pod_preferences, hard_affinity_weight, soft_spread, images];

/// Two nodes, of which only `b` has the patch, and is 10 % fuller.
async fn two_nodes(trial: &Trial, b: Value) -> Result<()> {
    let room = with_room(json!({"cpu": "100", "memory": "100Gi"}));
    trial.nodes([("a", room.clone()), ("b", room.with(b))]).await?;
    trial.resident("ballast", "b", asking(json!({"cpu": "10", "memory": "10Gi"}))).await.map(drop)
}

fn packing(trial: &Trial, spec: Value) -> Value {
    spec.with(json!({"schedulerName": format!("{}-packing", trial.scheduler)}))
}

async fn allocation(trial: &Trial) -> Result<()> {
    two_nodes(trial, json!({})).await?;
    trial.places("least", cpus(1), "a").await?;
    // Its weight of 20 beats a preference for the other node, whose weight is 2.
    let a = json!({"weight": 100, "preference": {"matchExpressions": [{"key": HOST, "operator": "In", "values": [trial.cx.unique("a")]}]}});
    trial.resident("more", "b", cpus(20)).await?;
    trial
        .places(
            "most",
            packing(trial, cpus(1).with(json!({"affinity": {"nodeAffinity": {PREFERRED: [a]}}}))),
            "b",
        )
        .await
}

async fn balance(trial: &Trial) -> Result<()> {
    two_nodes(trial, json!({})).await?;
    trial.resident("computing", "a", asking(json!({"cpu": "30", "memory": "0"}))).await?;
    trial.resident("storing", "b", asking(json!({"cpu": "0", "memory": "30Gi"}))).await?;
    trial.places("web", asking(json!({"cpu": "30", "memory": "0"})), "b").await
}

async fn node_preferences(trial: &Trial) -> Result<()> {
    two_nodes(trial, with_labels(json!({"disk": "ssd"}))).await?;
    let ssd =
        json!({"weight": 1, "preference": {"matchExpressions": [{"key": "disk", "operator": "Exists"}]}});
    let fast = json!({"affinity": {"nodeAffinity": {PREFERRED: [ssd]}}});
    trial.places("fast-1", fast.clone(), "b").await?;
    trial.cx.kubectl(&format!("taint node {} busy:PreferNoSchedule", trial.cx.unique("b"))).await?;
    trial.catch_up().await?;
    trial.places("fast-2", fast, "a").await
}

async fn pod_preferences(trial: &Trial) -> Result<()> {
    two_nodes(trial, json!({})).await?;
    let rather = |kind: &str, app| json!({"affinity": {kind: {PREFERRED: [{"weight": 1, "podAffinityTerm": near(app, HOST)}]}}});
    trial.places("friend", rather("podAffinity", "ballast"), "b").await?;
    trial.resident("loner", "a", rather("podAntiAffinity", "noisy")).await?;
    trial.places("noisy", json!({}), "b").await?;
    trial.places("shy", rather("podAntiAffinity", "loner"), "b").await
}

async fn hard_affinity_weight(trial: &Trial) -> Result<()> {
    two_nodes(trial, json!({})).await?;
    let needing = |app| json!({"affinity": {"podAffinity": {REQUIRED: [near(app, HOST)]}}});
    trial.resident("needy-1", "b", needing("db")).await?;
    trial.places("db", json!({}), "b").await?;
    // At the default weight this would pull with 200 points, against the 140 or so that packing gives.
    trial
        .resident("needy-2", "a", needing("cache").with(asking(json!({"cpu": "3", "memory": "3Gi"}))))
        .await?;
    trial.places("cache", packing(trial, json!({})), "b").await
}

async fn soft_spread(trial: &Trial) -> Result<()> {
    two_nodes(trial, json!({})).await?;
    trial.cx.create(replica_set("set", 0).pods(json!({"spec": trial.confine(json!({}))}))).await?;
    trial.resident("web-1", "a", json!({})).await?;
    trial
        .places("web-2", json!({"topologySpreadConstraints": [spread("web", HOST, "ScheduleAnyway")]}), "b")
        .await?;
    // Without the default constraints, all four would go to the emptier node.
    trial.cx.scale::<ReplicaSet>("set", 4).await?;
    let pods = trial.cx.ready_pods("set", 4).await?;
    let on_b = pods.iter().filter(|pod| field(pod, "/spec/nodeName") == trial.cx.unique("b")).count();
    ensure!((1..=2).contains(&on_b), "{on_b} of 4 pods are on b");
    Ok(())
}

async fn images(trial: &Trial) -> Result<()> {
    // So large that it counts in full, however few of the cluster's nodes have it.
    let image = trial.cx.unique("image");
    two_nodes(
        trial,
        json!({"status": {"images": [{"names": [format!("{image}:latest")], "sizeBytes": 1_i64 << 40}]}}),
    )
    .await?;
    trial.places("web", json!({"containers": [{"name": CONTAINER, "image": image}]}), "b").await
}
