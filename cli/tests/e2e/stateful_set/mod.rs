//! StatefulSets, and the protection of claims.

mod claims;

use k8s_openapi::api::apps::v1::{ControllerRevision, StatefulSet};
use k8s_openapi::api::core::v1::{Pod, ResourceQuota};

use crate::harness::*;

pub fn scenarios() -> Vec<Scenario> {
    let own = [
        scenario(pods_start_and_stop_in_order_and_pause_while_one_is_unhealthy),
        scenario(a_parallel_set_scales_past_unhealthy_pods_and_replaces_a_failed_one),
        scenario(a_rollout_goes_one_by_one_and_undo_reuses_the_revision),
        scenario(a_partition_limits_the_rollout_and_decides_what_a_deleted_pod_returns_as),
        scenario(on_delete_waits_for_the_user_and_history_is_pruned),
        scenario(on_delete_completes_once_every_pod_has_been_replaced).ours(),
        scenario(a_pod_that_never_started_gives_way_to_a_mended_template).ours(),
        scenario(a_refused_pod_keeps_only_the_last_healthy_one_from_being_scaled_away).ours(),
    ];
    own.into_iter().chain(claims::scenarios()).collect()
}

fn parallel(replicas: i32) -> StatefulSet {
    stateful_set("web", replicas).spec(json!({"podManagementPolicy": "Parallel"}))
}

fn images(pods: &[Pod]) -> Value {
    pods.iter().map(|pod| field(pod, "/spec/containers/0/image")).collect()
}

async fn wait_for_images(cx: &Cx, expected: &[&str]) -> Result<Vec<Pod>> {
    let are_so = |pods: &[Pod]| images(pods) == json!(expected) && pods.iter().all(is_ready);
    cx.wait_for_all("app=web", &format!("run {expected:?}"), are_so).await
}

/// The pods that the engine has created or deleted, in order. Stock may repeat a delete from a stale cache.
fn written(cx: &Cx, verb: Verb) -> Vec<String> {
    let mut names: Vec<_> =
        cx.writes().into_iter().filter(|it| it.did(verb, "pods")).map(|it| it.name.clone()).collect();
    names.dedup();
    names
}

async fn pods_stay(cx: &Cx, expected: &[&str]) -> Result<()> {
    cx.stays("the pods are as they were", async || {
        let found = names(&cx.pods("web").await?);
        ensure!(found == expected, "{found:?}");
        Ok(())
    })
    .await
}

async fn pods_start_and_stop_in_order_and_pause_while_one_is_unhealthy(cx: &Cx) -> Result<()> {
    let set = cx.create(stateful_set("web", 1).spec(json!({"minReadySeconds": 1}))).await?;
    let first = cx.ready_pods("web", 1).await?.remove(0);
    ensure!(field(&first, "/spec/hostname") == "web-0" && field(&first, "/spec/subdomain") == "web");
    ensure!(first.labels()["statefulset.kubernetes.io/pod-name"] == "web-0");
    ensure!(first.labels()["apps.kubernetes.io/pod-index"] == "0");
    let event = cx.wait_for_event(&set, "SuccessfulCreate").await?;
    ensure!(field(&event, "/message") == "create Pod web-0 in StatefulSet web successful");
    ensure!(field(&event, "/source/component") == "statefulset-controller");

    cx.kubelets().set_ready(&first, false).await?;
    cx.wait_for_status::<StatefulSet>("web", json!({"replicas": 1, "readyReplicas": 0})).await?;
    cx.kubectl("scale statefulset web --replicas=3").await?;
    pods_stay(cx, &["web-0"]).await?;
    cx.kubelets().set_ready(&first, true).await?;
    cx.wait_for_status::<StatefulSet>("web", json!({"availableReplicas": 3, "currentReplicas": 3})).await?;

    cx.kubelets().set_ready(&first, false).await?;
    cx.wait_for_status::<StatefulSet>("web", json!({"readyReplicas": 2})).await?;
    cx.scale::<StatefulSet>("web", 0).await?;
    cx.wait_for_status::<StatefulSet>("web", json!({"replicas": 0})).await?;
    ensure!(written(cx, Verb::Create) == ["web-0", "web-1", "web-2"]);
    ensure!(written(cx, Verb::Delete) == ["web-2", "web-1", "web-0"]);
    Ok(())
}

async fn a_parallel_set_scales_past_unhealthy_pods_and_replaces_a_failed_one(cx: &Cx) -> Result<()> {
    cx.create(parallel(3).spec(json!({"ordinals": {"start": 4}})).steer(Steer::NeverReady)).await?;
    let are = |expected: &'static [&str]| move |pods: &[Pod]| names(pods) == expected;
    cx.wait_for_all("app=web", "are all there", are(&["web-4", "web-5", "web-6"])).await?;
    cx.patch::<StatefulSet>("web", json!({"spec": {"replicas": 2, "ordinals": {"start": 3}}})).await?;
    cx.wait_for_all("app=web", "follow the ordinals", are(&["web-3", "web-4"])).await?;

    let failing = cx.wait_for::<Pod>("web-4", "runs", |pod| phase(pod) == "Running").await?;
    cx.patch_status::<Pod>("web-4", json!({"phase": "Failed"})).await?;
    cx.wait_for::<Pod>("web-4", "is made again", |pod| pod.uid() != failing.uid()).await?;
    cx.wait_for_status::<StatefulSet>("web", json!({"replicas": 2, "readyReplicas": 0})).await.map(drop)
}

async fn a_rollout_goes_one_by_one_and_undo_reuses_the_revision(cx: &Cx) -> Result<()> {
    let cause = json!({"metadata": {"annotations": {"kubernetes.io/change-cause": "the first"}}});
    cx.create(stateful_set("web", 2).with(cause)).await?;
    let first = cx.wait_for_status::<StatefulSet>("web", json!({"readyReplicas": 2})).await?;
    let first = field(&first, "/status/currentRevision");

    cx.set_image::<StatefulSet>("web", "app:never-ready").await?;
    let stuck =
        json!({"currentRevision": first, "currentReplicas": 1, "updatedReplicas": 1, "readyReplicas": 1});
    cx.wait_for_status::<StatefulSet>("web", stuck).await?;
    pods_stay(cx, &["web-0", "web-1"]).await?;
    ensure!(written(cx, Verb::Delete) == ["web-1"]);
    cx.kubelets().set_ready(&cx.get("web-1").await?, true).await?;
    cx.wait_for_status::<StatefulSet>("web", json!({"updatedReplicas": 2})).await?;
    cx.kubelets().set_ready(&cx.get("web-0").await?, true).await?;
    cx.wait_for_status::<StatefulSet>("web", json!({"currentReplicas": 2, "readyReplicas": 2})).await?;

    cx.kubectl("rollout undo statefulset/web").await?;
    let back =
        json!({"currentRevision": first, "updateRevision": first, "currentReplicas": 2, "readyReplicas": 2});
    cx.wait_for_status::<StatefulSet>("web", back).await?;
    wait_for_images(cx, &["app:v1"; 2]).await?;
    let history = cx.kubectl("rollout history statefulset/web").await?;
    let rows: Vec<_> =
        history.split_whitespace().skip_while(|word| *word != "CHANGE-CAUSE").skip(1).collect();
    ensure!(rows == ["2", "the", "first", "3", "the", "first"], "{history}");
    Ok(())
}

async fn a_partition_limits_the_rollout_and_decides_what_a_deleted_pod_returns_as(cx: &Cx) -> Result<()> {
    let partition = |at: i32| json!({"updateStrategy": {"rollingUpdate": {"partition": at}}});
    cx.create(parallel(3).spec(partition(2))).await?;
    cx.wait_for_status::<StatefulSet>("web", json!({"readyReplicas": 3})).await?;
    cx.set_image::<StatefulSet>("web", "app:v2").await?;
    let before = wait_for_images(cx, &["app:v1", "app:v1", "app:v2"]).await?;
    for pod in [&before[0], &before[2]] {
        cx.delete::<Pod>(&pod.name_any()).await?;
        cx.wait_for::<Pod>(&pod.name_any(), "returns", |again| again.uid() != pod.uid()).await?;
    }
    let after = wait_for_images(cx, &["app:v1", "app:v1", "app:v2"]).await?;
    ensure!(after[1].uid() == before[1].uid());
    cx.wait_for_status::<StatefulSet>("web", json!({"currentReplicas": 2, "updatedReplicas": 1})).await?;

    cx.patch::<StatefulSet>("web", json!({"spec": partition(0)})).await?;
    wait_for_images(cx, &["app:v2"; 3]).await?;
    cx.wait_for_status::<StatefulSet>("web", json!({"currentReplicas": 3, "updatedReplicas": 3}))
        .await
        .map(drop)
}

async fn on_delete_waits_for_the_user_and_history_is_pruned(cx: &Cx) -> Result<()> {
    let spec = json!({"updateStrategy": {"type": "OnDelete"}, "revisionHistoryLimit": 0});
    cx.create(stateful_set("web", 1).spec(spec)).await?;
    cx.wait_for_status::<StatefulSet>("web", json!({"readyReplicas": 1})).await?;
    for image in ["app:v2", "app:v3"] {
        cx.set_image::<StatefulSet>("web", image).await?;
        cx.wait_for_status::<StatefulSet>("web", json!({"updatedReplicas": 0})).await?;
    }
    cx.wait_for_all("app=web", "are the first and the last", |revisions: &[ControllerRevision]| {
        revisions.len() == 2
            && revisions.iter().all(|it| [json!(1), json!(3)].contains(&field(it, "/revision")))
    })
    .await?;
    ensure!(written(cx, Verb::Delete).is_empty());

    cx.delete::<Pod>("web-0").await?;
    cx.wait_for_status::<StatefulSet>("web", json!({"readyReplicas": 1, "updatedReplicas": 1})).await?;
    wait_for_images(cx, &["app:v3"]).await.map(drop)
}

async fn on_delete_completes_once_every_pod_has_been_replaced(cx: &Cx) -> Result<()> {
    cx.create(stateful_set("web", 2).spec(json!({"updateStrategy": {"type": "OnDelete"}}))).await?;
    let first = cx.wait_for_status::<StatefulSet>("web", json!({"readyReplicas": 2})).await?;
    cx.set_image::<StatefulSet>("web", "app:v2").await?;
    let second = cx.wait_for_status::<StatefulSet>("web", json!({"updatedReplicas": 0})).await?;
    for (pod, updated, current) in [("web-0", 1, &first), ("web-1", 2, &second)] {
        cx.delete::<Pod>(pod).await?;
        let current = field(current, "/status/updateRevision");
        let status = json!({"readyReplicas": 2, "updatedReplicas": updated, "currentRevision": current});
        cx.wait_for_status::<StatefulSet>("web", status).await?;
    }
    Ok(())
}

async fn a_pod_that_never_started_gives_way_to_a_mended_template(cx: &Cx) -> Result<()> {
    cx.create(stateful_set("web", 2)).await?;
    cx.ready_pods("web", 2).await?;
    cx.set_image::<StatefulSet>("web", "app:pending").await?;
    let waits = |pod: &Pod| !field(pod, "/status/containerStatuses/0/state/waiting").is_null();
    cx.wait_for("web-1", "waits for its image", waits).await?;
    cx.set_image::<StatefulSet>("web", "app:never-ready").await?;
    let running = cx.wait_for::<Pod>("web-1", "runs", |pod| phase(pod) == "Running").await?;

    // This one has run, and may be in the middle of something.
    cx.set_image::<StatefulSet>("web", "app:v2").await?;
    cx.wait_for_status::<StatefulSet>("web", json!({"updatedReplicas": 0})).await?;
    pods_stay(cx, &["web-0", "web-1"]).await?;
    ensure!(cx.get::<Pod>("web-1").await?.uid() == running.uid());
    cx.kubelets().set_ready(&running, true).await?;
    wait_for_images(cx, &["app:v2"; 2]).await.map(drop)
}

async fn a_refused_pod_keeps_only_the_last_healthy_one_from_being_scaled_away(cx: &Cx) -> Result<()> {
    cx.create(parallel(3)).await?;
    cx.wait_for_status::<StatefulSet>("web", json!({"readyReplicas": 3})).await?;
    cx.limit_pods(0).await?;
    cx.delete::<Pod>("web-0").await?;
    cx.wait_for_status::<StatefulSet>("web", json!({"replicas": 2})).await?;
    cx.scale::<StatefulSet>("web", 1).await?;
    cx.wait_for_status::<StatefulSet>("web", json!({"replicas": 1})).await?;
    ensure!(names(&cx.pods("web").await?) == ["web-1"]);
    cx.patch::<ResourceQuota>("pods", json!({"spec": {"hard": {"pods": "2"}}})).await?;
    cx.wait_for_all("app=web", "are the wanted one", |pods: &[Pod]| names(pods) == ["web-0"]).await.map(drop)
}
