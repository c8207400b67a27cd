//! A burst of Deployments behind existing Services, and what a quiet tenant sees meanwhile.

mod args;
pub mod burst;
pub mod existing;
pub mod fan_out;
mod floor;
pub mod hot_namespace;

use anyhow::{Context, Result, ensure};
use bulkhead_testbed::Engine;

pub use self::args::{Args, Shape};
use self::burst::Burst;
use crate::arena::Arena;
use crate::contender::Contender;
use crate::meter::Meter;
use crate::report::{Figures, Report, mebibytes, progress, row};
use crate::workload::{self, App, PODS_PER_NODE, small_pod};

const QUIET_NAMESPACE: &str = "quiet-tenant";

pub async fn run(arena: &Arena, args: Args) -> Result<Report<Args, Figures>> {
    let (pods, nodes) = (args.shape.pods(), args.nodes);
    ensure!(pods < nodes * PODS_PER_NODE, "{pods} pods and the probes do not fit on {nodes} nodes");
    let mut runs = Vec::new();
    for &engine in arena.contenders() {
        runs.push(arena.run(engine, measure(arena, engine, &args)).await?);
        if engine == Contender::Bulkhead && !args.no_floor {
            runs.push(arena.run(Contender::Floor, floor::measure(arena, &args)).await?);
        }
    }
    Ok(Report { benchmark: "rollout", parameters: args, workers: arena.workers(), runs })
}

async fn measure(arena: &Arena, contender: Contender, args: &Args) -> Result<Figures> {
    let Shape { deployments, replicas, namespaces } = args.shape;
    let mut namespaces = workload::teams(namespaces);
    let apps = App::spread(deployments, replicas, &namespaces);
    namespaces.push(QUIET_NAMESPACE.into());

    let bar = progress(contender, "preparing", apps.len())?;
    let (cluster, engine) = arena.start(contender, args.cluster()).await?;
    workload::create_namespaces(&cluster, &namespaces).await?;
    workload::for_all(&apps, &bar, async |app| app.create_service(&cluster).await).await?;
    let meter = Meter::start(&cluster, &engine, arena.limit()).await?;
    let watched_before = watched_bytes(&engine).await?;
    drop(bar);

    let bar = progress(contender, "available pods", args.shape.pods())?;
    let burst = Burst { client: cluster.client(), apps: &apps, pod_spec: &small_pod() };
    let measured = burst.measure(QUIET_NAMESPACE, &bar, arena.limit()).await;
    engine.check()?;
    let mut rows = measured?;
    let cost = meter.finish(|entry| entry.object.namespace != QUIET_NAMESPACE).await?;
    workload::check_end_state(&cluster, &apps).await.context("the end state is wrong")?;

    let writes = cost.writes.total as f64;
    let watched = watched_bytes(&engine).await?.zip(watched_before).map(|(after, before)| after - before);
    let watched = watched.map_or(f64::NAN, mebibytes) / arena.workers() as f64;
    rows.extend([
        row("engine CPU (s)", cost.cpu_seconds, 2),
        row("engine peak memory (MiB)", mebibytes(cost.peak_memory_bytes), 0),
        row("apiserver CPU (s)", cost.apiserver_cpu_seconds, 1),
        row("controller writes per pod", writes / args.shape.pods() as f64, 2),
        row("  conflicts (% of writes)", cost.writes.conflicts as f64 / writes * 100.0, 2),
        row("  watch events received by each worker (MiB)", watched, 1),
    ]);
    rows.extend(cost.writes.rows("writes"));
    Ok(Figures(rows))
}

/// Summed over the workers; `None` for stock, which does not count them.
async fn watched_bytes(engine: &Engine) -> Result<Option<u64>> {
    let Engine::Bulkhead(fleet) = engine else { return Ok(None) };
    let mut counts = Vec::new();
    for worker in fleet.workers() {
        let metrics = worker.get("/metrics").await?;
        let count = |name| metrics.lines().find_map(|line| line.strip_prefix(name)?.parse::<u64>().ok());
        let relayed = count("bulkhead_relayed_bytes_total ").unwrap_or_default();
        counts.push(count("bulkhead_watch_bytes_total ").map(|direct| direct + relayed));
    }
    Ok(counts.into_iter().sum())
}
