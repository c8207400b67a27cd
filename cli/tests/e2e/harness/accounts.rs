//! Identities beyond the testbed's own, and processes that a scenario starts itself.

use std::path::Path;

use anyhow::Result;
use bulkhead_testbed::Cluster;
use serde_json::{Value, json};

/// A service account in `default`.
pub struct Account {
    pub user: String,
    pub token: String,
    /// The flag that gives it to a program.
    pub kubeconfig: String,
}

impl Account {
    pub async fn create(cluster: &Cluster, name: &str) -> Result<Self> {
        cluster.kubectl(&["create", "serviceaccount", name], "").await?;
        let token = cluster.kubectl(&["create", "token", name], "").await?.trim().to_owned();
        let mut config: Value = serde_json::from_slice(&std::fs::read(cluster.kubeconfig())?)?;
        config["users"][0]["user"] = json!({"token": token});
        let path = cluster.scratch().join(format!("{name}.kubeconfig"));
        std::fs::write(&path, config.to_string())?;
        Ok(Self {
            user: format!("system:serviceaccount:default:{name}"),
            token,
            kubeconfig: format!("--kubeconfig={}", path.display()),
        })
    }

    /// A worker's and a coordinator's, with what `program rbac` prints for them.
    pub async fn for_fleet(cluster: &Cluster, program: &Path, name: &str) -> Result<[Self; 2]> {
        let [worker, coordinator] = ["worker", "coordinator"].map(|part| format!("{name}-{part}"));
        let (worker, coordinator) =
            tokio::try_join!(Self::create(cluster, &worker), Self::create(cluster, &coordinator))?;
        let rights = output(
            program,
            &format!("rbac --worker-user={} --coordinator-user={}", worker.user, coordinator.user),
        )
        .await?;
        cluster.kubectl(&["apply", "--server-side", "--validate=false", "-f", "-"], &rights).await?;
        Ok([worker, coordinator])
    }
}

pub fn words(line: &str) -> Vec<String> {
    line.split_whitespace().map(str::to_owned).collect()
}

/// Runs a short command. A failure carries what it printed on standard error.
pub async fn output(program: &Path, line: &str) -> Result<String> {
    let mut command = tokio::process::Command::new(program);
    command.args(words(line));
    bulkhead_testbed::output_of(command, "").await
}
