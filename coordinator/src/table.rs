//! The table: who holds each shard.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

use bulkhead_model::LATE_WRITES;
use bulkhead_model::shard::{HashRange, Shard, Space, hash_name};
use bulkhead_protocol::{Load, Order, Tenure};
use serde::{Deserialize, Serialize};

use crate::member_id::MemberId;

/// With these limits a whole table fits in one etcd request.
pub const MAX_ROWS: usize = 8400;
pub const MAX_DUTIES: usize = 200;
pub const MAX_PINS: usize = 500;
pub const MAX_CORDONS: usize = 500;
pub const MAX_SIDELINED: usize = 200;
pub const MAX_SUSPECTS: usize = 256;

/// A space of names that is divided into ranges.
#[derive(Clone, Copy, Debug)]
pub struct Ranges {
    pub space: Space,
    pub shard: fn(HashRange) -> Shard,
    /// The space starts as `2^bits` equal blocks, and no shard ever spans two, so that names which do
    /// not exist yet are already spread.
    bits: u32,
    pub max_rows: usize,
}

impl Ranges {
    pub const NAMESPACES: Self =
        Self { space: Space::Namespace, shard: Shard::Namespaces, bits: 4, max_rows: 6144 };
    pub const NODES: Self = Self { space: Space::Node, shard: Shard::Nodes, bits: 2, max_rows: 1024 };
    pub const ALL: [Self; 2] = [Self::NAMESPACES, Self::NODES];

    pub fn blocks(self) -> impl Iterator<Item = HashRange> {
        (0..1u64 << self.bits).filter_map(move |block| {
            let first = block << (64 - self.bits);
            HashRange::new(first, first | u64::MAX >> self.bits)
        })
    }

    pub fn starts_block(self, hash: u64) -> bool {
        hash << self.bits == 0
    }

    pub fn is_block(self, range: HashRange) -> bool {
        self.starts_block(range.first()) && range.last() - range.first() == u64::MAX >> self.bits
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Row {
    pub shard: Shard,
    /// The one member that may write there.
    pub owner: Option<MemberId>,
    /// The owner's, or else the last owner's epoch and what it left in doubt.
    pub tenure: Tenure,
    /// The owner has been told to let go. Only the end of its tenure clears this.
    pub releasing: bool,
    /// Where the shard belongs. While that is not the owner, it is moving.
    pub home: Option<MemberId>,
    pub standby: Option<MemberId>,
    /// Roughly the last reported load, for when nobody reports one.
    pub load: Load,
    /// An operator chose the home, so balancing leaves the row alone for a while.
    pub by_hand: bool,
}

impl Row {
    pub fn new(shard: Shard, had_owner: bool) -> Self {
        let tenure =
            Tenure { late_writes: if had_owner { LATE_WRITES } else { Duration::ZERO }, ..Tenure::default() };
        Self {
            shard,
            owner: None,
            tenure,
            releasing: false,
            home: None,
            standby: None,
            load: 0,
            by_hand: false,
        }
    }

    /// Everybody who caches the shard, best informed first. One may appear twice.
    pub fn holders(&self) -> impl Iterator<Item = MemberId> {
        [self.owner, self.home, self.standby].into_iter().flatten()
    }

    pub fn is_moving(&self) -> bool {
        self.releasing || (self.owner.is_some() && self.owner != self.home)
    }

    fn order_for(&self, member: MemberId) -> Order {
        match (self.owner == Some(member), self.releasing) {
            (false, _) => Order::Cache,
            (true, false) => Order::Own(self.tenure),
            (true, true) => Order::Release(self.tenure),
        }
    }
}

/// What operators have asked for. It names workers, not incarnations, so it outlives restarts.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Policy {
    /// Worker names by namespace.
    pub pins: BTreeMap<String, String>,
    pub cordons: BTreeSet<String>,
}

/// What the planner is doing about workers that cannot work, and about workers that keep dying.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Trouble {
    /// The names of the workers that get no shards while any other can take them.
    pub sidelined: BTreeSet<String>,
    pub suspects: BTreeMap<Shard, Suspect>,
}

/// A shard that several workers held when they died. It gets no new standby, and is neither balanced nor reshaped.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Suspect {
    pub deaths: u32,
    /// Set once the shard is down to this one.
    pub namespace: Option<String>,
    pub regime: Regime,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Regime {
    /// It is served apart from the other suspects, so that the next death tells which is at fault.
    Tried,
    /// There are too few workers for that.
    Waiting,
    /// It is at fault, and nobody holds it for so many seconds.
    HeldBack(u64),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Table {
    /// Rises with every change. Epochs are drawn from it, so whoever has seen a version has seen every
    /// epoch up to it.
    pub version: u64,
    /// Sorted by shard. The ranges of each space cover it exactly.
    pub rows: Vec<Row>,
    pub policy: Policy,
    /// An earlier table was lost, so any shard may have had an owner.
    pub refounded: bool,
    /// Nothing is granted until a planner has waited this long for the lost table's owners to stop.
    pub embargo: Option<Duration>,
    /// Duties that have had an owner and have since lost their row.
    pub dropped_duties: BTreeSet<String>,
    pub trouble: Trouble,
}

/// What is known of a fleet whose table was lost.
#[derive(Clone, Copy, Debug)]
pub struct Predecessor {
    pub longest_lease: Duration,
    /// Above all of its versions.
    pub next_version: u64,
}

impl Table {
    pub fn found(predecessor: Option<Predecessor>) -> Self {
        let refounded = predecessor.is_some();
        let shards = Ranges::ALL.into_iter().flat_map(|ranges| ranges.blocks().map(ranges.shard));
        Self {
            version: predecessor.map_or(1, |lost| lost.next_version),
            rows: shards.map(|shard| Row::new(shard, refounded)).collect(),
            policy: Policy::default(),
            refounded,
            embargo: predecessor.map(|lost| lost.longest_lease),
            dropped_duties: BTreeSet::new(),
            trouble: Trouble::default(),
        }
    }

    pub fn position(&self, shard: &Shard) -> Option<usize> {
        self.rows.binary_search_by(|row| row.shard.cmp(shard)).ok()
    }

    pub fn row(&self, shard: &Shard) -> Option<&Row> {
        self.position(shard).map(|position| &self.rows[position])
    }

    /// The position of the row that covers `hash`.
    pub fn position_of(&self, ranges: Ranges, hash: u64) -> usize {
        let after = self.rows.partition_point(|row| {
            row.shard.space() < ranges.space
                || (row.shard.space() == ranges.space && row.shard.range().first() <= hash)
        });
        after - 1
    }

    pub fn locate(&self, ranges: Ranges, name: &str) -> &Row {
        &self.rows[self.position_of(ranges, hash_name(name))]
    }

    /// The shards that hold one pinned namespace each, and the workers that they are pinned to.
    pub fn pinned(&self) -> BTreeMap<Shard, &str> {
        let alone = |namespace: &str| Shard::Namespaces(HashRange::single(hash_name(namespace)));
        self.policy.pins.iter().map(|(namespace, to)| (alone(namespace), to.as_str())).collect()
    }

    /// The shards that keep their bounds and their homes, whatever the load.
    pub fn fixed(&self) -> BTreeSet<Shard> {
        self.pinned().into_keys().chain(self.trouble.suspects.keys().cloned()).collect()
    }

    /// Whether it is meant to have no owner at present.
    pub fn withholds(&self, shard: &Shard) -> bool {
        self.trouble.suspects.get(shard).is_some_and(|suspect| suspect.regime != Regime::Tried)
    }

    /// Makes `hash` the first of a namespace shard, unless the one that covers it is being released.
    pub fn cut_before(&mut self, hash: u64) {
        let position = self.position_of(Ranges::NAMESPACES, hash);
        let (row, range) = (&self.rows[position], self.rows[position].shard.range());
        let below = hash.checked_sub(1).and_then(|last| HashRange::new(range.first(), last));
        if let Some(pieces) = below.zip(HashRange::new(hash, range.last()))
            && !row.releasing
            && self.rows.len() < MAX_ROWS
        {
            let piece = |range| Row { shard: Shard::Namespaces(range), load: row.load / 2, ..row.clone() };
            let pieces = <[_; 2]>::from(pieces).map(piece);
            self.rows.splice(position..=position, pieces);
        }
    }

    /// Likewise at both ends of `range`.
    pub fn cut_out(&mut self, range: HashRange) {
        [Some(range.first()), range.last().checked_add(1)]
            .into_iter()
            .flatten()
            .for_each(|hash| self.cut_before(hash));
    }

    /// Each member's own part of the table.
    pub fn orders(&self) -> HashMap<MemberId, Vec<(Shard, Order)>> {
        let mut all: HashMap<_, Vec<(Shard, Order)>> = HashMap::new();
        for row in &self.rows {
            for member in row.holders() {
                let orders = all.entry(member).or_default();
                if orders.last().is_none_or(|(shard, _)| *shard != row.shard) {
                    orders.push((row.shard.clone(), row.order_for(member)));
                }
            }
        }
        all
    }

    /// Whether every name is in exactly one row.
    pub fn covers_everything(&self) -> bool {
        let is_tiled = |ranges: Ranges| {
            let mut next = Some(0);
            let mut rows = self.rows.iter().filter(|row| row.shard.space() == ranges.space);
            let adjacent = rows.all(|row| {
                let range = row.shard.range();
                std::mem::replace(&mut next, range.last().checked_add(1)) == Some(range.first())
            });
            adjacent && next.is_none()
        };
        self.rows.is_sorted_by(|a, b| a.shard < b.shard) && Ranges::ALL.into_iter().all(is_tiled)
    }
}
