//! Benchmarks that run stock and Bulkhead one after the other, on fresh clusters.

mod arena;
mod report;
mod rollout;
mod workload;
mod writes;

use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};

#[derive(Parser)]
#[command(about)]
struct Cli {
    #[command(subcommand)]
    benchmark: Benchmark,

    #[command(flatten)]
    arena: arena::Args,

    /// How to print the results
    #[arg(short, long, global = true, value_enum, default_value_t)]
    output: report::Format,
}

#[derive(Subcommand)]
enum Benchmark {
    /// A burst of Deployments behind existing Services, until all are Available
    Rollout(rollout::Args),
}

#[tokio::main]
async fn main() -> ExitCode {
    let cli = Cli::parse();
    // Dropping the run stops its clusters and removes their data.
    let outcome = tokio::select! {
        outcome = run(cli) => outcome,
        _ = tokio::signal::ctrl_c() => Err(anyhow::anyhow!("interrupted")),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

async fn run(cli: Cli) -> Result<()> {
    let arena = arena::Arena::new(cli.arena).await?;
    match cli.benchmark {
        Benchmark::Rollout(args) => rollout::run(&arena, args).await?.print(cli.output)?,
    }
    arena.finish()
}
