//! Priority: the order of the queue, and making room.

use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;

use super::trial::*;
use crate::harness::*;

checks![queue_order, nomination, budgets];

/// The spec of a pod that takes `count` CPUs, in a new class.
async fn at_priority(trial: &Trial, value: i32, policy: &str, count: u32) -> Result<Value> {
    let name = trial.cx.unique(&value.to_string());
    let class =
        json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": name}});
    trial.cx.create(class.with(json!({"value": value, "preemptionPolicy": policy}))).await?;
    let spec = cpus(count).with(json!({"priorityClassName": name}));
    let probe = json!(pod("probe", "probe").spec(spec.clone()));
    let path = format!("/api/v1/namespaces/{}/pods?dryRun=All", trial.cx.namespace());
    eventually("admission knows the class", async || trial.cx.call(&path, Action::Create(&probe)).await)
        .await?;
    Ok(spec)
}

async fn queue_order(trial: &Trial) -> Result<()> {
    trial.nodes([("a", with_room(json!({"cpu": "1"})))]).await?;
    let polite = at_priority(trial, 10, "Never", 1).await?;
    trial.resident("resident", "a", cpus(1)).await?;
    trial.refuses("low", cpus(1), "Insufficient cpu").await?;
    trial.refuses("high", polite, "not eligible due to preemptionPolicy=Never").await?;
    // Priority orders only the pods whose back-off of one second is over.
    let is_spared = async || trial.cx.get::<Pod>("resident").await.map(drop);
    trial.cx.holds_for(Duration::from_millis(2500), "the resident is spared", is_spared).await?;
    trial.remove("resident").await?;
    trial.lands("high", "a").await
}

async fn nomination(trial: &Trial) -> Result<()> {
    trial.nodes([("a", with_room(json!({"cpu": "4"})))]).await?;
    trial.resident("spared", "a", at_priority(trial, 5, "Never", 1).await?).await?;
    trial.resident("victim", "a", cpus(2)).await?;
    let (key, value) = Steer::HoldTermination.annotation();
    trial.cx.patch::<Pod>("victim", json!({"metadata": {"annotations": {&key: value}}})).await?;
    trial.cx.ready_pods("victim", 1).await?;
    trial.pod("urgent", at_priority(trial, 10, "PreemptLowerPriority", 3).await?).await?;
    trial
        .cx
        .wait_for("urgent", "is nominated", |pod: &Pod| {
            field(pod, "/status/nominatedNodeName") == trial.cx.unique("a")
        })
        .await?;
    let victim: Pod = trial
        .cx
        .wait_for("victim", "is terminating", |pod: &Pod| pod.metadata.deletion_timestamp.is_some())
        .await?;
    ensure!(condition(&victim, "DisruptionTarget").is_some_and(|it| it.reason == "PreemptionByScheduler"));
    trial.cx.wait_for_event(&victim, "Preempted").await?;
    trial.refuses("latecomer", cpus(1), "Insufficient cpu").await?;
    trial.remove("victim").await?;
    trial.lands("urgent", "a").await?;
    ensure!(trial.cx.pods("spared").await?.len() == 1);
    Ok(())
}

async fn budgets(trial: &Trial) -> Result<()> {
    let budget = json!({"spec": {"minAvailable": 1, "selector": {"matchLabels": {"app": "guarded"}}}});
    trial.cx.create(object::<PodDisruptionBudget>("guard", budget)).await?;
    trial.nodes(["a", "b"].map(|name| (name, with_room(json!({"cpu": "1"}))))).await?;
    trial.resident("guarded", "a", cpus(1)).await?;
    trial.resident("other", "b", at_priority(trial, 5, "Never", 1).await?).await?;
    trial.cx.wait_for_status::<PodDisruptionBudget>("guard", json!({"currentHealthy": 1})).await?;
    trial.places("urgent", at_priority(trial, 10, "PreemptLowerPriority", 1).await?, "b").await?;
    ensure!(trial.cx.pods("guarded").await?.len() == 1);
    Ok(())
}
