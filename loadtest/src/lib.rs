//! Benchmarks that run stock and Bulkhead one after the other on fresh clusters, and the chaos run.

mod arena;
pub mod chaos;
mod outage;
mod pulse;
mod report;
mod rollout;
mod timings;
mod workload;
mod writes;

use anyhow::{Context, Result};
use clap::{Parser, Subcommand};

use crate::arena::{Arena, Contender};
use crate::report::{Format, progress};
use crate::timings::{balance, failover, moves, planner};

#[derive(Parser)]
#[command(about)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,

    #[command(flatten)]
    arena: arena::Args,

    /// How to print the results
    #[arg(short, long, global = true, value_enum, default_value_t)]
    output: Format,
}

#[derive(Subcommand)]
enum Command {
    /// A burst of Deployments behind existing Services, until all are Available
    Rollout(rollout::Args),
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
    /// A part of a zone, the whole zone, then all nodes fail: the rates of taints and evictions
    Outage(outage::Args),
    /// Seeded faults under steady work; fails on any violation
    Chaos(chaos::Options),
}

impl Cli {
    pub async fn run(self) -> Result<()> {
        let (arena, format) = (Arena::new(self.arena).await?, self.output);
        match self.command {
            Command::Rollout(args) => rollout::run(&arena, args).await?.print(format)?,
            Command::Failover(args) => failover::run(&arena, args).await?.print(format)?,
            Command::Moves(args) => moves::run(&arena, args).await?.print(format)?,
            Command::Balance(args) => balance::run(&arena, args).await?.print(format)?,
            Command::Join(args) => balance::run_join(&arena, args).await?.print(format)?,
            Command::PlannerLoss(args) => planner::run(&arena, args).await?.print(format)?,
            Command::Outage(args) => outage::run(&arena, args).await?.print(format)?,
            Command::Chaos(options) => {
                let dir = arena.dir(Contender::Bulkhead);
                let outcome = run_chaos(&arena, &options, format).await;
                outcome
                    .with_context(|| format!("seed {} failed (logs in {})", options.seed, dir.display()))?;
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
    match format {
        Format::Json => println!("{}", serde_json::to_string_pretty(&outcome)?),
        Format::Table => print!("{outcome}"),
    }
    outcome.check()
}
