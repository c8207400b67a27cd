//! etcd: the table, the members, the relays and the coordinators' seats.

mod connection;
mod error;
pub mod format;
mod members;
mod mirror;
mod relays;
#[cfg(test)]
mod released_tests;
mod seats;
mod table;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bulkhead_serve::tls::Dialer;
use etcd_client::{Compare, CompareOp, KeyValue, Txn, TxnOp, TxnOpResponse, TxnResponse};
use tonic::transport::Uri;

use self::connection::{Connection, QUICK};
pub use self::error::StoreError;
use self::format::{Head, Keys, RelayRecord, SeatRecord};
pub use self::members::Standing;
pub use self::mirror::{Mirror, keep_mirror};
pub use self::seats::{Seat, SeatId};
use crate::members::Members;
use crate::table::Table;

/// All that etcd holds, at one revision.
#[derive(Clone, Default)]
pub struct State {
    pub revision: i64,
    /// `None` until a planner has founded it.
    pub table: Option<Arc<Table>>,
    table_revision: i64,
    pub members: Members,
    /// The replicas by when they took their seats. The first one plans.
    pub seats: BTreeMap<i64, SeatRecord>,
    /// By address.
    pub relays: BTreeMap<String, RelayRecord>,
    /// Tells this etcd and prefix from another fleet's.
    pub fleet_id: u64,
}

impl State {
    pub fn fence_problem(&self) -> Option<&str> {
        self.seats.values().next()?.fence_problem.as_deref()
    }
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
