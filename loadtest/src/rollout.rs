//! A burst of Deployments behind existing Services, and what a quiet tenant sees meanwhile.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use bulkhead_testbed::api::{Change, Slim, Unread, follow};
use bulkhead_testbed::audit::Entry;
use bulkhead_testbed::{Cluster, ClusterOptions};
use indicatif::ProgressBar;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use crate::arena::{Arena, Contender, size};
use crate::report::{Latency, Measurements, Report, Row, progress, row};
use crate::workload::{self, App, SELECTOR};
use crate::writes::Writes;

const QUIET_NAMESPACE: &str = "quiet-tenant";
const PROBE_EVERY: Duration = Duration::from_secs(2);

#[derive(clap::Args, Serialize)]
pub struct Args {
    /// Number of Deployments, each with a Service
    #[arg(long, default_value_t = 200, value_parser = size())]
    deployments: usize,

    /// Pods per Deployment; an Endpoints object holds at most 1,000
    #[arg(long, default_value_t = 25, value_parser = size().range(1..=1000))]
    replicas: usize,

    /// Number of namespaces to spread them over
    #[arg(long, default_value_t = 100, value_parser = size())]
    namespaces: usize,

    /// Number of simulated nodes, each with room for 1,000 pods
    #[arg(long, default_value_t = 50, value_parser = size())]
    nodes: usize,

    /// Seconds after which an engine has failed
    #[arg(long, default_value_t = 900)]
    #[serde(skip)]
    timeout: u64,
}

/// Time ends when the last Deployment has all its pods available. Writes and CPU run on until the
/// engine has gone quiet. Memory is the sum of each process's peak since it started.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Results {
    seconds: f64,
    pods: usize,
    writes: Writes,
    cpu_seconds: f64,
    apiserver_cpu_seconds: f64,
    peak_memory_bytes: u64,
    /// From creating a one-pod Deployment until its pod exists. Its writes are not counted above.
    quiet_tenant_seconds: Latency,
}

impl Measurements for Results {
    fn rows(&self) -> Vec<Row> {
        let mut rows = vec![
            row("time until all are Available (s)", self.seconds, 1),
            row("engine CPU (s)", self.cpu_seconds, 2),
            row("engine peak memory (MiB)", self.peak_memory_bytes as f64 / f64::from(1 << 20), 0),
            row("apiserver CPU (s)", self.apiserver_cpu_seconds, 1),
            row("quiet tenant, median (s)", self.quiet_tenant_seconds.p50, 2),
            row("quiet tenant, p99 (s)", self.quiet_tenant_seconds.p99, 2),
            row("controller writes per pod", self.writes.total as f64 / self.pods as f64, 2),
            row("conflicts", self.writes.conflicts as f64, 0),
            row("controller writes", self.writes.total as f64, 0),
        ];
        rows.extend(
            self.writes.by_resource.iter().map(|(name, &count)| row(format!("  {name}"), count as f64, 0)),
        );
        rows
    }
}

pub async fn run(arena: &Arena, args: Args) -> Result<Report<Args, Results>> {
    let pods = args.deployments * args.replicas;
    anyhow::ensure!(
        pods < args.nodes * 1000,
        "{pods} pods and the probes do not fit on {} nodes",
        args.nodes
    );
    let mut runs = Vec::new();
    for &engine in arena.contenders() {
        runs.push(arena.run(engine, measure(arena, engine, &args)).await?);
    }
    Ok(Report { benchmark: "rollout", parameters: args, workers: arena.workers(), runs })
}

async fn measure(arena: &Arena, contender: Contender, args: &Args) -> Result<Results> {
    let limit = Duration::from_secs(args.timeout);
    let mut namespaces = workload::teams(args.namespaces);
    let app = |index: usize| App {
        namespace: namespaces[index % args.namespaces].clone(),
        name: format!("app-{index}"),
        replicas: args.replicas,
        role: "workload",
    };
    let apps: Vec<_> = (0..args.deployments).map(app).collect();
    namespaces.push(QUIET_NAMESPACE.into());

    let bar = progress(contender, "preparing", namespaces.len() + apps.len())?;
    let options = ClusterOptions { nodes: args.nodes, audit: true, ..ClusterOptions::default() };
    let (cluster, engine) = arena.start(contender, options).await?;
    workload::for_all(&namespaces, &bar, async |name| workload::create_namespace(&cluster, name).await)
        .await?;
    workload::for_all(&apps, &bar, async |app| app.create_service(&cluster).await).await?;
    let mut audit = cluster.audit_log()?;
    Writes::until_quiet(&mut audit, limit, |_| true).await?;
    drop(bar);

    let pods = args.deployments * args.replicas;
    let bar = progress(contender, "available pods", pods)?;
    let (mut available, _watch) = watch_availability(&cluster, args.replicas, bar.clone());
    let (engine_before, apiserver_before) = (engine.usage()?, cluster.apiserver.process.usage()?);
    let (finish, finished) = watch::channel(false);
    let began = Instant::now();
    let burst = async {
        workload::for_all(&apps, &ProgressBar::hidden(), async |app| app.create_deployment(&cluster).await)
            .await?;
        available.wait_for(|&count| count == apps.len()).await?;
        finish.send_replace(true);
        Ok(began.elapsed())
    };
    let both = async { tokio::try_join!(burst, probe_quiet_tenant(&cluster, finished)) };
    let outcome = tokio::time::timeout(limit, both).await;
    engine.check()?;
    let (time, latencies) = outcome
        .ok()
        .with_context(|| format!("{} of {pods} pods were available after {limit:?}", bar.position()))??;
    bar.finish_and_clear();

    let is_workload = |entry: &Entry| entry.object.namespace != QUIET_NAMESPACE;
    let writes = Writes::until_quiet(&mut audit, limit, is_workload).await?;
    let (engine_after, apiserver_after) = (engine.usage()?, cluster.apiserver.process.usage()?);
    workload::check_end_state(&cluster, &apps).await.context("the end state is wrong")?;
    Ok(Results {
        seconds: time.as_secs_f64(),
        pods,
        writes,
        cpu_seconds: (engine_after.cpu - engine_before.cpu).as_secs_f64(),
        apiserver_cpu_seconds: (apiserver_after.cpu - apiserver_before.cpu).as_secs_f64(),
        peak_memory_bytes: engine_after.peak_memory_bytes,
        quiet_tenant_seconds: Latency::of(latencies),
    })
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct DeploymentStatus {
    available_replicas: usize,
}

/// Follows how many Deployments have all their pods available, and moves the bar by pods.
fn watch_availability(
    cluster: &Cluster,
    replicas: usize,
    bar: ProgressBar,
) -> (watch::Receiver<usize>, AbortOnDropHandle<()>) {
    let (complete, receiver) = watch::channel(0);
    let mut available = HashMap::new();
    let on_change = move |change: Change<Slim<Unread, DeploymentStatus>>| {
        available
            .extend(present(change).into_iter().map(|it| (it.metadata.uid, it.status.available_replicas)));
        bar.set_position(available.values().sum::<usize>() as u64);
        complete.send_replace(available.values().filter(|&&count| count == replicas).count());
    };
    let path = format!("/apis/apps/v1/deployments?{SELECTOR}");
    (receiver, AbortOnDropHandle::new(tokio::spawn(follow(cluster.client().clone(), path, on_change))))
}

/// Creates a one-pod Deployment at a fixed pace until the burst has finished, and times each until its
/// pod exists. Waiting for one before sending the next would sample the slow times least.
async fn probe_quiet_tenant(cluster: &Cluster, mut finished: watch::Receiver<bool>) -> Result<Vec<Duration>> {
    let (arrivals, mut arrived) = watch::channel(HashMap::new());
    let on_change = move |change: Change<Slim<Unread, Unread>>| {
        for app in present(change).into_iter().filter_map(|mut pod| pod.metadata.labels.remove("app")) {
            arrivals.send_modify(|seen| {
                seen.entry(app).or_insert_with(Instant::now);
            });
        }
    };
    let path = format!("/api/v1/namespaces/{QUIET_NAMESPACE}/pods");
    let _watch = AbortOnDropHandle::new(tokio::spawn(follow(cluster.client().clone(), path, on_change)));

    let mut sent = Vec::new();
    // The first probe is sent once the burst is under way, and even if that is already over.
    let mut pace = tokio::time::interval_at(tokio::time::Instant::now() + PROBE_EVERY / 4, PROBE_EVERY);
    loop {
        tokio::select! {
            _ = pace.tick() => {}
            _ = finished.wait_for(|&finished| finished), if !sent.is_empty() => break,
        }
        let name = format!("probe-{}", sent.len());
        sent.push((name.clone(), Instant::now()));
        App { namespace: QUIET_NAMESPACE.into(), name, replicas: 1, role: "probe" }
            .create_deployment(cluster)
            .await?;
    }
    let arrived = arrived.wait_for(|seen| sent.iter().all(|(name, _)| seen.contains_key(name))).await?;
    Ok(sent.iter().map(|(name, at)| arrived[name] - *at).collect())
}

fn present<T>(change: Change<T>) -> Vec<T> {
    match change {
        Change::Listed(all) => all,
        Change::Updated(one) => vec![one],
        Change::Deleted(_) => Vec::new(),
    }
}
