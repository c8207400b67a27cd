//! The admin commands' flags.

use std::convert::Infallible;
use std::time::Duration;

use bulkhead_proto::admin::PauseScope;
use bulkhead_support::flags;
use clap::{Subcommand, ValueEnum};

use super::coordinators::Coordinators;
use crate::output::Output;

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
    /// Show what Bulkhead would write. Exits with 0 if nothing, 1 if something, and 2 on trouble
    Diff {
        /// Only writes in this namespace
        #[arg(short, long)]
        namespace: Option<String>,
        /// Only this controller's
        #[arg(long, value_name = "NAME", value_parser = controller)]
        controller: Option<String>,
        #[command(flatten)]
        query: Query,
    },
    /// Say why an object is as it is
    Explain {
        /// As kubectl spells it, such as deploy/web
        #[arg(value_name = "KIND/NAME")]
        object: String,
        /// The name, if it is given apart from the kind
        name: Option<String>,
        /// The object's namespace
        #[arg(short, long, default_value = "default")]
        namespace: String,
        #[command(flatten)]
        query: Query,
    },
    /// Show the namespaces that cause the most writes
    Top {
        /// Show it again every two seconds; as JSON, one object per line
        #[arg(short, long)]
        watch: bool,
        #[command(flatten)]
        query: Query,
    },
    /// Stop the writes that meet all the conditions given. A spare kube-controller-manager knows nothing of pauses
    Pause {
        #[command(flatten)]
        scope: Scope,
        /// Resume after this long
        #[arg(long = "for", value_name = "DURATION", value_parser = flags::positive_duration)]
        duration: Option<Duration>,
        /// Why, for whoever sees the pause. Tenants do
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
        #[command(flatten)]
        change: Change,
    },
    /// Lift the pause that was given the same conditions
    Resume {
        #[command(flatten)]
        scope: Scope,
        /// Lift every pause
        #[arg(long)]
        all: bool,
        #[command(flatten)]
        change: Change,
    },
    /// Cap a namespace's writes
    Limit {
        kind: OnlyNamespace,
        name: String,
        /// Events are not counted
        #[arg(long, value_name = "N")]
        writes_per_second: f64,
        #[command(flatten)]
        change: Change,
    },
    /// Lift a namespace's limit
    Unlimit {
        kind: OnlyNamespace,
        name: String,
        #[command(flatten)]
        change: Change,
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
        kind: OnlyNamespace,
        name: String,
        /// The worker's name
        #[arg(long, value_name = "WORKER")]
        to: String,
        #[command(flatten)]
        change: Change,
    },
    /// Let a pinned namespace move again
    Unpin {
        kind: OnlyNamespace,
        name: String,
        #[command(flatten)]
        change: Change,
    },
    /// Move all shards off a worker, and give it no more
    Drain {
        worker: String,
        /// List the moves and make none
        #[arg(long)]
        dry_run: bool,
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
pub enum OnlyNamespace {
    Namespace,
}

#[derive(clap::Args)]
pub struct Scope {
    /// Writes in this namespace
    #[arg(short, long)]
    namespace: Option<String>,
    /// Writes by this controller
    #[arg(long, value_name = "NAME", value_parser = controller)]
    controller: Option<String>,
    /// Deletes, evictions, NoExecute taints and detaches
    #[arg(long)]
    deletes: bool,
}

impl From<Scope> for PauseScope {
    fn from(Scope { namespace, controller, deletes }: Scope) -> Self {
        Self { namespace, controller, deletes }
    }
}

/// The coordinator knows the fleet's controllers, but not the older names that `--controllers` also takes.
fn controller(name: &str) -> Result<String, Infallible> {
    Ok(bulkhead_worker::internal::full_name(name).unwrap_or(name).to_owned())
}

#[derive(clap::Args)]
pub struct Query {
    #[command(flatten)]
    pub output: Output,
    #[command(flatten)]
    pub coordinators: Coordinators,
}

#[derive(clap::Args)]
pub struct Change {
    /// How long to wait for the work to be done; giving up does not undo it
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = flags::positive_duration)]
    pub timeout: Duration,
    #[command(flatten)]
    pub query: Query,
}
