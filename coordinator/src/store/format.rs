//! How things are stored in etcd. docs/sharding.md describes this format. A change needs a new version, unless it only
//! adds what earlier builds can ignore or drop.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use bulkhead_model::ids::{Epoch, IncarnationId};
use bulkhead_model::shard::Shard;
use bulkhead_protocol::{Farewell, Load, Profile, Tenure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::error::StoreError;
use crate::member_id::MemberId;
use crate::table::{Policy, Row, Table, Trouble};

pub const VERSION: u32 = 1;
/// Rows are spread over pages so that a small change is a small write, yet any change is one transaction.
const PAGE_BITS: u32 = 6;

/// The keys under one fleet's prefix.
#[derive(Clone, Debug)]
pub struct Keys {
    pub root: String,
    data: String,
}

pub enum Key<'a> {
    Format,
    /// Under the prefix of a later version.
    Newer(u32),
    /// Its name within the table.
    Table(&'a str),
    Member(IncarnationId),
    Report(IncarnationId),
    Seat,
    Relay(&'a str),
    Other,
}

impl Keys {
    pub fn new(prefix: &str) -> Self {
        let root = format!("{}/", prefix.trim_end_matches('/'));
        Self { data: format!("{root}v{VERSION}/"), root }
    }

    pub fn format(&self) -> String {
        format!("{}format", self.root)
    }

    pub fn table(&self, part: &str) -> String {
        format!("{}table/{part}", self.data)
    }

    /// These three give their common prefix for an empty id.
    pub fn member(&self, id: &str) -> String {
        format!("{}members/{id}", self.data)
    }

    pub fn report(&self, id: &str) -> String {
        format!("{}reports/{id}", self.data)
    }

    pub fn seat(&self, id: &str) -> String {
        format!("{}coordinators/{id}", self.data)
    }

    pub fn relay(&self, address: &str) -> String {
        format!("{}relays/{address}", self.data)
    }

    pub fn classify<'a>(&self, key: &'a str) -> Key<'a> {
        match key.strip_prefix(&self.data).and_then(|rest| rest.split_once('/')) {
            Some(("table", part)) => Key::Table(part),
            Some(("members", id)) => Key::Member(id.to_owned().into()),
            Some(("reports", id)) => Key::Report(id.to_owned().into()),
            Some(("coordinators", _)) => Key::Seat,
            Some(("relays", address)) => Key::Relay(address),
            _ if key == self.format() => Key::Format,
            _ => {
                let folder =
                    key.strip_prefix(&self.root).and_then(|rest| rest.strip_prefix('v')?.split_once('/'));
                let version = folder.and_then(|(digits, _)| digits.parse().ok());
                version.filter(|version| *version > VERSION).map_or(Key::Other, Key::Newer)
            }
        }
    }
}

pub fn encode(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("stored types have string keys and no fallible parts")
}

pub fn decode<T: DeserializeOwned>(key: &[u8], value: &[u8]) -> Result<T, StoreError> {
    serde_json::from_slice(value).map_err(|error| StoreError::Unreadable {
        key: String::from_utf8_lossy(key).into(),
        cause: error.to_string(),
    })
}

/// Has no lease, so that it outlives the worker until the planner has dealt with its shards.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MemberRecord {
    pub profile: Profile,
    pub lease_id: i64,
    pub lease_seconds: u64,
    pub farewell: Option<Farewell>,
}

impl MemberRecord {
    pub fn lease(&self) -> Duration {
        Duration::from_secs(self.lease_seconds)
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct SeatRecord {
    pub name: String,
    /// Why this replica, as the planner, cannot bring the fence's role up to date.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fence_problem: Option<String>,
}

/// It goes with its lease. Builds that know no relays ignore it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct RelayRecord {
    pub name: String,
    pub workers: u32,
    pub collections: u32,
    pub problem: Option<String>,
    pub is_stopped: bool,
}

pub const HEAD: &str = "head";
const POLICY: &str = "policy";
const TROUBLE: &str = "trouble";

/// Written with every change of the table, so its revision stands for the whole.
#[derive(Serialize, Deserialize)]
pub struct Head {
    pub version: u64,
    refounded: bool,
    embargo_seconds: Option<u64>,
    dropped_duties: BTreeSet<String>,
}

#[derive(Serialize, Deserialize)]
struct PolicyRecord {
    pins: BTreeMap<String, String>,
    cordons: BTreeSet<String>,
}

type Holder = Option<MemberId>;

/// An array, since field names would double the table's size.
#[derive(Serialize, Deserialize)]
struct RowRecord(Shard, Holder, Epoch, u32, bool, Holder, Holder, Load, bool);

impl From<&Row> for RowRecord {
    fn from(row: &Row) -> Self {
        let Row { shard, owner, tenure, releasing, home, standby, load, by_hand } = row.clone();
        let late_ms = tenure.late_writes.as_millis().try_into().unwrap_or(u32::MAX);
        Self(shard, owner, tenure.epoch, late_ms, releasing, home, standby, load, by_hand)
    }
}

impl From<RowRecord> for Row {
    fn from(
        RowRecord(shard, owner, epoch, late_ms, releasing, home, standby, load, by_hand): RowRecord,
    ) -> Self {
        let tenure = Tenure { epoch, late_writes: Duration::from_millis(late_ms.into()) };
        Self { shard, owner, tenure, releasing, home, standby, load, by_hand }
    }
}

fn pages(table: &Table) -> Vec<Vec<&Row>> {
    let mut pages = vec![Vec::new(); 1 << PAGE_BITS];
    for row in &table.rows {
        let scattered = row.shard.range().first().wrapping_mul(0x9e37_79b9_7f4a_7c15);
        pages[(scattered >> (64 - PAGE_BITS)) as usize].push(row);
    }
    pages
}

/// The parts of `table` that differ from `parent`, by name.
pub fn changed_parts(parent: Option<&Table>, table: &Table) -> Vec<(String, Vec<u8>)> {
    let head = Head {
        version: table.version,
        refounded: table.refounded,
        embargo_seconds: table.embargo.map(|embargo| embargo.as_secs()),
        dropped_duties: table.dropped_duties.clone(),
    };
    let mut parts = vec![(HEAD.to_owned(), encode(&head))];
    if parent.is_none_or(|parent| parent.policy != table.policy) {
        let Policy { pins, cordons } = table.policy.clone();
        parts.push((POLICY.to_owned(), encode(&PolicyRecord { pins, cordons })));
    }
    if parent.is_none_or(|parent| parent.trouble != table.trouble) {
        parts.push((TROUBLE.to_owned(), encode(&table.trouble)));
    }
    let earlier = parent.map(pages);
    for (number, page) in pages(table).into_iter().enumerate() {
        if earlier.as_ref().is_none_or(|earlier| earlier[number] != page) {
            let rows: Vec<RowRecord> = page.into_iter().map(Into::into).collect();
            parts.push((format!("rows/{number:02}"), encode(&rows)));
        }
    }
    parts
}

/// Puts a table together from its parts as they arrive.
#[derive(Default)]
pub struct TableParts {
    head: Option<Head>,
    policy: Policy,
    trouble: Trouble,
    pages: BTreeMap<String, Vec<Row>>,
}

impl TableParts {
    /// `None` deletes the part.
    pub fn set(&mut self, key: &[u8], part: &str, value: Option<&[u8]>) -> Result<(), StoreError> {
        match part {
            HEAD => self.head = value.map(|value| decode(key, value)).transpose()?,
            POLICY => {
                let record = value.map(|value| decode(key, value)).transpose()?;
                self.policy =
                    record.map(|PolicyRecord { pins, cordons }| Policy { pins, cordons }).unwrap_or_default();
            }
            TROUBLE => self.trouble = value.map(|value| decode(key, value)).transpose()?.unwrap_or_default(),
            _ if part.starts_with("rows/") => {
                let rows: Option<Vec<RowRecord>> = value.map(|value| decode(key, value)).transpose()?;
                self.pages.insert(part.to_owned(), rows.into_iter().flatten().map(Into::into).collect());
            }
            _ => {}
        }
        Ok(())
    }

    pub fn assemble(&self, keys: &Keys) -> Result<Option<Table>, StoreError> {
        let Some(head) = &self.head else { return Ok(None) };
        let mut rows: Vec<Row> = self.pages.values().flatten().cloned().collect();
        rows.sort_unstable_by(|a, b| a.shard.cmp(&b.shard));
        let table = Table {
            version: head.version,
            rows,
            policy: self.policy.clone(),
            refounded: head.refounded,
            embargo: head.embargo_seconds.map(Duration::from_secs),
            dropped_duties: head.dropped_duties.clone(),
            trouble: self.trouble.clone(),
        };
        if !table.covers_everything() {
            let cause = "its ranges have gaps or overlaps".to_owned();
            return Err(StoreError::Unreadable { key: keys.table(""), cause });
        }
        Ok(Some(table))
    }
}

#[cfg(test)]
mod tests {
    use bulkhead_model::LATE_WRITES;
    use bulkhead_model::shard::HashRange;
    use bulkhead_protocol::MAX_LOAD;

    use super::*;
    use crate::table::{
        MAX_CORDONS, MAX_DUTIES, MAX_PINS, MAX_ROWS, MAX_SIDELINED, MAX_SUSPECTS, Predecessor, Regime,
        Suspect,
    };

    fn read(parts: &[(String, Vec<u8>)]) -> Result<Option<Table>, StoreError> {
        let mut table = TableParts::default();
        for (part, value) in parts {
            table.set(b"key", part, Some(value))?;
        }
        table.assemble(&Keys::new("/bulkhead"))
    }

    #[test]
    fn a_change_to_one_row_writes_its_page_and_the_head_and_reads_back() {
        let parent =
            Table::found(Some(Predecessor { longest_lease: Duration::from_secs(5), next_version: 70 }));
        let mut table = Table { version: 71, ..parent.clone() };
        let row = &mut table.rows[0];
        (row.owner, row.home, row.standby) = (Some(MemberId(3)), Some(MemberId(4)), Some(MemberId(5)));
        (row.tenure.epoch, row.releasing, row.load) = (Epoch(71), true, 1500);

        let change = changed_parts(Some(&parent), &table);
        let text: Vec<_> =
            change.iter().map(|(part, value)| (&**part, str::from_utf8(value).unwrap())).collect();
        assert_eq!(
            text[0],
            ("head", r#"{"version":71,"refounded":true,"embargo_seconds":5,"dropped_duties":[]}"#)
        );
        assert!(text[1].1.starts_with(
            r#"[["namespace-0000000000000000-0fffffffffffffff",3,71,34000,true,4,5,1500,false]"#
        ));
        assert_eq!(text.len(), 2);
        assert_eq!(read(&[changed_parts(None, &parent), change].concat()).unwrap(), Some(table));
    }

    #[test]
    fn a_table_with_a_gap_is_refused() {
        let mut table = Table::found(None);
        table.rows.remove(3);
        assert!(matches!(read(&changed_parts(None, &table)), Err(StoreError::Unreadable { .. })));
    }

    #[test]
    fn the_largest_table_fits_in_one_etcd_transaction() {
        let holder = Some(MemberId(9_999_999_999));
        let tenure = Tenure { epoch: Epoch(9_999_999_999_999), late_writes: LATE_WRITES };
        let row = |shard| Row {
            owner: holder,
            home: holder,
            standby: holder,
            tenure,
            load: MAX_LOAD,
            ..Row::new(shard, true)
        };
        let mut table = Table::found(None);
        table.rows =
            (0..MAX_ROWS as u64).map(|n| row(Shard::Namespaces(HashRange::new(n, n).unwrap()))).collect();
        table.rows.extend((0..MAX_DUTIES).map(|n| row(Shard::Duty(format!("{n:063}")))));
        table.policy.pins = (0..MAX_PINS).map(|n| (format!("{n:063}"), "w".repeat(253))).collect();
        table.policy.cordons = (0..MAX_CORDONS).map(|n| format!("{n:0253}")).collect();
        table.trouble.sidelined = table.policy.cordons.iter().take(MAX_SIDELINED).cloned().collect();
        let suspect =
            Suspect { deaths: u32::MAX, namespace: Some("n".repeat(63)), regime: Regime::HeldBack(600) };
        table.trouble.suspects =
            table.rows[..MAX_SUSPECTS].iter().map(|row| (row.shard.clone(), suspect.clone())).collect();

        let parts = changed_parts(None, &table);
        assert!(parts.len() + 2 <= 128);
        assert!(parts.iter().map(|(_, value)| value.len() + 300).sum::<usize>() < 1536 * 1024);
    }

    #[test]
    fn keys_of_a_later_version_are_recognised() {
        let keys = Keys::new("/bulkhead/");
        assert!(matches!(keys.classify("/bulkhead/v2/table/head"), Key::Newer(2)));
        assert!(matches!(keys.classify("/bulkhead/v1/table/head"), Key::Table("head")));
        assert!(matches!(keys.classify("/bulkhead/valet/x"), Key::Other));
    }
}
