//! Gives each contender a fresh cluster.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use bulkhead_testbed::wait::until;
use bulkhead_testbed::{Cluster, ClusterOptions, Engine, Fleet, FleetOptions, Stock, StockOptions};
use clap::builder::RangedU64ValueParser;
use clap::{ValueEnum, value_parser};
use serde::{Deserialize, Serialize};
use tokio::process::Command;

use crate::report::Run;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Contender {
    /// kube-controller-manager at 5,000 requests a second and 50 syncs per controller
    TunedStock,
    /// kube-controller-manager with its default limits
    DefaultStock,
    /// A coordinator and workers, with their defaults
    Bulkhead,
}

impl Contender {
    pub fn name(self) -> &'static str {
        match self {
            Self::TunedStock => "tuned-stock",
            Self::DefaultStock => "default-stock",
            Self::Bulkhead => "bulkhead",
        }
    }
}

#[derive(clap::Args)]
#[group(id = "arena")]
pub struct Args {
    /// The engines to run, in order
    #[arg(long, global = true, value_delimiter = ',', default_value = "tuned-stock,bulkhead")]
    engines: Vec<Contender>,

    /// Number of Bulkhead workers
    #[arg(long, global = true, default_value_t = 3, value_parser = value_parser!(u16).range(1..))]
    workers: u16,

    /// The bulkhead binary to measure [default: a release build of this checkout]
    #[arg(long, global = true)]
    binary: Option<PathBuf>,

    /// Keep the logs here [default: a temporary directory, kept only on failure]
    #[arg(long, global = true)]
    dir: Option<PathBuf>,
}

pub struct Arena {
    args: Args,
    dir: PathBuf,
}

impl Arena {
    pub async fn new(mut args: Args) -> Result<Self> {
        match &args.binary {
            Some(binary) => ensure!(binary.is_file(), "--binary: there is no file {}", binary.display()),
            None if args.engines.contains(&Contender::Bulkhead) => args.binary = Some(build_release().await?),
            None => {}
        }
        let dir = match &args.dir {
            Some(dir) => dir.clone(),
            None => tempfile::Builder::new().prefix("bulkhead-loadtest-").tempdir()?.keep(),
        };
        Ok(Self { args, dir })
    }

    pub fn contenders(&self) -> &[Contender] {
        &self.args.engines
    }

    pub fn workers(&self) -> usize {
        self.args.workers.into()
    }

    pub fn dir(&self, contender: Contender) -> PathBuf {
        self.dir.join(contender.name())
    }

    pub async fn start(
        &self,
        contender: Contender,
        options: ClusterOptions,
    ) -> Result<(Arc<Cluster>, Engine)> {
        let cluster = Cluster::start(&self.dir(contender), options).await?;
        if contender != Contender::Bulkhead {
            let options =
                StockOptions { tuned: contender == Contender::TunedStock, ..StockOptions::default() };
            let stock = Stock::start(&cluster, options).await?;
            return Ok((cluster, stock.into()));
        }
        let fleet = start_fleet(&cluster, self.fleet_options()?).await?;
        Ok((cluster, fleet.into()))
    }

    pub fn fleet_options(&self) -> Result<FleetOptions> {
        let binary = self.args.binary.as_ref().context("this needs bulkhead among --engines")?;
        Ok(FleetOptions { workers: self.workers(), ..FleetOptions::new(binary) })
    }

    /// Runs one measurement, and says where its logs are if it fails.
    pub async fn run<M>(
        &self,
        engine: Contender,
        measure: impl Future<Output = Result<M>>,
    ) -> Result<Run<M>> {
        let failed = || format!("{} failed (logs in {})", engine.name(), self.dir(engine).display());
        Ok(Run { engine, measurements: measure.await.with_context(failed)? })
    }

    /// Removes the logs, unless they were asked for.
    pub fn finish(self) -> Result<()> {
        if self.args.dir.is_none() {
            fs::remove_dir_all(&self.dir)?;
        }
        Ok(())
    }
}

/// Returns once every worker has a part of the work.
pub async fn start_fleet(cluster: &Arc<Cluster>, options: FleetOptions) -> Result<Fleet> {
    let fleet = Fleet::start(cluster, options).await?;
    let spread = || async {
        let status = fleet.ready().await?;
        for worker in &status.workers {
            let owns = status.shards.iter().any(|shard| shard.owner.as_ref() == Some(&worker.name));
            ensure!(owns, "{} has none", worker.name);
        }
        Ok(())
    };
    until("every worker owns a shard", spread).await?;
    Ok(fleet)
}

/// The values that a size flag takes.
pub fn size() -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..=50_000)
}

/// Always asks cargo, since a binary that is merely present may be of older code.
async fn build_release() -> Result<PathBuf> {
    #[derive(Deserialize)]
    struct Artifact {
        executable: PathBuf,
    }
    let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()));
    cargo.current_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(".."));
    cargo.args(["build", "--release", "--package=bulkhead", "--message-format=json-render-diagnostics"]);
    // What `cargo run` tells this program about its package would make build scripts run again.
    for (name, _) in std::env::vars_os() {
        if name
            .to_str()
            .is_some_and(|name| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_"))
        {
            cargo.env_remove(name);
        }
    }
    let child = cargo.stdout(Stdio::piped()).kill_on_drop(true).spawn();
    let output =
        child.context("cannot run cargo to build bulkhead: pass --binary")?.wait_with_output().await?;
    ensure!(output.status.success(), "cannot build bulkhead ({})", output.status);
    let mut lines = output.stdout.split(|&byte| byte == b'\n');
    let artifact = lines.find_map(|line| serde_json::from_slice::<Artifact>(line).ok());
    Ok(artifact.context("cargo built no binary")?.executable)
}
