//! Five kinds of bulk change, one after the other on one cluster.

mod cases;

use std::time::Duration;

use anyhow::{Context, Result};
use bulkhead_testbed::{Cluster, ClusterOptions, Engine, KubeletOptions};
use indicatif::ProgressBar;
use serde::Serialize;

use crate::arena::{Arena, size};
use crate::contender::Contender;
use crate::meter::{Meter, timed};
use crate::report::{Figures, Report, Row, progress, row};
use crate::workload::PODS_PER_NODE;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum, Serialize)]
#[serde(rename_all = "kebab-case")]
enum Case {
    RollingUpdate,
    Jobs,
    NamespaceDeletion,
    LargeService,
    DaemonSet,
}

#[derive(clap::Args, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Args {
    /// The cases to run
    #[arg(
        long,
        value_delimiter = ',',
        default_value = "rolling-update,jobs,namespace-deletion,large-service,daemon-set"
    )]
    cases: Vec<Case>,

    /// Number of Deployments that are updated, each with 25 pods and a Service
    #[arg(long, default_value_t = 40, value_parser = size())]
    deployments: usize,

    /// Number of Jobs, each of which runs 100 pods, 20 at a time
    #[arg(long, default_value_t = 50, value_parser = size())]
    jobs: usize,

    /// Number of namespaces that are deleted, each with a Deployment of 10 pods, a Service and 10 ConfigMaps
    #[arg(long, default_value_t = 100, value_parser = size())]
    namespaces: usize,

    /// Number of pods behind the large Service
    #[arg(long, default_value_t = 5000, value_parser = size())]
    endpoints: usize,

    /// Number of nodes under the DaemonSet
    #[arg(long, default_value_t = 1000, value_parser = size())]
    nodes: usize,
}

/// What a case runs on.
struct Stage<'a> {
    cluster: &'a Cluster,
    engine: &'a Engine,
    contender: Contender,
    limit: Duration,
}

impl Stage<'_> {
    async fn measure(
        &self,
        case: &'static str,
        total: usize,
        work: impl AsyncFnOnce(&ProgressBar) -> Result<()>,
    ) -> Result<Vec<Row>> {
        let bar = progress(self.contender, case, total)?;
        let meter = Meter::start(self.cluster, self.engine, self.limit).await?;
        let seconds = timed(self.limit, work(&bar)).await.context(case)?;
        let cost = meter.finish(|_| true).await?;
        let mut rows = vec![
            row(format!("{case}: time (s)"), seconds, 1),
            row(format!("{case}: writes"), cost.writes.total as f64, 0),
            row(format!("  {case}: engine CPU (s)"), cost.cpu_seconds, 2),
        ];
        rows.extend(cost.writes.rows(case));
        Ok(rows)
    }
}

pub async fn run(arena: &Arena, args: Args) -> Result<Report<Args, Figures>> {
    arena.compare("churn", args, measure).await
}

async fn measure(arena: &Arena, contender: Contender, args: &Args) -> Result<Figures> {
    let most_pods = args.deployments * 50 + args.jobs * 20 + args.namespaces * 10 + args.endpoints;
    let nodes = most_pods / PODS_PER_NODE + 3;
    let kubelets =
        KubeletOptions { succeed_after: Some(Duration::from_millis(100)), ..KubeletOptions::default() };
    let options = ClusterOptions { nodes, kubelets, audit: true, ..ClusterOptions::default() };
    let (cluster, engine) = arena.start(contender, options).await?;
    let stage = Stage { cluster: &cluster, engine: &engine, contender, limit: arena.limit() };
    let mut rows = Vec::new();
    // In this order whatever was asked for: the DaemonSet's nodes would weigh on any case after it.
    for case in <Case as clap::ValueEnum>::value_variants().iter().filter(|case| args.cases.contains(case)) {
        rows.extend(match case {
            Case::RollingUpdate => stage.rolling_update(args.deployments).await?,
            Case::Jobs => stage.jobs(args.jobs).await?,
            Case::NamespaceDeletion => stage.namespace_deletion(args.namespaces).await?,
            Case::LargeService => stage.large_service(args.endpoints).await?,
            Case::DaemonSet => {
                cluster.kubelets.add_nodes(args.nodes.saturating_sub(nodes)).await?;
                stage.daemon_set(args.nodes.max(nodes)).await?
            }
        });
    }
    Ok(Figures(rows))
}
