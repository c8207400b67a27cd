//! DaemonSets, each on nodes of its own.

use k8s_openapi::api::apps::v1::{ControllerRevision, DaemonSet};
use k8s_openapi::api::core::v1::{Node, Pod};

use crate::harness::*;

pub fn scenarios() -> Vec<Scenario> {
    vec![
        scenario(pods_follow_nodes_their_labels_and_their_taints),
        scenario(failed_pods_are_replaced_ever_more_slowly),
        scenario(a_rollout_keeps_to_its_budget_and_undo_spares_untouched_pods),
        scenario(a_surge_keeps_the_old_pod_until_the_new_one_is_available),
        scenario(revisions_are_numbered_on_from_hand_made_ones),
    ]
}

async fn add_nodes(cx: &Cx, count: usize) -> Result<Vec<String>> {
    let add = |number| cx.add_node(NodeSpec::new(&format!("n{number}")));
    futures::future::try_join_all((0..count).map(add)).await
}

fn agent(cx: &Cx) -> DaemonSet {
    cx.on_own_nodes(daemon_set("agent"))
}

async fn wait_for_pods_on(cx: &Cx, nodes: &[String]) -> Result<Vec<Pod>> {
    cx.wait_for_all("app=agent", &format!("run on {nodes:?}"), |pods: &[Pod]| {
        let has_pod =
            |node: &String| pods.iter().any(|pod| field(pod, "/spec/nodeName") == *node && is_ready(pod));
        pods.len() == nodes.len() && nodes.iter().all(has_pod)
    })
    .await
}

async fn status(cx: &Cx, fields: Value) -> Result<()> {
    cx.wait_for_status::<DaemonSet>("agent", fields).await.map(drop)
}

async fn pods_follow_nodes_their_labels_and_their_taints(cx: &Cx) -> Result<()> {
    let mut nodes = add_nodes(cx, 1).await?;
    let term = json!({"matchExpressions": [{"key": "colour", "operator": "NotIn", "values": ["red"]}]});
    let required = json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}});
    cx.create(agent(cx).pods(json!({"spec": {"affinity": {"nodeAffinity": required}}}))).await?;
    let first = wait_for_pods_on(cx, &nodes).await?.remove(0);
    ensure!(first.labels()["pod-template-generation"] == "1");
    let forever = json!({"key": "node.kubernetes.io/not-ready", "operator": "Exists", "effect": "NoExecute"});
    ensure!(field(&first, "/spec/tolerations/1") == forever);
    cx.delete::<Pod>(&first.name_any()).await?;
    cx.wait_until_gone::<Pod>(&first.name_any()).await?;

    nodes.push(cx.add_node(NodeSpec::new("late").label("colour", "red")).await?);
    wait_for_pods_on(cx, &nodes[..1]).await?;
    let paint = |colour| json!({"metadata": {"labels": {"colour": colour}}});
    cx.patch::<Node>(&nodes[1], paint("green")).await?;
    wait_for_pods_on(cx, &nodes).await?;
    status(cx, json!({"desiredNumberScheduled": 2, "numberAvailable": 2, "updatedNumberScheduled": 2}))
        .await?;

    cx.kubectl(&format!("taint node {} closed=yes:NoSchedule", nodes[0])).await?;
    eventually("the pod counts as misscheduled", async || {
        // Stock recounts only when something else wakes the set.
        let nudge = json!({"metadata": {"annotations": {"nudged": jiff::Timestamp::now()}}});
        let set = cx.patch::<DaemonSet>("agent", nudge).await?;
        ensure!(
            field(&set, "/status/desiredNumberScheduled") == 1
                && field(&set, "/status/numberMisscheduled") == 1
        );
        Ok(())
    })
    .await?;
    cx.patch::<Node>(&nodes[1], paint("red")).await?;
    wait_for_pods_on(cx, &nodes[..1]).await?;
    cx.kubectl(&format!("taint node {} closed=yes:NoExecute", nodes[0])).await?;
    status(cx, json!({"desiredNumberScheduled": 0, "numberMisscheduled": 0})).await?;
    ensure!(cx.count(Verb::Create, "pods") == 3);
    Ok(())
}

async fn failed_pods_are_replaced_ever_more_slowly(cx: &Cx) -> Result<()> {
    let set = cx.create(agent(cx).image("app:reject")).await?;
    // Stock's back-off begins anew with each observed generation, so no pod may fail before the first.
    cx.wait_for_status::<DaemonSet>("agent", json!({"observedGeneration": 1})).await?;
    let began = std::time::Instant::now();
    let nodes = add_nodes(cx, 1).await?;
    eventually("the fourth pod is made", async || {
        ensure!(cx.count(Verb::Create, "pods") >= 4);
        Ok(())
    })
    .await?;
    ensure!(began.elapsed() > Duration::from_secs(2), "four pods in {:?}", began.elapsed());
    let event = cx.wait_for_event(&set, "FailedDaemonPod").await?;
    ensure!(field(&event, "/source/component") == "daemonset-controller");
    cx.set_image::<DaemonSet>("agent", "app:v2").await?;
    wait_for_pods_on(cx, &nodes).await.map(drop)
}

async fn a_rollout_keeps_to_its_budget_and_undo_spares_untouched_pods(cx: &Cx) -> Result<()> {
    let nodes = add_nodes(cx, 3).await?;
    let strategy = json!({"updateStrategy": {"rollingUpdate": {"maxUnavailable": "34%"}}});
    cx.create(agent(cx).spec(strategy)).await?;
    status(cx, json!({"numberAvailable": 3})).await?;
    let before = uids(&cx.pods("agent").await?);
    cx.set_image::<DaemonSet>("agent", "app:never-ready").await?;
    status(cx, json!({"updatedNumberScheduled": 2, "numberAvailable": 1, "numberUnavailable": 2})).await?;
    cx.settle().await?;

    cx.kubectl("rollout undo daemonset/agent").await?;
    status(cx, json!({"updatedNumberScheduled": 3, "numberAvailable": 3})).await?;
    let after = uids(&wait_for_pods_on(cx, &nodes).await?);
    ensure!(after.iter().filter(|uid| before.contains(uid)).count() == 1);
    let history = cx.kubectl("rollout history daemonset/agent").await?;
    ensure!(history.split_whitespace().rev().take(4).eq(["<none>", "3", "<none>", "2"]), "{history}");
    Ok(())
}

async fn a_surge_keeps_the_old_pod_until_the_new_one_is_available(cx: &Cx) -> Result<()> {
    let nodes = add_nodes(cx, 2).await?;
    let strategy = json!({"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}});
    cx.create(agent(cx).spec(json!({"updateStrategy": strategy, "minReadySeconds": 1}))).await?;
    status(cx, json!({"numberAvailable": 2})).await?;
    cx.set_image::<DaemonSet>("agent", "app:never-ready").await?;
    cx.wait_for_all("app=agent", "are three", |pods: &[Pod]| pods.len() == 3).await?;
    cx.settle().await?;
    ensure!((cx.count(Verb::Create, "pods"), cx.count(Verb::Delete, "pods")) == (3, 0));

    cx.set_image::<DaemonSet>("agent", "app:v3").await?;
    status(cx, json!({"updatedNumberScheduled": 2, "numberAvailable": 2})).await?;
    wait_for_pods_on(cx, &nodes).await.map(drop)
}

async fn revisions_are_numbered_on_from_hand_made_ones(cx: &Cx) -> Result<()> {
    let nodes = add_nodes(cx, 1).await?;
    let spec = json!({"updateStrategy": {"type": "OnDelete"}, "revisionHistoryLimit": 0});
    cx.create(agent(cx).spec(spec)).await?;
    let pod = wait_for_pods_on(cx, &nodes).await?.remove(0);
    status(cx, json!({"numberAvailable": 1})).await?;
    let first = cx.list::<ControllerRevision>("app=agent").await?.remove(0);
    ensure!(first.labels()["controller-revision-hash"] == pod.labels()["controller-revision-hash"]);

    let labels = json!({"app": "agent", "controller-revision-hash": "handmade"});
    let copy = json!({"metadata": {"labels": labels}, "data": first.data, "revision": 2});
    cx.create(object::<ControllerRevision>("agent-handmade", copy).owned_by(first.owner_references()))
        .await?;
    cx.delete::<ControllerRevision>(&first.name_any()).await?;
    cx.settle().await?;
    cx.set_image::<DaemonSet>("agent", "app:v2").await?;
    status(cx, json!({"updatedNumberScheduled": 0, "numberAvailable": 1})).await?;
    ensure!(uids(&cx.pods("agent").await?) == uids(std::slice::from_ref(&pod)));

    cx.delete::<Pod>(&pod.name_any()).await?;
    status(cx, json!({"updatedNumberScheduled": 1, "numberAvailable": 1})).await?;
    let is_the_third = |all: &[ControllerRevision]| all.len() == 1 && field(&all[0], "/revision") == 3;
    cx.wait_for_all("app=agent", "are pruned to the third", is_the_third).await.map(drop)
}
