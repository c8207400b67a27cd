//! Deployments.

use k8s_openapi::api::apps::v1::{Deployment, ReplicaSet};
use k8s_openapi::api::core::v1::Pod;

use crate::harness::*;

const REVISION: &str = "deployment.kubernetes.io/revision";

pub fn scenarios() -> Vec<Scenario> {
    vec![
        scenario(kubectl_rolls_out_and_undoes),
        scenario(recreate_waits_for_the_old_pods_to_stop),
        scenario(a_stuck_rollout_scales_in_proportion_and_is_taken_over),
        scenario(a_missed_deadline_is_reported_and_the_annotation_rolls_back),
        scenario(a_paused_deployment_scales_and_rolls_out_once_resumed),
        scenario(an_orphaned_set_is_adopted_replaced_and_pruned),
        scenario(an_edited_set_counts_as_a_collision),
        scenario(a_template_that_admission_alters_gets_one_set).ours(),
        scenario(a_settled_deployment_gets_no_writes_after_a_move).exclusive(),
    ]
}

/// Waits until the Deployment has finished rolling this revision out to so many pods.
async fn rolled_out(cx: &Cx, revision: u32, pods: i32) -> Result<Deployment> {
    cx.wait_for("web", &format!("has rolled out revision {revision} to {pods} pods"), |web: &Deployment| {
        let status = field(web, "/status");
        annotation(web, REVISION) == revision.to_string()
            && status["observedGeneration"] == json!(web.metadata.generation)
            && ["replicas", "updatedReplicas", "availableReplicas"].iter().all(|count| status[count] == pods)
            && progress(web) == "NewReplicaSetAvailable"
    })
    .await
}

/// Waits until the sets have these sizes, in the order of their revisions, and returns them so.
async fn sized(cx: &Cx, sizes: &[i32]) -> Result<Vec<ReplicaSet>> {
    eventually(&format!("the sets have the sizes {sizes:?}"), async || {
        let mut sets = cx.list::<ReplicaSet>("app=web").await?;
        sets.sort_by_key(|set| annotation(set, REVISION).to_owned());
        let seen: Vec<_> = sets.iter().map(|set| field(set, "/spec/replicas")).collect();
        ensure!(seen == sizes, "they have {seen:?}");
        Ok(sets)
    })
    .await
}

async fn pods_running(cx: &Cx, image: &str, count: usize) -> Result<Vec<Pod>> {
    let pods = cx.ready_pods("web", count).await?;
    ensure!(pods.iter().all(|pod| field(pod, "/spec/containers/0/image") == image));
    Ok(pods)
}

fn annotation<'a>(object: &'a impl Kind, key: &str) -> &'a str {
    object.annotations().get(key).map_or("", String::as_str)
}

fn progress(web: &Deployment) -> String {
    condition(web, "Progressing").unwrap_or_default().reason
}

fn limits(surge: i32, unavailable: i32) -> Value {
    json!({"strategy": {"rollingUpdate": {"maxSurge": surge, "maxUnavailable": unavailable}}})
}

async fn kubectl_rolls_out_and_undoes(cx: &Cx) -> Result<()> {
    let cause = json!({"metadata": {"annotations": {"kubernetes.io/change-cause": "the first"}}});
    cx.create(deployment("web", 2).with(cause)).await?;
    let web = rolled_out(cx, 1, 2).await?;
    let first = sized(cx, &[2]).await?.remove(0);
    ensure!(web.metadata.generation == Some(1));
    ensure!(first.name_any() == format!("web-{}", first.labels()["pod-template-hash"]));
    let annotations = json!({
        "kubernetes.io/change-cause": "the first",
        REVISION: "1",
        "deployment.kubernetes.io/desired-replicas": "2",
        "deployment.kubernetes.io/max-replicas": "3",
    });
    ensure!(json!(first.annotations()) == annotations, "{:?}", first.annotations());
    let done = format!("ReplicaSet {:?} has successfully progressed.", first.name_any());
    ensure!(condition(&web, "Progressing").unwrap().message == done);
    ensure!(condition(&web, "Available").unwrap().message == "Deployment has minimum availability.");
    let event = cx.wait_for_event(&web, "ScalingReplicaSet").await?;
    ensure!(event.message == Some(format!("Scaled up replica set {} from 0 to 2", first.name_any())));
    ensure!(field(&event, "/source/component") == "deployment-controller");

    for (command, image) in
        [("set image deployment/web main=app:v2", "app:v2"), ("rollout undo deployment/web", "app:v1")]
    {
        cx.kubectl(command).await?;
        cx.kubectl("rollout status deployment/web --timeout=60s").await?;
        pods_running(cx, image, 2).await?;
    }
    rolled_out(cx, 3, 2).await?;
    let reused = sized(cx, &[0, 2]).await?.remove(1);
    ensure!(reused.uid() == first.uid());
    ensure!(annotation(&reused, "deployment.kubernetes.io/revision-history") == "1");
    Ok(())
}

async fn recreate_waits_for_the_old_pods_to_stop(cx: &Cx) -> Result<()> {
    cx.create(
        deployment("web", 1).spec(json!({"strategy": {"type": "Recreate"}})).steer(Steer::HoldTermination),
    )
    .await?;
    let old = cx.ready_pods("web", 1).await?.remove(0);
    cx.set_image::<Deployment>("web", "app:v2").await?;
    cx.wait_for_status::<Deployment>("web", json!({"replicas": 0})).await?;
    cx.settle().await?;
    ensure!(cx.count(Verb::Create, "replicasets") == 1 && cx.find::<Pod>(&old.name_any()).await?.is_some());
    cx.kubelets().release(&old).await?;
    rolled_out(cx, 2, 1).await?;
    pods_running(cx, "app:v2", 1).await.map(drop)
}

async fn a_stuck_rollout_scales_in_proportion_and_is_taken_over(cx: &Cx) -> Result<()> {
    cx.create(deployment("web", 4).spec(limits(1, 1))).await?;
    rolled_out(cx, 1, 4).await?;
    cx.set_image::<Deployment>("web", "app:never-ready").await?;
    sized(cx, &[3, 2]).await?;
    let counts =
        json!({"replicas": 5, "updatedReplicas": 2, "availableReplicas": 3, "unavailableReplicas": 2});
    cx.wait_for_status::<Deployment>("web", counts).await?;

    cx.kubectl("scale deployment/web --replicas=7").await?;
    sized(cx, &[5, 3]).await?;
    cx.wait_for_status::<Deployment>("web", json!({"replicas": 8, "availableReplicas": 5})).await?;
    cx.scale::<Deployment>("web", 2).await?;
    sized(cx, &[1, 2]).await?;

    cx.set_image::<Deployment>("web", "app:v3").await?;
    rolled_out(cx, 3, 2).await?;
    sized(cx, &[0, 0, 2]).await.map(drop)
}

async fn a_missed_deadline_is_reported_and_the_annotation_rolls_back(cx: &Cx) -> Result<()> {
    cx.create(deployment("web", 1)).await?;
    rolled_out(cx, 1, 1).await?;
    let serving = cx.pods("web").await?;
    cx.set_image::<Deployment>("web", "app:never-ready").await?;
    // Stock never starts the clock if an edit makes it lose its first report on the new set.
    cx.wait_for_status::<Deployment>("web", json!({"replicas": 2})).await?;
    cx.patch::<Deployment>("web", json!({"spec": {"progressDeadlineSeconds": 1}})).await?;
    let web = cx.wait_for_condition::<Deployment>("web", "Progressing", "False").await?;
    ensure!(progress(&web) == "ProgressDeadlineExceeded");
    ensure!(condition(&web, "Available").unwrap().status == "True");

    cx.patch::<Deployment>(
        "web",
        json!({"metadata": {"annotations": {"deprecated.deployment.rollback.to": "0"}}}),
    )
    .await?;
    rolled_out(cx, 3, 1).await?;
    ensure!(uids(&pods_running(cx, "app:v1", 1).await?) == uids(&serving));
    let event = cx.wait_for_event(&web, "DeploymentRollback").await?;
    ensure!(event.message.as_deref() == Some("Rolled back deployment \"web\" to revision 1"));
    Ok(())
}

async fn a_paused_deployment_scales_and_rolls_out_once_resumed(cx: &Cx) -> Result<()> {
    cx.create(deployment("web", 1).spec(limits(2, 0)).spec(json!({"minReadySeconds": 1}))).await?;
    rolled_out(cx, 1, 1).await?;
    cx.patch_status::<Deployment>("web", json!({"conditions": [{"type": "Theirs", "status": "True"}]}))
        .await?;
    cx.patch::<Deployment>("web", json!({"spec": {"paused": true}})).await?;
    cx.set_image::<Deployment>("web", "app:v2").await?;
    cx.scale::<Deployment>("web", 2).await?;
    let web = cx
        .wait_for_status::<Deployment>("web", json!({"availableReplicas": 2, "updatedReplicas": 0}))
        .await?;
    ensure!(progress(&web) == "DeploymentPaused");
    ensure!(field(&sized(cx, &[2]).await?[0], "/spec/minReadySeconds") == 1);

    cx.patch::<Deployment>("web", json!({"spec": {"paused": false}})).await?;
    ensure!(condition(&rolled_out(cx, 2, 2).await?, "Theirs").is_some());
    pods_running(cx, "app:v2", 2).await.map(drop)
}

async fn an_orphaned_set_is_adopted_replaced_and_pruned(cx: &Cx) -> Result<()> {
    let orphan = cx.create(replica_set("web", 1)).await?;
    cx.wait_for_status::<ReplicaSet>("web", json!({"availableReplicas": 1})).await?;
    cx.create(deployment("web", 1).spec(json!({"revisionHistoryLimit": 1}))).await?;
    rolled_out(cx, 1, 1).await?;
    ensure!(uids(&sized(cx, &[1]).await?) == uids(&[orphan]));
    for revision in [2, 3] {
        cx.set_image::<Deployment>("web", &format!("app:v{revision}")).await?;
        rolled_out(cx, revision, 1).await?;
    }
    ensure!(annotation(&sized(cx, &[0, 1]).await?[0], REVISION) == "2");
    Ok(())
}

async fn an_edited_set_counts_as_a_collision(cx: &Cx) -> Result<()> {
    cx.create(deployment("web", 1)).await?;
    rolled_out(cx, 1, 1).await?;
    cx.set_image::<ReplicaSet>(&sized(cx, &[1]).await?[0].name_any(), "app:edited").await?;
    ensure!(field(&rolled_out(cx, 2, 1).await?, "/status/collisionCount") == 1);
    sized(cx, &[0, 1]).await.map(drop)
}

async fn a_template_that_admission_alters_gets_one_set(cx: &Cx) -> Result<()> {
    let env = json!([{"name": "INJECTED", "value": "yes"}]);
    let patch = json!({"op": "add", "path": "/spec/template/spec/containers/0/env", "value": env});
    let _webhook = cx.webhook("replicasets", move |_| Ok(vec![patch.clone()])).await?;
    let web = cx.create(deployment("web", 1).spec(json!({"revisionHistoryLimit": 0}))).await?;
    rolled_out(cx, 1, 1).await?;
    ensure!(cx.wait_for_event(&web, "TemplateAltered").await?.type_.as_deref() == Some("Warning"));
    cx.set_image::<Deployment>("web", "app:v2").await?;
    rolled_out(cx, 2, 1).await?;
    ensure!(field(&pods_running(cx, "app:v2", 1).await?[0], "/spec/containers/0/env") == env);
    cx.settle().await?;
    ensure!(cx.count(Verb::Create, "replicasets") == 2);
    Ok(())
}

async fn a_settled_deployment_gets_no_writes_after_a_move(cx: &Cx) -> Result<()> {
    cx.create(replication_controller("old", 1)).await?;
    cx.create(deployment("web", 1)).await?;
    rolled_out(cx, 1, 1).await?;
    cx.ready_pods("old", 1).await?;
    cx.causes_no_writes(async || cx.move_shard().await).await
}
