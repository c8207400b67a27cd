//! What newer releases of Kubernetes have on by default, on 1.34 with those feature gates turned on.

use std::sync::Arc;

use k8s_openapi::api::apps::v1::{Deployment, ReplicaSet, StatefulSet};
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::resource::v1::{ResourceClaim, ResourceSlice};

use crate::harness::*;

const GATES: &str = "--feature-gates=DeploymentReplicaSetTerminatingReplicas=true,MaxUnavailableStatefulSet=true,\
    DRADeviceTaints=true,ClusterTrustBundle=true,StorageVersionMigrator=true,InformerResourceVersion=true";
const APIS: &str = "--runtime-config=resource.k8s.io/v1alpha3=true,certificates.k8s.io/v1beta1=true,storagemigration.k8s.io/v1alpha1=true";

pub fn scenarios() -> Vec<Scenario> {
    vec![
        own_cluster(stock_follows_its_gates).patient().since(34),
        own_cluster(the_fleet_follows_the_apiservers_gates).patient().since(34),
        own_cluster(a_gate_that_is_not_built_leaves_the_lease_to_stock_until_it_is_accepted)
            .patient()
            .since(34),
    ]
}

async fn cluster_with(lab: &Lab, flags: &[&str]) -> Result<Arc<Cluster>> {
    let apiserver_flags = flags.iter().map(|flag| (*flag).to_owned()).collect();
    lab.cluster(ClusterOptions { apiserver_flags, ..lab.cluster_options() }).await
}

async fn stock_follows_its_gates(lab: &Lab) -> Result<()> {
    let cluster = cluster_with(lab, &[GATES, APIS]).await?;
    let _stock =
        Stock::start(&cluster, StockOptions { flags: vec![GATES.into()], ..StockOptions::default() }).await?;
    use_the_features(&lab.cx(&cluster, None, "shop").await?).await?;

    let fleet = Fleet::spawn(&cluster, lab.fleet_options().observing()).await?;
    eventually("a takeover would write nothing", async || {
        let diff = fleet.admin.diff(&[]).await?;
        ensure!(diff.count() == 0, "{diff:#?}");
        Ok(())
    })
    .await
}

async fn the_fleet_follows_the_apiservers_gates(lab: &Lab) -> Result<()> {
    let cluster = cluster_with(lab, &[GATES, APIS]).await?;
    let fleet = Fleet::start(&cluster, lab.fleet_options()).await?;
    let gates = [
        "DeploymentReplicaSetTerminatingReplicas",
        "DRADeviceTaints",
        "MaxUnavailableStatefulSet",
        "StorageVersionMigrator",
        "ClusterTrustBundle",
    ];
    let shown = &fleet.admin.status().await?.rest["kubernetes"];
    ensure!(*shown == json!({"version": "1.34", "feature_gates": gates, "unsupported": []}), "{shown}");
    use_the_features(&lab.cx(&cluster, None, "shop").await?).await
}

async fn use_the_features(cx: &Cx) -> Result<()> {
    tokio::try_join!(
        terminating_pods(cx),
        several_members_at_once(cx),
        device_taints(cx),
        trust_bundle(cx),
        migration(cx)
    )?;
    Ok(())
}

async fn terminating_pods(cx: &Cx) -> Result<()> {
    cx.create(deployment("web", 2).steer(Steer::HoldTermination)).await?;
    let pods = cx.ready_pods("web", 2).await?;
    cx.scale::<Deployment>("web", 0).await?;
    cx.wait_for_status::<Deployment>("web", json!({"terminatingReplicas": 2})).await?;
    cx.kubelets().release(&pods[0]).await?;
    cx.wait_for_status::<Deployment>("web", json!({"terminatingReplicas": 1})).await.map(drop)
}

async fn several_members_at_once(cx: &Cx) -> Result<()> {
    let strategy = json!({"updateStrategy": {"rollingUpdate": {"maxUnavailable": 2}}, "podManagementPolicy": "Parallel"});
    cx.create(stateful_set("db", 3).spec(strategy)).await?;
    let before = cx.ready_pods("db", 3).await?;
    cx.set_image::<StatefulSet>("db", "db:never-ready").await?;
    cx.wait_for_status::<StatefulSet>("db", json!({"updatedReplicas": 2, "readyReplicas": 1})).await?;
    ensure!(uids(&before).contains(&cx.get::<Pod>("db-0").await?.uid().unwrap()));
    Ok(())
}

/// `a` is tainted by its driver and `b` by a rule. `c` has both taints, and tolerates them.
async fn device_taints(cx: &Cx) -> Result<()> {
    let driver = "gpu.example.com";
    for name in ["a", "b", "c"] {
        let tolerations =
            Vec::from_iter((name == "c").then(|| json!({"operator": "Exists", "effect": "NoExecute"})));
        let request =
            json!({"name": "gpu", "exactly": {"deviceClassName": "gpu", "tolerations": tolerations}});
        cx.create(object::<ResourceClaim>(name, json!({"spec": {"devices": {"requests": [request]}}})))
            .await?;
        let wish =
            json!({"nodeName": "node-0001", "resourceClaims": [{"name": "gpu", "resourceClaimName": name}]});
        let user = cx.create(pod(name, "gpu").spec(wish)).await?;
        let device = json!({"request": "gpu", "driver": driver, "pool": name, "device": "gpu", "tolerations": tolerations});
        let consumer = json!({"resource": "pods", "name": name, "uid": user.uid()});
        cx.patch_status::<ResourceClaim>(
            name,
            json!({"allocation": {"devices": {"results": [device]}}, "reservedFor": [consumer]}),
        )
        .await?;
    }
    let taint = json!({"key": "broken", "effect": "NoExecute"});
    for pool in ["a", "b", "c"] {
        let device = json!({"name": "gpu", "taints": Vec::from_iter((pool != "b").then_some(&taint))});
        let spec = json!({"driver": driver, "nodeName": "node-0001", "pool": {"name": pool, "generation": 1, "resourceSliceCount": 1}, "devices": [device]});
        cx.create(object::<ResourceSlice>(pool, json!({"spec": spec}))).await?;
    }
    cx.wait_until_gone::<Pod>("a").await?;
    ensure!(cx.get::<Pod>("b").await?.metadata.deletion_timestamp.is_none());
    let spec = json!({"deviceSelector": {"driver": driver}, "taint": taint});
    cx.create(json!({"apiVersion": "resource.k8s.io/v1alpha3", "kind": "DeviceTaintRule", "metadata": {"name": "all"}, "spec": spec})).await?;
    cx.wait_until_gone::<Pod>("b").await?;
    ensure!(cx.get::<Pod>("c").await?.metadata.deletion_timestamp.is_none());
    Ok(())
}

async fn trust_bundle(cx: &Cx) -> Result<()> {
    let (path, ca) = (
        "/apis/certificates.k8s.io/v1beta1/clustertrustbundles",
        std::fs::read_to_string(cx.cluster().pki.file("ca.crt"))?,
    );
    let published = async || {
        let bundles = cx.call(path, Action::Get).await?["items"].take();
        ensure!(bundles[0]["spec"]["trustBundle"] == ca && bundles[1].is_null(), "{bundles}");
        Ok(bundles[0]["metadata"]["name"].as_str().unwrap().to_owned())
    };
    let name = eventually("the CA is published", published).await?;
    cx.kubectl(&format!("delete clustertrustbundle {name} --wait=false")).await?;
    eventually("it is published again", published).await.map(drop)
}

async fn migration(cx: &Cx) -> Result<()> {
    cx.create(config_map("old")).await?;
    let spec = json!({"resource": {"version": "v1", "resource": "configmaps"}});
    let migration = json!({"apiVersion": "storagemigration.k8s.io/v1alpha1", "kind": "StorageVersionMigration", "metadata": {"name": "maps"}, "spec": spec});
    let path = cx.path_of(&cx.create(migration).await?).await?;
    eventually("the migration has succeeded", async || {
        // Stock waits until its cache of the kind has seen a change that is newer than the migration.
        cx.kubectl("label configmap kube-root-ca.crt touched-").await?;
        cx.kubectl("label configmap kube-root-ca.crt touched=yes").await?;
        let migration = cx.call(&path, Action::Get).await?;
        ensure!(condition(&migration, "Succeeded").is_some_and(|it| it.status == "True"), "{migration}");
        Ok(())
    })
    .await?;
    let patches = cx.cluster().proxy()?.writes(|write| write.verb == Verb::Patch && write.name == "old");
    ensure!(!patches.is_empty());
    Ok(())
}

async fn a_gate_that_is_not_built_leaves_the_lease_to_stock_until_it_is_accepted(lab: &Lab) -> Result<()> {
    let flags = ["--emulated-version=1.33", "--feature-gates=InTreePluginPortworxUnregister=true"];
    let cluster = cluster_with(lab, &flags).await?;
    let fleet = Fleet::spawn(&cluster, lab.fleet_options()).await?;
    eventually("the fleet refuses", async || {
        let status = fleet.admin.status().await?.rest;
        let expected =
            json!({"version": "1.33", "feature_gates": [], "unsupported": ["InTreePluginPortworxUnregister"]});
        ensure!(status["lease"]["state"] == "refused" && status["kubernetes"] == expected, "{status:?}");
        ensure!(
            status["warnings"].to_string().contains("--accept-feature-gates=InTreePluginPortworxUnregister"),
            "{status:?}"
        );
        Ok(())
    })
    .await?;
    drop(fleet);

    let coordinator_flags = vec!["--accept-feature-gates=InTreePluginPortworxUnregister".into()];
    let _fleet = Fleet::start(&cluster, FleetOptions { coordinator_flags, ..lab.fleet_options() }).await?;
    let cx = lab.cx(&cluster, None, "shop").await?;
    cx.create(replica_set("web", 1)).await?;
    // It stays Pending: the scheduler of 1.34 waits for APIs that 1.33 lacks.
    cx.wait_for_status::<ReplicaSet>("web", json!({"replicas": 1})).await.map(drop)
}
