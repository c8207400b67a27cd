//! The work that goes on during the faults. Each workload knows what it asked for, and so what must result.

mod nodes;
mod repairs;
mod rollouts;
mod volumes;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use bulkhead_testbed::Cluster;
use bulkhead_testbed::api::{self, Action};
use bulkhead_testbed::wait::until;
use clap::ValueEnum;
use futures::future::LocalBoxFuture;
use rand::rngs::StdRng;
use serde::Serialize;

pub trait Workload {
    /// Asks for one more thing, and says how long to wait before the next.
    fn change(&mut self) -> LocalBoxFuture<'_, Result<Duration>>;

    /// The faults are over.
    fn stop(&mut self) {}

    /// Fails with what is not as it was last asked to be.
    fn check_converged(&self) -> LocalBoxFuture<'_, Result<()>>;
}

#[derive(Clone, Copy, Serialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    /// Deployments behind Services get new images and sizes
    Rollouts,
    /// Every namespace needs a write several times a second, so a stale owner is always tempted
    Repairs,
    /// Nodes fail and return, join and leave
    Nodes,
    /// Claims come and go, and their pods change nodes
    Volumes,
}

impl Kind {
    pub fn chosen(named: &[Self]) -> &[Self] {
        if named.is_empty() { Self::value_variants() } else { named }
    }

    pub fn goal(self) -> &'static str {
        match self {
            Self::Rollouts => "every Deployment ends with exactly its pods and endpoints",
            Self::Repairs => "every namespace ends with its root CA",
            Self::Volumes => "every claim ends bound, and attached where its pod is",
            Self::Nodes => "every node ends ready, untainted and with its CIDRs",
        }
    }

    pub async fn start(
        self,
        cluster: &Arc<Cluster>,
        namespaces: &[String],
        rng: StdRng,
    ) -> Result<Box<dyn Workload>> {
        let cluster = cluster.clone();
        Ok(match self {
            Self::Rollouts => Box::new(rollouts::Rollouts::start(cluster, namespaces, rng).await?),
            Self::Repairs => Box::new(repairs::Repairs::start(cluster, namespaces)),
            Self::Volumes => Box::new(volumes::Volumes::start(cluster, namespaces, rng).await?),
            Self::Nodes => Box::new(nodes::Nodes::new(cluster, rng)),
        })
    }
}

/// Repeats a write until it is known to have landed, since the apiserver may be restarting.
async fn insist(cluster: &Cluster, path: &str, action: Action<'_>) -> Result<()> {
    let attempt = || async {
        let Err(error) = api::write(cluster.client(), path, action).await else { return Ok(()) };
        match (action, api::refusal(&error)) {
            (Action::Create(_), Some(409)) | (Action::Delete(_), Some(404)) => Ok(()),
            _ => Err(error.into()),
        }
    };
    until(&format!("{path} is written"), attempt).await
}
