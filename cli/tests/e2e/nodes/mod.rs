//! Nodes, and what their state does to pods.

mod collection;
mod eviction;
mod health;
mod pod_cidrs;

use k8s_openapi::api::core::v1::{Node, Pod};

use crate::harness::*;

pub fn scenarios() -> Vec<Scenario> {
    [collection::scenarios(), eviction::scenarios(), health::scenarios(), pod_cidrs::scenarios()].concat()
}

/// In a zone of its own, so that other scenarios' failures do not slow or stop its taints.
async fn add_lone_node(cx: &Cx) -> Result<String> {
    cx.add_node(NodeSpec::new("node").in_zone(cx.namespace())).await
}

fn pod_on(node: &str, name: &str) -> Pod {
    pod(name, "web").spec(json!({"nodeName": node}))
}

/// The taints that controllers set, as `not-ready:NoSchedule`, in order.
fn automatic_taints(node: &Node) -> Vec<String> {
    let taints = node.spec.iter().flat_map(|spec| spec.taints.iter().flatten());
    let mut taints: Vec<_> = taints
        .filter_map(|it| Some(format!("{}:{}", it.key.strip_prefix("node.kubernetes.io/")?, it.effect)))
        .collect();
    taints.sort();
    taints
}

async fn wait_for_taints(cx: &Cx, node: &str, wanted: &[&str]) -> Result<Node> {
    cx.wait_for(node, &format!("has the taints {wanted:?}"), |node| automatic_taints(node) == wanted).await
}

/// Keeps a pod's last state readable after its deletion, until [`let_go`].
fn held(pod: Pod) -> Pod {
    pod.with(json!({"metadata": {"finalizers": ["example.com/hold"]}}))
}

async fn let_go(cx: &Cx, pod: &str) -> Result<()> {
    cx.merge::<Pod>(pod, json!({"metadata": {"finalizers": null}})).await?;
    cx.wait_until_gone::<Pod>(pod).await
}
