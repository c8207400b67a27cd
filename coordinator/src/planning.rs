//! Carries out the planner's decisions, for as long as this replica has the oldest seat.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use bulkhead_support::backoff::Backoff;
use bulkhead_support::health::Check;
use kube::Client;
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until, timeout};
use tracing::{debug, error, info, warn};

use crate::fence::{Fence, FenceError};
use crate::fence_keeper::keep_fence;
use crate::leader::{Fenced, Knowledge, Leader, Namespaces};
use crate::metrics::Metrics;
use crate::namespaces;
use crate::replica::Replica;
use crate::store::{Seat, State};
use crate::table::{Regime, Suspect, Table};

/// What the planner hears from the tasks beside it, and what it asks of them.
struct Beside {
    fenced: watch::Receiver<Fenced>,
    namespaces: watch::Receiver<Option<Arc<Namespaces>>>,
    wants_namespaces: watch::Sender<bool>,
}

/// `check` says whether the fence is being kept, if that is this replica's job.
pub async fn plan_when_elected(
    replica: &Replica,
    client: &Client,
    fence: &Fence,
    metrics: &Metrics,
    check: Check,
) {
    let mut seats = replica.seat.clone();
    loop {
        let seat = *seats.borrow_and_update();
        let as_planner = async {
            let Some(seat) = seat else { return std::future::pending().await };
            let is_first = |state: &State| state.seats.keys().next() == Some(&seat.taken_at);
            if !is_first(&*replica.state_where(|state| state.seats.contains_key(&seat.taken_at)).await) {
                check.pass();
                replica.state_where(is_first).await;
            }
            info!("this replica is the planner");
            let (mended, fenced) = watch::channel(Fenced::default());
            let ((listed, namespaces), (wants_namespaces, is_wanted)) =
                (watch::channel(None), watch::channel(false));
            tokio::join!(
                keep_fence(replica, fence, seat, mended, &check),
                namespaces::keep_listing(client, is_wanted, listed),
                keep_planning(
                    replica,
                    fence,
                    metrics,
                    seat,
                    Beside { fenced, namespaces, wants_namespaces },
                    &check
                ),
            )
        };
        tokio::select! {
            _ = as_planner => {}
            Ok(()) = seats.changed() => {}
        }
    }
}

async fn keep_planning(
    replica: &Replica,
    fence: &Fence,
    metrics: &Metrics,
    seat: Seat,
    Beside { mut fenced, mut namespaces, wants_namespaces }: Beside,
    check: &Check,
) {
    let (mut mirror, mut lease_status) = (replica.mirror.clone(), replica.lease_status.clone());
    let mut leader = Leader::new(replica.shard_lease);
    let mut backoff = Backoff::new(Duration::from_millis(20), Duration::from_millis(500));
    loop {
        mirror.mark_unchanged();
        let state = replica.state_where(|_| true).await;
        let now = Instant::now();
        let may_grant = lease_status.borrow_and_update().may_grant(now);
        let (fenced_now, listed) =
            (fenced.borrow_and_update().clone(), namespaces.borrow_and_update().clone());
        let step = async {
            let Some(parent) = &state.table else {
                let table = Table::found(fence.predecessor().await.inspect_err(|error| check.fail(error))?);
                leader = Leader::new(replica.shard_lease);
                commit(replica, metrics, &state, &table, seat).await?;
                return Ok::<_, FenceError>(Some(now));
            };
            let knowledge = Knowledge { fenced: &fenced_now, may_grant, namespaces: listed.as_deref() };
            let decision = leader.decide(parent, &state.members, knowledge, now);
            wants_namespaces.send_replace(decision.wants_namespaces);
            if let Some(table) = &decision.table {
                commit(replica, metrics, &state, table, seat).await?;
                return Ok(Some(now));
            }
            let forget = decision.forget.iter().filter_map(|id| Some(&state.members.get(*id)?.incarnation));
            replica.store.forget(&forget.collect::<Vec<_>>()).await?;
            Ok(decision.wake_at)
        };
        match step.await {
            Ok(wake_at) => {
                backoff.reset();
                tokio::select! {
                    Ok(()) = mirror.changed() => {}
                    Ok(()) = fenced.changed() => {}
                    Ok(()) = namespaces.changed() => {}
                    Ok(()) = lease_status.changed() => {}
                    () = sleep_until(wake_at.unwrap_or(now)), if wake_at.is_some() => {}
                }
            }
            Err(error) => {
                if backoff.failures() == 0 {
                    warn!("cannot plan: {error}; retrying");
                }
                backoff.wait().await;
            }
        }
    }
}

/// Returns once the mirror shows this table, or the one that got in first.
async fn commit(
    replica: &Replica,
    metrics: &Metrics,
    state: &State,
    table: &Table,
    seat: Seat,
) -> Result<(), FenceError> {
    if replica.store.commit(state, table, seat.id).await? {
        announce(metrics, state, table);
    }
    let version = |state: &State| state.table.as_ref().map(|table| table.version);
    let _ =
        timeout(Duration::from_secs(1), replica.state_where(|next| version(next) != version(state))).await;
    Ok(())
}

fn announce(metrics: &Metrics, state: &State, table: &Table) {
    let Some(parent) = &state.table else {
        return match table.embargo {
            None => info!("started a new table"),
            Some(wait) => {
                warn!("etcd has no table, but a fleet has run here; waiting {wait:?} for its workers to stop")
            }
        };
    };
    let mut granted = 0;
    for row in &table.rows {
        if row.tenure.epoch.0 > parent.version {
            debug!(shard = %row.shard, to = state.members.name(row.owner), epoch = %row.tenure.epoch, "granted");
            granted += 1;
        }
    }
    if granted > 0 {
        metrics.grants.inc_by(granted);
        info!(shards = granted, version = table.version, "granted");
    }
    for worker in table.trouble.sidelined.difference(&parent.trouble.sidelined) {
        warn!(worker, "taking the shards of a worker that cannot work");
    }
    for (shard, Suspect { namespace, deaths, regime }) in &table.trouble.suspects {
        if let Regime::HeldBack(seconds) = regime
            && !parent.trouble.suspects.get(shard).is_some_and(|before| before.regime == *regime)
        {
            error!(%shard, namespace, deaths, seconds, "holding back a shard whose workers keep dying");
        }
    }
    let owners = |table: &Table| table.rows.iter().filter_map(|row| row.owner).collect::<BTreeSet<_>>();
    for lost in owners(parent).difference(&owners(table)).filter(|id| !state.members.is_live(**id)) {
        metrics.lost_owners.inc();
        warn!(worker = state.members.name(Some(*lost)), "took the shards of a worker that has stopped");
    }
}
