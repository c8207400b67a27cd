//! Pod CIDRs, and what takes flags of its own: a small pool, the start-up grace and the limit on finished pods.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::{Node, Pod};

use super::{add_lone_node, pod_on};
use crate::harness::*;

pub fn scenarios() -> Vec<Scenario> {
    vec![
        // After a move nothing tells which range is in doubt, so all waiting nodes do wait for a while.
        scenario(a_node_that_cannot_be_patched_keeps_no_other_from_its_range).not_in(Mode::Moving),
        own_cluster(a_small_pool_is_used_up_and_recovers_under_both_engines).patient(),
    ]
}

async fn a_node_that_cannot_be_patched_keeps_no_other_from_its_range(cx: &Cx) -> Result<()> {
    let (proxy, stuck) = (cx.cluster().proxy()?, cx.unique("stuck"));
    let outage = proxy.inject(Calls::writes("nodes").named(&stuck), Effect::Fail(500));
    cx.add_node(NodeSpec::new("stuck").in_zone(cx.namespace())).await?;
    outage.until_hit().await?;
    let has_range = |node: &Node| !field(node, "/spec/podCIDR").is_null();
    let other = cx.wait_for(&add_lone_node(cx).await?, "has a range", has_range).await?;

    outage.lift();
    let late = cx.wait_for(&stuck, "has a range", has_range).await?;
    ensure!(field(&late, "/spec/podCIDR") != field(&other, "/spec/podCIDR"));
    Ok(())
}

/// The engines take turns on one cluster, so each also finds the other's ranges after its start.
async fn a_small_pool_is_used_up_and_recovers_under_both_engines(lab: &Lab) -> Result<()> {
    let mut options = ClusterOptions { nodes: 2, scheduler: false, ..lab.cluster_options() };
    let flags = [
        "--cluster-cidr=10.200.0.0/22",
        "--service-cluster-ip-range=10.96.0.0/16",
        "--node-startup-grace-period=2s",
        "--terminated-pod-gc-threshold=1",
    ];
    options.engine_flags.extend(flags.map(String::from));
    let cluster = lab.cluster(options).await?;

    let stock = Stock::start(&cluster, StockOptions::default()).await?;
    let cx = &lab.cx(&cluster, None, "pool").await?;
    wait_for_ranges(cx, 2).await?;
    finish_pods(cx, "early").await?;
    stock.restart().await?;
    exhaust_and_recover(cx, "stock").await?;
    ensure_one_finished_pod_is_left(cx, "early-2").await?;
    stock.process.terminate().await?;

    let fleet = Fleet::start(&cluster, lab.fleet_options()).await?;
    let _mover = bulkhead_testbed::Mover::start(fleet.admin.clone(), cluster.logs())?;
    // Stock would exit on this one.
    let foreign = object::<Node>("foreign", json!({"spec": {"podCIDR": "192.0.2.0/24"}}));
    cx.wait_for_event(&cx.create(foreign).await?, "CIDROutOfRange").await?;
    cx.delete::<Node>("foreign").await?;
    finish_pods(cx, "late").await?;
    exhaust_and_recover(cx, "bulkhead").await?;
    ensure_one_finished_pod_is_left(cx, "late-2").await?;
    fleet.check()
}

/// Starts and ends with two nodes. The others have no kubelet.
async fn exhaust_and_recover(cx: &Cx, prefix: &str) -> Result<()> {
    let [third, fourth, fifth] = &[3, 4, 5].map(|number| format!("{prefix}-{number}"));
    for name in [third, fourth] {
        cx.create(object::<Node>(name, json!({}))).await?;
    }
    wait_for_ranges(cx, 4).await?;
    let unserved = cx.create(object::<Node>(fifth, json!({}))).await?;
    cx.wait_for_event(&unserved, "CIDRNotAvailable").await?;
    let freed = field(&cx.get::<Node>(third).await?, "/spec/podCIDR");
    cx.delete::<Node>(third).await?;
    cx.wait_for(fifth, "has the freed range", |node: &Node| field(node, "/spec/podCIDR") == freed).await?;

    let silent = cx.wait_for_condition::<Node>(fourth, "Ready", "Unknown").await?;
    ensure!(condition(&silent, "Ready").unwrap().reason == "NodeStatusNeverUpdated");
    cx.delete::<Node>(fourth).await?;
    cx.delete::<Node>(fifth).await
}

async fn wait_for_ranges(cx: &Cx, count: usize) -> Result<()> {
    let pool: BTreeSet<_> = (0..4).map(|block| format!("10.200.{block}.0/24")).collect();
    let are_distinct = |nodes: &[Node]| {
        let ranges: BTreeSet<_> = nodes.iter().filter_map(|node| node.spec.clone()?.pod_cidr).collect();
        ranges.len() == count && ranges.is_subset(&pool)
    };
    cx.wait_for_all("", &format!("have {count} ranges of the pool"), are_distinct).await.map(drop)
}

async fn finish_pods(cx: &Cx, prefix: &str) -> Result<()> {
    for index in 0..3 {
        let pod = pod_on("node-0001", &format!("{prefix}-{index}")).spec(json!({"restartPolicy": "Never"}));
        cx.kubelets().finish(&cx.create(pod).await?, 0).await?;
    }
    Ok(())
}

async fn ensure_one_finished_pod_is_left(cx: &Cx, newest: &str) -> Result<()> {
    cx.wait_for_all("", &format!("are only {newest}"), |pods: &[Pod]| names(pods) == [newest]).await.map(drop)
}
