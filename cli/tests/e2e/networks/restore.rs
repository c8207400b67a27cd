use etcd_client::Client;
use k8s_openapi::api::apps::v1::ReplicaSet;
use k8s_openapi::api::core::v1::{ConfigMap, Pod};

use super::*;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Versions {
    /// A watch at the old version waits, without an error.
    StayBehind,
    /// As with `--bump-revision` and `--mark-compacted`: such a watch has expired.
    AreBumped,
    /// They have passed the old one before the worker is back, so such a watch succeeds.
    Pass,
}

async fn revision(etcd: &mut Client) -> Result<i64> {
    Ok(etcd.get("/filler", None).await?.header().context("no header")?.revision())
}

async fn advance(etcd: &mut Client, to: i64) -> Result<()> {
    while revision(etcd).await? < to {
        etcd.put("/filler", "", None).await?;
    }
    Ok(())
}

pub async fn every_cache_is_rebuilt(lab: &Lab) -> Result<()> {
    let cluster = behind_balancer(lab, 0).await?;
    let cx = lone_worker(lab, &cluster, lab.fleet_options()).await?;
    let (balancer, worker) =
        (cluster.balancer.as_ref().context("no balancer")?, cx.fleet()?.workers().remove(0));
    let process = worker.pid();
    cx.create(replica_set("web", 1)).await?;
    has_pods(&cx, "web", 1).await?;
    let owner = cx.create(config_map("owner")).await?;
    let owners = json!([{"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": owner.uid()}]);
    cx.create(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "dependent", "ownerReferences": owners}})).await?;
    let (backup, backed_up) = (cluster.scratch().join("backup"), uids(&cx.list::<Pod>("").await?));
    cluster.etcd.back_up(&backup).await?;
    let connect = async || Client::connect(cluster.etcd.urls(), None).await;

    for versions in [Versions::StayBehind, Versions::AreBumped, Versions::Pass] {
        // The history that is about to be lost.
        let mut etcd = connect().await?;
        let now = revision(&mut etcd).await?;
        advance(&mut etcd, now + 1000).await?;
        cx.scale::<ReplicaSet>("web", 4).await?;
        has_pods(&cx, "web", 4).await?;
        cx.delete::<ConfigMap>("owner").await?;
        cx.wait_until_gone::<ConfigMap>("dependent").await?;
        let lost = revision(&mut etcd).await?;

        balancer.cut();
        cluster.apiserver.process.kill();
        cluster.etcd.restore(&backup).await?;
        let mut etcd = connect().await?;
        if versions == Versions::AreBumped {
            advance(&mut etcd, lost + 100).await?;
            etcd.compact(lost + 100, None).await?;
        }
        cluster.apiserver.heal().await?;
        if versions == Versions::Pass {
            advance(&mut etcd, lost + 100).await?;
        }
        balancer.restore();

        // From the old cache, this would delete a pod or two and make none.
        cx.scale::<ReplicaSet>("web", 2).await?;
        cx.wait_for_status::<ReplicaSet>("web", json!({"replicas": 2}))
            .await
            .context(format!("{versions:?}"))?;
        let pods = uids(&cx.list::<Pod>("").await?);
        ensure!(pods.len() == 2 && pods.contains(&backed_up[0]), "{versions:?}: {pods:?}");
        ensure!(cx.find::<ConfigMap>("dependent").await?.is_some(), "{versions:?}: its owner is back");
        ensure!(worker.pid() == process, "the worker was restarted");
    }
    Ok(())
}
