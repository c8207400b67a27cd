//! What a run can be told.

use clap::value_parser;
use serde::Serialize;

use crate::arena::size;

#[derive(clap::Args, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Args {
    /// The numbers of workers to try, each on a fresh model
    #[arg(long, value_delimiter = ',', default_value = "8,16,32", value_parser = size().range(2..=64))]
    pub(super) fleets: Vec<usize>,

    /// Number of namespaces, each with 50 pods in two Deployments behind Services
    #[arg(long, default_value_t = 20_000, value_parser = value_parser!(u32).range(1..=99_999))]
    pub(super) namespaces: u32,

    /// Number of nodes, in steps of 50
    #[arg(long, default_value_t = 100_000, value_parser = value_parser!(u32).range(50..=499_950))]
    pub(super) nodes: u32,

    /// Pods that are replaced in each simulated second
    #[arg(long, default_value_t = 1000, value_parser = size())]
    pub(super) starts: usize,

    /// How many seconds a simulated one takes
    #[arg(long, default_value_t = 10, value_parser = size().range(1..=1000))]
    pub(super) slowdown: usize,

    /// Seconds for which to measure, at each of two speeds
    #[arg(long, default_value_t = 40, value_parser = size())]
    pub(super) window: usize,

    /// The coordinator's --shard-lease-duration, in seconds
    #[arg(long, default_value_t = 5, value_parser = size().range(2..=600))]
    pub(super) shard_lease: usize,
}
