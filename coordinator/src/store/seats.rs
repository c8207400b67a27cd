//! Each replica holds a seat: a key with a lease. The oldest seat plans.

use std::time::Duration;

use etcd_client::{Compare, CompareOp, GetOptions, PutOptions, TxnOp};

use super::connection::QUICK;
use super::error::StoreError;
use super::format::{SeatRecord, VERSION, encode};
use super::{Store, found, written_at};

/// Random, so that a seat from before etcd was wiped is never taken for a new one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SeatId(u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Seat {
    pub id: SeatId,
    pub taken_at: i64,
    lease_id: i64,
}

impl Store {
    pub(super) fn seat_key(&self, SeatId(id): SeatId) -> String {
        self.keys.seat(&format!("{id:016x}"))
    }

    pub(super) fn is_seated(&self, seat: SeatId) -> Compare {
        Compare::create_revision(self.seat_key(seat), CompareOp::Greater, 0)
    }

    /// `None` if etcd holds another format.
    pub async fn take_seat(&self, name: &str, lease: Duration) -> Result<Option<Seat>, StoreError> {
        let unformatted = Compare::create_revision(self.keys.format(), CompareOp::Equal, 0);
        self.txn(QUICK, vec![unformatted], vec![TxnOp::put(self.keys.format(), VERSION.to_string(), None)])
            .await?;

        let id = SeatId(rand::random());
        let (lease_id, _) = self.connection.grant_lease(lease).await?;
        let record = encode(&SeatRecord { name: name.to_owned(), fence_problem: None });
        let put = TxnOp::put(self.seat_key(id), record, Some(PutOptions::new().with_lease(lease_id)));
        let response = self.txn(QUICK, vec![self.is_known_format()], vec![put]).await?;
        Ok(written_at(&response).map(|taken_at| Seat { id, taken_at, lease_id }))
    }

    /// Returns whether the seat is still this replica's.
    pub async fn keep_seat(&self, seat: Seat) -> Result<bool, StoreError> {
        Ok(self.connection.renew_lease(seat.lease_id).await?
            && self
                .txn(QUICK, vec![self.is_seated(seat.id), self.is_known_format()], vec![])
                .await?
                .succeeded())
    }

    /// Does nothing if the seat is gone.
    pub async fn rewrite_seat(&self, seat: Seat, record: &SeatRecord) -> Result<(), StoreError> {
        let put =
            TxnOp::put(self.seat_key(seat.id), encode(record), Some(PutOptions::new().with_ignore_lease()));
        self.guarded(vec![self.is_seated(seat.id)], vec![put]).await.map(drop)
    }

    pub async fn leave_seat(&self, seat: Seat) -> Result<(), StoreError> {
        self.txn(QUICK, vec![], vec![TxnOp::delete(self.seat_key(seat.id), None)]).await.map(drop)
    }

    pub async fn is_any_seat_taken(&self) -> Result<bool, StoreError> {
        let read = TxnOp::get(self.keys.seat(""), Some(GetOptions::new().with_prefix()));
        let [seats] = found(&self.txn(QUICK, vec![], vec![read]).await?);
        Ok(!seats.is_empty())
    }
}
