//! NoExecute taints and tolerations.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, Pod};

use super::{add_lone_node, held, let_go, pod_on};
use crate::harness::*;

const KEY: &str = "example.com/maintenance";
const LIMIT: i64 = 5;

pub fn scenarios() -> Vec<Scenario> {
    vec![
        scenario(pods_go_as_their_tolerations_run_out),
        scenario(lifting_the_taint_cancels_the_eviction),
        scenario(a_limit_that_is_added_later_counts_from_then).slow(),
        scenario(a_limit_for_not_ready_does_not_count_the_time_unreachable).slow(),
        scenario(a_pod_with_an_odd_quantity_is_evicted_like_any_other),
    ]
}

fn tolerating(pod: Pod, seconds: Option<i64>) -> Pod {
    let toleration =
        json!({"key": KEY, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": seconds});
    pod.spec(json!({"tolerations": [toleration]}))
}

/// Without `timeAdded`, as `kubectl taint` sets it.
async fn taint(cx: &Cx, node: &str) -> Result<()> {
    let own = field(&cx.get::<Node>(node).await?, "/spec/taints/0");
    let taints = json!([own, {"key": KEY, "effect": "NoExecute"}]);
    cx.merge::<Node>(node, json!({"spec": {"taints": taints}})).await.map(drop)
}

async fn wait_until_evicted(cx: &Cx, name: &str) -> Result<Pod> {
    cx.wait_for(name, "is evicted", |pod: &Pod| pod.metadata.deletion_timestamp.is_some()).await
}

async fn is_evicted_no_sooner_than(cx: &Cx, name: &str, seconds: i64, after: Timestamp) -> Result<()> {
    let waited = eventually(&format!("{name} is evicted"), async || {
        let delete = cx.writes().into_iter().find(|it| it.did(Verb::Delete, "pods") && it.name == name);
        Ok(delete.context("it is not")?.received.duration_since(after))
    })
    .await?;
    ensure!(waited.as_secs() >= seconds, "{name} was evicted after {waited:#}");
    Ok(())
}

async fn pods_go_as_their_tolerations_run_out(cx: &Cx) -> Result<()> {
    let node = &add_lone_node(cx).await?;
    cx.create(held(pod_on(node, "intolerant")).steer(Steer::HoldTermination)).await?;
    cx.create(held(tolerating(pod_on(node, "after-3"), Some(3)))).await?;
    cx.create(held(tolerating(pod_on(node, "after-7"), Some(7)))).await?;
    cx.create(tolerating(pod_on(node, "for-ever"), None)).await?;
    cx.ready_pods("web", 4).await?;
    let tainted = Timestamp::now();
    taint(cx, node).await?;

    let pod = wait_until_evicted(cx, "intolerant").await?;
    ensure!(
        condition(&pod, "DisruptionTarget").context("it is not marked")?.reason == "DeletionByTaintManager"
    );
    cx.wait_for_event(&pod, "TaintManagerEviction").await?;
    cx.kubelets().release(&pod).await?;
    let_go(cx, "intolerant").await?;
    for (name, seconds) in [("after-3", 3), ("after-7", 7)] {
        is_evicted_no_sooner_than(cx, name, seconds, tainted).await?;
        let_go(cx, name).await?;
    }
    cx.settle().await?;
    ensure!(names(&cx.pods("web").await?) == ["for-ever"]);
    Ok(())
}

async fn lifting_the_taint_cancels_the_eviction(cx: &Cx) -> Result<()> {
    const TOLERATED: Duration = Duration::from_secs(12);
    let node = &add_lone_node(cx).await?;
    let before = field(&cx.get::<Node>(node).await?, "/spec/taints");
    cx.create(pod_on(node, "witness")).await?;
    cx.create(tolerating(pod_on(node, "spared"), Some(TOLERATED.as_secs().try_into()?))).await?;
    cx.ready_pods("web", 2).await?;
    taint(cx, node).await?;
    cx.wait_until_gone::<Pod>("witness").await?;
    cx.merge::<Node>(node, json!({"spec": {"taints": before}})).await?;
    cx.holds_for(TOLERATED + Duration::from_secs(2), "the pod stays", async || {
        ensure!(names(&cx.pods("web").await?) == ["spared"]);
        Ok(())
    })
    .await
}

async fn a_limit_that_is_added_later_counts_from_then(cx: &Cx) -> Result<()> {
    let node = &add_lone_node(cx).await?;
    cx.create(tolerating(pod_on(node, "clock"), Some(LIMIT))).await?;
    let pod = cx.create(tolerating(pod_on(node, "edited"), None)).await?;
    cx.ready_pods("web", 2).await?;
    taint(cx, node).await?;
    cx.wait_until_gone::<Pod>("clock").await?;

    let mut tolerations = field(&pod, "/spec/tolerations");
    tolerations[0]["tolerationSeconds"] = json!(LIMIT);
    let limited = Timestamp::now();
    cx.merge::<Pod>("edited", json!({"spec": {"tolerations": tolerations}})).await?;
    is_evicted_no_sooner_than(cx, "edited", LIMIT, limited).await
}

async fn a_limit_for_not_ready_does_not_count_the_time_unreachable(cx: &Cx) -> Result<()> {
    let node = &add_lone_node(cx).await?;
    let bearing = |name, unreachable: Option<i64>| {
        let tolerations = [("unreachable", unreachable), ("not-ready", Some(LIMIT))].map(|(key, seconds)| {
            let key = format!("node.kubernetes.io/{key}");
            json!({"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": seconds})
        });
        pod_on(node, name).spec(json!({"tolerations": tolerations}))
    };
    cx.create(bearing("clock", Some(LIMIT))).await?;
    cx.create(bearing("patient", None)).await?;
    cx.ready_pods("web", 2).await?;
    cx.kubelets().stop_node(node)?;
    wait_until_evicted(cx, "clock").await?;

    let reported = Timestamp::now();
    cx.kubelets().set_node_condition(node, "Ready", false)?;
    cx.kubelets().resume_node(node)?;
    is_evicted_no_sooner_than(cx, "patient", LIMIT, reported).await
}

async fn a_pod_with_an_odd_quantity_is_evicted_like_any_other(cx: &Cx) -> Result<()> {
    let node = &add_lone_node(cx).await?;
    // The apiserver cuts the exponent to 32 bits, and so reads this as 1.
    cx.create(pod_on(node, "odd").container(json!({"resources": {"requests": {"cpu": "1e4294967296"}}})))
        .await?;
    cx.ready_pods("web", 1).await?;
    taint(cx, node).await?;
    cx.wait_until_gone::<Pod>("odd").await
}
