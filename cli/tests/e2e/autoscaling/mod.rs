//! HorizontalPodAutoscalers. The engines read metrics once a second here.

mod metrics_server;

use k8s_openapi::api::apps::v1::{Deployment, ReplicaSet};
use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscaler as Autoscaler;

use self::metrics_server::MetricsServer;
use crate::harness::*;

const WINDOW_SECONDS: u64 = 3;

pub fn scenarios() -> Vec<Scenario> {
    vec![
        scenario(the_range_is_enforced_without_metrics),
        scenario(a_target_may_be_spelt_in_lower_case),
        scenario(a_bad_autoscaler_says_why_and_makes_no_hot_loop),
        // Discovery is incomplete for a moment while an API is being registered.
        scenario(every_kind_of_metric_scales_its_target_beside_one_that_never_answers).exclusive(),
        scenario(the_surge_of_a_rollout_is_not_taken_for_load).ours().exclusive().not_in(Mode::Moving),
    ]
}

fn autoscaler(name: &str, spec: Value) -> Autoscaler {
    let target = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": name});
    object::<Autoscaler>(name, json!({"spec": {"scaleTargetRef": target, "maxReplicas": 4}})).spec(spec)
}

fn external(name: &str) -> Value {
    json!({"type": "External", "external": {"metric": {"name": name}, "target": {"type": "AverageValue", "averageValue": "1"}}})
}

/// Returns the condition's message.
async fn says(cx: &Cx, name: &str, kind: &str, reason: &str) -> Result<String> {
    let has_reason =
        |it: &Autoscaler| condition(it, kind).is_some_and(|condition| condition.reason == reason);
    let autoscaler = cx.wait_for(name, &format!("says {reason}"), has_reason).await?;
    Ok(condition(&autoscaler, kind).unwrap_or_default().message)
}

async fn sized(cx: &Cx, name: &str, replicas: i32) -> Result<ReplicaSet> {
    cx.wait_for(name, &format!("wants {replicas}"), |set: &ReplicaSet| {
        field(set, "/spec/replicas") == replicas
    })
    .await
}

async fn the_range_is_enforced_without_metrics(cx: &Cx) -> Result<()> {
    cx.create(replica_set("web", 0)).await?;
    let created = cx.create(autoscaler("web", json!({"minReplicas": 2}))).await?;
    says(cx, "web", "ScalingActive", "ScalingDisabled").await?;
    cx.scale::<ReplicaSet>("web", 1).await?;
    sized(cx, "web", 2).await?;
    let message = cx.wait_for_event(&created, "SuccessfulRescale").await?.message.unwrap_or_default();
    ensure!(message == "New size: 2; reason: Current number of replicas below Spec.MinReplicas", "{message}");

    let message = says(cx, "web", "ScalingActive", "FailedGetResourceMetric").await?;
    let expected = "the HPA was unable to compute the replica count: failed to get cpu utilization: unable to get \
        metrics for resource cpu: unable to fetch metrics from resource metrics API: the server could not find the \
        requested resource (get pods.metrics.k8s.io)";
    ensure!(message == expected, "{message}");
    cx.patch::<Autoscaler>("web", json!({"spec": {"minReplicas": 1, "maxReplicas": 1}})).await?;
    sized(cx, "web", 1).await.map(drop)
}

async fn a_target_may_be_spelt_in_lower_case(cx: &Cx) -> Result<()> {
    for (name, kind) in [("web", "deployment"), ("loud", "DEPLOYMENT")] {
        cx.create(deployment(name, 1)).await?;
        cx.create(autoscaler(name, json!({"minReplicas": 2, "scaleTargetRef": {"kind": kind}}))).await?;
    }
    cx.wait_for("web", "wants 2", |it: &Deployment| field(it, "/spec/replicas") == 2).await?;
    says(cx, "loud", "AbleToScale", "FailedGetScale").await.map(drop)
}

async fn a_bad_autoscaler_says_why_and_makes_no_hot_loop(cx: &Cx) -> Result<()> {
    let selector = json!({"matchExpressions": [{"key": "tier", "operator": "Like"}]});
    let metric = external("queue").with(json!({"external": {"metric": {"selector": selector}}}));
    cx.create(replica_set("web", 1)).await?;
    let invalid = cx.create(autoscaler("web", json!({"metrics": [metric]}))).await?;
    cx.create(autoscaler("missing", json!({}))).await?;
    let message = says(cx, "missing", "AbleToScale", "FailedGetScale").await?;
    ensure!(message.ends_with("\"missing\" not found"), "{message}");
    let message = says(cx, "web", "ScalingActive", "FailedGetExternalMetric").await?;
    ensure!(message.ends_with("\"Like\" is not a valid label selector operator"), "{message}");
    cx.wait_for_event(&invalid, "FailedComputeMetricsReplicas").await?;

    let versions = async || {
        anyhow::Ok(
            cx.list::<Autoscaler>("").await?.iter().map(|it| it.resource_version()).collect::<Vec<_>>(),
        )
    };
    let before = versions().await?;
    cx.holds_for(Duration::from_secs(2), "no status is written", async || {
        ensure!(versions().await? == before);
        Ok(())
    })
    .await?;

    cx.create(autoscaler("web", json!({})).with(json!({"metadata": {"name": "rival"}}))).await?;
    let message = says(cx, "rival", "ScalingActive", "AmbiguousSelector").await?;
    ensure!(message.starts_with("pods by selector app=web are controlled by multiple HPAs: ["), "{message}");
    Ok(())
}

async fn every_kind_of_metric_scales_its_target_beside_one_that_never_answers(cx: &Cx) -> Result<()> {
    let server = MetricsServer::register(cx, 3).await?;
    let average = |amount| json!({"type": "AverageValue", "averageValue": amount});
    let cpu = json!({"name": "cpu", "target": {"type": "Utilization", "averageUtilization": 50}});
    let memory = json!({"name": "memory", "container": CONTAINER, "target": average("64Mi")});
    let hits = json!({"metric": {"name": "hits"}, "target": average("10")});
    let door = hits
        .clone()
        .with(json!({"describedObject": {"apiVersion": "v1", "kind": "Service", "name": "door"}}));
    let cases = [
        ("stuck", external("stuck")),
        ("cpu", json!({"type": "Resource", "resource": cpu})),
        ("memory", json!({"type": "ContainerResource", "containerResource": memory})),
        ("pods", json!({"type": "Pods", "pods": hits})),
        ("object", json!({"type": "Object", "object": door})),
        ("queue", external("queue")),
    ];
    for (name, metric) in cases {
        cx.create(replica_set(name, 1).container(json!({"resources": {"requests": {"cpu": "100m"}}})))
            .await?;
        let behavior = json!({"scaleDown": {"stabilizationWindowSeconds": WINDOW_SECONDS}});
        cx.create(autoscaler(name, json!({"metrics": [metric], "behavior": behavior}))).await?;
    }
    let settles = async |name, replicas: i32, source: &str, reading: Value| {
        let is_settled = |it: &Autoscaler| {
            ["currentReplicas", "desiredReplicas"]
                .iter()
                .all(|count| field(it, &format!("/status/{count}")) == replicas)
                && field(it, &format!("/status/currentMetrics/0/{source}/current")) == reading
        };
        cx.wait_for(name, &format!("has {replicas} replicas at {reading}"), is_settled).await
    };
    settles("queue", 3, "external", json!({"averageValue": "1"})).await?;
    server.queue.lock().length = 1;
    sized(cx, "queue", 1).await?;
    let waited = server.queue.lock().last_seen_long.elapsed();
    ensure!(waited >= Duration::from_secs(WINDOW_SECONDS), "it scaled down after {waited:?}");

    settles("cpu", 3, "resource", json!({"averageUtilization": 50, "averageValue": "50m"})).await?;
    if cx.mode() == Mode::Bulkhead {
        let sum = "has 3 replicas, and cpu at 50% against a target of 50% asks for 3";
        crate::insight::is_explained(cx, "hpa/cpu", &["has nothing to do", sum]).await?;
    }
    settles("memory", 2, "containerResource", json!({"averageValue": "64Mi"})).await?;
    settles("pods", 2, "pods", json!({"averageValue": "10"})).await?;
    settles("object", 2, "object", json!({"averageValue": "10"})).await?;
    let message = says(cx, "object", "ScalingActive", "ValidMetricFound").await?;
    ensure!(message.ends_with("from external metric hits(nil)"), "{message}");
    server.unregister(cx).await
}

async fn the_surge_of_a_rollout_is_not_taken_for_load(cx: &Cx) -> Result<()> {
    let server = MetricsServer::register(cx, 10).await?;
    let strategy = json!({"strategy": {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}});
    cx.create(deployment("web", 10).spec(strategy)).await?;
    cx.ready_pods("web", 10).await?;
    cx.set_image::<Deployment>("web", "app:never-ready").await?;
    cx.wait_for_status::<Deployment>("web", json!({"replicas": 11, "updatedReplicas": 1})).await?;

    let spec =
        json!({"maxReplicas": 20, "metrics": [external("queue")], "scaleTargetRef": {"kind": "Deployment"}});
    cx.create(autoscaler("web", spec)).await?;
    says(cx, "web", "ScalingActive", "ValidMetricFound").await?;
    let status = field(&cx.get::<Autoscaler>("web").await?, "/status");
    ensure!(status["desiredReplicas"] == 10 && status["lastScaleTime"].is_null(), "{status}");
    server.unregister(cx).await
}
