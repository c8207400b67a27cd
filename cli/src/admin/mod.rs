//! The commands that ask a coordinator.

mod coordinators;
mod render;

use std::io::{IsTerminal, Write};
use std::time::Duration;

use anyhow::{Context, Result};
use bulkhead_proto::admin::locate_request::Key;
use bulkhead_proto::admin::{self as pb, Progress};
use bulkhead_support::flags;
use clap::{Subcommand, ValueEnum};
use tonic::{Response, Status, Streaming};

use self::coordinators::{Client, Coordinators};

#[derive(Subcommand)]
pub enum Command {
    /// Show the workers, the shards and their owners
    Status {
        /// Keep showing it as it changes; as JSON, one object per line
        #[arg(short, long)]
        watch: bool,
        #[command(flatten)]
        query: Query,
    },
    /// Show which shard and worker a namespace or node belongs to
    Locate {
        kind: Kind,
        name: String,
        #[command(flatten)]
        query: Query,
    },
    /// Even out the load now
    Rebalance {
        /// List the moves and make none
        #[arg(long)]
        dry_run: bool,
        #[command(flatten)]
        change: Change,
    },
    /// Move a shard to a worker, where balancing leaves it for five minutes
    Move {
        /// Its id, as `status` and `locate` show it
        shard: String,
        /// The worker's name
        #[arg(long, value_name = "WORKER")]
        to: String,
        #[command(flatten)]
        change: Change,
    },
    /// Keep a namespace on a worker
    Pin {
        kind: Pinnable,
        name: String,
        /// The worker's name
        #[arg(long, value_name = "WORKER")]
        to: String,
        #[command(flatten)]
        change: Change,
    },
    /// Let a pinned namespace move again
    Unpin {
        kind: Pinnable,
        name: String,
        #[command(flatten)]
        change: Change,
    },
    /// Move all shards off a worker, and give it no more
    Drain {
        worker: String,
        #[command(flatten)]
        change: Change,
    },
    /// Give shards to a drained worker again
    Uncordon {
        worker: String,
        #[command(flatten)]
        change: Change,
    },
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Kind {
    Namespace,
    Node,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Pinnable {
    Namespace,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
}

#[derive(clap::Args)]
pub struct Query {
    /// How to print it
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
    #[command(flatten)]
    coordinators: Coordinators,
}

#[derive(clap::Args)]
pub struct Change {
    /// How long to wait for the work to be done; giving up does not undo it
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = flags::positive_duration)]
    timeout: Duration,
    #[command(flatten)]
    coordinators: Coordinators,
}

pub async fn run(command: Command) -> Result<()> {
    match command {
        Command::Status { watch: false, query } => {
            let status = query
                .coordinators
                .ask(async |mut admin| admin.get_status(pb::GetStatusRequest {}).await)
                .await?;
            print(&match query.output {
                Format::Text => render::status(&status),
                Format::Json => serde_json::to_string_pretty(&status)?,
            })
        }
        Command::Status { watch: true, query } => {
            let before = if std::io::stdout().is_terminal() { "\x1b[H\x1b[2J" } else { "" };
            let show = |status| match query.output {
                Format::Text => print(&format!("{before}{}\n", render::status(&status))),
                Format::Json => print(&serde_json::to_string(&status)?),
            };
            query
                .coordinators
                .follow(async |mut admin| admin.watch_status(pb::GetStatusRequest {}).await, show)
                .await
        }
        Command::Locate { kind, name, query } => {
            let key = Some(match kind {
                Kind::Namespace => Key::Namespace(name),
                Kind::Node => Key::Node(name),
            });
            let request = pb::LocateRequest { key };
            let shard = query.coordinators.ask(async |mut admin| admin.locate(request.clone()).await).await?;
            print(&match query.output {
                Format::Text => render::shards(&[shard]),
                Format::Json => serde_json::to_string_pretty(&render::Location::of(&shard))?,
            })
        }
        Command::Rebalance { dry_run, change } => {
            change.make(async |mut admin| admin.rebalance(pb::RebalanceRequest { dry_run }).await).await
        }
        Command::Move { shard, to, change } => {
            let request = pb::MoveRequest { shard, to };
            change.make(async |mut admin| admin.r#move(request.clone()).await).await
        }
        Command::Pin { kind: Pinnable::Namespace, name, to, change } => {
            let request = pb::PinRequest { namespace: name, to };
            change.make(async |mut admin| admin.pin(request.clone()).await).await
        }
        Command::Unpin { kind: Pinnable::Namespace, name, change } => {
            let request = pb::UnpinRequest { namespace: name };
            change.make(async |mut admin| admin.unpin(request.clone()).await).await
        }
        Command::Drain { worker, change } => {
            let request = pb::DrainRequest { worker };
            change.make(async |mut admin| admin.drain(request.clone()).await).await
        }
        Command::Uncordon { worker, change } => {
            let request = pb::UncordonRequest { worker };
            change.make(async |mut admin| admin.uncordon(request.clone()).await).await
        }
    }
}

impl Change {
    async fn make(
        &self,
        call: impl AsyncFn(Client) -> Result<Response<Streaming<Progress>>, Status>,
    ) -> Result<()> {
        let following = self.coordinators.follow(call, |progress| print(&progress.message));
        let gave_up =
            || format!("not done after {:?}; the work goes on, and `bulkhead status` shows it", self.timeout);
        tokio::time::timeout(self.timeout, following).await.ok().with_context(gave_up)?
    }
}

fn print(text: &str) -> Result<()> {
    Ok(writeln!(std::io::stdout(), "{text}")?)
}
