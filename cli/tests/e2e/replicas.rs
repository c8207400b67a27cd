//! ReplicaSets and ReplicationControllers.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use k8s_openapi::api::apps::v1::{Deployment, ReplicaSet};
use k8s_openapi::api::core::v1::{Pod, ReplicationController};

use crate::harness::*;

pub fn scenarios() -> Vec<Scenario> {
    vec![
        scenario(a_replica_set_adopts_releases_and_scales),
        scenario(a_replication_controller_adopts_releases_and_scales),
        scenario(unready_and_cheap_pods_go_first),
        scenario(refused_pods_show_as_a_failure_until_they_are_admitted),
        scenario(failed_writes_are_tried_again),
        scenario(a_lost_reply_causes_no_extra_pod).ours(),
        scenario(pods_that_keep_failing_are_replaced_slowly).ours(),
        scenario(a_lagging_cache_causes_no_extra_pods_after_a_move).ours().exclusive(),
    ]
}

async fn a_replica_set_adopts_releases_and_scales(cx: &Cx) -> Result<()> {
    adopts_releases_and_scales(cx, replica_set("web", 2)).await
}

async fn a_replication_controller_adopts_releases_and_scales(cx: &Cx) -> Result<()> {
    adopts_releases_and_scales(cx, replication_controller("web", 2)).await
}

async fn adopts_releases_and_scales<K: Kind>(cx: &Cx, set: K) -> Result<()> {
    let is_owned = |pod: &Pod| field(pod, "/metadata/ownerReferences/0/kind") == *K::kind(&());
    cx.create(pod("orphan", "web")).await?;
    cx.ready_pods("web", 1).await?;
    let set = cx.create(set).await?;
    cx.wait_for("orphan", "is adopted", is_owned).await?;
    ensure!(names(&cx.ready_pods("web", 2).await?).contains(&"orphan".to_owned()));
    let created = cx.wait_for_event(&set, "SuccessfulCreate").await?;
    ensure!(created.message.unwrap_or_default().starts_with("Created pod: web-"));

    cx.patch::<Pod>("orphan", json!({"metadata": {"labels": {"app": "debug"}}})).await?;
    cx.wait_for("orphan", "is released", |pod: &Pod| pod.owner_references().is_empty()).await?;
    ensure!(cx.ready_pods("web", 2).await?.iter().all(is_owned));

    cx.kubectl(&format!("scale {}/web --replicas=1", K::plural(&()))).await?;
    cx.ready_pods("web", 1).await?;
    let counts =
        json!({"replicas": 1, "fullyLabeledReplicas": 1, "readyReplicas": 1, "availableReplicas": 1});
    cx.wait_for_status::<K>("web", counts).await?;
    let scale = cx.call(&(cx.path::<K>("web") + "/scale"), Action::Get).await?;
    ensure!(scale["status"] == json!({"replicas": 1, "selector": "app=web"}), "{scale}");
    cx.wait_for_event(&set, "SuccessfulDelete").await?;

    cx.patch_status::<K>("web", json!({"conditions": [{"type": "Theirs", "status": "True"}]})).await?;
    cx.scale::<K>("web", 0).await?;
    ensure!(condition(&cx.wait_for_status::<K>("web", json!({"replicas": 0})).await?, "Theirs").is_some());
    Ok(())
}

async fn unready_and_cheap_pods_go_first(cx: &Cx) -> Result<()> {
    cx.create(replica_set("web", 3)).await?;
    let pods = cx.ready_pods("web", 3).await?;
    cx.wait_for_status::<ReplicaSet>("web", json!({"readyReplicas": 3})).await?;
    let cost = json!({"metadata": {"annotations": {"controller.kubernetes.io/pod-deletion-cost": "-5"}}});
    cx.patch::<Pod>(&pods[0].name_any(), cost).await?;
    cx.kubelets().set_ready(&pods[2], false).await?;
    // Pod events arrive in order, so the engine has then seen the cost too.
    cx.wait_for_status::<ReplicaSet>("web", json!({"replicas": 3, "readyReplicas": 2})).await?;
    for left in [&pods[..2], &pods[1..2]] {
        cx.scale::<ReplicaSet>("web", left.len().try_into()?).await?;
        ensure!(names(&cx.ready_pods("web", left.len()).await?) == names(left));
    }
    Ok(())
}

async fn refused_pods_show_as_a_failure_until_they_are_admitted(cx: &Cx) -> Result<()> {
    let is_open = Arc::new(AtomicBool::new(false));
    let gate = is_open.clone();
    let review = move |_: &Value| gate.load(Ordering::SeqCst).then(Vec::new).ok_or("closed today".to_owned());
    let _webhook = cx.webhook("pods", review).await?;
    let old = cx.create(replication_controller("old", 1)).await?;
    cx.create(deployment("web", 1)).await?;
    let failures = [
        condition(
            &cx.wait_for_condition::<ReplicationController>("old", "ReplicaFailure", "True").await?,
            "ReplicaFailure",
        ),
        condition(
            &cx.wait_for_condition::<Deployment>("web", "ReplicaFailure", "True").await?,
            "ReplicaFailure",
        ),
    ];
    for failure in failures.into_iter().flatten() {
        ensure!(failure.reason == "FailedCreate" && failure.message.ends_with("closed today"), "{failure:?}");
    }
    let complaint = cx.wait_for_event(&old, "FailedCreate").await?.message.unwrap_or_default();
    ensure!(complaint.starts_with("Error creating: admission webhook"), "{complaint}");

    is_open.store(true, Ordering::SeqCst);
    let old = cx.wait_for_status::<ReplicationController>("old", json!({"availableReplicas": 1})).await?;
    let web = cx.wait_for_status::<Deployment>("web", json!({"availableReplicas": 1})).await?;
    ensure!(condition(&old, "ReplicaFailure").or(condition(&web, "ReplicaFailure")).is_none());
    Ok(())
}

async fn failed_writes_are_tried_again(cx: &Cx) -> Result<()> {
    let fail_twice = |resource| cx.inject(Calls::writes(resource).times(2), Effect::Fail(500));
    let faults = ["replicasets", "deployments/status", "pods", "replicasets/status"].map(fail_twice);
    cx.create(deployment("web", 2)).await?;
    cx.wait_for_status::<Deployment>("web", json!({"availableReplicas": 2})).await?;
    for fault in faults {
        ensure!(fault?.hits() == 2);
    }
    cx.ready_pods("web", 2).await?;
    ensure!(cx.count(Verb::Create, "replicasets") == 1);
    Ok(())
}

async fn a_lost_reply_causes_no_extra_pod(cx: &Cx) -> Result<()> {
    let fault = cx.inject(Calls::of(Verb::Create, "pods").times(2), Effect::LoseReply)?;
    cx.create(replica_set("web", 3)).await?;
    let set = cx.wait_for_status::<ReplicaSet>("web", json!({"availableReplicas": 3})).await?;
    ensure!(fault.hits() == 2 && condition(&set, "ReplicaFailure").is_none());
    cx.settle().await?;
    ensure!(cx.count(Verb::Create, "pods") == 3);
    Ok(())
}

async fn pods_that_keep_failing_are_replaced_slowly(cx: &Cx) -> Result<()> {
    let doomed = cx.create(replica_set("doomed", 1).steer(Steer::Reject)).await?;
    cx.wait_for_event(&doomed, "BackOff").await?;
    cx.create(replica_set("web", 1)).await?;
    cx.ready_pods("web", 1).await?;
    // Five at once, and then one after each of 1, 2, 4, 8, 16, 30 and 30 seconds.
    let is_few = async || {
        ensure!(cx.pods("doomed").await?.len() <= 12);
        Ok(())
    };
    cx.holds_for(Duration::from_secs(2), "few pods are made", is_few).await
}

async fn a_lagging_cache_causes_no_extra_pods_after_a_move(cx: &Cx) -> Result<()> {
    let hold = cx.hold_watch("pods")?;
    cx.create(replica_set("web", 3)).await?;
    cx.ready_pods("web", 3).await?;
    hold.until_hit().await?;
    cx.move_shard().await?;
    cx.scale::<ReplicaSet>("web", 4).await?;
    cx.wait_for_status::<ReplicaSet>("web", json!({"replicas": 4})).await?;
    hold.lift();
    cx.wait_for_status::<ReplicaSet>("web", json!({"readyReplicas": 4})).await?;
    ensure!(cx.count(Verb::Create, "pods") == 4);
    Ok(())
}
