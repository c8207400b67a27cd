//! What holds for workloads of every kind.

mod bulk;
mod odd_templates;

use k8s_openapi::api::apps::v1::{ControllerRevision, DaemonSet, Deployment, ReplicaSet, StatefulSet};
use k8s_openapi::api::batch::v1::CronJob;
use k8s_openapi::api::core::v1::Pod;

use crate::harness::*;

pub fn scenarios() -> Vec<Scenario> {
    let own = [
        scenario(refused_pods_do_not_keep_the_history_from_being_pruned),
        scenario(a_pod_is_replaced_however_its_reference_is_spelt),
        scenario(the_longest_names_get_their_pods).ours(),
        scenario(a_refused_pod_comes_as_soon_as_the_quota_has_room).only_in(Mode::Bulkhead).slow(),
    ];
    own.into_iter().chain(bulk::scenarios()).chain(odd_templates::scenarios()).collect()
}

async fn revisions_are(cx: &Cx, app: &str, numbers: &[i64]) -> Result<()> {
    let are_so = |revisions: &[ControllerRevision]| {
        let mut found: Vec<_> = revisions.iter().map(|it| field(it, "/revision").as_i64()).collect();
        found.sort();
        found.into_iter().flatten().eq(numbers.iter().copied())
    };
    cx.wait_for_all(&format!("app={app}"), &format!("are {numbers:?}"), are_so).await.map(drop)
}

async fn refused_pods_do_not_keep_the_history_from_being_pruned(cx: &Cx) -> Result<()> {
    cx.limit_pods(0).await?;
    cx.create(stateful_set("web", 1).spec(json!({"revisionHistoryLimit": 1}))).await?;
    for (version, kept) in [(2, &[1][..]), (3, &[1, 2]), (4, &[1, 2, 3]), (5, &[1, 3, 4]), (6, &[1, 4, 5])] {
        cx.wait_for_status::<StatefulSet>("web", json!({"observedGeneration": version - 1})).await?;
        revisions_are(cx, "web", kept).await?;
        cx.set_image::<StatefulSet>("web", &format!("app:v{version}")).await?;
    }
    // The current one, the latest, and one of history.
    revisions_are(cx, "web", &[1, 5, 6]).await
}

async fn a_pod_is_replaced_however_its_reference_is_spelt(cx: &Cx) -> Result<()> {
    cx.create(replica_set("web", 1)).await?;
    let pod = cx.ready_pods("web", 1).await?.remove(0);
    let owner = pod.owner_references()[0].clone().with(json!({"apiVersion": "extensions/v1beta1"}));
    cx.merge::<Pod>(&pod.name_any(), json!({"metadata": {"ownerReferences": [owner]}})).await?;
    cx.wait_for_status::<ReplicaSet>("web", json!({"availableReplicas": 1})).await?;
    cx.settle().await?;
    cx.delete::<Pod>(&pod.name_any()).await?;
    cx.wait_until_gone::<Pod>(&pod.name_any()).await?;
    cx.ready_pods("web", 1).await.map(drop)
}

async fn the_longest_names_get_their_pods(cx: &Cx) -> Result<()> {
    let named = |name: &str| json!({"metadata": {"name": name}});
    // Its revision's name is too long for a label, and the second's pod's name for a host name too.
    let sets = ["s".repeat(57), "s".repeat(63)];
    for (app, name) in ["long", "longer"].into_iter().zip(&sets) {
        cx.create(stateful_set(app, 1).with(named(name))).await?;
    }
    // Each has a dot where a name that is derived from it is cut.
    let dotted = |at: usize| format!("{}.{}", "d".repeat(at), "d".repeat(252 - at));
    cx.add_node(NodeSpec::new("node")).await?;
    cx.create(cx.on_own_nodes(daemon_set("agent").with(named(&dotted(222))))).await?;
    cx.create(deployment("web", 1).with(named(&dotted(241)))).await?;
    let (cron, indexed) = ("c".repeat(52), json!({"completionMode": "Indexed", "completions": 11}));
    let tick = cron_job("tick", "@hourly")
        .spec(json!({"jobTemplate": {"spec": indexed}, "concurrencyPolicy": "Forbid"}));
    cx.create(tick.with(named(&cron))).await?;
    cx.patch_status::<CronJob>(&cron, json!({"lastScheduleTime": "2020-01-01T00:00:00Z"})).await?;

    for app in ["long", "longer", "agent", "web", "tick"] {
        cx.ready_pods(app, 1).await?;
    }
    cx.wait_for_status::<DaemonSet>(&dotted(222), json!({"updatedNumberScheduled": 1})).await?;
    let set = cx.wait_for_status::<StatefulSet>(&sets[0], json!({"updatedReplicas": 1})).await?;
    let pod = cx.get::<Pod>(&format!("{}-0", sets[0])).await?;
    ensure!(field(&set, "/status/updateRevision") == pod.labels()["controller-revision-hash"]);
    ensure!(field(&pod, "/spec/hostname") == pod.name_any());
    cx.settle().await?;
    ensure!(cx.count(Verb::Delete, "pods") == 0);
    Ok(())
}

async fn a_refused_pod_comes_as_soon_as_the_quota_has_room(cx: &Cx) -> Result<()> {
    cx.limit_pods(1).await?;
    let strategy = json!({"strategy": {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}}});
    // A quota counts a stopping pod until its grace period is over.
    let patient = json!({"spec": {"terminationGracePeriodSeconds": 600}});
    cx.create(deployment("web", 1).spec(strategy).pods(patient).steer(Steer::HoldTermination)).await?;
    let old = cx.ready_pods("web", 1).await?.remove(0);
    let steering = json!({"metadata": {"annotations": {Steer::HoldTermination.annotation().0: null}}});
    cx.patch::<Deployment>("web", json!({"spec": {"template": steering}})).await?;
    cx.wait_for_condition::<Deployment>("web", "ReplicaFailure", "True").await?;

    // Pauses double from 5 ms, so a try after 20 s is followed by none until 40 s.
    let is_refused = async || {
        ensure!(cx.count(Verb::Create, "pods") == 1);
        Ok(())
    };
    cx.holds_for(Duration::from_secs(22), "the new pod is refused", is_refused).await?;
    cx.kubelets().release(&old).await?;
    cx.wait_until_gone::<Pod>(&old.name_any()).await?;
    let freed = jiff::Timestamp::now();
    cx.ready_pods("web", 1).await?;
    let made = cx.writes().into_iter().rfind(|write| write.did(Verb::Create, "pods")).context("no create")?;
    let waited = made.received.duration_since(freed);
    ensure!(waited.as_secs() < 12, "the pod waited {waited:#} for its back-off");
    Ok(())
}
