//! Volumes and claims. Each scenario has a class and a driver named after its namespace.

mod attaching;
mod binding;
mod flex;
mod reclaiming;

use bulkhead_testbed::CsiDriver;
use k8s_openapi::api::core::v1::{PersistentVolume as Volume, PersistentVolumeClaim as Claim, Pod};

use crate::harness::*;

pub use attaching::attached_pod;

pub fn scenarios() -> Vec<Scenario> {
    [attaching::scenarios(), binding::scenarios(), flex::scenarios(), reclaiming::scenarios()].concat()
}

pub fn start_driver(cx: &Cx) -> CsiDriver {
    CsiDriver::start(cx.cluster().client(), cx.namespace())
}

fn volume(cx: &Cx, name: &str, size: &str) -> Volume {
    let spec = json!({
        "capacity": {"storage": size}, "accessModes": ["ReadWriteOnce"], "storageClassName": cx.namespace(),
        "csi": {"driver": cx.namespace(), "volumeHandle": name},
    });
    object(&cx.unique(name), json!({"spec": spec}))
}

fn claim(cx: &Cx, name: &str) -> Claim {
    let spec = json!({"resources": {"requests": {"storage": "1Gi"}}, "accessModes": ["ReadWriteOnce"], "storageClassName": cx.namespace()});
    object(name, json!({"spec": spec}))
}

fn user(name: &str, claim: &str) -> Pod {
    pod(name, name)
        .spec(json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": claim}}]}))
}

async fn wait_for_phase<K: Kind>(cx: &Cx, name: &str, phase: &str) -> Result<K> {
    cx.wait_for_status(name, json!({"phase": phase})).await
}

/// Returns the volume's name.
async fn bind(cx: &Cx, volume: Volume, claim: Claim) -> Result<String> {
    let (volume, claim) = (cx.create(volume).await?.name_any(), cx.create(claim).await?.name_any());
    ensure!(volume_of(cx, &claim).await? == volume);
    Ok(volume)
}

async fn volume_of(cx: &Cx, claim: &str) -> Result<String> {
    wait_for_phase::<Claim>(cx, claim, "Bound")
        .await?
        .spec
        .and_then(|spec| spec.volume_name)
        .context("it names no volume")
}

/// Kills whoever binds and attaches.
async fn crash_volume_owner(cx: &Cx) -> Result<()> {
    let Ok(fleet) = cx.fleet() else { return cx.crash_owner().await };
    let owner = eventually("the duty has an owner", async || {
        let shards = fleet.admin.status().await?.shards;
        shards
            .into_iter()
            .find(|shard| shard.id.ends_with("volumes"))
            .and_then(|shard| shard.owner)
            .context("it has none")
    });
    fleet.worker(&owner.await?)?.kill();
    Ok(())
}
