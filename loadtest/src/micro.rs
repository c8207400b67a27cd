//! Single steps: decoding an event, storing it, planning, and what the apiserver spends on listing a pod.

use std::hint::black_box;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use bulkhead_controllers::Pod;
use bulkhead_coordinator::bench::plan_times;
use bulkhead_runtime::bench::Intake;
use bulkhead_testbed::{Cluster, api};
use serde::Serialize;
use serde_json::value::RawValue;

use crate::arena::{Arena, Contender, size};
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
    let pods = api::list::<Box<RawValue>>(cluster.client(), "/api/v1/pods").await?.items;
    let mut runs = Vec::new();
    for &engine in arena.contenders().iter().filter(|engine| **engine == Contender::Bulkhead) {
        let parts = [intake(&pods)?, planner(args.fleet)?, listing(&cluster, pods.len()).await?];
        runs.push(Run { engine, measurements: Figures(parts.into_iter().flatten().collect()) });
    }
    ensure!(!runs.is_empty(), "micro needs bulkhead among --engines");
    Ok(Report { benchmark: "micro", workers: args.fleet, parameters: args, runs })
}

fn intake(pods: &[Box<RawValue>]) -> Result<Vec<Row>> {
    let added: Vec<_> = pods.iter().map(|pod| format!(r#"{{"type":"ADDED","object":{pod}}}"#)).collect();
    let newer = |line: &String| line.replacen(r#""resourceVersion":""#, r#""resourceVersion":"1"#, 1);
    let changed: Vec<_> = added.iter().map(newer).collect();
    let time = |label: &str, lines: &[String], step: &dyn Fn(&[u8]) -> bool| {
        let began = Instant::now();
        ensure!(lines.iter().all(|line| step(black_box(line.as_bytes()))), "{label} failed");
        Ok(row(format!("{label} (µs)"), began.elapsed().as_secs_f64() * 1e6 / lines.len() as f64, 2))
    };
    let intake = Intake::of::<Pod>();
    Ok(vec![
        time("skipping another shard's pod", &added, &|line| intake.skip(line))?,
        time("decoding a pod", &added, &|line| intake.decode(line))?,
        time("decoding and storing a new pod", &added, &|line| intake.store(line))?,
        time("decoding and storing a changed pod", &changed, &|line| intake.store(line))?,
    ])
}

fn planner(workers: usize) -> Result<Vec<Row>> {
    let plans = Latency::of(plan_times(workers, workers * 100).context("the planner never came to rest")?);
    Ok(vec![
        row("a plan, median (ms)", plans.p50 * 1e3, 1),
        row("a plan, worst (ms)", plans.max * 1e3, 1),
        row("  plans from an empty table until rest", plans.samples as f64, 0),
    ])
}

/// Bulkhead asks for the newest state as JSON. Stock takes any state, as protobuf.
async fn listing(cluster: &Cluster, pods: usize) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for (format, accept) in
        [("JSON", "application/json"), ("protobuf", "application/vnd.kubernetes.protobuf")]
    {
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
