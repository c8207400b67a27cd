//! Benchmarks that run stock and Bulkhead one after the other on fresh clusters, the chaos run, and the
//! search for differences between the two.

mod arena;
pub mod chaos;
mod churn;
mod contender;
pub mod differential;
mod holding;
mod horizon;
mod idle;
mod meter;
mod micro;
mod outage;
mod pulse;
mod report;
mod rollout;
mod scale_out;
mod scheduling;
mod soak;
mod tally;
mod timings;
mod workload;
mod writes;

use std::fmt::Display;

use anyhow::{Context, Result};
use clap::{Parser, Subcommand};
use serde::Serialize;

use self::contender::Contender;
use crate::arena::Arena;
use crate::report::{Format, Output, progress};
use crate::rollout::{existing, fan_out, hot_namespace};
use crate::timings::{balance, failover, moves, planner, upgrade};

#[derive(Parser)]
#[command(about)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,

    #[command(flatten)]
    arena: arena::Args,

    #[command(flatten)]
    output: Output,
}

#[derive(Subcommand)]
enum Command {
    #[command(flatten)]
    Local(Local),
    /// The rollout on your own cluster, in namespaces that it labels and removes
    Existing(existing::Args),
}

/// What runs on clusters of its own.
#[derive(Subcommand)]
enum Local {
    /// A burst of Deployments behind existing Services, until all are Available
    Rollout(rollout::Args),
    /// What a rollout and a restart cost with twelve workers, over one
    FanOut(fan_out::Args),
    /// Reconciles a second as workers are added, with a modelled remote apiserver
    ScaleOut(scale_out::Args),
    /// Memory, cold start and failover with 50,000 realistic pods
    #[command(alias = "cold-start")]
    Memory(holding::Args),
    /// The same at upstream's limits: 5,000 nodes, 150,000 pods and 10,000 namespaces
    Envelope(holding::Args),
    /// A model of 100,000 nodes and 1,000,000 pods, under 8, 16 and 32 workers
    Horizon(horizon::Args),
    /// CPU and memory per Deployment, with few and with many in one namespace
    HotNamespace(hot_namespace::Args),
    /// Rolling updates, Jobs, namespace deletion, a large Service and a large DaemonSet
    Churn(churn::Args),
    /// CPU while nodes do nothing but heartbeat
    Idle(idle::Args),
    /// Half an hour of churn; fails unless memory levels off
    Soak(soak::Args),
    /// Single steps: decoding an event, storing it, planning, and listing a pod
    Micro(micro::Args),
    /// A backlog of 10,000 pods on 1,000 nodes: kube-scheduler against Bulkhead's scheduler
    Scheduling(scheduling::Args),
    /// A worker, or stock's leader, is killed: the time until its namespaces are written again
    Failover(failover::Args),
    /// The pause that a namespace sees in a move, a drain and a SIGTERM
    Moves(moves::Args),
    /// How evenly and how soon like namespaces spread, idle and busy
    Balance(balance::Args),
    /// The share of namespaces that moves when a worker joins
    Join(balance::JoinArgs),
    /// The planning coordinator is killed: whether any shard pauses or moves
    PlannerLoss(planner::Args),
    /// A rolling upgrade from an earlier binary, under load
    Upgrade(upgrade::Args),
    /// A part of a zone, the whole zone, then all nodes fail: the rates of taints and evictions
    Outage(outage::Args),
    /// Seeded faults under steady work; fails on any violation
    Chaos(chaos::Options),
    /// Seeded scripts under both engines; fails if the objects or the destructive acts differ
    Differential(differential::Options),
}

impl Cli {
    pub async fn run(self) -> Result<()> {
        let stop = bulkhead_serve::shutdown::on_signal()?;
        self.output.prepare()?;
        match self.command {
            Command::Existing(args) => existing::run(args, &self.arena, &stop).await?.print(&self.output),
            Command::Local(Local::Differential(options)) if options.print => {
                options.listing().map(|listing| print!("{listing}"))
            }
            // Dropping the run stops its clusters and removes their data.
            Command::Local(local) => {
                stop.run_until_cancelled(local.run(self.arena, &self.output)).await.context("interrupted")?
            }
        }
    }
}

impl Local {
    async fn run(self, arena: arena::Args, output: &Output) -> Result<()> {
        let arena = Arena::new(arena).await?;
        match self {
            Self::FanOut(args) => fan_out::run(&arena, args).await?.print(output)?,
            Self::ScaleOut(args) => scale_out::run(&arena, args).await?.print(output)?,
            Self::Memory(args) => holding::run(&arena, args, holding::MEMORY).await?.print(output)?,
            Self::Envelope(args) => holding::run(&arena, args, holding::ENVELOPE).await?.print(output)?,
            Self::Horizon(args) => horizon::run(&arena, args).await?.print(output)?,
            Self::HotNamespace(args) => hot_namespace::run(&arena, args).await?.print(output)?,
            Self::Churn(args) => churn::run(&arena, args).await?.print(output)?,
            Self::Scheduling(args) => scheduling::run(&arena, args).await?.print(output)?,
            Self::Micro(args) => micro::run(&arena, args).await?.print(output)?,
            Self::Idle(args) => idle::run(&arena, args).await?.print(output)?,
            Self::Soak(args) => soak::run(&arena, args).await?.print(output)?,
            Self::Rollout(args) => rollout::run(&arena, args).await?.print(output)?,
            Self::Failover(args) => failover::run(&arena, args).await?.print(output)?,
            Self::Moves(args) => moves::run(&arena, args).await?.print(output)?,
            Self::Balance(args) => balance::run(&arena, args).await?.print(output)?,
            Self::Join(args) => balance::run_join(&arena, args).await?.print(output)?,
            Self::PlannerLoss(args) => planner::run(&arena, args).await?.print(output)?,
            Self::Upgrade(args) => upgrade::run(&arena, args).await?.print(output)?,
            Self::Outage(args) => outage::run(&arena, args).await?.print(output)?,
            Self::Chaos(options) => {
                let dir = arena.dir(Contender::Bulkhead);
                let outcome = run_chaos(&arena, &options, output.format).await;
                outcome
                    .with_context(|| format!("seed {} failed (logs in {})", options.seed, dir.display()))?;
            }
            Self::Differential(options) => {
                let outcome = run_differential(&arena, &options, output.format).await;
                outcome.with_context(|| format!("failed (logs in {})", arena.shared_dir().display()))?;
            }
        }
        arena.finish()
    }
}

async fn run_chaos(arena: &Arena, options: &chaos::Options, format: Format) -> Result<()> {
    let (fleet, dir) = (arena.fleet_options()?, arena.dir(Contender::Bulkhead));
    let bar = progress(Contender::Bulkhead, "faults", options.faults)?;
    let outcome = chaos::run(&dir, fleet, options, || bar.inc(1)).await?;
    drop(bar);
    print_outcome(&outcome, format)?;
    outcome.check()
}

async fn run_differential(arena: &Arena, options: &differential::Options, format: Format) -> Result<()> {
    let outcome = differential::run(arena.shared_dir(), arena.fleet_options()?, options).await?;
    print_outcome(&outcome, format)?;
    outcome.check()
}

fn print_outcome(outcome: &(impl Serialize + Display), format: Format) -> Result<()> {
    match format {
        Format::Json => println!("{}", serde_json::to_string_pretty(outcome)?),
        Format::Table => print!("{outcome}"),
    }
    Ok(())
}
