//! Why an object is stuck.

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::batch::v1::CronJob;
use k8s_openapi::api::core::v1::{ConfigMap, Node, PersistentVolumeClaim, Pod};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;

use super::*;
use crate::storage;

const STUCK: &str = "app:never-ready";

pub fn scenarios() -> Vec<Scenario> {
    let all = [
        scenario(what_refuses_pods_is_named_and_a_healthy_object_has_nothing_to_do),
        scenario(a_rollout_says_what_holds_it),
        scenario(members_endpoints_and_budgets_lead_to_the_pod),
        scenario(batch_work_says_why_it_does_not_start),
        scenario(the_chain_crosses_to_volumes_and_nodes),
        scenario(what_keeps_an_owner_or_a_namespace_is_named),
    ];
    all.into_iter().map(|scenario| scenario.only_in(Mode::Bulkhead)).collect()
}

async fn what_refuses_pods_is_named_and_a_healthy_object_has_nothing_to_do(cx: &Cx) -> Result<()> {
    cx.create(deployment("fine", 1)).await?;
    cx.ready_pods("fine", 1).await?;
    for spelling in ["deploy/fine", "Deployment/fine", "deployments.v1.apps/fine", "cm/kube-root-ca.crt"] {
        is_explained(cx, spelling, &["has nothing to do"]).await?;
    }
    for (object, error) in
        [("deploy/none", "/none does not exist"), ("gizmo/fine", "no kind \"gizmo\""), ("fine", "KIND/NAME")]
    {
        let outcome = cx.fleet()?.admin.explain(cx.namespace(), object).await;
        ensure!(outcome.as_ref().is_err_and(|it| format!("{it:#}").contains(error)), "{outcome:?}");
    }

    cx.create(deployment("lost", 1).pods(json!({"spec": {"serviceAccountName": "ghost"}}))).await?;
    is_explained(cx, "deploy/lost", &["because ReplicaSet", "serviceaccount \"ghost\" not found"]).await?;
    let refuses = |request: &Value| request["object"]["metadata"]["labels"]["app"] == "vetoed";
    let _webhook =
        cx.webhook("pods", move |it| if refuses(it) { Err("no".into()) } else { Ok(Vec::new()) }).await?;
    cx.create(deployment("vetoed", 1)).await?;
    is_explained(cx, "deploy/vetoed", &["mock.e2e.bulkhead.internal"]).await?;

    cx.limit_pods(2).await?;
    cx.create(deployment("web", 3)).await?;
    let explanation =
        is_explained(cx, "deploy/web", &["has 1 of 3 pods available", "exceeded quota"]).await?;
    let set = explanation.objects.iter().find(|it| it.kind == "ReplicaSet").context("no ReplicaSet")?;
    ensure!(set.controller == "replicaset-controller" && set.worker.starts_with("worker-"), "{set:?}");
    ensure!(set.last_outcome.as_deref() == Some("rejected") && set.next_attempt.is_some(), "{set:?}");
    let text = cx.fleet()?.admin.run(&["explain", "deploy", "web", "-n", cx.namespace()]).await?;
    ensure!(text.contains("\n  ReplicaSet ") && text.contains("replicaset-controller on worker-"), "{text}");
    Ok(())
}

async fn a_rollout_says_what_holds_it(cx: &Cx) -> Result<()> {
    cx.create(deployment("slow", 1).spec(json!({"minReadySeconds": 300}))).await?;
    cx.create(deployment("web", 1)).await?;
    cx.ready_pods("web", 1).await?;
    cx.patch::<Deployment>("web", json!({"spec": {"paused": true}})).await?;
    cx.set_image::<Deployment>("web", STUCK).await?;
    is_explained(cx, "deploy/web", &["is paused, and rolls on only"]).await?;
    cx.patch::<Deployment>("web", json!({"spec": {"paused": false}})).await?;
    let explanation =
        is_explained(cx, "deploy/web", &["1 up to date", "because Pod", "is not ready"]).await?;
    let mut kinds: Vec<_> = explanation.objects.iter().map(|it| it.kind.as_str()).collect();
    kinds.dedup();
    ensure!(kinds == ["Deployment", "ReplicaSet", "Pod"], "{explanation:#?}");
    is_explained(cx, "deploy/slow", &["minReadySeconds of 300 until"]).await.map(drop)
}

async fn members_endpoints_and_budgets_lead_to_the_pod(cx: &Cx) -> Result<()> {
    cx.create(service("db")).await?;
    is_explained(cx, "svc/db", &["no running pod has the labels app=db"]).await?;
    cx.create(stateful_set("db", 2).container(json!({"image": STUCK}))).await?;
    is_explained(cx, "sts/db", &["its member db-0 to be ready", "because Pod"]).await?;
    is_explained(cx, "svc/db", &["not to db-0, which is not ready"]).await?;
    let budget = json!({"spec": {"minAvailable": 1, "selector": {"matchLabels": {"app": "db"}}}});
    cx.create(object::<PodDisruptionBudget>("db", budget)).await?;
    is_explained(cx, "pdb/db", &["allows 0 disruptions: 0 of its 1 pods are healthy, and 1 must be", "db-0"])
        .await
        .map(drop)
}

async fn batch_work_says_why_it_does_not_start(cx: &Cx) -> Result<()> {
    cx.create(job("flaky")).await?;
    cx.kubelets().finish(&cx.ready_pods("flaky", 1).await?[0], 1).await?;
    is_explained(cx, "job/flaky", &["is in back-off after 1 failed pods"]).await?;

    let month = (jiff::Timestamp::now().to_zoned(jiff::tz::TimeZone::UTC).month() + 5) % 12 + 1;
    cx.create(cron_job("yearly", &format!("0 0 1 {month} *")).spec(json!({"startingDeadlineSeconds": 60})))
        .await?;
    is_explained(cx, "cj/yearly", &["has nothing to do"]).await?;
    let a_year_ago = jiff::Timestamp::now() - jiff::SignedDuration::from_hours(365 * 24);
    cx.patch_status::<CronJob>("yearly", json!({"lastScheduleTime": a_year_ago})).await?;
    is_explained(cx, "cj/yearly", &["has skipped its start", "startingDeadlineSeconds of 60"]).await.map(drop)
}

async fn the_chain_crosses_to_volumes_and_nodes(cx: &Cx) -> Result<()> {
    let spec = json!({"resources": {"requests": {"storage": "1Gi"}}, "accessModes": ["ReadWriteOnce"], "storageClassName": "absent"});
    cx.create(object::<PersistentVolumeClaim>("unbound", json!({"spec": spec}))).await?;
    let mounting = |claim| json!({"spec": {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": claim}}]}});
    cx.create(deployment("web", 1).pods(mounting("unbound"))).await?;
    is_explained(
        cx,
        "deploy/web",
        &["is not scheduled", "because PersistentVolumeClaim", "\"absent\" not found"],
    )
    .await?;

    let _driver = storage::start_driver(cx);
    let first = storage::attached_pod(cx).await?;
    let second = cx.add_node(NodeSpec::new("second")).await?;
    let tolerations = json!([{"key": "example.com/drain", "operator": "Exists", "tolerationSeconds": 600, "effect": "NoExecute"}]);
    cx.create(
        pod("two", "two")
            .pods(mounting("data"))
            .spec(json!({"nodeName": second, "tolerations": tolerations})),
    )
    .await?;
    is_explained(cx, "pod/two", &[&format!("which is attached to {first}")]).await?;

    cx.merge::<Node>(
        &second,
        json!({"spec": {"taints": [{"key": "example.com/drain", "effect": "NoExecute"}]}}),
    )
    .await?;
    is_explained(
        cx,
        &format!("node/{second}"),
        &["example.com/drain:NoExecute", "1 pods in", "may stay until"],
    )
    .await?;
    cx.get::<Pod>("two").await.map(drop)
}

async fn what_keeps_an_owner_or_a_namespace_is_named(cx: &Cx) -> Result<()> {
    let doomed = cx.another_namespace("doomed").await?;
    let owner = doomed.create(config_map("owner")).await?;
    let reference = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": owner.uid(), "blockOwnerDeletion": true});
    let metadata = json!({"finalizers": ["example.com/hold"], "ownerReferences": [reference]});
    doomed.create(config_map("lock").with(json!({"metadata": metadata}))).await?;
    doomed.delete_with::<ConfigMap>("owner", json!({"propagationPolicy": "Foreground"})).await?;
    is_explained(&doomed, "cm/owner", &["waits for ConfigMap lock (finalizer example.com/hold) to go"])
        .await?;
    cx.kubectl(&format!("delete namespace {} --wait=false", doomed.namespace())).await?;
    is_explained(
        cx,
        &format!("ns/{}", doomed.namespace()),
        &["still holds", "ConfigMap lock (finalizer example.com/hold)"],
    )
    .await?;
    doomed.merge::<ConfigMap>("lock", json!({"metadata": {"finalizers": null}})).await.map(drop)
}
