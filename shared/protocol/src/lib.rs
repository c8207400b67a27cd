//! What workers and coordinators say to each other.
//!
//! Every message states all of its sender's position and carries a version, so it may be lost, late or
//! repeated. No message carries a time of day: each side measures durations on its own monotonic clock.

mod busiest;
mod incarnation;
mod measure;
mod session;
mod wire;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use bulkhead_model::LATE_WRITES;
use bulkhead_model::ids::{Epoch, INCARNATION_EXTRA, IncarnationId};
use bulkhead_model::shard::{HashRange, Shard};
use bulkhead_support::vitals::{NewestVersions, Vitals};
use k8s_openapi::api::authorization::v1::ResourceAttributes;
use serde::{Deserialize, Serialize};

pub use self::busiest::{BUSIEST_KEPT, BusyNamespace};
pub use self::measure::{Load, MAX_LOAD, Measure, Median, UNIT_LOAD};
pub use self::session::{Call, Session};

/// What a worker is and can do. It stays the same for the life of a process.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Profile {
    pub name: String,
    pub duties: BTreeSet<String>,
    pub controllers: Vec<String>,
    pub controllers_flag: Vec<String>,
    /// Stock's default controllers that are neither on nor turned off by name, each with the reason.
    pub missing_controllers: BTreeMap<String, String>,
    /// Who the worker is to the apiserver.
    pub user: String,
    pub groups: Vec<String>,
    /// What its controllers leave undone.
    #[serde(default)]
    pub limits: Vec<String>,
    /// The Leases of other programs, such as kube-scheduler, that some of its controllers work behind.
    #[serde(default)]
    pub side_leases: BTreeSet<String>,
    #[serde(default)]
    pub fleet: String,
    /// They override the apiserver's.
    #[serde(default)]
    pub feature_gates: BTreeMap<String, bool>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a worker name: use 1 to 253 letters, digits, '-', '_' and '.'")]
pub struct BadWorkerName(String);

pub fn check_worker_name(name: &str) -> Result<(), BadWorkerName> {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
    if (1..=253).contains(&name.len()) && name.bytes().all(is_allowed) {
        Ok(())
    } else {
        Err(BadWorkerName(name.chars().take(260).collect()))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Registered {
    pub incarnation: IncarnationId,
    pub lease: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Beat {
    pub incarnation: IncarnationId,
    pub seen_version: u64,
    pub report: Report,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Report {
    /// Rises whenever anything else here changes.
    pub sequence: u64,
    /// `None` until the apiserver accepts the incarnation.
    pub fence: Option<FenceState>,
    pub leaving: bool,
    pub shards: BTreeMap<Shard, ShardReport>,
    /// Of the namespaces that it owns.
    #[serde(default)]
    pub busiest: Vec<BusyNamespace>,
    #[serde(default)]
    pub vitals: Vitals,
    /// `None` until it has said. They are not in the profile, since some files are read again while it runs.
    #[serde(default)]
    pub settings: Option<Digests>,
}

/// For each flag that shapes writes and is not at its default, a digest of its value or of its file's contents.
pub type Digests = BTreeMap<String, u64>;

/// Whether the apiserver would refuse a worker that named a stale incarnation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum FenceState {
    Enforced,
    Off,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ShardReport {
    pub stage: Stage,
    /// `None` until the shard is warm.
    pub measure: Option<Measure>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Stage {
    /// Held as a standby, or on the way to one of the others.
    #[default]
    Cached,
    Writing(Epoch),
    Released(Tenure),
}

/// One worker's spell as a shard's owner.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tenure {
    pub epoch: Epoch,
    /// For how long a write from before may still land, counted by whoever reads this.
    pub late_writes: Duration,
}

/// The answer to a [`Beat`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Ack {
    /// Counts from when the beat was sent. Zero unless Bulkhead holds stock's Lease.
    pub write_for: Duration,
    /// For how long a write of a displaced stock manager may still land.
    pub late_writes: Duration,
    pub try_elsewhere: bool,
    pub assignment: Option<Assignment>,
    pub side_leases: Vec<SideLease>,
    /// The newest of what the workers have reported.
    pub newest: NewestVersions,
}

/// Another program's Lease, which the fleet holds. The times are as in the [`Ack`] that it is in.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SideLease {
    pub name: String,
    pub write_for: Duration,
    pub late_writes: Duration,
}

/// One incarnation's part of the table.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Assignment {
    pub version: u64,
    pub orders: Vec<(Shard, Order)>,
    /// The `traceparent` of each shard that is moving or has just moved, by its id.
    pub move_traces: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    Cache,
    Own(Tenure),
    /// Never taken back: only a higher epoch lets the worker write there again.
    Release(Tenure),
}

/// A worker's word that an incarnation will never write again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Farewell {
    pub seen_version: u64,
    /// Covers every shard that it was given up to `seen_version`.
    pub late_writes: Duration,
}

impl Farewell {
    /// What must be assumed of an incarnation that fell silent.
    pub const UNSAID: Self = Self { seen_version: 0, late_writes: LATE_WRITES };
}

/// The entries that share a key with `shard`, of a map whose own shards do not overlap.
pub fn overlapping<'a, V>(map: &'a BTreeMap<Shard, V>, shard: &'a Shard) -> impl Iterator<Item = &'a V> {
    let from_its_end = |range: &HashRange| HashRange::new(range.last(), u64::MAX).unwrap_or(*range);
    let bound = match shard {
        Shard::Namespaces(range) => Shard::Namespaces(from_its_end(range)),
        Shard::Nodes(range) => Shard::Nodes(from_its_end(range)),
        Shard::Duty(_) => shard.clone(),
    };
    let overlaps =
        |other: &Shard| other.space() == shard.space() && other.range().intersection(shard.range()).is_some();
    map.range(..=bound).rev().take_while(move |(other, _)| overlaps(other)).map(|(_, value)| value)
}

/// The part of a lease that a worker may use. The rest allows for clocks that tick at different rates.
pub fn usable(lease: Duration) -> Duration {
    lease - lease / 20
}

/// The right that the apiserver checks when a write names `incarnation`.
pub fn naming(incarnation: &IncarnationId) -> ResourceAttributes {
    ResourceAttributes {
        verb: Some("impersonate".to_owned()),
        group: Some("authentication.k8s.io".to_owned()),
        resource: Some("userextras".to_owned()),
        subresource: Some(INCARNATION_EXTRA.to_owned()),
        name: Some(incarnation.to_string()),
        ..Default::default()
    }
}
