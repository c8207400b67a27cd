//! Heartbeats, conditions and the taints that follow from them.

use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{Endpoints, Node, Pod};

use super::{add_lone_node, automatic_taints, pod_on, wait_for_taints};
use crate::harness::*;

pub fn scenarios() -> Vec<Scenario> {
    vec![
        scenario(a_new_node_is_set_up_and_tainted_by_its_conditions),
        scenario(a_silent_node_turns_unknown_and_recovers),
        scenario(pods_stay_ready_while_their_kubelet_reports_not_ready),
        scenario(deleting_a_fresh_lease_kills_no_node).slow(),
        scenario(pods_of_an_unready_node_are_marked_across_a_move).ours().slow(),
        scenario(marking_stops_when_the_node_is_back).ours().slow(),
        scenario(a_held_lease_watch_kills_no_node).ours(),
    ]
}

async fn a_new_node_is_set_up_and_tainted_by_its_conditions(cx: &Cx) -> Result<()> {
    let spec = NodeSpec { keep_not_ready_taint: true, ..NodeSpec::new("node").in_zone(cx.namespace()) };
    let name = &cx.add_node(spec).await?;
    wait_for_taints(cx, name, &[]).await?;
    let is_set_up = |node: &Node| {
        field(node, "/spec/podCIDRs").as_array().is_some_and(|ranges| ranges.len() == 2)
            && node.annotations().get("node.alpha.kubernetes.io/ttl").is_some_and(|ttl| ttl == "0")
    };
    let node = cx.wait_for(name, "has two CIDRs and a TTL", is_set_up).await?;
    cx.wait_for_event(&node, "RegisteredNode").await?;

    cx.kubelets().set_node_condition(name, "MemoryPressure", true)?;
    cx.patch::<Node>(name, json!({"spec": {"unschedulable": true}})).await?;
    wait_for_taints(cx, name, &["memory-pressure:NoSchedule", "unschedulable:NoSchedule"]).await?;
    cx.kubelets().set_node_condition(name, "MemoryPressure", false)?;
    cx.kubelets().set_node_condition(name, "Ready", false)?;
    cx.patch::<Node>(name, json!({"spec": {"unschedulable": false}})).await?;
    wait_for_taints(cx, name, &["not-ready:NoExecute", "not-ready:NoSchedule"]).await?;
    cx.kubelets().set_node_condition(name, "Ready", true)?;
    let node = wait_for_taints(cx, name, &[]).await?;
    ensure!(field(&node, "/spec/taints").as_array().map(Vec::len) == Some(1), "its own taint is lost");
    Ok(())
}

async fn a_silent_node_turns_unknown_and_recovers(cx: &Cx) -> Result<()> {
    let name = &add_lone_node(cx).await?;
    let impatient = json!({"key": "node.kubernetes.io/unreachable", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 1});
    cx.create(pod_on(name, "patient")).await?;
    cx.create(pod_on(name, "impatient").spec(json!({"tolerations": [impatient]}))).await?;
    cx.create(service("web")).await?;
    cx.ready_pods("web", 2).await?;

    cx.kubelets().stop_node(name)?;
    let node = wait_for_taints(cx, name, &["unreachable:NoExecute", "unreachable:NoSchedule"]).await?;
    for kind in ["Ready", "MemoryPressure", "DiskPressure", "PIDPressure"] {
        let Condition { status, reason, message } = condition(&node, kind).context(kind)?;
        ensure!(
            [status, reason, message]
                == ["Unknown", "NodeStatusUnknown", "Kubelet stopped posting node status."]
        );
    }
    cx.wait_for_event(&node, "NodeNotReady").await?;
    let patient = cx.wait_for_condition::<Pod>("patient", "Ready", "False").await?;
    cx.wait_for_event(&patient, "NodeNotReady").await?;
    wait_for_no_ready_address(cx).await?;
    cx.wait_for("impatient", "is evicted", |pod: &Pod| pod.metadata.deletion_timestamp.is_some()).await?;

    cx.kubelets().resume_node(name)?;
    wait_for_taints(cx, name, &[]).await?;
    ensure!(names(&cx.ready_pods("web", 1).await?) == ["patient"]);
    Ok(())
}

async fn wait_for_no_ready_address(cx: &Cx) -> Result<()> {
    let has_none = |it: &Endpoints| {
        field(it, "/subsets/0/addresses").is_null() && !field(it, "/subsets/0/notReadyAddresses").is_null()
    };
    cx.wait_for("web", "has only unready addresses", has_none).await.map(drop)
}

async fn pods_stay_ready_while_their_kubelet_reports_not_ready(cx: &Cx) -> Result<()> {
    let name = &add_lone_node(cx).await?;
    cx.create(pod_on(name, "web")).await?;
    cx.ready_pods("web", 1).await?;
    cx.settle().await?;
    cx.kubelets().set_node_condition(name, "Ready", false)?;
    wait_for_taints(cx, name, &["not-ready:NoExecute", "not-ready:NoSchedule"]).await?;
    cx.stays("the pod is ready", async || {
        ensure!(is_ready(&cx.get::<Pod>("web").await?));
        Ok(())
    })
    .await
}

async fn deleting_a_fresh_lease_kills_no_node(cx: &Cx) -> Result<()> {
    let name = &add_lone_node(cx).await?;
    let is_healthy = async || {
        ensure!(condition(&cx.get::<Node>(name).await?, "Ready").is_some_and(|ready| ready.status == "True"));
        Ok(())
    };
    // After this, the Lease is the only sign of life that is recent enough.
    cx.holds_for(NODE_GRACE, "the node is healthy", is_healthy).await?;
    cx.kubelets().stop_node(name)?;
    cx.in_namespace("kube-node-lease").delete::<Lease>(name).await?;
    cx.patch::<Node>(name, json!({"metadata": {"labels": {"edited": "true"}}})).await?;
    cx.holds_for(Duration::from_secs(2), "the node is healthy", is_healthy).await
}

/// The node's change is over before the pods' new owner starts, so only its state can tell.
async fn pods_of_an_unready_node_are_marked_across_a_move(cx: &Cx) -> Result<()> {
    let name = &add_lone_node(cx).await?;
    let places = [cx, &cx.another_namespace("other").await?];
    for cx in places {
        cx.create(pod_on(name, "web")).await?;
        cx.create(service("web")).await?;
        cx.ready_pods("web", 1).await?;
    }
    let refusal = cx.inject(Calls::writes("pods/status"), Effect::Fail(500))?;
    cx.kubelets().stop_node(name)?;
    refusal.until_hit().await?;
    cx.move_shard().await?;
    refusal.lift();
    for cx in places {
        cx.wait_for_condition::<Pod>("web", "Ready", "False").await?;
        wait_for_no_ready_address(cx).await?;
    }
    Ok(())
}

async fn marking_stops_when_the_node_is_back(cx: &Cx) -> Result<()> {
    const PODS: usize = 24;
    /// The most that can have been on their way when the node came back.
    const ONE_BATCH: usize = 8;
    let name = &add_lone_node(cx).await?;
    for index in 0..PODS {
        cx.create(pod_on(name, &format!("web-{index}"))).await?;
    }
    cx.ready_pods("web", PODS).await?;

    let stall = cx.inject(Calls::writes("pods/status"), Effect::Stall)?;
    cx.kubelets().stop_node(name)?;
    stall.until_hit().await?;
    cx.kubelets().resume_node(name)?;
    cx.wait_for_condition::<Node>(name, "Ready", "True").await?;
    stall.lift();
    cx.settle().await?;
    let marked = cx.count(Verb::Patch, "pods/status");
    ensure!((1..=ONE_BATCH).contains(&marked), "{marked} pods were marked");

    // The kubelet corrects those once, and nothing undoes that.
    cx.kubelets().resume_node(name)?;
    cx.ready_pods("web", PODS).await?;
    cx.settle().await?;
    ensure!(cx.count(Verb::Patch, "pods/status") == marked);
    Ok(())
}

/// Other scenarios can share the cluster, since the hold must make no difference to any node.
async fn a_held_lease_watch_kills_no_node(cx: &Cx) -> Result<()> {
    let name = &add_lone_node(cx).await?;
    let proxy = cx.cluster().proxy()?;
    let hold = |worker: &str| proxy.inject(Calls::watches("leases").from_client(worker), Effect::HoldEvents);
    // The workers leave the relay for it, and fare no better by themselves.
    let holds: Vec<_> = [cx.fleet()?.relays(), &cx.fleet()?.workers()]
        .concat()
        .iter()
        .map(|server| hold(server.name()))
        .collect();
    for hold in &holds {
        hold.until_hit().await?;
    }
    cx.holds_for(NODE_GRACE + Duration::from_secs(3), "the node is healthy", async || {
        let node = cx.get::<Node>(name).await?;
        ensure!(automatic_taints(&node).is_empty() && condition(&node, "Ready").unwrap().status == "True");
        Ok(())
    })
    .await?;
    // Its kubelet would have put a wrong status right too quickly to be seen.
    let verdicts = proxy.writes(|write| write.resource == "nodes/status" && write.name == *name);
    ensure!(verdicts.is_empty(), "{verdicts:#?}");
    Ok(())
}
