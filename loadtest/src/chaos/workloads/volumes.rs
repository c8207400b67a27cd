//! Claims compete for a few volumes or have one provisioned, and their pods go from node to node.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use bulkhead_testbed::api::{self, Action};
use bulkhead_testbed::{Cluster, CsiDriver};
use futures::future::LocalBoxFuture;
use rand::RngExt;
use rand::rngs::StdRng;
use serde_json::json;

use super::workload::{Workload, insist};
use crate::chaos::cluster::NODES;
use crate::chaos::history::{Attachment, Claim};

const DRIVER: &str = "chaos.example.com";
const EVERY: Duration = Duration::from_millis(700);
const VOLUMES: &str = "/api/v1/persistentvolumes";

/// One claim and the pod that uses it. Each has a new name whenever it is replaced.
struct Tenant {
    namespace: String,
    claim: usize,
    pod: usize,
}

pub struct Volumes {
    cluster: Arc<Cluster>,
    rng: StdRng,
    tenants: Vec<Tenant>,
    _driver: CsiDriver,
}

impl Tenant {
    fn path(&self, plural: &str) -> String {
        format!("/api/v1/namespaces/{}/{plural}", self.namespace)
    }

    /// One of those that never fail.
    fn node(&self) -> String {
        format!("node-{:04}", NODES - self.pod % (NODES / 2))
    }

    async fn add_claim(&self, cluster: &Cluster) -> Result<()> {
        let (size, modes) = (json!({"storage": "1Gi"}), json!(["ReadWriteOnce"]));
        let class = if self.claim.is_multiple_of(2) { "made-by-hand" } else { "provisioned" };
        let spec = json!({"resources": {"requests": size}, "accessModes": modes, "storageClassName": class});
        let claim = json!({"metadata": {"name": format!("data-{}", self.claim)}, "spec": spec});
        insist(cluster, &self.path("persistentvolumeclaims"), Action::Create(&claim)).await?;
        if class == "provisioned" {
            return Ok(());
        }
        let name = format!("{}-{}", self.namespace, self.claim);
        let spec = json!({"capacity": size, "accessModes": modes, "storageClassName": class, "csi": {"driver": DRIVER, "volumeHandle": name}});
        insist(cluster, VOLUMES, Action::Create(&json!({"metadata": {"name": name}, "spec": spec}))).await
    }

    async fn add_pod(&self, cluster: &Cluster) -> Result<()> {
        let pod = json!({
            "metadata": {"name": format!("writer-{}", self.pod)},
            "spec": {
                "nodeName": self.node(), "containers": [{"name": "main", "image": "writer"}],
                "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": format!("data-{}", self.claim)}}],
            },
        });
        insist(cluster, &self.path("pods"), Action::Create(&pod)).await
    }
}

impl Volumes {
    pub async fn start(cluster: Arc<Cluster>, namespaces: &[String], rng: StdRng) -> Result<Self> {
        let class = json!({"metadata": {"name": "provisioned"}, "provisioner": DRIVER});
        insist(&cluster, "/apis/storage.k8s.io/v1/storageclasses", Action::Create(&class)).await?;
        let tenants: Vec<_> = namespaces
            .iter()
            .map(|namespace| Tenant { namespace: namespace.clone(), claim: 0, pod: 0 })
            .collect();
        for tenant in &tenants {
            tenant.add_claim(&cluster).await?;
            tenant.add_pod(&cluster).await?;
        }
        Ok(Self { _driver: CsiDriver::start(cluster.client(), DRIVER), cluster, rng, tenants })
    }

    async fn replace(&mut self) -> Result<Duration> {
        let (at, now) = (self.rng.random_range(0..self.tenants.len()), json!({}));
        let (tenant, cluster) = (&mut self.tenants[at], &self.cluster);
        let old_pod = format!("{}/writer-{}", tenant.path("pods"), tenant.pod);
        // A claim is deleted under its pod, which must keep it.
        if self.rng.random_ratio(1, 3) {
            let old_claim = format!("{}/data-{}", tenant.path("persistentvolumeclaims"), tenant.claim);
            insist(cluster, &old_claim, Action::Delete(&now)).await?;
            tenant.claim += 1;
            tenant.add_claim(cluster).await?;
        }
        // For a moment two pods on different nodes want the volume.
        tenant.pod += 1;
        tenant.add_pod(cluster).await?;
        insist(cluster, &old_pod, Action::Delete(&now)).await?;
        Ok(EVERY)
    }

    async fn check(&self) -> Result<()> {
        let (client, mut wanted) = (self.cluster.client(), Vec::new());
        for tenant in &self.tenants {
            let claims = api::list::<Claim>(client, &tenant.path("persistentvolumeclaims")).await?.items;
            ensure!(
                claims.len() == 1 && claims[0].status.phase == "Bound",
                "{} has {} claims, or an unbound one",
                tenant.namespace,
                claims.len()
            );
            wanted.push((claims[0].spec.volume_name.clone(), tenant.node()));
        }
        let attachments =
            api::list::<Attachment>(client, "/apis/storage.k8s.io/v1/volumeattachments").await?.items;
        let mut found: Vec<_> = attachments
            .into_iter()
            .map(|it| (it.spec.source.persistent_volume_name, it.spec.node_name))
            .collect();
        wanted.sort();
        found.sort();
        ensure!(found == wanted, "attached are {found:?}, and needed {wanted:?}");
        Ok(())
    }
}

impl Workload for Volumes {
    fn change(&mut self) -> LocalBoxFuture<'_, Result<Duration>> {
        Box::pin(self.replace())
    }

    fn check_converged(&self) -> LocalBoxFuture<'_, Result<()>> {
        Box::pin(self.check())
    }
}
