//! Carries out a schedule of faults, and notes them in `faults.log` beside the processes' logs.

use std::collections::HashMap;
use std::fs::File;
use std::io::Write;

use anyhow::{Context, Result};
use bulkhead_testbed::{Cluster, Fleet, Link, Process};
use futures::future::try_join_all;
use jiff::Timestamp;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::schedule::{Blow, Fault, Links, Role};

/// Returns once every fault has been lifted, with the processes that were found to have ended by themselves.
pub async fn inflict(
    cluster: &Cluster,
    fleet: &Fleet,
    schedule: &[Fault],
    on_fault: impl Fn(),
) -> Result<Vec<String>> {
    let (log, began) = (File::create(cluster.logs().join("faults.log"))?, Instant::now());
    let mut by_victim: HashMap<_, Vec<_>> = HashMap::new();
    for fault in schedule {
        by_victim.entry((fault.role, fault.index)).or_default().push(fault);
    }
    let one_after_another = async |faults: Vec<&Fault>| {
        let mut crashes = Vec::new();
        for fault in faults {
            sleep_until(began + fault.at).await;
            writeln!(&log, "{:.3} begins: {fault}", Timestamp::now())?;
            crashes.extend(strike(cluster, fleet, fault).await.with_context(|| fault.to_string())?);
            writeln!(&log, "{:.3} is over: {fault}", Timestamp::now())?;
            on_fault();
        }
        anyhow::Ok(crashes)
    };
    let mut crashes = try_join_all(by_victim.into_values().map(one_after_another)).await?.concat();
    let servers = fleet.servers();
    let etcd = fleet.etcd.members().iter().map(|member| &member.process);
    for process in etcd.chain(servers.iter().map(|server| &***server)) {
        crashes.extend(revive(process)?);
    }
    Ok(crashes)
}

/// Starts a process that has ended by itself, and says how it did.
fn revive(process: &Process) -> Result<Option<String>> {
    let crash = process.check().err().map(|error| error.to_string());
    process.start()?;
    Ok(crash)
}

async fn strike(cluster: &Cluster, fleet: &Fleet, fault: &Fault) -> Result<Option<String>> {
    let workers = fleet.workers();
    let (process, uplinks): (&Process, Vec<&Link>) = match fault.role {
        Role::Worker => (&workers[fault.index], workers[fault.index].uplinks()?.iter().collect()),
        Role::Coordinator => {
            let coordinator = &fleet.coordinators()[fault.index];
            (coordinator, coordinator.uplinks()?.iter().collect())
        }
        Role::EtcdMember => {
            let links = fleet.coordinators().iter().map(|it| Ok(&it.uplinks()?[fault.index]));
            (&fleet.etcd.members()[fault.index].process, links.collect::<Result<_>>()?)
        }
        Role::ApiServer => return cluster.apiserver.restart().await.map(|()| None),
    };
    let crash = revive(process)?;
    match fault.blow {
        Blow::Kill => {
            process.kill();
            sleep(fault.lasts).await;
        }
        Blow::Terminate => {
            timeout(fault.lasts, process.terminate()).await.ok().transpose()?;
            process.kill();
        }
        Blow::Pause => {
            process.pause()?;
            sleep(fault.lasts).await;
        }
        Blow::Cut(which) | Blow::Freeze(which) => {
            let to_apiserver =
                (which != Links::Uplinks).then(|| cluster.proxy()?.link(process.name())).transpose()?;
            let uplinks = uplinks.into_iter().filter(|_| which != Links::ApiServer);
            let links: Vec<&Link> = uplinks.chain(to_apiserver.as_deref()).collect();
            let sever = if matches!(fault.blow, Blow::Cut(_)) { Link::cut } else { Link::freeze };
            links.iter().copied().for_each(sever);
            sleep(fault.lasts).await;
            links.iter().copied().for_each(Link::restore);
        }
    }
    Ok(crash.or(revive(process)?))
}
