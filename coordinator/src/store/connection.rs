//! Talks to one etcd member at a time, and moves on when it fails. Balancing over all of them would send
//! a share of the heartbeats to a member that hangs.

use std::time::Duration;

use bulkhead_serve::tls::Dialer;
use etcd_client::{Channel, Client, ConnectOptions};
use tokio::sync::watch;
use tokio::time::timeout;
use tonic::transport::{Endpoint, Uri};

use super::error::StoreError;

/// Short enough to try a second etcd member within the default lease.
pub(super) const QUICK: Duration = Duration::from_secs(2);
/// For requests that carry a whole table or fleet.
pub(super) const BULK: Duration = Duration::from_secs(10);

pub struct Connection {
    clients: Vec<Client>,
    turn: watch::Sender<usize>,
}

impl Connection {
    pub async fn new(endpoints: &[Uri], dialer: &Dialer) -> Result<Self, StoreError> {
        // etcd hangs up on clients that ping more often than every 5 s, or while idle.
        let tune = |endpoint: Endpoint| {
            endpoint
                .connect_timeout(QUICK)
                .http2_keep_alive_interval(Duration::from_secs(10))
                .keep_alive_timeout(Duration::from_secs(5))
                .keep_alive_while_idle(false)
        };
        let mut clients = Vec::new();
        for endpoint in endpoints {
            let options = ConnectOptions::new().with_require_leader(true);
            clients.push(
                Client::from_channel(Channel::Tonic(dialer.channel(endpoint, tune)), Some(options)).await?,
            );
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
