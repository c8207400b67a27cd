//! What a run can be told.

use clap::value_parser;
use serde::Serialize;

use super::trial::Trial;
use super::workloads;
use crate::arena::size;

pub(super) const ETCD_MEMBERS: usize = 3;
#[derive(Clone, clap::Parser, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Options {
    /// Fixes the faults, their times and the changes to the workloads, but not how the processes interleave
    #[arg(long, default_value_t = 1)]
    pub seed: u64,

    /// Number of faults; the first ones are one of each kind
    #[arg(long, default_value_t = 200, value_parser = size())]
    pub faults: usize,

    /// Mean milliseconds from one fault to the next; each lasts up to three leases, so they overlap
    #[arg(long, default_value_t = 1100, value_parser = size())]
    pub(super) fault_ms: usize,

    /// The shard lease, in seconds
    #[arg(long, default_value_t = 2, value_parser = value_parser!(u64).range(2..=15))]
    pub(super) lease: u64,

    /// Number of coordinators
    #[arg(long, default_value_t = 3, value_parser = size().range(1..=9))]
    pub(super) coordinators: usize,

    /// Number of namespaces, each with a part of every workload
    #[arg(long, default_value_t = 9, value_parser = size().range(1..=500))]
    pub(super) namespaces: usize,

    /// The faults that strike one at a time before the others, each with a bound [default: all]
    #[arg(long, value_delimiter = ',')]
    pub(super) trials: Vec<Trial>,

    /// The workloads to run. Repairs are always among them [default: all]
    #[arg(long, value_delimiter = ',')]
    pub(super) workloads: Vec<workloads::Kind>,
}
