//! etcd: the table, the members and the coordinators' seats.

mod connection;
pub mod format;
mod members;
mod mirror;
mod seats;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bulkhead_serve::tls::Dialer;
use bulkhead_support::error::one_line;
use etcd_client::{Compare, CompareOp, DeleteOptions, KeyValue, Txn, TxnOp, TxnOpResponse, TxnResponse};
use tonic::transport::Uri;

use self::connection::Connection;
use self::format::{HEAD, Head, Keys};
pub use self::members::Standing;
pub use self::mirror::{Mirror, keep_mirror};
pub use self::seats::{Seat, SeatId};
use crate::members::Members;
use crate::table::Table;

/// Short enough to try a second etcd member within the default lease.
const QUICK: Duration = Duration::from_secs(2);
/// For requests that carry a whole table or fleet.
const BULK: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("cannot reach etcd: {0}")]
    Unreachable(String),
    #[error(
        "etcd holds a fleet in format {found} under {root}, and this build knows only format {}; \
         it leaves the data alone, so run a newer build",
        format::VERSION
    )]
    NewerFormat { root: String, found: String },
    #[error("cannot read {key} in etcd ({cause}); deleting the fleet's prefix loses only pins and cordons")]
    Unreadable { key: String, cause: String },
}

impl From<etcd_client::Error> for StoreError {
    fn from(error: etcd_client::Error) -> Self {
        Self::Unreachable(match &error {
            etcd_client::Error::GRpcStatus(status) => {
                std::error::Error::source(status).map_or_else(|| status.message().to_owned(), one_line)
            }
            other => one_line(other),
        })
    }
}

/// All that etcd holds, at one revision.
#[derive(Clone, Default)]
pub struct State {
    pub revision: i64,
    /// `None` until a planner has founded it.
    pub table: Option<Arc<Table>>,
    table_revision: i64,
    pub members: Members,
    /// The names of the replicas by when they took their seats. The first one plans.
    pub seats: BTreeMap<i64, String>,
    /// Tells this etcd and prefix from another fleet's.
    pub fleet_id: u64,
}

pub struct Store {
    connection: Connection,
    keys: Keys,
}

impl Store {
    /// Sends nothing yet.
    pub async fn new(endpoints: &[Uri], dialer: &Dialer, prefix: &str) -> Result<Self, StoreError> {
        Ok(Self { connection: Connection::new(endpoints, dialer).await?, keys: Keys::new(prefix) })
    }

    async fn txn(
        &self,
        limit: Duration,
        when: Vec<Compare>,
        then: Vec<TxnOp>,
    ) -> Result<TxnResponse, StoreError> {
        let txn = Txn::new().when(when).and_then(then);
        let send = |etcd: etcd_client::Client| async move {
            etcd.kv_client().max_decoding_message_size(usize::MAX).txn(txn).await
        };
        self.connection.call(limit, send).await
    }

    /// Does nothing, and finds nothing, unless etcd holds this build's format.
    async fn guarded(&self, mut when: Vec<Compare>, then: Vec<TxnOp>) -> Result<TxnResponse, StoreError> {
        when.push(self.is_known_format());
        self.txn(QUICK, when, then).await
    }

    fn is_known_format(&self) -> Compare {
        Compare::value(self.keys.format(), CompareOp::Equal, format::VERSION.to_string())
    }

    /// Stores `table` if `parent`'s is still current and `seat` is still taken. The planner is the replica
    /// with the oldest seat, so its seat proves its leadership. Returns whether it was stored.
    pub async fn commit(&self, parent: &State, table: &Table, seat: SeatId) -> Result<bool, StoreError> {
        let parts = format::changed_parts(parent.table.as_deref(), table);
        let mut writes: Vec<_> =
            parts.into_iter().map(|(part, value)| TxnOp::put(self.keys.table(&part), value, None)).collect();
        if parent.table.is_none() {
            // Members of a lost table must not carry on with what it gave them.
            let all = || Some(DeleteOptions::new().with_prefix());
            writes.extend([
                TxnOp::delete(self.keys.member(""), all()),
                TxnOp::delete(self.keys.report(""), all()),
            ]);
        }
        let is_current =
            Compare::mod_revision(self.keys.table(HEAD), CompareOp::Equal, parent.table_revision);
        let conditions = vec![is_current, self.is_seated(seat), self.is_known_format()];
        Ok(self.txn(BULK, conditions, writes).await?.succeeded())
    }

    /// The table's version by a linearizable read; zero if there is none.
    pub async fn version(&self) -> Result<u64, StoreError> {
        let [head] = found(&self.txn(QUICK, vec![], vec![TxnOp::get(self.keys.table(HEAD), None)]).await?);
        version_in(&head)
    }
}

/// What each of a transaction's first `N` reads found.
fn found<const N: usize>(response: &TxnResponse) -> [Vec<KeyValue>; N] {
    let mut replies = response.op_responses().into_iter();
    std::array::from_fn(|_| match replies.next() {
        Some(TxnOpResponse::Get(mut reply)) => reply.take_kvs(),
        _ => Vec::new(),
    })
}

fn version_in(head: &[KeyValue]) -> Result<u64, StoreError> {
    head.first().map_or(Ok(0), |head| Ok(format::decode::<Head>(head.key(), head.value())?.version))
}

/// The revision that a transaction wrote, if its conditions held.
fn written_at(response: &TxnResponse) -> Option<i64> {
    response.header().filter(|_| response.succeeded()).map(|header| header.revision())
}
