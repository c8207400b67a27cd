//! What the page shows one viewer.

use std::collections::BTreeMap;
use std::time::Duration;

use bulkhead_model::shard::Space;
use bulkhead_proto::admin::{FleetStatus, ShardStatus};
use bulkhead_proto::insight::{Explanation, Top};

use super::losses::Loss;
use super::moves::Move;
use super::ring::Ring;

pub struct Snapshot {
    pub fleet: FleetStatus,
    pub ring: Ring,
    /// By worker, the namespaces that add most to its load.
    pub heaviest: BTreeMap<String, Vec<String>>,
    pub top: Top,
    /// Of the namespaces in `top`.
    pub owners: Vec<Option<String>>,
    pub moves: Vec<Move>,
    pub earlier_moves: usize,
    pub losses: Vec<Loss>,
    pub diff: Option<ShownDiff>,
    /// `None` if nothing was searched for.
    pub found: Option<Found>,
}

pub struct ShownDiff {
    pub age: Duration,
    pub lines: Vec<String>,
    /// The writes that are too many, or that the viewer may not see.
    pub unlisted: u64,
    pub unjudged: Vec<String>,
}

pub enum Found {
    Hint(String),
    /// Each with whether such a namespace or node is known to exist.
    Owners(Vec<(Space, bool, ShardStatus)>),
    Explanation(Explanation),
}
