//! A cluster in which nothing happens but heartbeats.

use std::time::Duration;

use anyhow::Result;
use bulkhead_testbed::ClusterOptions;
use serde::Serialize;

use crate::arena::{Arena, size};
use crate::contender::Contender;
use crate::meter::{Meter, resident_bytes};
use crate::report::{Figures, Report, mebibytes, progress, row};

#[derive(clap::Args, Serialize)]
pub struct Args {
    /// Number of simulated nodes, each of which renews its Lease every ten seconds
    #[arg(long, default_value_t = 1000, value_parser = size())]
    nodes: usize,

    /// Seconds for which to measure, at least
    #[arg(long, default_value_t = 60, value_parser = size())]
    window: usize,
}

pub async fn run(arena: &Arena, args: Args) -> Result<Report<Args, Figures>> {
    arena.compare("idle", args, measure).await
}

async fn measure(arena: &Arena, contender: Contender, args: &Args) -> Result<Figures> {
    let bar = progress(contender, "idling", args.window)?;
    let options =
        ClusterOptions { nodes: args.nodes, audit: true, scheduler: false, ..ClusterOptions::default() };
    let (cluster, engine) = arena.start(contender, options).await?;
    let meter = Meter::start(&cluster, &engine, arena.limit()).await?;
    let began = std::time::Instant::now();
    for _ in bar.wrap_iter(0..args.window) {
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    let cost = meter.finish(|entry| entry.object.resource != "leases").await?;
    let millicores = |seconds: f64| seconds * 1e3 / began.elapsed().as_secs_f64();
    Ok(Figures(vec![
        row("engine CPU (millicores)", millicores(cost.cpu_seconds), 1),
        row("engine memory (MiB)", mebibytes(resident_bytes(&engine)?.into_iter().sum()), 0),
        row("apiserver CPU (millicores)", millicores(cost.apiserver_cpu_seconds), 0),
        row("writes, other than to Leases", cost.writes.total as f64, 0),
    ]))
}
