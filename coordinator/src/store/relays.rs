//! The directory of relays: a key with a lease for each.

use std::time::Duration;

use etcd_client::{PutOptions, TxnOp};

use super::error::StoreError;
use super::format::{RelayRecord, encode};
use super::{Store, found};

impl Store {
    /// Writes only if the record has changed or lapsed.
    pub async fn keep_relay(
        &self,
        address: &str,
        record: &RelayRecord,
        lease: Duration,
    ) -> Result<(), StoreError> {
        let (key, value) = (self.keys.relay(address), encode(record));
        let [stored] = found(&self.guarded(vec![], vec![TxnOp::get(key.as_str(), None)]).await?);
        let lease_id = match stored.first() {
            Some(stored) if self.connection.renew_lease(stored.lease()).await? => {
                match stored.value() == value {
                    true => return Ok(()),
                    false => stored.lease(),
                }
            }
            _ => self.connection.grant_lease(lease).await?.0,
        };
        let put = TxnOp::put(key, value, Some(PutOptions::new().with_lease(lease_id)));
        self.guarded(vec![], vec![put]).await.map(drop)
    }
}
