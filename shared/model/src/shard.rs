//! Shards: the ranges of names, and the named duties, that are handed to workers.

use std::fmt;
use std::hash::Hasher;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// Where a namespace's or a node's name falls in the shard space.
///
/// This is FNV-1a 64, the hash of Kubernetes' server-side `shardSelector`.
pub fn hash_name(name: &str) -> u64 {
    let mut hasher = fnv::FnvHasher::default();
    hasher.write(name.as_bytes());
    hasher.finish()
}

/// A non-empty run of name hashes. Both ends are included, so one range can cover everything.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct HashRange {
    first: u64,
    last: u64,
}

impl HashRange {
    pub const ALL: Self = Self { first: 0, last: u64::MAX };

    /// `None` if `first` is beyond `last`.
    pub fn new(first: u64, last: u64) -> Option<Self> {
        (first <= last).then_some(Self { first, last })
    }

    pub fn single(hash: u64) -> Self {
        Self { first: hash, last: hash }
    }

    pub fn first(self) -> u64 {
        self.first
    }

    pub fn last(self) -> u64 {
        self.last
    }

    pub fn contains(self, hash: u64) -> bool {
        self.first <= hash && hash <= self.last
    }

    pub fn intersection(self, other: Self) -> Option<Self> {
        Self::new(self.first.max(other.first), self.last.min(other.last))
    }
}

/// The three independent sets of shards.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Space {
    Namespace,
    Node,
    Cluster,
}

impl fmt::Display for Space {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Namespace => "namespace",
            Self::Node => "node",
            Self::Cluster => "cluster",
        })
    }
}

/// A shard, identified by what it covers. Its text form is its id: `namespace-<first>-<last>` and
/// `node-<first>-<last>` with 16 hex digits each, or `cluster-<duty>`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Shard {
    Namespaces(HashRange),
    Nodes(HashRange),
    /// A named duty that needs one owner in the whole cluster.
    Duty(String),
}

impl Shard {
    pub fn space(&self) -> Space {
        match self {
            Self::Namespaces(_) => Space::Namespace,
            Self::Nodes(_) => Space::Node,
            Self::Duty(_) => Space::Cluster,
        }
    }

    /// The hashes that the shard covers in its space. A duty covers the hash of its name.
    pub fn range(&self) -> HashRange {
        match self {
            Self::Namespaces(range) | Self::Nodes(range) => *range,
            Self::Duty(name) => HashRange::single(hash_name(name)),
        }
    }

    /// Whether the namespace, node or duty called `name` is in this shard.
    pub fn covers(&self, space: Space, name: &str) -> bool {
        self.space() == space && self.range().contains(hash_name(name))
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Namespaces(range) | Self::Nodes(range) => {
                write!(f, "{}-{:016x}-{:016x}", self.space(), range.first, range.last)
            }
            Self::Duty(name) => write!(f, "cluster-{name}"),
        }
    }
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a shard id; `bulkhead status` lists them")]
pub struct BadShardId(String);

impl FromStr for Shard {
    type Err = BadShardId;

    fn from_str(id: &str) -> Result<Self, BadShardId> {
        let hash = |digits: &str| {
            let well_formed = digits.len() == 16 && digits.bytes().all(|digit| digit.is_ascii_hexdigit());
            u64::from_str_radix(digits, 16).ok().filter(|_| well_formed)
        };
        let range = |ends: &str| {
            let (first, last) = ends.split_once('-')?;
            HashRange::new(hash(first)?, hash(last)?)
        };
        let shard = match id.split_once('-') {
            Some(("namespace", ends)) => range(ends).map(Self::Namespaces),
            Some(("node", ends)) => range(ends).map(Self::Nodes),
            Some(("cluster", duty)) if !duty.is_empty() => Some(Self::Duty(duty.to_owned())),
            _ => None,
        };
        shard.ok_or_else(|| BadShardId(id.to_owned()))
    }
}

impl TryFrom<String> for Shard {
    type Error = BadShardId;

    fn try_from(id: String) -> Result<Self, BadShardId> {
        id.parse()
    }
}

impl From<Shard> for String {
    fn from(shard: Shard) -> Self {
        shard.to_string()
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn names_hash_as_the_apiservers_shard_selector_hashes_them() {
        assert_eq!(hash_name("default"), 0xebad_a516_8620_c5fe);
        assert_eq!(hash_name("kube-system"), 0xdf65_c7bc_1d82_b35e);
    }

    #[test]
    fn every_id_parses_back_to_its_shard() {
        let mut rng = StdRng::seed_from_u64(1);
        for _ in 0..1000 {
            let (a, b): (u64, u64) = (rng.random::<u64>() >> rng.random_range(0..64), rng.random());
            let range = HashRange::new(a.min(b), a.max(b)).unwrap();
            for shard in
                [Shard::Namespaces(range), Shard::Nodes(range), Shard::Duty(format!("pod-cidrs-{a}"))]
            {
                assert_eq!(shard.to_string().parse(), Ok(shard));
            }
        }
    }

    #[test]
    fn malformed_ids_are_refused() {
        let backwards = "node-0000000000000002-0000000000000001";
        for id in ["", "cluster-", "node-1-2", "pod-x", backwards, "node-+000000000000001-0000000000000002"] {
            assert_eq!(id.parse::<Shard>(), Err(BadShardId(id.to_owned())));
        }
    }
}
