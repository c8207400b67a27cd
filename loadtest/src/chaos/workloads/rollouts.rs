//! One Deployment and Service per namespace, rolled and scaled without waiting for the last change.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use bulkhead_testbed::Cluster;
use bulkhead_testbed::api::{self, Action, Slim, Unread};
use futures::future::LocalBoxFuture;
use rand::RngExt;
use rand::rngs::StdRng;
use serde::Deserialize;
use serde_json::json;

use super::workload::{Workload, insist};
use crate::chaos::history::Pod;
use crate::workload::{App, SELECTOR, check_end_state};

const EVERY: Duration = Duration::from_millis(700);
const MOST_REPLICAS: usize = 4;

pub struct Rollouts {
    cluster: Arc<Cluster>,
    rng: StdRng,
    apps: Vec<App>,
    /// Of each app's image.
    versions: Vec<u32>,
}

#[derive(Debug, Default, Deserialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    observed_generation: i64,
    replicas: usize,
    updated_replicas: usize,
    available_replicas: usize,
}

fn path(app: &App) -> String {
    format!("/apis/apps/v1/namespaces/{}/deployments/{}", app.namespace, app.name)
}

fn image(version: u32) -> String {
    format!("example.com/server:v{version}")
}

impl Rollouts {
    pub async fn start(cluster: Arc<Cluster>, namespaces: &[String], rng: StdRng) -> Result<Self> {
        let app = |namespace: &String| App {
            namespace: namespace.clone(),
            name: "web".into(),
            replicas: 2,
            role: "workload",
        };
        let rollouts = Self {
            cluster,
            rng,
            apps: namespaces.iter().map(app).collect(),
            versions: vec![1; namespaces.len()],
        };
        for (index, app) in rollouts.apps.iter().enumerate() {
            app.create_service(&rollouts.cluster).await?;
            app.create_deployment(&rollouts.cluster).await?;
            rollouts.apply(index).await?;
        }
        Ok(rollouts)
    }

    async fn apply(&self, index: usize) -> Result<()> {
        let app = &self.apps[index];
        let pods = json!({
            "containers": [{"name": "server", "image": image(self.versions[index])}],
            // Short, so that a failed node loses its pods before it is back.
            "tolerations": [{"key": "node.kubernetes.io/unreachable", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 1}],
        });
        let patch = json!({"spec": {"replicas": app.replicas, "revisionHistoryLimit": 0, "template": {"spec": pods}}});
        insist(&self.cluster, &path(app), Action::StrategicPatch(&patch)).await
    }

    async fn check(&self) -> Result<()> {
        let client = self.cluster.client();
        let pods = api::list::<Pod>(client, &format!("/api/v1/pods?{SELECTOR}")).await?.items;
        for (app, &version) in self.apps.iter().zip(&self.versions) {
            let App { namespace, replicas, .. } = app;
            let pods = pods.iter().filter(|pod| pod.metadata.namespace == *namespace);
            let images: Vec<_> =
                pods.flat_map(|pod| &pod.spec.containers).map(|it| it.image.as_str()).collect();
            let wanted = vec![image(version); *replicas];
            ensure!(images == wanted, "{namespace} has pods of {images:?}, not {wanted:?}");

            let stored = api::call(client, &path(app), Action::Get).await?;
            let Slim::<Unread, Status> { metadata, status, .. } = serde_json::from_value(stored)?;
            let (observed_generation, all) = (metadata.generation, *replicas);
            let wanted =
                Status { observed_generation, replicas: all, updated_replicas: all, available_replicas: all };
            ensure!(status == wanted, "{namespace} has {status:?}, not {wanted:?}");
        }
        check_end_state(&self.cluster, &self.apps).await
    }
}

impl Workload for Rollouts {
    fn change(&mut self) -> LocalBoxFuture<'_, Result<Duration>> {
        let index = self.rng.random_range(0..self.apps.len());
        if self.rng.random() {
            self.versions[index] += 1;
        } else {
            self.apps[index].replicas = self.rng.random_range(1..=MOST_REPLICAS);
        }
        Box::pin(async move { self.apply(index).await.map(|()| EVERY) })
    }

    fn check_converged(&self) -> LocalBoxFuture<'_, Result<()>> {
        Box::pin(self.check())
    }
}
