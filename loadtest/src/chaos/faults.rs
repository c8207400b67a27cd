//! Strikes blows, and notes them in `faults.log` beside the processes' logs.

use std::collections::HashMap;
use std::fs::File;
use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use bulkhead_testbed::proxy::{Calls, Effect};
use bulkhead_testbed::{Cluster, Fleet, Link, Mock, Process};
use futures::future::try_join_all;
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, sleep_until};

use super::blow::{Blow, Links, Role, describe};
use super::checks::Struck;
use super::cluster::LAG;
use super::schedule::Fault;

pub struct Striker<'a> {
    cluster: &'a Cluster,
    fleet: &'a Fleet,
    webhook: &'a Mock,
    log: File,
    struck: Mutex<Vec<Struck>>,
    /// The processes that were found to have ended by themselves.
    crashes: Mutex<Vec<String>>,
}

impl<'a> Striker<'a> {
    pub fn new(cluster: &'a Cluster, fleet: &'a Fleet, webhook: &'a Mock) -> Result<Self> {
        let log = File::create(cluster.logs().join("faults.log"))?;
        Ok(Self { cluster, fleet, webhook, log, struck: Mutex::default(), crashes: Mutex::default() })
    }

    /// Returns once every fault has been lifted.
    pub async fn inflict(&self, schedule: &[Fault], on_fault: impl Fn()) -> Result<()> {
        let (began, mut by_victim) = (Instant::now(), HashMap::<_, Vec<_>>::new());
        for fault in schedule {
            by_victim.entry((fault.role, fault.index)).or_default().push(fault);
        }
        let one_after_another = async |faults: Vec<&Fault>| {
            for fault in faults {
                sleep_until(began + fault.at).await;
                self.strike(fault.role, fault.index, fault.blow, sleep(fault.lasts)).await?;
                on_fault();
            }
            anyhow::Ok(())
        };
        try_join_all(by_victim.into_values().map(one_after_another)).await.map(drop)
    }

    /// The blows that were struck, and the crashes.
    pub fn finish(self) -> Result<(Vec<Struck>, Vec<String>)> {
        let servers = self.fleet.servers();
        let etcd = self.fleet.etcd.members().iter().map(|member| &member.process);
        etcd.chain(servers.iter().map(|server| &***server)).try_for_each(|process| self.revive(process))?;
        Ok((self.struck.into_inner(), self.crashes.into_inner()))
    }

    /// The fault is in force until `meanwhile` has ended.
    pub async fn strike(
        &self,
        role: Role,
        index: usize,
        blow: Blow,
        meanwhile: impl Future<Output = ()>,
    ) -> Result<()> {
        let (what, began) = (format!("{} (number {index})", describe(role, blow)), Timestamp::now());
        writeln!(&self.log, "{began:.3} begins: {what}")?;
        self.strike_unnoted(role, index, blow, meanwhile).await.with_context(|| what.clone())?;
        let ended = Timestamp::now();
        writeln!(&self.log, "{ended:.3} is over: {what}")?;
        let fence_lags_until = (blow == Blow::Lag).then(|| ended + LAG);
        self.struck.lock().push(Struck { what, began, fence_lags_until });
        Ok(())
    }

    async fn strike_unnoted(
        &self,
        role: Role,
        index: usize,
        blow: Blow,
        meanwhile: impl Future<Output = ()>,
    ) -> Result<()> {
        let (cluster, fleet, workers) = (self.cluster, self.fleet, self.fleet.workers());
        let (process, uplinks): (&Process, Vec<&Link>) = match (role, blow) {
            (Role::Worker, _) => (&workers[index], workers[index].uplinks()?.iter().collect()),
            (Role::Relay, _) => (&fleet.relays()[index], fleet.relays()[index].uplinks()?.iter().collect()),
            (Role::Coordinator, _) => {
                let coordinator = &fleet.coordinators()[index];
                (coordinator, coordinator.uplinks()?.iter().collect())
            }
            (Role::EtcdMember, _) => {
                let links = fleet.coordinators().iter().map(|it| Ok(&it.uplinks()?[index]));
                (&fleet.etcd.members()[index].process, links.collect::<Result<_>>()?)
            }
            (Role::ApiServer, Blow::Kill) => return cluster.apiserver.restart().await,
            (Role::ApiServer, _) => {
                return self.inject(Calls::all(), Effect::Delay(Duration::from_secs(1)), meanwhile).await;
            }
            (Role::SecondApiServer, _) => {
                let (_, etcd) = cluster.second_apiserver.as_ref().context("there is no second apiserver")?;
                etcd.set_lag(LAG);
                meanwhile.await;
                etcd.set_lag(Duration::ZERO);
                return Ok(());
            }
            (Role::Webhook, _) => {
                sever(&[&self.webhook.link], blow, meanwhile).await;
                return Ok(());
            }
        };
        self.revive(process)?;
        let its_calls = Calls::all().from_client(process.name());
        let to_apiserver = || cluster.proxy()?.link(process.name());
        match blow {
            Blow::Kill => {
                process.kill();
                meanwhile.await;
            }
            Blow::Terminate => {
                tokio::select! {
                    exit = process.terminate() => drop(exit?),
                    () = meanwhile => {}
                }
                process.kill();
            }
            Blow::Pause => {
                process.pause()?;
                meanwhile.await;
            }
            Blow::Cut(which) | Blow::Freeze(which) => {
                let to_apiserver: Option<Arc<Link>> =
                    (which != Links::Uplinks).then(to_apiserver).transpose()?;
                let uplinks = uplinks.into_iter().filter(|_| which != Links::ApiServer);
                sever(&Vec::from_iter(uplinks.chain(to_apiserver.as_deref())), blow, meanwhile).await;
            }
            Blow::Silence => {
                to_apiserver()?.silence_open_connections();
                meanwhile.await;
            }
            Blow::Answer(code) => self.inject(its_calls, Effect::Fail(code), meanwhile).await?,
            Blow::FailWrites => self.inject(its_calls.only_writes(), Effect::Fail(500), meanwhile).await?,
            Blow::HoldWatches => self.inject(its_calls, Effect::HoldEvents, meanwhile).await?,
            Blow::Slow | Blow::Lag => bail!("only an apiserver can be struck so"),
        }
        self.revive(process)
    }

    async fn inject(&self, calls: Calls, effect: Effect, meanwhile: impl Future<Output = ()>) -> Result<()> {
        let fault = self.cluster.proxy()?.inject(calls, effect);
        meanwhile.await;
        fault.lift();
        Ok(())
    }

    /// Starts or resumes a process, and notes it if it had ended by itself.
    fn revive(&self, process: &Process) -> Result<()> {
        self.crashes.lock().extend(process.check().err().map(|error| error.to_string()));
        process.start()
    }
}

async fn sever(links: &[&Link], blow: Blow, meanwhile: impl Future<Output = ()>) {
    links.iter().copied().for_each(if matches!(blow, Blow::Cut(_)) { Link::cut } else { Link::freeze });
    meanwhile.await;
    links.iter().copied().for_each(Link::restore);
}
