//! One fleet on one model: it starts, works, and loses a worker.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bulkhead_model::shard::{Shard, Space};
use bulkhead_testbed::wait::until_within;
use bulkhead_testbed::{Engine, Fleet, FleetOptions, Link};
use parking_lot::Mutex;
use tokio::time::sleep;

use super::args::Args;
use super::life::Life;
use super::original::{Original, PODS_EACH};
use super::server::Server;
use super::store::Store;
use crate::arena::Arena;
use crate::contender::Contender;
use crate::meter::{cpu_of_each, resident_bytes};
use crate::report::{Row, mebibytes, progress, row};

/// A fleet has settled once its table has not changed for this long, and it has needed less than one core.
const SETTLED_FOR: Duration = Duration::from_secs(8);
/// For statuses that are held back.
const AFTERMATH: Duration = Duration::from_secs(3);
/// How much more slowly the clock runs in the first of two measurements.
const CRAWL: f64 = 4.0;
/// How many of a killed worker's namespaces are timed.
const PROBES: usize = 12;

/// Nothing in the model gives a reason for these.
const WRONG: [&str; 3] = ["DELETE pods", "PATCH pods/status", "PATCH nodes/status"];

pub async fn measure(arena: &Arena, original: &Original, args: &Args, workers: usize) -> Result<Vec<Row>> {
    let _bar = progress(Contender::Bulkhead, "a model", 1)?;
    let store = Arc::new(Mutex::new(original.multiply(args.namespaces, args.nodes / PODS_EACH as u32)?));
    let server = Arc::new(Server { store: store.clone(), documents: original.documents.clone() });
    let link =
        Link::https(original.cluster.pki.loopback_tls(), move |request| server.clone().handle(request))?;
    let options = FleetOptions {
        workers,
        apiserver: Some(link.address()),
        workers_yield: true,
        coordinator_flags: vec![format!("--shard-lease-duration={}s", args.shard_lease)],
        ..arena.fleet_options()?
    };
    let (life, began) = (Life::new(store.clone()), Instant::now());
    let engine = Engine::from(Fleet::spawn(&original.cluster, options).await?);
    let mut trial = Trial { args, limit: arena.limit(), engine, life, store };
    let rows = trial.run(began).await;
    let mut requests = trial.store.lock().requests.clone();
    requests.retain(|request, _| request.ends_with(" pods") || !request.starts_with(['G', 'L', 'W']));
    let mut rows = rows.with_context(|| format!("after these requests: {requests:?}"))?;
    ensure!(WRONG.iter().all(|wrong| !requests.contains_key(*wrong)), "some writes are wrong: {requests:?}");
    rows.push(row("lists of all pods at the apiserver", count(&requests, "LIST ALL pods"), 0));
    Ok(rows)
}

fn count(requests: &BTreeMap<String, usize>, which: &str) -> f64 {
    requests.get(which).copied().unwrap_or_default() as f64
}

struct Trial<'a> {
    args: &'a Args,
    limit: Duration,
    engine: Engine,
    life: Life,
    store: Arc<Mutex<Store>>,
}

impl Trial<'_> {
    async fn run(&mut self, began: Instant) -> Result<Vec<Row>> {
        let (speed, fleet) = (1.0 / self.args.slowdown as f64, self.engine.fleet()?);
        let (workers, relays) = (fleet.workers().len(), fleet.relays().len());
        tokio::select! {
            never = self.life.run(speed, 0) => match never {},
            settled = until_within(self.limit, "the fleet has settled", || stays_put(fleet)) => settled?,
        }
        let start = began.elapsed().saturating_sub(SETTLED_FOR);
        let cores = self.cores_at_full_speed().await?;
        let started = count(&self.store.lock().requests, "POST pods");
        ensure!(started > 0.0, "no pod was replaced; raise --window");
        let memory: Vec<_> = resident_bytes(&self.engine)?.into_iter().map(mebibytes).collect();
        let most = |values: &[f64]| values.iter().copied().fold(0.0, f64::max);
        let mean = |values: &[f64]| values.iter().sum::<f64>() / values.len() as f64;
        Ok(vec![
            row("memory of the largest worker (MiB)", most(&memory[..workers]), 0),
            row("memory of the mean worker (MiB)", mean(&memory[..workers]), 0),
            row("memory of the largest relay (MiB)", most(&memory[workers..workers + relays]), 0),
            row("CPU of the busiest worker (cores)", most(&cores[..workers]), 3),
            row("CPU of the mean worker (cores)", mean(&cores[..workers]), 3),
            row("CPU of the busiest relay (cores)", most(&cores[workers..workers + relays]), 3),
            row("CPU of the coordinator (cores)", most(&cores[workers + relays..]), 3),
            row("pods started", started, 0),
            row("failover (s)", self.failover().await?.as_secs_f64(), 1),
            row("start, until settled (s)", start.as_secs_f64(), 0),
        ])
    }

    /// Each process's CPU in a simulated second. Much of it, such as a report each second, does not depend on the model's
    /// clock. So it is measured at two speeds, and the line through them is extended. One that falls is noise.
    async fn cores_at_full_speed(&mut self) -> Result<Vec<f64>> {
        let fast = 1.0 / self.args.slowdown as f64;
        let (slow, reach) = (fast / CRAWL, (1.0 - fast) / (fast - fast / CRAWL));
        let (at_slow, at_fast) = (self.cores_at(slow).await?, self.cores_at(fast).await?);
        sleep(AFTERMATH).await;
        let behind = self.store.lock().vacant();
        ensure!(behind == 0, "{behind} pods were not replaced; raise --slowdown");
        Ok(at_slow
            .into_iter()
            .zip(at_fast)
            .map(|(slow, fast)| fast + (fast - slow).max(0.0) * reach)
            .collect())
    }

    async fn cores_at(&mut self, speed: f64) -> Result<Vec<f64>> {
        let (fleet, window) = (self.engine.fleet()?, Duration::from_secs(self.args.window as u64));
        let measure = async {
            sleep(AFTERMATH).await;
            let (before, began) = (cpu_of_each(fleet)?, Instant::now());
            sleep(window).await;
            let spent = cpu_of_each(fleet)?.into_iter().zip(before).map(|(after, before)| after - before);
            Ok(spent.map(|seconds| seconds / began.elapsed().as_secs_f64()).collect())
        };
        tokio::select! {
            never = self.life.run(speed, self.args.starts) => match never {},
            cores = measure => cores,
        }
    }

    /// From killing a worker until pods that ended at that moment, all over its namespaces, are replaced.
    async fn failover(&mut self) -> Result<Duration> {
        let fleet = self.engine.fleet()?;
        let (victim, status) = (fleet.owner_of(&self.life.namespaces[0]).await?, fleet.admin.status().await?);
        let owned = status.shards.iter().filter(|shard| shard.owner.as_deref() == Some(victim.name()));
        let owned = owned.map(|shard| shard.id.parse()).collect::<Result<Vec<Shard>, _>>()?;
        let is_owned = |name: &&String| owned.iter().any(|shard| shard.covers(Space::Namespace, name));
        let namespaces: Vec<_> = self.life.namespaces.iter().filter(is_owned).collect();
        let killed = Instant::now();
        victim.kill();
        namespaces
            .iter()
            .step_by(namespaces.len().div_ceil(PROBES))
            .for_each(|namespace| self.life.end_pods(namespace, 1));
        let replaced = || async {
            let left = self.store.lock().vacant();
            ensure!(left == 0, "{left} are not");
            Ok(killed.elapsed())
        };
        tokio::select! {
            never = self.life.run(1.0 / self.args.slowdown as f64, 0) => match never {},
            took = until_within(self.limit, "the pods are replaced", replaced) => took,
        }
    }
}

async fn stays_put(fleet: &Fleet) -> Result<()> {
    let look = async || {
        let status = fleet.status_if_ready().await?;
        ensure!(status.relays.iter().all(|relay| relay.state == "ready"), "a relay is not ready");
        let table: Vec<_> =
            status.shards.into_iter().map(|shard| (shard.id, shard.epoch, shard.standby)).collect();
        anyhow::Ok((table, cpu_of_each(fleet)?.into_iter().sum::<f64>()))
    };
    let (table, cpu) = look().await?;
    sleep(SETTLED_FOR).await;
    let (later_table, later_cpu) = look().await?;
    ensure!(table == later_table, "shards still move");
    ensure!(later_cpu - cpu < SETTLED_FOR.as_secs_f64(), "it is still busy");
    Ok(())
}
