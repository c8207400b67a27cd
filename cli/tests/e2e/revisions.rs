//! The ControllerRevisions of StatefulSets and DaemonSets, across upgrades and engines.

use k8s_openapi::api::apps::v1::{ControllerRevision, DaemonSet, StatefulSet};
use k8s_openapi::api::core::v1::Pod;

use crate::harness::*;

pub fn scenarios() -> Vec<Scenario> {
    vec![
        scenario(awkward_text_gets_stocks_name_and_stays_patchable),
        scenario(a_stateful_sets_stored_revision_restarts_no_pod),
        scenario(a_daemon_sets_stored_revision_restarts_no_pod).ours(),
    ]
}

pub fn awkward<T: Edit>(workload: T) -> T {
    workload.container(json!({"args": ["a && b <c> /é\u{2028}\u{8}\u{1}\u{7f}"]}))
}

async fn awkward_text_gets_stocks_name_and_stays_patchable(cx: &Cx) -> Result<()> {
    let huge = json!({"spec": {"terminationGracePeriodSeconds": (1_i64 << 53) + 1}});
    let applied = json!(awkward(stateful_set("web", 0)).pods(huge)).to_string();
    cx.kubectl_with(&["apply", "-f", "-"], &applied).await?;
    cx.create(cx.on_own_nodes(awkward(daemon_set("agent")))).await?;
    let revisions = cx.wait_for_all("", "are two", |all: &[ControllerRevision]| all.len() == 2).await?;
    // The name is a hash of the bytes, which held a null creationTimestamp before 1.34.
    ensure!(
        revisions[1].name_any() == if kubernetes_minor() < 34 { "web-69c86f65db" } else { "web-db764d476" }
    );
    ensure!(revisions[1].annotations().contains_key("kubectl.kubernetes.io/last-applied-configuration"));
    for name in names(&revisions) {
        cx.patch::<ControllerRevision>(&name, json!({"metadata": {"annotations": {"seen": "yes"}}})).await?;
    }
    Ok(())
}

/// Leaves a revision and a pod as an earlier release would have, for the workload to adopt. Up to 1.33, templates
/// were written with a null creation time.
async fn leave_behind<K: Kind + Clone>(cx: &Cx, workload: &K, node: &str, has_null: bool) -> Result<Pod> {
    let app = workload.name_any();
    let path = cx.path::<K>("").trim_end_matches('/').to_owned() + "?dryRun=All";
    let mut template = cx.call(&path, Action::Create(&json!(workload))).await?["spec"]["template"].take();
    let name = format!("{app}-earlier");
    let labels = json!({"app": app, "controller-revision-hash": name});
    let pod = object::<Pod>(&format!("{app}-0"), template.clone())
        .with(json!({"metadata": {"labels": labels}, "spec": {"nodeName": node}}));
    template["$patch"] = json!("replace");
    if has_null {
        template["metadata"]["creationTimestamp"] = Value::Null;
    }
    let revision =
        json!({"metadata": {"labels": labels}, "data": {"spec": {"template": template}}, "revision": 1});
    cx.create(object::<ControllerRevision>(&name, revision)).await?;
    cx.create(pod).await
}

async fn takes_over<K: Kind + Clone>(cx: &Cx, build: fn(&str) -> K, settled: Value) -> Result<()> {
    let node = cx.add_node(NodeSpec::new("node")).await?;
    let mut pods = Vec::new();
    for (app, has_null) in [("exact", false), ("with-null", true)] {
        let workload = cx.on_own_nodes(build(app));
        pods.push(leave_behind(cx, &workload, &node, has_null).await?);
        // Stock adopts revisions only if its cache has them by the time that it sees their owner.
        cx.settle().await?;
        cx.create(workload).await?;
        cx.wait_for_status::<K>(app, settled.clone()).await?;
    }
    let revisions = cx.list::<ControllerRevision>("").await?;
    ensure!(names(&revisions) == ["exact-earlier", "with-null-earlier"]);
    ensure!(revisions.iter().all(|revision| revision.owner_references().len() == 1));
    ensure!(uids(&cx.list::<Pod>("").await?) == uids(&pods) && cx.count(Verb::Delete, "pods") == 0);
    Ok(())
}

async fn a_stateful_sets_stored_revision_restarts_no_pod(cx: &Cx) -> Result<()> {
    let settled = json!({"updatedReplicas": 1, "readyReplicas": 1});
    takes_over::<StatefulSet>(cx, |app| stateful_set(app, 1), settled).await
}

async fn a_daemon_sets_stored_revision_restarts_no_pod(cx: &Cx) -> Result<()> {
    takes_over::<DaemonSet>(cx, daemon_set, json!({"updatedNumberScheduled": 1, "numberReady": 1})).await
}
