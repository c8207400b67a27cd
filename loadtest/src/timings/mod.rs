//! Benchmarks of moves and failures. Times come from the apiserver's audit log wherever it has them.

pub mod balance;
pub mod failover;
pub mod moves;
pub mod planner;
pub mod upgrade;

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bulkhead_model::shard::{Shard, Space};
use bulkhead_testbed::wait::PATIENCE;
use bulkhead_testbed::{Cluster, ClusterOptions, Fleet};
use serde::Serialize;

use crate::arena::{Arena, size};
use crate::contender::Contender;
use crate::pulse::{Answers, Pulse};
use crate::report::Report;
use crate::workload::{create_namespaces, teams};

const LOOK_EVERY: Duration = Duration::from_millis(250);
/// Longer than the planner waits before it acts on a change of load.
const STEADY_FOR: Duration = Duration::from_secs(8);

#[derive(clap::Args, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PulseArgs {
    /// Number of namespaces that need one write after another
    #[arg(long, default_value_t = 6, value_parser = size())]
    namespaces: usize,

    /// Milliseconds between those writes, in each namespace; every pause that is measured includes this
    #[arg(long, default_value_t = 40, value_parser = size())]
    pulse_ms: usize,
}

impl PulseArgs {
    /// Creates the namespaces, and returns once each is being written.
    async fn start(&self, cluster: &Cluster) -> Result<(Vec<String>, Pulse, Answers)> {
        let namespaces = teams(self.namespaces);
        create_namespaces(cluster, &namespaces).await?;
        let pulse = Pulse::start(cluster, &namespaces, Duration::from_millis(self.pulse_ms as u64));
        let mut answers = Answers::new(cluster, &namespaces)?;
        answers.all_after(jiff::Timestamp::now()).await?;
        Ok((namespaces, pulse, answers))
    }
}

/// No benchmark here needs pods.
async fn cluster(arena: &Arena, contender: Contender) -> Result<Arc<Cluster>> {
    let options = ClusterOptions { audit: true, scheduler: false, ..ClusterOptions::default() };
    Cluster::start(&arena.dir(contender), options).await
}

/// The report of a benchmark whose event stock does not have.
async fn bulkhead_alone<P, M>(
    arena: &Arena,
    benchmark: &'static str,
    parameters: P,
    measure: impl AsyncFn(&Arena, &P) -> Result<M>,
) -> Result<Report<P, M>> {
    let mut runs = Vec::new();
    for &engine in arena.contenders().iter().filter(|engine| **engine == Contender::Bulkhead) {
        runs.push(arena.run(engine, measure(arena, &parameters)).await?);
    }
    ensure!(!runs.is_empty(), "{benchmark} needs bulkhead among --engines");
    Ok(Report { benchmark, parameters, workers: arena.workers(), runs })
}

/// Follows which worker has each namespace.
struct Placement<'a> {
    fleet: &'a Fleet,
    namespaces: &'a [String],
    /// A namespace keeps its last owner here while it is between two.
    owners: Vec<Option<String>>,
    /// Changes of owner, counted by namespace.
    moves: usize,
    last_move: Instant,
}

impl<'a> Placement<'a> {
    async fn of(fleet: &'a Fleet, namespaces: &'a [String]) -> Result<Self> {
        let owners = vec![None; namespaces.len()];
        let mut placement = Self { fleet, namespaces, owners, moves: 0, last_move: Instant::now() };
        placement.update().await?;
        Ok(placement)
    }

    async fn update(&mut self) -> Result<()> {
        let status = self.fleet.admin.status().await?;
        let shards = status.shards.iter().map(|it| Ok((it.id.parse::<Shard>()?, &it.owner)));
        let shards = shards.collect::<Result<Vec<_>>>()?;
        for (name, known) in self.namespaces.iter().zip(&mut self.owners) {
            let shard = shards.iter().find(|(shard, _)| shard.covers(Space::Namespace, name));
            let (_, owner) = shard.with_context(|| format!("{name} is in no shard"))?;
            if owner.is_some() && *owner != known {
                self.moves += usize::from(known.is_some());
                self.last_move = Instant::now();
                known.clone_from(owner);
            }
        }
        Ok(())
    }

    async fn look_again(&mut self) -> Result<()> {
        tokio::time::sleep(LOOK_EVERY).await;
        self.update().await
    }

    /// Waits until nothing has moved for a while, counted from now at the earliest.
    async fn until_steady(&mut self) -> Result<()> {
        let began = Instant::now();
        while self.last_move.max(began).elapsed() < STEADY_FOR {
            ensure!(began.elapsed() < PATIENCE, "namespaces keep moving: {} moves so far", self.moves);
            self.look_again().await?;
        }
        Ok(())
    }

    /// By the number of namespaces, which are all alike, so that it rests on no load that a worker reports.
    fn busiest_over_mean(&self) -> f64 {
        let workers = self.fleet.workers();
        let count = |name| self.owners.iter().filter(|owner| owner.as_deref() == Some(name)).count();
        let busiest = workers.iter().map(|worker| count(worker.name())).max().unwrap_or(0);
        (busiest * workers.len()) as f64 / self.owners.len() as f64
    }
}
