//! The size of a rollout.

use bulkhead_testbed::ClusterOptions;
use serde::Serialize;

use crate::arena::size;

#[derive(clap::Args, Serialize)]
pub struct Shape {
    /// Number of Deployments, each with a Service
    #[arg(long, default_value_t = 200, value_parser = size())]
    pub(super) deployments: usize,

    /// Pods per Deployment; an Endpoints object holds at most 1,000
    #[arg(long, default_value_t = 25, value_parser = size().range(1..=1000))]
    pub(super) replicas: usize,

    /// Number of namespaces to spread them over
    #[arg(long, default_value_t = 100, value_parser = size())]
    pub(super) namespaces: usize,
}

impl Shape {
    pub(super) fn pods(&self) -> usize {
        self.deployments * self.replicas
    }
}

#[derive(clap::Args, Serialize)]
pub struct Args {
    #[command(flatten)]
    #[serde(flatten)]
    pub(super) shape: Shape,

    /// Number of simulated nodes, each with room for 1,000 pods
    #[arg(long, default_value_t = 50, value_parser = size())]
    pub(super) nodes: usize,

    /// Leave out the floor, which is otherwise measured after each run of Bulkhead
    #[arg(long)]
    #[serde(skip)]
    pub(super) no_floor: bool,
}

impl Args {
    pub(super) fn cluster(&self) -> ClusterOptions {
        ClusterOptions { nodes: self.nodes, audit: true, ..ClusterOptions::default() }
    }
}
