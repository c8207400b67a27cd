//! Carries out the planner's decisions, for as long as this replica has the oldest seat.

use std::collections::BTreeSet;
use std::time::Duration;

use bulkhead_support::backoff::Backoff;
use bulkhead_support::health::Check;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep_until, timeout};
use tracing::{debug, info, warn};

use crate::apiserver::ApiError;
use crate::fence::{Fence, FenceError};
use crate::leader::{Fenced, Leader};
use crate::member_id::MemberId;
use crate::metrics::Metrics;
use crate::replica::Replica;
use crate::store::{Seat, State};
use crate::table::Table;

const fn retries() -> Backoff {
    Backoff::new(Duration::from_millis(20), Duration::from_millis(500))
}

/// `check` says whether the fence is being kept, if that is this replica's job.
pub async fn plan_when_elected(replica: &Replica, fence: &Fence, metrics: &Metrics, check: Check) {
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
            let (fenced, news) = watch::channel(Fenced::default());
            let role_changed = Notify::new();
            tokio::join!(
                fence.watch(&role_changed),
                keep_fence(replica, fence, &role_changed, fenced, &check),
                keep_planning(replica, fence, metrics, seat, news, &check),
            )
        };
        tokio::select! {
            _ = as_planner => {}
            Ok(()) = seats.changed() => {}
        }
    }
}

async fn keep_fence(
    replica: &Replica,
    fence: &Fence,
    role_changed: &Notify,
    fenced: watch::Sender<Fenced>,
    check: &Check,
) {
    let mut lease_status = replica.lease_status.clone();
    let mut backoff = retries();
    loop {
        // The first mending marks the role, and a table founded after that would wait for nothing.
        replica.state_where(|state| state.table.is_some()).await;
        if !lease_status.borrow().may_keep_fence() {
            check.fail("the Lease has not been read yet, or another Bulkhead fleet holds it");
        }
        let _ = lease_status.wait_for(|lease_status| lease_status.may_keep_fence()).await;
        let confirmed = fenced.borrow().clone();
        match fence.mend(&replica.store, &confirmed).await {
            Ok(mended) => {
                check.pass();
                backoff.reset();
                fenced.send_replace(mended.clone());
                // The mirror may lag behind the list that the role was mended from.
                let is_outdated = |state: &State| {
                    let is_lost = |id: &MemberId| id.0 <= state.revision && !state.members.is_live(*id);
                    state.members.0.keys().next_back() > Some(&mended.up_to)
                        || mended.admitted.iter().any(is_lost)
                };
                tokio::select! {
                    () = role_changed.notified() => {}
                    _ = replica.state_where(is_outdated) => {}
                }
            }
            Err(FenceError::Api(ApiError::Conflict)) => backoff.wait().await,
            Err(error) => {
                if backoff.failures() == 0 {
                    warn!("cannot keep the fence: {error}; retrying");
                }
                check.fail(&error);
                backoff.wait().await;
            }
        }
    }
}

async fn keep_planning(
    replica: &Replica,
    fence: &Fence,
    metrics: &Metrics,
    seat: Seat,
    mut fenced: watch::Receiver<Fenced>,
    check: &Check,
) {
    let (mut mirror, mut lease_status) = (replica.mirror.clone(), replica.lease_status.clone());
    let mut leader = Leader::new(replica.shard_lease);
    let mut backoff = retries();
    loop {
        mirror.mark_unchanged();
        let state = replica.state_where(|_| true).await;
        let now = Instant::now();
        let may_grant = lease_status.borrow_and_update().may_grant(now);
        let fenced_now = fenced.borrow_and_update().clone();
        let step = async {
            let Some(parent) = &state.table else {
                let table = Table::found(fence.predecessor().await.inspect_err(|error| check.fail(error))?);
                leader = Leader::new(replica.shard_lease);
                commit(replica, metrics, &state, &table, seat).await?;
                return Ok::<_, FenceError>(Some(now));
            };
            let decision = leader.decide(parent, &state.members, &fenced_now, may_grant, now);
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
    let owners = |table: &Table| table.rows.iter().filter_map(|row| row.owner).collect::<BTreeSet<_>>();
    for lost in owners(parent).difference(&owners(table)).filter(|id| !state.members.is_live(**id)) {
        metrics.lost_owners.inc();
        warn!(worker = state.members.name(Some(*lost)), "took the shards of a worker that has stopped");
    }
}
