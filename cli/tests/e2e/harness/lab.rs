//! The means to build a set-up.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use bulkhead_testbed::{Cluster, ClusterOptions, Engine, FleetOptions, KubeletOptions};

use super::{Cx, Mode};

/// How long a node may be silent.
pub const NODE_GRACE: Duration = Duration::from_secs(15);

pub struct Lab {
    pub(super) dir: PathBuf,
    pub(super) binary: PathBuf,
}

impl Lab {
    /// An empty directory, which is kept if the scenario fails.
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// The `bulkhead` binary.
    pub fn binary(&self) -> &Path {
        &self.binary
    }

    /// What the shared clusters are started with.
    pub fn cluster_options(&self) -> ClusterOptions {
        let engine_flags = vec![
            "--horizontal-pod-autoscaler-sync-period=1s".into(),
            "--node-monitor-period=1s".into(),
            "--pvclaimbinder-sync-period=2s".into(),
            "--controllers=*,bootstrapsigner,tokencleaner".into(),
            format!("--node-monitor-grace-period={}s", NODE_GRACE.as_secs()),
        ];
        let kubelets = KubeletOptions { heartbeat: Duration::from_secs(2), ..KubeletOptions::default() };
        ClusterOptions { faults: true, audit: true, kubelets, engine_flags, ..ClusterOptions::default() }
    }

    pub fn fleet_options(&self) -> FleetOptions {
        FleetOptions::new(&self.binary)
    }

    /// A cluster without an engine: start `Stock` or a `Fleet` on it.
    pub async fn cluster(&self, options: ClusterOptions) -> Result<Arc<Cluster>> {
        // Scenarios are short of CPU, and not of memory.
        let apiserver_variables = vec![("GOGC".into(), "400".into())];
        Cluster::start(&self.dir, ClusterOptions { apiserver_variables, ..options }).await
    }

    /// A context in a namespace that the caller must make, for a cluster on which no engine works yet.
    pub fn unserved_cx(&self, cluster: &Arc<Cluster>, namespace: &str) -> Cx {
        Cx::new(cluster.clone(), None, Mode::Own, true, namespace.into())
    }

    /// A context in a new namespace. Some engine must be at work; pass it if the context is to control it.
    pub async fn cx(
        &self,
        cluster: &Arc<Cluster>,
        engine: Option<&Arc<Engine>>,
        namespace: &str,
    ) -> Result<Cx> {
        let cx = Cx::new(cluster.clone(), engine.cloned(), Mode::Own, true, namespace.into());
        cx.create_namespace(namespace).await?;
        Ok(cx)
    }
}
