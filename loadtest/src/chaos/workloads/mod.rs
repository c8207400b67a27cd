//! The work that goes on during the faults. Each workload knows what it asked for, and so what must result.

mod nodes;
mod repairs;
mod rollouts;
mod volumes;
mod workload;

use std::sync::Arc;

use anyhow::Result;
use bulkhead_testbed::Cluster;
use clap::ValueEnum;
use rand::rngs::StdRng;
use serde::Serialize;

pub use self::workload::Workload;

#[derive(Clone, Copy, PartialEq, Serialize, ValueEnum)]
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
    /// Progress is judged by the repairs, so there is no run without them.
    pub fn chosen(named: &[Self]) -> Vec<Self> {
        let is_chosen = |kind: &Self| named.is_empty() || named.contains(kind) || *kind == Self::Repairs;
        Self::value_variants().iter().copied().filter(is_chosen).collect()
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
