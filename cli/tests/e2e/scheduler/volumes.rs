//! Pods with claims.

use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim};
use k8s_openapi::api::storage::v1::{CSIDriver, CSINode, CSIStorageCapacity, StorageClass};

use super::trial::*;
use crate::harness::*;

checks![bound_volumes, attach_limits, one_pod_claims, late_binding, provisioning];

const ZONE: &str = "topology.kubernetes.io/zone";

fn using(claim: &str) -> Value {
    json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": claim}}]})
}

fn only_on(trial: &Trial, node: &str) -> Value {
    let term =
        json!({"matchExpressions": [{"key": HOST, "operator": "In", "values": [trial.cx.unique(node)]}]});
    json!({"spec": {"nodeAffinity": {"required": {"nodeSelectorTerms": [term]}}}})
}

/// The trial's class and its driver are named after its namespace.
async fn volume(trial: &Trial, name: &str, patch: Value) -> Result<()> {
    let own = trial.cx.namespace();
    let spec = json!({
        "storageClassName": own, "accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"},
        "csi": {"driver": own, "volumeHandle": name},
    });
    trial
        .cx
        .create(object::<PersistentVolume>(&trial.cx.unique(name), json!({"spec": spec}).with(patch)))
        .await
        .map(drop)
}

async fn claim(trial: &Trial, name: &str, spec: Value) -> Result<PersistentVolumeClaim> {
    let usual = json!({"storageClassName": trial.cx.namespace(), "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    trial.cx.create(object(name, json!({"spec": usual.with(spec)}))).await
}

async fn bound_claim(trial: &Trial, name: &str, patch: Value) -> Result<()> {
    let modes = patch["spec"].get("accessModes").cloned().unwrap_or(json!(["ReadWriteOnce"]));
    volume(trial, name, patch).await?;
    claim(trial, name, json!({"volumeName": trial.cx.unique(name), "accessModes": modes})).await.map(drop)
}

async fn late_class(trial: &Trial, provisioner: &str, extra: Value) -> Result<()> {
    let class = json!({"provisioner": provisioner, "volumeBindingMode": "WaitForFirstConsumer"});
    trial.cx.create(object::<StorageClass>(trial.cx.namespace(), class.with(extra))).await.map(drop)
}

async fn bound_volumes(trial: &Trial) -> Result<()> {
    trial.nodes([("a", json!({})), ("b", with_labels(json!({ZONE: "zone-b"})))]).await?;
    trial.refuses("local", using("local"), "persistentvolumeclaim \"local\" not found").await?;
    bound_claim(trial, "local", only_on(trial, "b")).await?;
    trial.lands("local", "b").await?;
    let on_a = json!({"nodeSelector": {ZONE: "zone-a"}});
    trial
        .refuses("far", using("local").with(on_a.clone()), "didn't match PersistentVolume's node affinity")
        .await?;
    bound_claim(trial, "zonal", with_labels(json!({ZONE: "zone-b__zone-c"}))).await?;
    trial.places("zonal", using("zonal"), "b").await?;
    trial.refuses("abroad", using("zonal").with(on_a), "had no available volume zone").await?;
    claim(trial, "unbound", json!({})).await?;
    trial
        .refuses("early", using("unbound"), "pod has unbound immediate PersistentVolumeClaims")
        .await
        .map(drop)
}

async fn attach_limits(trial: &Trial) -> Result<()> {
    let drivers = json!([{"name": trial.cx.namespace(), "nodeID": "a", "allocatable": {"count": 1}}]);
    trial.cx.create(object::<CSINode>(&trial.cx.unique("a"), json!({"spec": {"drivers": drivers}}))).await?;
    trial.nodes([("a", json!({}))]).await?;
    bound_claim(trial, "one", json!({})).await?;
    bound_claim(trial, "two", json!({})).await?;
    trial.places("first", using("one"), "a").await?;
    trial.places("sharing", using("one"), "a").await?;
    trial.refuses("second", using("two"), "exceed max volume count").await.map(drop)
}

async fn one_pod_claims(trial: &Trial) -> Result<()> {
    trial.nodes([("a", json!({}))]).await?;
    bound_claim(trial, "data", json!({"spec": {"accessModes": ["ReadWriteOncePod"]}})).await?;
    trial.places("first", using("data"), "a").await?;
    trial.refuses("second", using("data"), "ReadWriteOncePod access mode").await?;
    trial.remove("first").await?;
    trial.lands("second", "a").await
}

async fn late_binding(trial: &Trial) -> Result<()> {
    late_class(trial, "kubernetes.io/no-provisioner", json!({})).await?;
    volume(trial, "disk", only_on(trial, "b")).await?;
    trial.nodes([("a", json!({})), ("b", json!({}))]).await?;
    for name in ["one", "two"] {
        claim(trial, name, json!({})).await?;
    }
    trial.places("first", using("one"), "b").await?;
    ensure!(
        field(&trial.cx.get::<PersistentVolumeClaim>("one").await?, "/spec/volumeName")
            == trial.cx.unique("disk")
    );
    trial.refuses("second", using("two"), "didn't find available persistent volumes to bind").await?;
    volume(trial, "spare", only_on(trial, "a")).await?;
    trial.lands("second", "a").await
}

/// The check plays the provisioner. Its class allows `a` and `b`, and it has room on `b` and `c`.
async fn provisioning(trial: &Trial) -> Result<()> {
    let (cx, own) = (&trial.cx, trial.cx.namespace());
    let allowed =
        json!([{"matchLabelExpressions": [{"key": HOST, "values": [cx.unique("a"), cx.unique("b")]}]}]);
    cx.create(object::<CSIDriver>(own, json!({"spec": {"storageCapacity": true}}))).await?;
    late_class(trial, own, json!({"allowedTopologies": allowed})).await?;
    trial.nodes(["a", "b", "c"].map(|name| (name, json!({})))).await?;
    let uid = claim(trial, "data", json!({})).await?.uid();
    trial.refuses("web", using("data"), "2 node(s) did not have enough free storage").await?;
    let topology = json!({"matchExpressions": [{"key": HOST, "operator": "In", "values": [cx.unique("b"), cx.unique("c")]}]});
    cx.create(object::<CSIStorageCapacity>(
        "room",
        json!({"storageClassName": own, "capacity": "5Gi", "nodeTopology": topology}),
    ))
    .await?;
    let is_asked_for = |claim: &PersistentVolumeClaim| {
        claim.annotations().get("volume.kubernetes.io/selected-node") == Some(&cx.unique("b"))
    };
    cx.wait_for("data", "is to be provisioned for b", is_asked_for).await?;
    volume(
        trial,
        "made",
        only_on(trial, "b").spec(json!({"claimRef": {"namespace": own, "name": "data", "uid": uid}})),
    )
    .await?;
    trial.lands("web", "b").await
}
