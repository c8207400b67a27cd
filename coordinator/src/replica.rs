//! What a coordinator's tasks share.

use std::sync::Arc;
use std::time::Duration;

use bulkhead_model::fleet::FleetName;
use bulkhead_support::backoff::Backoff;
use tokio::sync::watch;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tracing::{debug, warn};

use crate::lease_status::LeaseStatus;
use crate::store::{Mirror, Seat, SeatId, State, Store};

pub struct Replica {
    pub fleet: FleetName,
    pub store: Store,
    pub mirror: Mirror,
    pub seat: watch::Receiver<Option<Seat>>,
    pub lease_status: watch::Receiver<LeaseStatus>,
    /// How many have a seat.
    pub replicas: watch::Receiver<u32>,
    pub shard_lease: Duration,
    /// From then on, no heartbeat is acknowledged.
    pub stopping: CancellationToken,
    /// This is the last replica, and it asks the workers to stop so that it can give stock's Lease back.
    pub standing_down: CancellationToken,
}

impl Replica {
    /// `None` while etcd is out of reach.
    pub fn state(&self) -> Option<Arc<State>> {
        self.mirror.borrow().clone()
    }

    pub fn seat_id(&self) -> Option<SeatId> {
        self.seat.borrow().map(|seat| seat.id)
    }

    pub fn is_planner(&self) -> bool {
        let first_seat = self.state().and_then(|state| state.seats.keys().next().copied());
        self.seat.borrow().is_some_and(|seat| Some(seat.taken_at) == first_seat)
    }

    /// Waits for a state that satisfies `condition`.
    pub async fn state_where(&self, mut condition: impl FnMut(&State) -> bool) -> Arc<State> {
        let mut mirror = self.mirror.clone();
        let found = mirror.wait_for(|state| state.as_deref().is_some_and(&mut condition)).await;
        match found.ok().and_then(|state| state.clone()) {
            Some(state) => state,
            // The mirror ends only when the process does.
            None => std::future::pending().await,
        }
    }

    /// Never returns.
    pub async fn count_replicas(&self, replicas: watch::Sender<u32>) {
        loop {
            let known = *replicas.borrow() as usize;
            let state = self.state_where(|state| state.seats.len() != known).await;
            replicas.send_replace(state.seats.len().try_into().unwrap_or(u32::MAX));
        }
    }

    /// Takes a seat, keeps it, and takes another if it is lost.
    pub async fn keep_seated(&self, name: &str, seat: &watch::Sender<Option<Seat>>) {
        let mut backoff = Backoff::new(Duration::from_millis(50), Duration::from_millis(500));
        loop {
            // Nothing is written before etcd's contents have been read and understood.
            self.state_where(|_| true).await;
            let Ok(Some(taken)) = self.store.take_seat(name, self.shard_lease).await else {
                backoff.wait().await;
                continue;
            };
            backoff.reset();
            seat.send_replace(Some(taken));
            let renewing = async {
                loop {
                    match self.store.keep_seat(taken).await {
                        Ok(true) => sleep(self.shard_lease / 5).await,
                        Ok(false) => break,
                        Err(error) => {
                            debug!(%error, "cannot renew this replica's seat");
                            sleep(Duration::from_millis(100)).await;
                        }
                    }
                }
            };
            let vanishing = async {
                self.state_where(|state| state.seats.contains_key(&taken.taken_at)).await;
                self.state_where(|state| !state.seats.contains_key(&taken.taken_at)).await;
            };
            tokio::select! {
                () = renewing => {}
                () = vanishing => {}
            }
            warn!("this replica's seat in etcd is gone; taking another");
            seat.send_replace(None);
        }
    }
}
