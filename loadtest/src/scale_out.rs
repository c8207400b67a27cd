//! Reconciles a second as workers are added, under a model of a remote apiserver.
//!
//! A local apiserver saturates long before one worker does. So the proxy delays each write, and every process,
//! stock's too, may have the same number in flight. That shows what sharding adds or loses, not what a real
//! apiserver can take.

use std::cell::Cell;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use bulkhead_testbed::api::{self, Action, Change, follow};
use bulkhead_testbed::proxy::{Calls, Effect};
use bulkhead_testbed::{Cluster, ClusterOptions, Engine, FleetOptions, Stock, StockOptions};
use futures::channel::mpsc;
use futures::{StreamExt, TryStreamExt};
use indicatif::ProgressBar;
use serde::Serialize;
use serde_json::json;
use tokio::time::sleep;

use crate::arena::{Arena, size, start_fleet};
use crate::contender::Contender;
use crate::report::{Figures, Report, Row, progress, row};
use crate::tally::Object;
use crate::workload::{App, create, create_namespaces, for_all, small_pod, teams};

/// For queues to fill again after a move.
const WARM_UP: Duration = Duration::from_secs(3);

#[derive(clap::Args, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Args {
    /// The numbers of workers, rising; this replaces --workers
    #[arg(long, value_delimiter = ',', default_value = "1,2,4,8", value_parser = size().range(1..=64))]
    fleets: Vec<usize>,

    /// Milliseconds by which the proxy delays each write
    #[arg(long, default_value_t = 200, value_parser = size())]
    latency_ms: usize,

    /// Writes that each worker, and stock, may have in flight
    #[arg(long, default_value_t = 4, value_parser = size())]
    in_flight: usize,

    /// Number of namespaces, each with one ReplicaSet that always needs a write
    #[arg(long, default_value_t = 200, value_parser = size())]
    namespaces: usize,

    /// Seconds over which each rate is taken
    #[arg(long, default_value_t = 10, value_parser = size())]
    window: usize,
}

pub async fn run(arena: &Arena, args: Args) -> Result<Report<Args, Figures>> {
    ensure!(args.fleets.is_sorted_by(|a, b| a < b), "--fleets must rise");
    let workers = args.fleets.last().copied().unwrap_or(1);
    Ok(Report { workers, ..arena.compare("scale-out", args, measure).await? })
}

async fn measure(arena: &Arena, contender: Contender, args: &Args) -> Result<Figures> {
    let options = ClusterOptions { faults: true, scheduler: false, ..ClusterOptions::default() };
    let cluster = Cluster::start(&arena.dir(contender), options).await?;
    let engine: Engine = if contender == Contender::Bulkhead {
        let worker_flags = vec![format!("--max-writes-in-flight={}", args.in_flight)];
        start_fleet(&cluster, FleetOptions { workers: 1, worker_flags, ..arena.fleet_options()? })
            .await?
            .into()
    } else {
        let flags = vec![format!("--concurrent-replicaset-syncs={}", args.in_flight)];
        Stock::start(&cluster, StockOptions { flags, ..contender.stock_options() }).await?.into()
    };
    let namespaces = teams(args.namespaces);
    create_namespaces(&cluster, &namespaces).await?;
    for_all(&App::spread(namespaces.len(), 0, &namespaces), &ProgressBar::hidden(), async |app| {
        let path = format!("/apis/apps/v1/namespaces/{}/replicasets", app.namespace);
        create(cluster.client(), &path, &app.manifest(&small_pod())).await
    })
    .await?;

    let latency = Effect::Delay(Duration::from_millis(args.latency_ms as u64));
    let _latency = cluster.proxy()?.inject(Calls::writes("replicasets/status"), latency);
    let reconciled = Cell::new(0);
    tokio::select! {
        outcome = saturate(&cluster, &reconciled) => outcome.and_then(|()| bail!("the load has stopped")),
        rows = grow(&engine, contender, args, &reconciled) => Ok(Figures(rows?)),
    }
}

async fn grow(
    engine: &Engine,
    contender: Contender,
    args: &Args,
    reconciled: &Cell<u32>,
) -> Result<Vec<Row>> {
    let sizes = if contender == Contender::Bulkhead { &args.fleets[..] } else { &[1] };
    let bar = progress(contender, "fleet sizes", sizes.len())?;
    let (mut rows, mut first) = (Vec::new(), None);
    for &size in bar.wrap_iter(sizes.iter()) {
        if let Engine::Bulkhead(fleet) = engine {
            (fleet.workers().len()..size).try_for_each(|_| fleet.add_worker().map(drop))?;
            fleet.ready().await?;
            fleet.admin.run(&["rebalance"]).await?;
        }
        sleep(WARM_UP).await;
        let (began, before) = (Instant::now(), reconciled.get());
        sleep(Duration::from_secs(args.window as u64)).await;
        let rate = f64::from(reconciled.get() - before) / began.elapsed().as_secs_f64();
        rows.push(row(format!("reconciles a second, with {size}"), rate, 1));
        rows.push(row(
            format!("  with {size}, over the smallest fleet"),
            rate / *first.get_or_insert(rate),
            2,
        ));
    }
    engine.check()?;
    Ok(rows)
}

/// Changes each ReplicaSet again as soon as its status shows the last change, and counts those statuses.
async fn saturate(cluster: &Cluster, reconciled: &Cell<u32>) -> Result<()> {
    let (sender, observed) = mpsc::unbounded();
    let on_change = |change: Change<Object>| {
        let sets = match change {
            Change::Listed(all) => all,
            Change::Updated(one) => vec![one],
            Change::Deleted(_) => Vec::new(),
        };
        for set in sets.into_iter().filter(|set| set.status.observed_generation == set.metadata.generation) {
            reconciled.set(reconciled.get() + 1);
            let _ = sender.unbounded_send(set.metadata);
        }
    };
    let change_again = observed.map(Ok).try_for_each_concurrent(32, |set: api::Meta| async move {
        let path = format!("/apis/apps/v1/namespaces/{}/replicasets/{}", set.namespace, set.name);
        let patch = json!({"spec": {"minReadySeconds": set.generation}});
        Ok(api::write(cluster.client(), &path, Action::MergePatch(&patch)).await?)
    });
    tokio::select! {
        () = follow(cluster.client().clone(), "/apis/apps/v1/replicasets".into(), on_change) => Ok(()),
        outcome = change_again => outcome,
    }
}
