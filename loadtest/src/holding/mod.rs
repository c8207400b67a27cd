//! A large, converged cluster: the time from starting an engine until it works, and the memory that it then needs.

mod looking;
pub mod seed;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bulkhead_model::fleet::FleetName;
use bulkhead_testbed::api::{self, Action};
use bulkhead_testbed::audit::{AuditLog, Entry};
use bulkhead_testbed::wait::until_within;
use bulkhead_testbed::{Cluster, Engine, Fleet, FleetOptions, Stock};
use indicatif::ProgressBar;
use jiff::Timestamp;
use serde::Serialize;
use serde_json::json;

pub use self::seed::Size;
use crate::arena::{Arena, size};
use crate::contender::Contender;
use crate::meter::{resident_bytes, until_calm};
use crate::report::{Figures, Report, Row, mebibytes, progress, row};
use crate::workload::{App, for_all, small_pod};
use crate::writes::Writes;

/// The number of namespaces in which a change waits for the engine.
const PROBES: usize = 12;

#[derive(clap::Args, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Args {
    /// Number of namespaces [default: 500; 10,000 for envelope]
    #[arg(long, value_parser = size())]
    namespaces: Option<usize>,

    /// Pods in each, in Deployments of at most 25 [default: 100; 15 for envelope]
    #[arg(long, value_parser = size().range(1..=250))]
    pods_each: Option<usize>,

    /// Number of nodes [default: 500; 5,000 for envelope]
    #[arg(long, value_parser = size().range(1..=9999))]
    nodes: Option<usize>,

    /// Measure Bulkhead again with this many workers
    #[arg(long, value_parser = size().range(1..=64))]
    also_workers: Option<usize>,

    /// Also time `bulkhead diff` and `bulkhead explain`
    #[arg(long)]
    look: bool,
}

pub const MEMORY: (&str, Size) = ("memory", Size { namespaces: 500, pods_each: 100, nodes: 500 });
pub const ENVELOPE: (&str, Size) = ("envelope", Size { namespaces: 10_000, pods_each: 15, nodes: 5000 });

/// The engines take turns on one cluster, which each leaves as it found it but for the probes.
pub async fn run(
    arena: &Arena,
    args: Args,
    (benchmark, usual): (&'static str, Size),
) -> Result<Report<Size, Figures>> {
    let size = Size {
        namespaces: args.namespaces.unwrap_or(usual.namespaces),
        pods_each: args.pods_each.unwrap_or(usual.pods_each),
        nodes: args.nodes.unwrap_or(usual.nodes),
    };
    let dir = arena.shared_dir();
    let seeded = seed::cluster(dir, size, arena.limit()).await;
    let (cluster, namespaces) =
        seeded.with_context(|| format!("cannot fill the cluster (logs in {})", dir.display()))?;
    let probed = namespaces.iter().step_by(namespaces.len().div_ceil(PROBES)).cloned().collect();
    let mut trial =
        Trial { arena, audit: cluster.audit_log()?, cluster, probed, serial: 0, looks: args.look };
    let measure = async |_: &Arena, engine, _: &Size| {
        let mut rows = trial.measure(engine, arena.workers()).await?;
        if let Some(workers) = args.also_workers.filter(|_| engine == Contender::Bulkhead) {
            let again = trial.measure(engine, workers).await?.into_iter();
            rows.extend(again.map(|Row(label, value, decimals)| {
                row(format!("  {workers} workers: {}", label.trim()), value, decimals)
            }));
        }
        Ok(Figures(rows))
    };
    arena.compare(benchmark, size, measure).await
}

struct Trial<'a> {
    arena: &'a Arena,
    cluster: Arc<Cluster>,
    audit: AuditLog,
    probed: Vec<String>,
    serial: usize,
    looks: bool,
}

impl Trial<'_> {
    async fn measure(&mut self, contender: Contender, workers: usize) -> Result<Vec<Row>> {
        let (_bar, limit) = (progress(contender, "starting cold", 1)?, self.arena.limit());
        self.leave_changes().await?;
        until_calm(&self.cluster, None, limit).await?;
        self.audit.read_new()?;
        let apiserver_before = self.cluster.apiserver.process.usage()?.cpu;
        let engine: Engine = match contender {
            Contender::Bulkhead => {
                Fleet::spawn(&self.cluster, FleetOptions { workers, ..self.arena.fleet_options()? })
                    .await?
                    .into()
            }
            _ => Stock::spawn(&self.cluster, contender.stock_options())?.into(),
        };
        let (began, stopwatch) = (Timestamp::now(), Instant::now());
        let mut entries = Vec::new();
        let [first, last] = self.until_acted_on(&engine, began, &mut entries).await?;
        let calm = until_calm(&self.cluster, Some(&engine), limit).await? - stopwatch;
        entries.extend(self.audit.read_new()?);
        let mut needless = Writes::default();
        entries.iter().filter(|entry| self.is_needless(entry)).for_each(|entry| needless.add(entry));

        let (resident, usage) = (resident_bytes(&engine)?, engine.usage()?);
        let apiserver = self.cluster.apiserver.process.usage()?.cpu - apiserver_before;
        let mut rows = vec![
            row("memory (MiB)", mebibytes(resident.iter().sum()), 0),
            row("memory of the largest process (MiB)", mebibytes(resident.into_iter().max().unwrap_or(0)), 0),
            row("peak memory (MiB)", mebibytes(usage.peak_memory_bytes), 0),
            row("cold start, until the last change is acted on (s)", last, 1),
            row("  until the first is (s)", first, 1),
            row("  until all is listed and calm (s)", calm.as_secs_f64(), 0),
            row("engine CPU (s)", usage.cpu.as_secs_f64(), 1),
            row("apiserver CPU (s)", apiserver.as_secs_f64(), 1),
            row("  needless writes", needless.total as f64, 0),
        ];
        rows.extend(needless.rows("needless"));
        if let Engine::Bulkhead(fleet) = &engine
            && self.looks
        {
            rows.extend(
                looking::measure(&self.cluster, fleet, &self.probed[0], &format!("probe-{}", self.serial))
                    .await?,
            );
            self.audit.read_new()?;
        }
        if let Engine::Bulkhead(fleet) = &engine
            && workers > 1
        {
            let victim = fleet.owner_of(&self.probed[0]).await?;
            let killed = Timestamp::now();
            victim.kill();
            self.leave_changes().await?;
            let [_, last] = self.until_acted_on(&engine, killed, &mut Vec::new()).await?;
            rows.push(row("  failover, until the last change is acted on (s)", last, 1));
        }
        engine.stop().await?;
        self.forget_fleet().await?;
        Ok(rows)
    }

    /// A new one-pod Deployment in each probed namespace.
    async fn leave_changes(&mut self) -> Result<()> {
        self.serial += 1;
        for_all(&self.probed, &ProgressBar::hidden(), async |namespace| {
            App::probe(namespace, &format!("probe-{}", self.serial))
                .deploy(self.cluster.client(), &small_pod())
                .await
        })
        .await
    }

    /// The seconds from `since` until the first and the last probed namespace got a pod.
    async fn until_acted_on(
        &mut self,
        engine: &Engine,
        since: Timestamp,
        entries: &mut Vec<Entry>,
    ) -> Result<[f64; 2]> {
        let began = Instant::now();
        loop {
            engine.check()?;
            self.cluster.apiserver.process.check()?;
            entries.extend(self.audit.read_new()?);
            let is_new_pod =
                |it: &&Entry| it.verb == "create" && it.object.resource == "pods" && it.was_accepted();
            let pods: Vec<_> = entries.iter().filter(is_new_pod).collect();
            let served: BTreeSet<_> = pods.iter().map(|pod| &pod.object.namespace).collect();
            if self.probed.iter().all(|namespace| served.contains(namespace)) {
                return Ok([pods[0], pods[pods.len() - 1]]
                    .map(|pod| pod.finished.duration_since(since).as_secs_f64()));
            }
            ensure!(began.elapsed() < self.arena.limit(), "only {} changes were acted on", served.len());
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    }

    /// All but the probes' writes, and those by which an engine gets its right to work.
    fn is_needless(&self, entry: &Entry) -> bool {
        let (resource, name) = (entry.object.resource.as_str(), &entry.object.name);
        let is_for_probe =
            self.probed.contains(&entry.object.namespace) && (name.is_empty() || name.starts_with("probe-"));
        let is_set_up = resource == "leases"
            || resource.ends_with("reviews")
            || entry.object.subresource == "token"
            || entry.user.username == bulkhead_testbed::User::Coordinator.name();
        entry.is_from_engine() && !is_for_probe && !is_set_up
    }

    /// The next fleet has a fresh etcd, and would take this one's Lease and fence as signs that its table was lost.
    async fn forget_fleet(&self) -> Result<()> {
        let fleet = FleetName::default();
        for path in [
            format!("/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/{}", fleet.lease()),
            format!("/apis/rbac.authorization.k8s.io/v1/clusterroles/{}", fleet.role("fence")),
        ] {
            let remove = || async {
                match api::write(self.cluster.client(), &path, Action::Delete(&json!({}))).await {
                    Err(error) if api::refusal(&error) != Some(404) => Err(error.into()),
                    _ => Ok(()),
                }
            };
            until_within(self.arena.limit(), "the last fleet's traces are gone", remove).await?;
        }
        Ok(())
    }
}
