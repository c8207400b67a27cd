//! Disruption budgets.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::apps::v1::{Deployment, ReplicaSet};
use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscaler;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::policy::v1::PodDisruptionBudget as Budget;

use crate::harness::*;

pub fn scenarios() -> Vec<Scenario> {
    vec![
        scenario(an_eviction_is_refused_until_the_budget_is_loosened),
        scenario(disruptions_that_never_came_lapse),
        scenario(a_budget_that_cannot_be_counted_allows_nothing_and_says_why),
        scenario(an_owner_counts_under_an_old_group_and_in_lower_case),
        scenario(a_pod_that_outlives_its_revision_does_not_close_the_budget).ours(),
        // Stock takes up to half a minute to learn of a new kind.
        scenario(a_custom_kind_is_counted_and_autoscaled_through_its_scale),
    ]
}

fn budget(app: &str, spec: Value) -> Budget {
    object::<Budget>(app, json!({"spec": {"selector": {"matchLabels": {"app": app}}}})).spec(spec)
}

async fn counts(cx: &Cx, name: &str, [expected, desired, healthy, allowed]: [i32; 4]) -> Result<Budget> {
    let status = json!({"expectedPods": expected, "desiredHealthy": desired, "currentHealthy": healthy, "disruptionsAllowed": allowed});
    cx.wait_for_status(name, status).await
}

async fn evict(cx: &Cx, pod: &Pod) -> Result<Value> {
    let eviction =
        json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod.name_any()}});
    cx.call(&(cx.path::<Pod>(&pod.name_any()) + "/eviction"), Action::Create(&eviction)).await
}

fn reason(budget: &Budget) -> String {
    condition(budget, "DisruptionAllowed").unwrap_or_default().reason
}

async fn an_eviction_is_refused_until_the_budget_is_loosened(cx: &Cx) -> Result<()> {
    cx.create(deployment("web", 3)).await?;
    cx.create(budget("web", json!({"minAvailable": "100%"}))).await?;
    ensure!(reason(&counts(cx, "web", [3, 3, 3, 0]).await?) == "InsufficientPods");
    let pods = cx.ready_pods("web", 3).await?;
    ensure!(refused_with(&evict(cx, &pods[0]).await) == Some(429));

    cx.merge::<Budget>("web", json!({"spec": {"minAvailable": null, "maxUnavailable": "10%"}})).await?;
    ensure!(reason(&counts(cx, "web", [3, 2, 3, 1]).await?) == "SufficientPods");
    // The replacement must not come.
    let _no_pods = cx.inject(Calls::of(Verb::Create, "pods"), Effect::Fail(403))?;
    evict(cx, &pods[0]).await?;
    cx.wait_for_status::<Budget>("web", json!({"currentHealthy": 2, "disruptedPods": null})).await?;
    ensure!(refused_with(&evict(cx, &pods[1]).await) == Some(429));
    Ok(())
}

async fn disruptions_that_never_came_lapse(cx: &Cx) -> Result<()> {
    let created = cx.create(budget("web", json!({"minAvailable": 0}))).await?;
    cx.wait_for_event(&created, "NoPods").await?;
    cx.create(pod("a", "web")).await?;
    counts(cx, "web", [1, 0, 1, 1]).await?;
    cx.patch_status::<Budget>(
        "web",
        json!({"disruptedPods": {"a": Timestamp::now(), "gone": Timestamp::now()}}),
    )
    .await?;
    let pending = counts(cx, "web", [1, 0, 0, 0]).await?;
    ensure!(field(&pending, "/status/disruptedPods/gone").is_null());

    let almost_lapsed = Timestamp::now() - SignedDuration::from_secs(118);
    cx.patch_status::<Budget>("web", json!({"disruptedPods": {"a": almost_lapsed}})).await?;
    let mark = json!({"type": "DisruptionTarget", "status": "True", "reason": "Test", "lastTransitionTime": almost_lapsed});
    cx.patch_status::<Pod>("a", json!({"conditions": [mark]})).await?;
    counts(cx, "web", [1, 0, 1, 1]).await?;
    let pod = cx.wait_for_condition::<Pod>("a", "DisruptionTarget", "False").await?;
    ensure!(is_ready(&pod) && condition(&pod, "DisruptionTarget").is_some_and(|mark| mark.reason.is_empty()));
    Ok(())
}

async fn a_budget_that_cannot_be_counted_allows_nothing_and_says_why(cx: &Cx) -> Result<()> {
    cx.create(pod("a", "web")).await?;
    let created = cx.create(budget("web", json!({"maxUnavailable": 1}))).await?;
    counts(cx, "web", [0, 0, 1, 0]).await?;
    let message = cx.wait_for_event(&created, "UnmanagedPods").await?.message.unwrap_or_default();
    ensure!(
        message.contains("(selector: &LabelSelector{MatchLabels:map[string]string{app: web,},"),
        "{message}"
    );

    let owner = cx.create(config_map("owner")).await?;
    let reference = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": owner.uid(), "controller": true});
    cx.merge::<Pod>("a", json!({"metadata": {"ownerReferences": [reference]}})).await?;
    let failed = cx.wait_for("web", "fails safe", |budget: &Budget| reason(budget) == "SyncFailed").await?;
    let message = condition(&failed, "DisruptionAllowed").unwrap_or_default().message;
    ensure!(message == "configmaps does not implement the scale subresource", "{message}");
    cx.wait_for_event(&created, "CalculateExpectedPodCountFailed").await?;
    cx.settle().await
}

async fn an_owner_counts_under_an_old_group_and_in_lower_case(cx: &Cx) -> Result<()> {
    let set = cx.create(replica_set("owner", 2)).await?;
    for (app, version, kind) in
        [("old", "extensions/v1beta1", "ReplicaSet"), ("lower", "apps/v1", "replicaset")]
    {
        let owner = json!({"apiVersion": version, "kind": kind, "name": "owner", "uid": set.uid(), "controller": true});
        // A set lets go of a pod that it does not select, unless that pod is being deleted.
        let held = cx.create(pod(app, app).steer(Steer::HoldTermination)).await?;
        cx.ready_pods(app, 1).await?;
        cx.delete::<Pod>(app).await?;
        cx.merge::<Pod>(app, json!({"metadata": {"ownerReferences": [owner]}})).await?;
        cx.create(budget(app, json!({"maxUnavailable": 1}))).await?;
        counts(cx, app, [2, 1, 0, 0]).await?;
        cx.kubelets().release(&held).await?;
    }
    Ok(())
}

async fn a_pod_that_outlives_its_revision_does_not_close_the_budget(cx: &Cx) -> Result<()> {
    cx.create(deployment("web", 2).spec(json!({"revisionHistoryLimit": 0}))).await?;
    let old = cx.ready_pods("web", 2).await?.remove(0);
    let (key, value) = Steer::HoldTermination.annotation();
    cx.patch::<Pod>(&old.name_any(), json!({"metadata": {"annotations": {key: value}}})).await?;
    let created = cx.create(budget("web", json!({"maxUnavailable": 1}))).await?;
    counts(cx, "web", [2, 1, 2, 1]).await?;

    cx.set_image::<Deployment>("web", "app:v2").await?;
    cx.wait_until_gone::<ReplicaSet>(&old.owner_references()[0].name).await?;
    cx.settle().await?;
    ensure!(reason(&counts(cx, "web", [2, 1, 2, 1]).await?) == "SufficientPods");
    cx.get::<Pod>(&old.name_any()).await?;
    let events = cx.events(&created).await?;
    ensure!(events.iter().all(|event| event.type_.as_deref() != Some("Warning")), "{events:?}");
    cx.kubelets().release(&old).await
}

async fn a_custom_kind_is_counted_and_autoscaled_through_its_scale(cx: &Cx) -> Result<()> {
    let group = format!("{}.example.com", cx.namespace());
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let scale = json!({"specReplicasPath": ".spec.size", "statusReplicasPath": ".status.size"});
    cx.create(json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("flocks.{group}")},
        "spec": {
            "group": group, "scope": "Namespaced", "names": {"kind": "Flock", "plural": "flocks"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema, "subresources": {"scale": scale}}],
        },
    }))
    .await?;
    let target = json!({"apiVersion": format!("{group}/v1"), "kind": "Flock", "name": "geese"});
    let flock = cx
        .create(
            target.clone().with(json!({"name": null, "metadata": {"name": "geese"}, "spec": {"size": 1}})),
        )
        .await?;
    let spec = json!({"scaleTargetRef": target, "minReplicas": 4, "maxReplicas": 5});
    let autoscaler = cx.create(object::<HorizontalPodAutoscaler>("geese", json!({"spec": spec}))).await?;
    cx.wait_for_event(&autoscaler, "SuccessfulRescale").await?;
    let lacks_selector = |it: &HorizontalPodAutoscaler| {
        condition(it, "ScalingActive").is_some_and(|it| it.reason == "InvalidSelector")
    };
    cx.wait_for("geese", "misses a selector", lacks_selector).await?;

    let owner = target.with(json!({"uid": flock["metadata"]["uid"], "controller": true}));
    cx.create(pod("a", "geese").with(json!({"metadata": {"ownerReferences": [owner]}}))).await?;
    cx.create(budget("geese", json!({"maxUnavailable": 1}))).await?;
    counts(cx, "geese", [4, 3, 1, 0]).await.map(drop)
}
