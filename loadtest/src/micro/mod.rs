//! Single steps: decoding an event, storing it, planning, and what the apiserver spends on listing or sending a pod.

mod formats;
mod watchers;

use std::hint::black_box;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use bulkhead_coordinator::bench::plan_times;
use bulkhead_runtime::bench::Intake;
use bulkhead_testbed::Cluster;
use bulkhead_views::Pod;
use bytes::Bytes;
use serde::Serialize;

use self::formats::{FORMATS, PROTOBUF, read_events};
use crate::arena::{Arena, size};
use crate::contender::Contender;
use crate::holding::{Size, seed};
use crate::report::{Figures, Latency, Report, Row, Run, row};

#[derive(clap::Args, Serialize)]
pub struct Args {
    /// Number of namespaces, each with 100 pods like those of `memory`
    #[arg(long, default_value_t = 50, value_parser = size().range(1..=500))]
    namespaces: usize,

    /// Number of workers to plan for, with 100 namespaces each
    #[arg(long, default_value_t = 1000, value_parser = size().range(1..=2000))]
    fleet: usize,
}

pub async fn run(arena: &Arena, args: Args) -> Result<Report<Args, Figures>> {
    let size = Size { namespaces: args.namespaces, pods_each: 100, nodes: 10 };
    let (cluster, _) = seed::cluster(arena.shared_dir(), size, arena.limit()).await?;
    let pods = size.namespaces * size.pods_each;
    let mut runs = Vec::new();
    for &engine in arena.contenders().iter().filter(|engine| **engine == Contender::Bulkhead) {
        let parts = [
            intake(&cluster, pods).await?,
            planner(args.fleet)?,
            listing(&cluster, pods).await?,
            watchers::costs(&cluster).await?,
        ];
        runs.push(Run { engine, measurements: Figures(parts.into_iter().flatten().collect()) });
    }
    ensure!(!runs.is_empty(), "micro needs bulkhead among --engines");
    Ok(Report { benchmark: "micro", workers: args.fleet, parameters: args, runs })
}

/// The events with which a watch of all pods begins.
async fn first_events(cluster: &Cluster, accept: &str, count: usize) -> Result<Vec<Bytes>> {
    let path = "/api/v1/pods?watch=true&resourceVersion=0&timeoutSeconds=60";
    let request = cluster.apiserver.get(path, http::Version::HTTP_11)?.header(http::header::ACCEPT, accept);
    let mut first = Vec::new();
    read_events(request.send().await?.error_for_status()?, accept, count, |event| first.push(event)).await?;
    Ok(first)
}

async fn intake(cluster: &Cluster, pods: usize) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for (format, accept) in FORMATS {
        let is_protobuf = accept == PROTOBUF;
        let (added, intake) = (first_events(cluster, accept, pods).await?, Intake::of::<Pod>(is_protobuf));
        let suffix = if is_protobuf { format!(": {format}") } else { String::new() };
        let time = |label: &str, events: &[Bytes], step: fn(&Intake, &Bytes) -> bool| {
            let began = Instant::now();
            ensure!(events.iter().all(|event| step(&intake, black_box(event))), "{label} failed");
            let each = began.elapsed().as_secs_f64() * 1e6 / events.len() as f64;
            Ok(row(format!("{label}{suffix} (µs)"), each, 2))
        };
        rows.extend([
            time("skipping another shard's pod", &added, Intake::skip)?,
            time("decoding a pod", &added, Intake::decode)?,
            time("decoding and storing a new pod", &added, Intake::store)?,
        ]);
        if !is_protobuf {
            let changed: Vec<_> = added.iter().map(|event| with_later_version(event)).collect();
            rows.push(time("decoding and storing a changed pod", &changed, Intake::store)?);
        }
    }
    Ok(rows)
}

fn with_later_version(json: &[u8]) -> Bytes {
    String::from_utf8_lossy(json).replacen(r#""resourceVersion":""#, r#""resourceVersion":"1"#, 1).into()
}

fn planner(workers: usize) -> Result<Vec<Row>> {
    let plans = Latency::of(plan_times(workers, workers * 100).context("the planner never came to rest")?);
    Ok(vec![
        row("a plan, median (ms)", plans.p50 * 1e3, 1),
        row("a plan, worst (ms)", plans.max * 1e3, 1),
        row("  plans from an empty table until rest", plans.samples as f64, 0),
    ])
}

async fn listing(cluster: &Cluster, pods: usize) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for (format, accept) in FORMATS {
        for (age, query) in [("newest", ""), ("any", "?resourceVersion=0")] {
            let request =
                http::Request::get(format!("/api/v1/pods{query}")).header(http::header::ACCEPT, accept);
            let before = cluster.apiserver.process.usage()?.cpu;
            let reply = cluster.client().send(request.body(Vec::new().into())?).await?;
            ensure!(reply.status().is_success(), "a list as {format} was answered with {}", reply.status());
            let bytes = reply.into_body().collect_bytes().await?.len();
            let cpu = (cluster.apiserver.process.usage()?.cpu - before).as_secs_f64();
            rows.push(row(
                format!("apiserver per pod listed: {age}, {format} (µs)"),
                cpu * 1e6 / pods as f64,
                0,
            ));
            rows.extend(
                query.is_empty().then(|| row(format!("  bytes as {format}"), (bytes / pods) as f64, 0)),
            );
        }
    }
    Ok(rows)
}
