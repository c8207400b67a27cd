//! Proof that a namespace's controllers are at work.

use anyhow::{Result, ensure};
use kube::Client;
use serde_json::json;

use crate::api::{self, Action};
use crate::wait::until;

/// The ConfigMap that is spoilt.
pub const NAME: &str = "kube-root-ca.crt";

/// Spoils the namespace's root CA ConfigMap and waits for the engine to repair it. Unlike a probe
/// object, that leaves nothing behind and is charged to no quota.
pub async fn round_trip(client: &Client, namespace: &str) -> Result<()> {
    let path = format!("/api/v1/namespaces/{namespace}/configmaps/{NAME}");
    let spoil = json!({"data": {"ca.crt": "canary"}});
    api::write(client, &path, Action::MergePatch(&spoil)).await?;
    let repaired = || async {
        ensure!(
            api::call(client, &path, Action::Get).await?["data"] != spoil["data"],
            "{NAME} is not repaired"
        );
        Ok(())
    };
    until(&format!("the engine works on namespace {namespace}"), repaired).await
}
