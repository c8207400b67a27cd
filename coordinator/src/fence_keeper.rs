//! Keeps the fence's role in step with the members, and tells the other replicas when it cannot.

use std::time::Duration;

use bulkhead_support::backoff::Backoff;
use bulkhead_support::health::Check;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep};
use tracing::warn;

use crate::apiserver::ApiError;
use crate::fence::{Fence, FenceError};
use crate::leader::Fenced;
use crate::member_id::MemberId;
use crate::replica::Replica;
use crate::store::format::SeatRecord;
use crate::store::{Seat, State};

/// The fence is stuck once its role has been out of date for this long.
const STUCK_AFTER: Duration = Duration::from_secs(3);
const LONGEST_PROBLEM: usize = 400;

/// Since when the role has been out of date, and why.
type Arrears = Mutex<Option<(Instant, String)>>;

/// Never returns. `check` says whether the fence is being kept.
pub async fn keep_fence(
    replica: &Replica,
    fence: &Fence,
    seat: Seat,
    fenced: watch::Sender<Fenced>,
    check: &Check,
) {
    let (role_changed, arrears) = (Notify::new(), Arrears::default());
    tokio::join!(
        fence.watch(&role_changed),
        keep_mending(replica, fence, &role_changed, fenced, &arrears, check),
        keep_telling(replica, seat, &arrears),
    );
}

async fn keep_telling(replica: &Replica, seat: Seat, arrears: &Arrears) {
    loop {
        sleep(STUCK_AFTER / 3).await;
        let overdue = arrears.lock().clone().filter(|(since, _)| since.elapsed() >= STUCK_AFTER);
        let fence_problem = overdue.map(|(_, why)| why.chars().take(LONGEST_PROBLEM).collect());
        let stored = replica.state().and_then(|state| state.seats.get(&seat.taken_at).cloned());
        if let Some(stored) = stored.filter(|stored| stored.fence_problem != fence_problem) {
            // A failure leaves the difference, so it is tried again.
            let _ = replica.store.rewrite_seat(seat, &SeatRecord { fence_problem, ..stored }).await;
        }
    }
}

async fn keep_mending(
    replica: &Replica,
    fence: &Fence,
    role_changed: &Notify,
    fenced: watch::Sender<Fenced>,
    arrears: &Arrears,
    check: &Check,
) {
    let mut lease_status = replica.lease_status.clone();
    let mut backoff = Backoff::new(Duration::from_millis(20), Duration::from_millis(500));
    loop {
        // The first mending marks the role, and a table founded after that would wait for nothing.
        replica.state_where(|state| state.table.is_some()).await;
        if !lease_status.borrow().may_keep_fence() {
            check.fail("the Lease has not been read yet, or another Bulkhead fleet holds it");
        }
        let _ = lease_status.wait_for(|lease_status| lease_status.may_keep_fence()).await;
        let confirmed = fenced.borrow().clone();
        arrears
            .lock()
            .get_or_insert_with(|| (Instant::now(), "the apiserver is slow to store it".to_owned()));
        match fence.mend(&replica.store, &confirmed).await {
            Ok(mended) => {
                check.pass();
                *arrears.lock() = None;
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
                arrears.lock().iter_mut().for_each(|(_, why)| *why = error.to_string());
                backoff.wait().await;
            }
        }
    }
}
