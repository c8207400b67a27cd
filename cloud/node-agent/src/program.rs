//! The flags, and the work that they start.

use bulkhead_cloud::agent;
use bulkhead_serve::{command_line, telemetry};
use clap::{CommandFactory, FromArgMatches, Parser};
use tokio_util::sync::CancellationToken;

/// Sets up this machine's Node from Azure's instance metadata
#[derive(Parser)]
#[command(name = "bulkhead-node-agent", version)]
pub struct Cli {
    /// Run under Windows' service manager
    #[cfg(windows)]
    #[arg(long)]
    pub windows_service: bool,
    #[command(flatten)]
    pub args: agent::Args,
}

pub fn parse() -> Result<Cli, clap::Error> {
    Cli::from_arg_matches(&command_line::complete(Cli::command()).try_get_matches()?)
}

pub async fn run(args: agent::Args, shutdown: CancellationToken) -> anyhow::Result<()> {
    let _telemetry = telemetry::init("bulkhead-node-agent", &args.logs)?;
    Ok(agent::run(args, shutdown).await?)
}
