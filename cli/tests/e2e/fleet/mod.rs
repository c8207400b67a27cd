//! The fleet itself: moves, failures, admin commands and stock's Lease. None of it applies to stock.

mod admin;
mod balance;
mod coordinators;
mod failover;
mod health;
mod moves;
mod poison;
mod relays;
mod start_up;
mod stock_lease;

use std::collections::BTreeMap;

use bulkhead_testbed::engine::{Admin, Status, canary};

use crate::harness::*;

pub fn scenarios() -> Vec<Scenario> {
    let on_the_shared_fleet =
        [admin::scenarios(), failover::scenarios(), health::scenarios(), moves::scenarios()].concat();
    let on_their_own = [
        own_cluster(balance::names_as_people_choose_them_spread_evenly_as_workers_come_and_go),
        own_cluster(coordinators::work_survives_the_loss_of_coordinators_and_of_etcd),
        own_cluster(health::a_worker_that_cannot_work_loses_its_shards_and_an_outage_moves_none).patient(),
        own_cluster(health::a_fleet_that_cannot_work_makes_way_for_the_spare).patient(),
        own_cluster(health::a_webhook_cannot_hold_up_a_failover).patient(),
        own_cluster(poison::a_namespace_that_kills_its_owners_is_held_back).patient(),
        own_cluster(relays::they_spare_the_apiserver_and_nothing_depends_on_them).patient(),
        own_cluster(start_up::bad_flags_and_addresses_get_one_line),
        own_cluster(start_up::what_is_not_up_yet_is_waited_for_and_shows_in_readyz),
        own_cluster(stock_lease::there_are_never_two_managers),
    ];
    let alone = |scenario: Scenario| scenario.only_in(Mode::Bulkhead).exclusive();
    on_the_shared_fleet.into_iter().map(alone).chain(on_their_own).collect()
}

/// Runs `action` while the namespace needs one write after another, before, during and after it.
async fn while_busy<T>(cx: &Cx, action: impl Future<Output = Result<T>>) -> Result<T> {
    let round_trip = || canary::round_trip(cx.cluster().client(), cx.namespace());
    let keep_busy = async {
        loop {
            if let Err(error) = round_trip().await {
                return error;
            }
        }
    };
    round_trip().await?;
    let outcome = tokio::select! {
        outcome = action => outcome?,
        error = keep_busy => return Err(error),
    };
    round_trip().await?;
    Ok(outcome)
}

/// The processes whose writes the apiserver accepted in the namespace, in turn. It fails if the writes of
/// two processes, or of two incarnations, ever overlapped.
fn writers(cx: &Cx) -> Result<Vec<String>> {
    // Stock sends Events from a queue that outlives its leadership.
    let counts = |write: &Write| {
        write.namespace == cx.namespace() && write.succeeded() && !matches!(&*write.resource, "events")
    };
    let mut writes = cx.cluster().proxy()?.writes(counts);
    writes.sort_by_key(|write| write.received);
    let turns: Vec<&[Write]> =
        writes.chunk_by(|a, b| (&a.client, &a.incarnation) == (&b.client, &b.incarnation)).collect();
    for pair in turns.windows(2) {
        let late = pair[0].iter().find(|write| write.finished > pair[1][0].received);
        ensure!(late.is_none(), "{late:?} overlaps {:?}", pair[1][0]);
    }
    Ok(turns.iter().map(|turn| turn[0].client.clone()).collect())
}

/// Each shard's owner and epoch.
fn tenures(status: &Status) -> BTreeMap<&str, (Option<&str>, u64)> {
    status.shards.iter().map(|shard| (&*shard.id, (shard.owner.as_deref(), shard.epoch))).collect()
}

fn incarnation<'a>(status: &'a Status, worker: &str) -> Result<&'a str> {
    let worker = status.workers.iter().find(|listed| listed.name == worker).context("it is not listed")?;
    Ok(&worker.incarnation)
}

fn shards_on(status: &Status, worker: &str) -> usize {
    status.shards.iter().filter(|shard| shard.owner.as_deref() == Some(worker)).count()
}

fn another_worker(than: &str) -> &'static str {
    if than == "worker-0" { "worker-1" } else { "worker-0" }
}

/// Waits until the status `is` as wanted.
async fn status_where(admin: &Admin, what: &str, is: impl Fn(&Status) -> bool) -> Result<Status> {
    eventually(what, async || {
        let status = admin.status().await?;
        ensure!(is(&status), "last seen:\n{}", admin.run(&["status"]).await?);
        Ok(status)
    })
    .await
}

fn is_all_active(status: &Status) -> bool {
    status.shards.iter().all(|shard| shard.state == "active")
}

/// Keeps balancing from moving the namespace for as long as `worker` is up.
async fn pin(cx: &Cx, admin: &Admin, worker: &str) -> Result<()> {
    admin.run(&["pin", "namespace", cx.namespace(), "--to", worker]).await.map(drop)
}

/// Requires an admin command to fail with a message that holds `cause`.
async fn refused(admin: &Admin, args: &[&str], cause: &str) -> Result<()> {
    let outcome = admin.run(args).await;
    let message =
        format!("{:#}", outcome.as_ref().err().with_context(|| format!("{args:?} gave {outcome:?}"))?);
    ensure!(message.contains(cause), "{message}");
    Ok(())
}

/// A cluster with no nodes, for scenarios that only need some namespace to be written.
async fn bare_cluster(lab: &Lab) -> Result<std::sync::Arc<Cluster>> {
    lab.cluster(ClusterOptions { nodes: 0, scheduler: false, ..lab.cluster_options() }).await
}

/// Waits until `status` has a warning with this in it, and the first coordinator's `gauge` is above zero.
async fn warned(fleet: &Fleet, warning: &str, gauge: &str) -> Result<Status> {
    let has_it = |status: &Status| status.rest["warnings"].to_string().contains(warning);
    let status = status_where(&fleet.admin, &format!("it warns that {warning}"), has_it).await?;
    eventually(&format!("{gauge} shows it"), async || {
        ensure!(metric(&fleet.coordinators()[0].get("/metrics").await?, gauge)? > 0.0);
        Ok(status.clone())
    })
    .await
}

/// The value of a metric without labels.
fn metric(metrics: &str, name: &str) -> Result<f64> {
    let value = metrics.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' '));
    Ok(value.with_context(|| format!("there is no {name}"))?.parse()?)
}
