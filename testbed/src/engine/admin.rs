//! Bulkhead's admin commands, run through the binary as an operator runs them.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use bulkhead_proto::insight::{Diff, Explanation};
use rand::seq::IteratorRandom;
use serde::Deserialize;
use serde_json::Value;
use tokio::process::Command;

use crate::cluster::output_of;

/// The output of `bulkhead status -o json`.
#[derive(Clone, Debug, Deserialize)]
pub struct Status {
    pub fence: String,
    pub workers: Vec<WorkerStatus>,
    /// Release 0.1.0 has none.
    #[serde(default)]
    pub relays: Vec<RelayStatus>,
    pub shards: Vec<ShardStatus>,
    /// Workers, by namespace.
    pub pins: BTreeMap<String, String>,
    pub cordons: Vec<String>,
    #[serde(flatten)]
    pub rest: BTreeMap<String, Value>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct WorkerStatus {
    pub name: String,
    pub incarnation: String,
    #[serde(flatten)]
    pub rest: BTreeMap<String, Value>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct RelayStatus {
    pub name: String,
    pub state: String,
    pub workers: usize,
}

#[derive(Clone, Debug, Deserialize)]
pub struct ShardStatus {
    pub id: String,
    pub space: String,
    pub owner: Option<String>,
    pub standby: Option<String>,
    pub epoch: u64,
    pub state: String,
    #[serde(flatten)]
    pub rest: BTreeMap<String, Value>,
}

/// The output of `bulkhead locate -o json`.
#[derive(Clone, Debug, Deserialize)]
pub struct Location {
    pub shard: String,
    pub owner: Option<String>,
}

#[derive(Clone)]
pub struct Admin {
    pub(super) binary: PathBuf,
    pub(super) coordinators: String,
}

impl Admin {
    /// The value for `--coordinator`.
    pub fn coordinator_urls(&self) -> &str {
        &self.coordinators
    }

    /// Runs an admin command, such as `["drain", "worker-0"]`, and returns its output.
    pub async fn run(&self, args: &[&str]) -> Result<String> {
        output_of(self.command(args), "").await.with_context(|| format!("bulkhead {}", args.join(" ")))
    }

    /// For when its exit status or its warnings matter.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(&self.binary);
        command.args(args).args(["--insecure", "--coordinator", &self.coordinators]).kill_on_drop(true);
        command
    }

    /// Runs `bulkhead diff` with these flags. It fails on trouble, and if the exit status does not fit the writes.
    pub async fn diff(&self, flags: &[&str]) -> Result<Diff> {
        let output = self.command(&[&["diff", "-o", "json"], flags].concat()).output().await?;
        let failure =
            || format!("bulkhead diff ({}): {}", output.status, String::from_utf8_lossy(&output.stderr));
        let diff: Diff = serde_json::from_slice(&output.stdout).with_context(failure)?;
        ensure!(output.status.code() == Some(i32::from(diff.count() > 0)), failure());
        Ok(diff)
    }

    /// `object` is like `deploy/web`.
    pub async fn explain(&self, namespace: &str, object: &str) -> Result<Explanation> {
        Ok(serde_json::from_str(&self.run(&["explain", object, "-n", namespace, "-o", "json"]).await?)?)
    }

    pub async fn status(&self) -> Result<Status> {
        serde_json::from_str(&self.run(&["status", "-o", "json"]).await?).context("cannot read the status")
    }

    /// `space` is `namespace` or `node`.
    pub async fn locate(&self, space: &str, name: &str) -> Result<Location> {
        let output = self.run(&["locate", space, name, "-o", "json"]).await?;
        serde_json::from_str(&output).context("cannot read the location")
    }

    /// The worker that owns a namespace.
    pub async fn owner_of(&self, namespace: &str) -> Result<String> {
        self.locate("namespace", namespace).await?.owner.with_context(|| format!("{namespace} has no owner"))
    }

    /// Moves a shard to any worker of `status` but its owner there, and returns that worker.
    pub async fn move_away(&self, shard: &str, status: &Status) -> Result<String> {
        let owner =
            status.shards.iter().find(|other| other.id == shard).and_then(|shard| shard.owner.as_ref());
        let others = status
            .workers
            .iter()
            .filter(|worker| !status.cordons.contains(&worker.name) && Some(&worker.name) != owner);
        let target = &others.choose(&mut rand::rng()).context("there is no other worker")?.name;
        self.run(&["move", shard, "--to", target]).await?;
        Ok(target.clone())
    }
}
