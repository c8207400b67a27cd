//! Whether the cost of one object grows with the number of its neighbours.

use anyhow::{Context, Result, ensure};
use bulkhead_testbed::ClusterOptions;
use indicatif::ProgressBar;
use serde::Serialize;

use super::burst::Burst;
use crate::arena::{Arena, size};
use crate::contender::Contender;
use crate::meter::{Meter, resident_bytes, timed};
use crate::report::{Figures, Report, progress, row};
use crate::workload::{self, App, PODS_PER_NODE, small_pod};

#[derive(clap::Args, Serialize)]
pub struct Args {
    /// Number of one-pod Deployments, each with a Service, in the first round
    #[arg(long, default_value_t = 300, value_parser = size())]
    small: usize,

    /// Their number in the second round, on a fresh cluster
    #[arg(long, default_value_t = 3000, value_parser = size())]
    large: usize,
}

/// Each figure's label and decimals, in the order of [`round`]'s results.
const FIGURES: [(&str, usize); 3] = [("CPU (ms)", 2), ("memory (KiB)", 1), ("time (ms)", 1)];

pub async fn run(arena: &Arena, args: Args) -> Result<Report<Args, Figures>> {
    ensure!(args.small < args.large, "--small must be less than --large");
    arena.compare("hot-namespace", args, measure).await
}

async fn measure(arena: &Arena, contender: Contender, args: &Args) -> Result<Figures> {
    let (small, large) =
        (round(arena, contender, args.small).await?, round(arena, contender, args.large).await?);
    let rows =
        FIGURES.into_iter().zip(small.into_iter().zip(large)).flat_map(|((what, decimals), (few, many))| {
            [
                row(format!("  {what} per Deployment, of {}", args.small), few, decimals),
                row(format!("{what} per Deployment, of {}", args.large), many, decimals),
                row(format!("{what}: growth, times"), many / few, 2),
            ]
        });
    Ok(Figures(rows.collect()))
}

async fn round(arena: &Arena, contender: Contender, count: usize) -> Result<[f64; 3]> {
    let bar = progress(contender, "available pods", count)?;
    let options =
        ClusterOptions { nodes: count / PODS_PER_NODE + 3, audit: true, ..ClusterOptions::default() };
    let (cluster, engine) = arena.start(contender, options).await?;
    let namespaces = workload::teams(1);
    workload::create_namespaces(&cluster, &namespaces).await?;
    let apps = App::spread(count, 1, &namespaces);

    let meter = Meter::start(&cluster, &engine, arena.limit()).await?;
    let memory = || anyhow::Ok(resident_bytes(&engine)?.into_iter().sum::<u64>() as f64);
    let memory_before = memory()?;
    let work = async {
        workload::for_all(&apps, &ProgressBar::hidden(), async |app| app.create_service(&cluster).await)
            .await?;
        Burst { client: cluster.client(), apps: &apps, pod_spec: &small_pod() }.roll_out(&bar).await
    };
    let seconds = timed(arena.limit(), work).await?;
    let cost = meter.finish(|_| true).await?;
    workload::check_end_state(&cluster, &apps).await.context("the end state is wrong")?;
    Ok([cost.cpu_seconds * 1e3, (memory()? - memory_before) / 1024.0, seconds * 1e3]
        .map(|all| all / count as f64))
}
