//! What an engine spends on a piece of work.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bulkhead_testbed::audit::{AuditLog, Entry};
use bulkhead_testbed::{Cluster, Engine, Fleet, Usage};

use crate::writes::Writes;

/// Longer than Bulkhead ever holds back a status or an Event.
const AFTERMATH: Duration = Duration::from_secs(6);
const CALM_FOR: Duration = Duration::from_secs(2);
/// Of one core.
const CALM_BELOW: f64 = 0.25;

pub struct Meter<'a> {
    cluster: &'a Cluster,
    engine: &'a Engine,
    limit: Duration,
    audit: AuditLog,
    engine_before: Usage,
    apiserver_before: Usage,
}

pub struct Cost {
    pub writes: Writes,
    pub cpu_seconds: f64,
    pub apiserver_cpu_seconds: f64,
    /// The sum of each process's peak since it started.
    pub peak_memory_bytes: u64,
}

impl<'a> Meter<'a> {
    /// Starts once the engine has finished with what came before.
    pub async fn start(cluster: &'a Cluster, engine: &'a Engine, limit: Duration) -> Result<Self> {
        let mut audit = cluster.audit_log()?;
        Writes::until_quiet(&mut audit, limit, |_| true).await?;
        let (engine_before, apiserver_before) = (engine.usage()?, cluster.apiserver.process.usage()?);
        Ok(Self { cluster, engine, limit, audit, engine_before, apiserver_before })
    }

    /// Runs on until the engine has gone quiet, so that putting work off does not make it look cheap.
    pub async fn finish(mut self, counts: impl Fn(&Entry) -> bool) -> Result<Cost> {
        self.engine.check()?;
        let writes = Writes::until_quiet_for(AFTERMATH, &mut self.audit, self.limit, counts).await?;
        let (engine, apiserver) = (self.engine.usage()?, self.cluster.apiserver.process.usage()?);
        Ok(Cost {
            writes,
            cpu_seconds: (engine.cpu - self.engine_before.cpu).as_secs_f64(),
            apiserver_cpu_seconds: (apiserver.cpu - self.apiserver_before.cpu).as_secs_f64(),
            peak_memory_bytes: engine.peak_memory_bytes,
        })
    }
}

/// Waits until the apiserver and the engine are nearly idle, and returns since when. Unlike the audit log,
/// that also shows when they have finished listing.
pub async fn until_calm(cluster: &Cluster, engine: Option<&Engine>, limit: Duration) -> Result<Instant> {
    let cpu = || {
        let engine = engine.map(Engine::usage).transpose()?.unwrap_or_default();
        anyhow::Ok(engine.cpu + cluster.apiserver.process.usage()?.cpu)
    };
    let began = Instant::now();
    loop {
        let (since, before) = (Instant::now(), cpu()?);
        tokio::time::sleep(CALM_FOR).await;
        if cpu()? - before < CALM_FOR.mul_f64(CALM_BELOW) {
            return Ok(since);
        }
        ensure!(began.elapsed() < limit, "the cluster is still busy after {limit:?}");
    }
}

/// In seconds: workers, relays and then coordinators.
pub fn cpu_of_each(fleet: &Fleet) -> Result<Vec<f64>> {
    fleet.servers().iter().map(|server| Ok(server.usage()?.cpu.as_secs_f64())).collect()
}

/// What each of the engine's processes has in memory now.
pub fn resident_bytes(engine: &Engine) -> Result<Vec<u64>> {
    memory(engine, "VmRSS:")
}

/// The same without the program's own pages, which come and go as the machine needs them.
pub fn allocated_bytes(engine: &Engine) -> Result<Vec<u64>> {
    memory(engine, "RssAnon:")
}

fn memory(engine: &Engine, field: &str) -> Result<Vec<u64>> {
    let pids = match engine {
        Engine::Stock(stock) => vec![stock.process.pid()],
        Engine::Bulkhead(fleet) => fleet.servers().iter().map(|server| server.pid()).collect(),
    };
    let read = |pid: Option<u32>| {
        let status = std::fs::read_to_string(format!("/proc/{}/status", pid?)).ok()?;
        let resident = status.lines().find_map(|line| line.strip_prefix(field))?;
        Some(resident.split_whitespace().next()?.parse::<u64>().ok()? * 1024)
    };
    pids.into_iter().map(read).collect::<Option<_>>().context("cannot read the engine's memory from /proc")
}

/// Fails if `work` takes longer than `limit`, and otherwise returns how long it took, in seconds.
pub async fn timed(limit: Duration, work: impl Future<Output = Result<()>>) -> Result<f64> {
    let began = Instant::now();
    tokio::time::timeout(limit, work).await.ok().with_context(|| format!("not done after {limit:?}"))??;
    Ok(began.elapsed().as_secs_f64())
}
