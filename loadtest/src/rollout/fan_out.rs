//! What more workers cost: the same small rollout, and a restart, with one worker and with many.

use anyhow::{Context, Result};
use bulkhead_testbed::{Cluster, ClusterOptions, Engine, FleetOptions};
use indicatif::ProgressBar;
use serde::Serialize;

use super::burst::Burst;
use crate::arena::{Arena, size, start_fleet};
use crate::contender::Contender;
use crate::meter::{Meter, cpu_of_each, timed, until_calm};
use crate::report::{Figures, Report, row};
use crate::workload::{self, App, small_pod};

const NAMESPACES: usize = 40;
const REPLICAS: usize = 25;

/// What is measured, and with how many decimals.
const FIGURES: [(&str, usize); 6] = [
    ("rollout (s)", 1),
    ("apiserver CPU in it (s)", 1),
    ("CPU of the busiest process (s)", 2),
    ("CPU of the whole fleet (s)", 2),
    ("watches", 0),
    ("listed at a restart of the fleet (MiB)", 1),
];

#[derive(clap::Args, Serialize)]
pub struct Args {
    /// Number of workers in the larger fleet
    #[arg(long, default_value_t = 12, value_parser = size().range(2..=64))]
    many: usize,
}

pub async fn run(arena: &Arena, args: Args) -> Result<Report<Args, Figures>> {
    let compare = async || {
        let (one, many) = (measure(arena, 1).await?, measure(arena, args.many).await?);
        let rows = FIGURES.into_iter().zip(one).zip(many).flat_map(|(((what, decimals), one), many)| {
            let (with_one, with_many) =
                (format!("{what}, 1 worker"), format!("  {what}, {} workers", args.many));
            [
                row(with_one, one, decimals),
                row(with_many, many, decimals),
                row(format!("  {what}, ratio"), many / one, 2),
            ]
        });
        Ok(Figures(rows.collect()))
    };
    let mut runs = Vec::new();
    for _ in arena.contenders().iter().filter(|engine| **engine == Contender::Bulkhead) {
        runs.push(arena.run(Contender::Bulkhead, compare()).await?);
    }
    Ok(Report { benchmark: "fan-out", workers: args.many, parameters: args, runs })
}

async fn measure(arena: &Arena, workers: usize) -> Result<[f64; FIGURES.len()]> {
    let options = ClusterOptions { nodes: 10, audit: true, ..ClusterOptions::default() };
    let cluster = Cluster::start(&arena.dir(Contender::Bulkhead), options).await?;
    let watches = async || total(&cluster, "apiserver_longrunning_requests", "WATCH").await;
    let listed = async || total(&cluster, "apiserver_response_sizes_sum", "LIST").await;
    let (namespaces, hidden) = (workload::teams(NAMESPACES), ProgressBar::hidden());
    until_calm(&cluster, None, arena.limit()).await?;
    let others_watches = watches().await?;

    let engine =
        Engine::from(start_fleet(&cluster, FleetOptions { workers, ..arena.fleet_options()? }).await?);
    let apps = App::spread(NAMESPACES, REPLICAS, &namespaces);
    workload::create_namespaces(&cluster, &namespaces).await?;
    workload::for_all(&apps, &hidden, async |app| app.create_service(&cluster).await).await?;
    until_calm(&cluster, Some(&engine), arena.limit()).await?;
    let (meter, cpu_before) =
        (Meter::start(&cluster, &engine, arena.limit()).await?, cpu_of_each(engine.fleet()?)?);
    let burst = Burst { client: cluster.client(), apps: &apps, pod_spec: &small_pod() };
    let seconds = timed(arena.limit(), burst.roll_out(&hidden)).await?;
    let cost = meter.finish(|_| true).await?;
    let spent =
        cpu_of_each(engine.fleet()?)?.into_iter().zip(cpu_before).map(|(after, before)| after - before);
    let (busiest, own_watches) = (spent.fold(0.0, f64::max), watches().await? - others_watches);
    workload::check_end_state(&cluster, &apps).await.context("the end state is wrong")?;

    engine.stop().await?;
    let listed_before = listed().await?;
    engine.heal().await?;
    until_calm(&cluster, Some(&engine), arena.limit()).await?;
    let mebibytes = (listed().await? - listed_before) / f64::from(1 << 20);
    Ok([seconds, cost.apiserver_cpu_seconds, busiest, cost.cpu_seconds, own_watches, mebibytes])
}

/// Of one of the apiserver's metrics, over all resources.
async fn total(cluster: &Cluster, metric: &str, verb: &str) -> Result<f64> {
    let (metrics, verb) =
        (cluster.kubectl(&["get", "--raw", "/metrics"], "").await?, format!(r#"verb="{verb}""#));
    let samples = metrics.lines().filter(|line| line.starts_with(metric) && line.contains(&verb));
    let values = samples.filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok());
    values.reduce(|sum, value| sum + value).with_context(|| format!("the apiserver has no {metric}"))
}
