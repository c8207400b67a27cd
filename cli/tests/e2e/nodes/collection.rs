//! Pods that no kubelet will ever finish.

use bulkhead_testbed::wait::{PATIENCE, until_within};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, Pod};

use super::{add_lone_node, held, let_go, pod_on};
use crate::harness::*;

pub fn scenarios() -> Vec<Scenario> {
    vec![
        scenario(pods_of_a_deleted_node_go_after_a_hold_and_no_others).slow(),
        scenario(stuck_terminating_pods_are_failed_and_removed).slow(),
    ]
}

async fn pods_of_a_deleted_node_go_after_a_hold_and_no_others(cx: &Cx) -> Result<()> {
    let node = &add_lone_node(cx).await?;
    cx.create(held(pod_on(node, "orphan"))).await?;
    // Between them, these nodes are in other workers' shards than the namespace.
    let others = ["node-0001", "node-0002", "node-0003"];
    for other in others {
        cx.create(pod_on(other, other)).await?;
    }
    cx.ready_pods("web", 4).await?;
    let deleted = Timestamp::now();
    cx.delete::<Node>(node).await?;

    let is_collected = || async {
        let pod = cx.get::<Pod>("orphan").await?;
        ensure!(pod.metadata.deletion_timestamp.is_some(), "it is {}", phase(&pod));
        Ok(pod)
    };
    let pod = until_within(2 * PATIENCE, "the pod is deleted", is_collected).await?;
    ensure!(Timestamp::now().duration_since(deleted).as_secs() >= 40, "the node had no time to come back");
    ensure!(phase(&pod) == "Failed");
    ensure!(condition(&pod, "DisruptionTarget").context("it is not marked")?.reason == "DeletionByPodGC");
    let_go(cx, "orphan").await?;
    cx.settle().await?;
    ensure!(names(&cx.pods("web").await?) == others);
    Ok(())
}

async fn stuck_terminating_pods_are_failed_and_removed(cx: &Cx) -> Result<()> {
    let node = &add_lone_node(cx).await?;
    cx.create(pod_on(node, "stranded").steer(Steer::HoldTermination)).await?;
    cx.ready_pods("web", 1).await?;
    cx.create(held(pod("unscheduled", "other")).spec(json!({"nodeSelector": {"no": "node"}}))).await?;
    cx.delete::<Pod>("unscheduled").await?;

    cx.kubelets().set_node_condition(node, "Ready", false)?;
    cx.wait_for_condition::<Node>(node, "Ready", "False").await?;
    let taint = format!("taint node {node} node.kubernetes.io/out-of-service=nodeshutdown:NoExecute");
    eventually("the node is out of service", async || cx.kubectl(&taint).await).await?;

    cx.wait_until_gone::<Pod>("stranded").await?;
    cx.wait_for("unscheduled", "has failed", |pod: &Pod| phase(pod) == "Failed").await?;
    let_go(cx, "unscheduled").await
}
