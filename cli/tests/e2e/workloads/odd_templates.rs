//! Templates with managed fields that the apiserver stores unparsed, and that common JSON parsers refuse.

use bulkhead_testbed::api;
use k8s_openapi::api::apps::v1::{Deployment, StatefulSet};
use k8s_openapi::api::core::v1::Pod;

use crate::harness::*;

pub fn scenarios() -> Vec<Scenario> {
    vec![
        scenario(workloads_with_odd_managed_fields_run_and_roll_out),
        scenario(a_worker_that_starts_later_reads_odd_managed_fields).only_in(Mode::Bulkhead).exclusive(),
    ]
}

/// A number such as 1e999 is not among them: the apiserver itself fails on that.
fn oddities() -> [(&'static str, Vec<u8>); 2] {
    let deep = format!("{}{{}}{}", r#"{"f:a":"#.repeat(200), "}".repeat(200));
    [("byte", b"{\"f:\xff\":{}}".into()), ("deep", deep.into())]
}

/// Sends bytes and reads no reply, since the harness's own JSON can hold neither.
async fn create_with<K: Kind>(cx: &Cx, workload: K, fields: &[u8]) -> Result<()> {
    let entry = json!({"manager": "odd", "operation": "Update", "fieldsType": "FieldsV1", "fieldsV1": "ODD"});
    let text = json!(workload).pods(json!({"metadata": {"managedFields": [entry]}})).to_string();
    let (before, after) = text.split_once(r#""ODD""#).context("no placeholder")?;
    let body = [before.as_bytes(), fields, after.as_bytes()].concat();
    let request = http::Request::post(cx.path::<K>("").trim_end_matches('/'))
        .header("content-type", "application/json")
        .body(body.into())?;
    let status = cx.cluster().client().send(request).await?.status();
    ensure!(status.is_success(), "{status}");
    Ok(())
}

async fn roll_out<K: Kind>(cx: &Cx, app: &str) -> Result<()> {
    cx.ready_pods(app, 1).await?;
    let image =
        json!({"spec": {"template": {"spec": {"containers": [{"name": CONTAINER, "image": "app:v2"}]}}}});
    api::write(cx.cluster().client(), &cx.path::<K>(app), Action::MergePatch(&image)).await?;
    let is_new = |pod: &Pod| is_ready(pod) && field(pod, "/spec/containers/0/image") == "app:v2";
    let are_new = |pods: &[Pod]| pods.len() == 1 && pods.iter().all(is_new);
    cx.wait_for_all(&format!("app={app}"), "are updated", are_new).await.map(drop)
}

async fn delete<K: Kind>(cx: &Cx, app: &str) -> Result<()> {
    api::write(cx.cluster().client(), &cx.path::<K>(app), Action::Delete(&json!({}))).await?;
    cx.wait_for_all(&format!("app={app}"), "are gone", <[Pod]>::is_empty).await.map(drop)
}

async fn workloads_with_odd_managed_fields_run_and_roll_out(cx: &Cx) -> Result<()> {
    for (app, fields) in oddities() {
        create_with(cx, deployment(app, 1), &fields).await?;
    }
    for (app, _) in oddities() {
        roll_out::<Deployment>(cx, app).await?;
    }
    create_with(cx, stateful_set("db", 1), &oddities()[1].1).await?;
    roll_out::<StatefulSet>(cx, "db").await?;
    cx.settle().await?;
    ensure!(cx.count(Verb::Create, "replicasets") == 4 && cx.count(Verb::Create, "controllerrevisions") == 2);
    for (app, _) in oddities() {
        delete::<Deployment>(cx, app).await?;
    }
    delete::<StatefulSet>(cx, "db").await
}

async fn a_worker_that_starts_later_reads_odd_managed_fields(cx: &Cx) -> Result<()> {
    for worker in cx.fleet()?.workers() {
        worker.terminate().await?;
    }
    for (app, fields) in oddities() {
        create_with(cx, deployment(app, 1), &fields).await?;
    }
    cx.create(deployment("web", 1)).await?;
    cx.fleet()?.heal().await?;
    cx.ready_pods("web", 1).await?;
    for (app, _) in oddities() {
        cx.ready_pods(app, 1).await?;
        delete::<Deployment>(cx, app).await?;
    }
    Ok(())
}
