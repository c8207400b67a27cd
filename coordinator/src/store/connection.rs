//! Talks to one etcd member at a time, and moves on when it fails. Balancing over all of them would send
//! a share of the heartbeats to a member that hangs.

use std::time::Duration;

use etcd_client::{Client, ConnectOptions};
use tokio::sync::watch;
use tokio::time::timeout;

use super::{QUICK, StoreError};

pub struct Connection {
    clients: Vec<Client>,
    turn: watch::Sender<usize>,
}

impl Connection {
    pub async fn new(endpoints: &[String]) -> Result<Self, StoreError> {
        // etcd hangs up on clients that ping more often than every 5 s, or while idle.
        let options = ConnectOptions::new()
            .with_connect_timeout(QUICK)
            .with_keep_alive(Duration::from_secs(10), Duration::from_secs(5))
            .with_keep_alive_while_idle(false)
            .with_require_leader(true);
        let mut clients = Vec::new();
        for endpoint in endpoints {
            clients.push(Client::connect([endpoint], Some(options.clone())).await?);
        }
        Ok(Self { clients, turn: watch::Sender::new(0) })
    }

    /// Changes whenever the member in use has failed.
    pub fn turns(&self) -> watch::Receiver<usize> {
        self.turn.subscribe()
    }

    pub async fn call<T, F>(
        &self,
        limit: Duration,
        request: impl FnOnce(Client) -> F,
    ) -> Result<T, StoreError>
    where
        F: Future<Output = Result<T, etcd_client::Error>>,
    {
        let turn = *self.turn.borrow();
        let outcome = match timeout(limit, request(self.clients[turn % self.clients.len()].clone())).await {
            Ok(outcome) => outcome.map_err(StoreError::from),
            Err(_) => Err(StoreError::Unreachable(format!("no answer in {limit:?}"))),
        };
        if outcome.is_err() {
            // Calls that fail together move on only once.
            self.turn.send_if_modified(|current| {
                let is_first = *current == turn;
                *current += usize::from(is_first);
                is_first
            });
        }
        outcome
    }

    /// Returns the lease's id and its time to live, which etcd may have raised.
    pub async fn grant_lease(&self, wanted: Duration) -> Result<(i64, Duration), StoreError> {
        let grant =
            |mut etcd: Client| async move { etcd.lease_grant(wanted.as_secs().cast_signed(), None).await };
        let lease = self.call(QUICK, grant).await?;
        Ok((lease.id(), Duration::from_secs(lease.ttl().unsigned_abs())))
    }

    /// Returns whether the lease still exists.
    pub async fn renew_lease(&self, id: i64) -> Result<bool, StoreError> {
        // Opening a keep-alive stream sends one renewal and waits for its answer.
        let renew = |mut etcd: Client| async move {
            match etcd.lease_keep_alive(id).await {
                Ok(_) => Ok(true),
                Err(etcd_client::Error::LeaseKeepAliveError(_)) => Ok(false),
                Err(error) => Err(error),
            }
        };
        self.call(QUICK, renew).await
    }
}
