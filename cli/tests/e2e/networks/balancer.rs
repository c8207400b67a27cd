use std::time::Instant;

use bulkhead_testbed::wait::until_within;
use k8s_openapi::api::core::v1::Node;
use k8s_openapi::api::rbac::v1::ClusterRole;

use super::*;

const DEFAULT_GRACE: Duration = Duration::from_secs(50);

/// How many watches of each of these kinds the apiserver serves.
async fn watches(cluster: &Cluster) -> Result<[f64; 3]> {
    let metrics = cluster.kubectl(&["get", "--raw", "/metrics"], "").await?;
    Ok(["pods", "nodes", "leases"].map(|resource| {
        let is_wanted = |line: &&str| {
            line.starts_with("apiserver_longrunning_requests{")
                && line.contains(&format!(r#"resource="{resource}""#))
                && line.contains(r#"verb="WATCH""#)
        };
        metrics
            .lines()
            .filter(is_wanted)
            .filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok())
            .sum()
    }))
}

pub async fn idle_connections_are_cut_and_a_dead_node_is_noticed(lab: &Lab) -> Result<()> {
    let cluster = behind_balancer(lab, 2).await?;
    let cx = lone_worker(lab, &cluster, FleetOptions { relays: 0, ..lab.fleet_options() }).await?;
    let node = cx.list::<Node>("").await?[0].name_any();
    cx.kubelets().stop_node(&node)?;
    let is_unknown = || async {
        let ready = condition(&cx.get::<Node>(&node).await?, "Ready").context("it has no Ready condition")?;
        ensure!(ready.status == "Unknown");
        Ok(())
    };
    until_within(DEFAULT_GRACE + Duration::from_secs(10), "the node is Unknown", is_unknown).await?;

    let with_worker = watches(&cluster).await?;
    cx.fleet()?.workers()[0].kill();
    eventually("the worker's one watch each on pods, nodes and Leases has gone", async || {
        ensure!(watches(&cluster).await?.map(|others| others + 1.0) == with_worker);
        Ok(())
    })
    .await
}

pub async fn connections_go_silent_and_work_resumes(lab: &Lab) -> Result<()> {
    let cluster = behind_balancer(lab, 0).await?;
    let cx = lone_worker(lab, &cluster, lab.fleet_options()).await?;
    let fence = cx.get::<ClusterRole>("bulkhead:fence").await?;

    cluster.balancer.as_ref().context("there is no balancer")?.silence_open_connections();
    let silenced = Instant::now();
    cx.create(replica_set("web", 2)).await?;
    // Only the coordinator's watch can tell it of this.
    cx.merge::<ClusterRole>(&fence.name_any(), json!({"rules": []})).await?;
    cx.wait_for::<ClusterRole>(&fence.name_any(), "is mended", |role| {
        role.rules.iter().flatten().count() > 0
    })
    .await?;
    has_pods(&cx, "web", 2).await?;
    ensure!(silenced.elapsed() < Duration::from_secs(30));
    Ok(())
}
