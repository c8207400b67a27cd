//! Gives each contender a fresh cluster.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bulkhead_testbed::wait::until;
use bulkhead_testbed::{Cluster, ClusterOptions, Engine, Fleet, FleetOptions, Stock};
use clap::builder::RangedU64ValueParser;
use clap::value_parser;
use serde::Deserialize;
use tokio::process::Command;

pub use crate::contender::Contender;
use crate::report::{Report, Run};

#[derive(clap::Args)]
#[group(id = "arena")]
pub struct Args {
    /// The engines to run. Every other repeat reverses their order
    #[arg(long, global = true, value_delimiter = ',', default_value = "tuned-stock,bulkhead")]
    engines: Vec<Contender>,

    /// How often to run each engine
    #[arg(long, global = true, default_value_t = 1, value_parser = size().range(1..=100))]
    pub repeats: usize,

    /// Seconds after which a step has failed
    #[arg(long, global = true, default_value_t = 900, value_parser = size())]
    timeout: usize,

    /// Number of Bulkhead workers
    #[arg(long, global = true, default_value_t = 3, value_parser = value_parser!(u16).range(1..))]
    workers: u16,

    /// Number of Bulkhead relays
    #[arg(long, global = true, default_value_t = 2, value_parser = value_parser!(u16).range(..=16))]
    relays: u16,

    /// The bulkhead binary to measure [default: a release build of this checkout]
    #[arg(long, global = true)]
    binary: Option<PathBuf>,

    /// Keep the logs here [default: a temporary directory, kept only on failure]
    #[arg(long, global = true)]
    dir: Option<PathBuf>,
}

impl Args {
    pub fn limit(&self) -> Duration {
        Duration::from_secs(self.timeout as u64)
    }
}

pub struct Arena {
    args: Args,
    turns: Vec<Contender>,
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
        Ok(Self { turns: alternating(&args.engines, args.repeats), args, dir })
    }

    /// One for each run, repeats included.
    pub fn contenders(&self) -> &[Contender] {
        &self.turns
    }

    pub fn limit(&self) -> Duration {
        self.args.limit()
    }

    /// For a cluster on which the contenders take turns.
    pub fn shared_dir(&self) -> &Path {
        &self.dir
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
            let stock = Stock::start(&cluster, contender.stock_options()).await?;
            return Ok((cluster, stock.into()));
        }
        let fleet = start_fleet(&cluster, self.fleet_options()?).await?;
        Ok((cluster, fleet.into()))
    }

    pub fn fleet_options(&self) -> Result<FleetOptions> {
        let binary = self.args.binary.as_ref().context("this needs bulkhead among --engines")?;
        Ok(FleetOptions {
            workers: self.workers(),
            relays: self.args.relays.into(),
            ..FleetOptions::new(binary)
        })
    }

    /// Runs one measurement, and says where its logs are if it fails.
    pub async fn run<M>(
        &self,
        engine: Contender,
        measure: impl Future<Output = Result<M>>,
    ) -> Result<Run<M>> {
        let failed = || format!("{} failed (logs in {})", engine.name(), self.dir.display());
        Ok(Run { engine, measurements: measure.await.with_context(failed)? })
    }

    /// Measures each contender in its turn.
    pub async fn compare<P, M>(
        &self,
        benchmark: &'static str,
        parameters: P,
        mut measure: impl AsyncFnMut(&Self, Contender, &P) -> Result<M>,
    ) -> Result<Report<P, M>> {
        let mut runs = Vec::new();
        for &engine in self.contenders() {
            runs.push(self.run(engine, measure(self, engine, &parameters)).await?);
        }
        Ok(Report { benchmark, parameters, workers: self.workers(), runs })
    }

    /// Removes the logs, unless they were asked for.
    pub fn finish(self) -> Result<()> {
        if self.args.dir.is_none() {
            fs::remove_dir_all(&self.dir)?;
        }
        Ok(())
    }
}

/// So that a machine that drifts favours no engine.
fn alternating(engines: &[Contender], repeats: usize) -> Vec<Contender> {
    engines.iter().chain(engines.iter().rev()).cycle().take(engines.len() * repeats).copied().collect()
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

#[cfg(test)]
mod tests {
    use super::Contender::{Bulkhead, TunedStock};
    use super::*;

    #[test]
    fn every_other_repeat_is_reversed() {
        let expected = [TunedStock, Bulkhead, Bulkhead, TunedStock, TunedStock, Bulkhead];
        assert_eq!(alternating(&[TunedStock, Bulkhead], 3), expected);
    }
}
