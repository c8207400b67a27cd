//! Reading and replacing the table.

use etcd_client::{Compare, CompareOp, DeleteOptions, TxnOp};

use super::connection::{BULK, QUICK};
use super::error::StoreError;
use super::format::{self, HEAD};
use super::seats::SeatId;
use super::{State, Store, found, version_in};
use crate::table::Table;

impl Store {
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
