//! Members' records and reports.

use std::collections::BTreeSet;
use std::time::Duration;

use bulkhead_model::ids::IncarnationId;
use bulkhead_protocol::{Farewell, Profile, Report};
use etcd_client::{Compare, CompareOp, GetOptions, PutOptions, TxnOp};
use serde::Deserialize;

use super::connection::BULK;
use super::error::StoreError;
use super::format::{HEAD, MemberRecord, decode, encode};
use super::{SeatId, Store, found, version_in, written_at};
use crate::member_id::MemberId;

/// etcd takes 128 operations in a transaction.
const FORGET_AT_ONCE: usize = 100;

/// What a linearizable read found of an incarnation.
pub struct Standing {
    pub record: MemberRecord,
    pub revision: i64,
    /// The stored report's sequence, or `None` if it has gone with the lease.
    pub report_sequence: Option<u64>,
    pub table_version: u64,
    /// Whether the seat that was asked about is still taken.
    pub seated: bool,
}

/// A member as the fence needs to know it.
pub struct Listed {
    pub id: MemberId,
    pub incarnation: IncarnationId,
    pub record: MemberRecord,
    pub is_live: bool,
}

#[derive(Deserialize)]
struct Sequenced {
    sequence: u64,
}

impl Store {
    /// Returns the record's revision and the lease that etcd granted, or `None` while there is no table.
    pub async fn register(
        &self,
        incarnation: &IncarnationId,
        profile: Profile,
        lease: Duration,
    ) -> Result<Option<(i64, Duration)>, StoreError> {
        let (lease_id, lease) = self.connection.grant_lease(lease).await?;
        let record = MemberRecord { profile, lease_id, lease_seconds: lease.as_secs(), farewell: None };
        let leased = Some(PutOptions::new().with_lease(lease_id));
        let has_table = Compare::create_revision(self.keys.table(HEAD), CompareOp::Greater, 0);
        let writes = vec![
            TxnOp::put(self.keys.member(incarnation.as_str()), encode(&record), None),
            TxnOp::put(self.keys.report(incarnation.as_str()), encode(&Report::default()), leased),
        ];
        let response = self.guarded(vec![has_table], writes).await?;
        Ok(written_at(&response).map(|revision| (revision, lease)))
    }

    pub async fn standing(
        &self,
        incarnation: &IncarnationId,
        seat: Option<SeatId>,
    ) -> Result<Option<Standing>, StoreError> {
        let id = incarnation.as_str();
        let keys = [self.keys.member(id), self.keys.report(id), self.keys.table(HEAD)];
        let reads =
            keys.into_iter().chain(seat.map(|seat| self.seat_key(seat))).map(|key| TxnOp::get(key, None));
        let [member, report, head, seat] = found(&self.guarded(vec![], reads.collect()).await?);
        let Some(member) = member.first() else { return Ok(None) };
        let report =
            report.first().map(|report| decode::<Sequenced>(report.key(), report.value())).transpose()?;
        Ok(Some(Standing {
            record: decode(member.key(), member.value())?,
            revision: member.mod_revision(),
            report_sequence: report.map(|report| report.sequence),
            table_version: version_in(&head)?,
            seated: !seat.is_empty(),
        }))
    }

    pub async fn renew(&self, standing: &Standing) -> Result<bool, StoreError> {
        self.connection.renew_lease(standing.record.lease_id).await
    }

    /// Does nothing if the lease is gone or a later report is stored.
    pub async fn put_report(&self, incarnation: &IncarnationId, report: &Report) -> Result<(), StoreError> {
        let key = self.keys.report(incarnation.as_str());
        loop {
            let [stored] = found(&self.guarded(vec![], vec![TxnOp::get(key.clone(), None)]).await?);
            let Some(stored) = stored.first() else { return Ok(()) };
            if decode::<Sequenced>(stored.key(), stored.value())?.sequence >= report.sequence {
                return Ok(());
            }
            let unchanged = Compare::mod_revision(key.clone(), CompareOp::Equal, stored.mod_revision());
            let put = TxnOp::put(key.clone(), encode(report), Some(PutOptions::new().with_ignore_lease()));
            if self.guarded(vec![unchanged], vec![put]).await?.succeeded() {
                return Ok(());
            }
        }
    }

    /// Rewrites a live member's record as it is. Returns the new revision, unless somebody else was first.
    pub async fn touch(
        &self,
        incarnation: &IncarnationId,
        standing: &Standing,
    ) -> Result<Option<i64>, StoreError> {
        let key = self.keys.member(incarnation.as_str());
        let unchanged = Compare::mod_revision(key.clone(), CompareOp::Equal, standing.revision);
        Ok(written_at(
            &self.guarded(vec![unchanged], vec![TxnOp::put(key, encode(&standing.record), None)]).await?,
        ))
    }

    /// Records that a member has stopped; with `revision`, only if its record is still at that one.
    pub async fn end(
        &self,
        incarnation: &IncarnationId,
        revision: Option<i64>,
        farewell: Farewell,
    ) -> Result<(), StoreError> {
        let applies = |standing: &Standing| {
            standing.record.farewell.is_none()
                && revision.is_none_or(|revision| revision == standing.revision)
        };
        while let Some(standing) = self.standing(incarnation, None).await?.filter(applies) {
            let key = self.keys.member(incarnation.as_str());
            let record = MemberRecord { farewell: Some(farewell), ..standing.record };
            let unchanged = Compare::mod_revision(key.clone(), CompareOp::Equal, standing.revision);
            let writes = vec![
                TxnOp::put(key, encode(&record), None),
                TxnOp::delete(self.keys.report(incarnation.as_str()), None),
            ];
            if self.guarded(vec![unchanged], writes).await?.succeeded() {
                break;
            }
        }
        Ok(())
    }

    /// Deletes the records of members that are stopped and fenced.
    pub async fn forget(&self, incarnations: &[&IncarnationId]) -> Result<(), StoreError> {
        for some in incarnations.chunks(FORGET_AT_ONCE) {
            let deletes = some.iter().map(|id| TxnOp::delete(self.keys.member(id.as_str()), None));
            self.guarded(vec![], deletes.collect()).await?;
        }
        Ok(())
    }

    /// Every member by a linearizable read, and the id above which the next will be.
    pub async fn list_members(&self) -> Result<(Vec<Listed>, MemberId), StoreError> {
        let (members, reports) = (self.keys.member(""), self.keys.report(""));
        let reads = vec![
            TxnOp::get(members.clone(), Some(GetOptions::new().with_prefix())),
            TxnOp::get(reports.clone(), Some(GetOptions::new().with_prefix().with_keys_only())),
        ];
        let response = self.txn(BULK, vec![], reads).await?;
        let [records, leased] = found(&response);
        let leased: BTreeSet<&[u8]> = leased.iter().map(|report| &report.key()[reports.len()..]).collect();
        let listed = records.iter().map(|stored| {
            let incarnation = &stored.key()[members.len()..];
            let record: MemberRecord = decode(stored.key(), stored.value())?;
            Ok(Listed {
                id: MemberId(stored.create_revision()),
                incarnation: String::from_utf8_lossy(incarnation).into_owned().into(),
                is_live: record.farewell.is_none() && leased.contains(incarnation),
                record,
            })
        });
        Ok((listed.collect::<Result<_, StoreError>>()?, MemberId(written_at(&response).unwrap_or(0))))
    }
}
