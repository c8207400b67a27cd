//! The unit of ownership, caching and fairness.

use bulkhead_feeds::Name;
use bulkhead_model::shard::{Shard, Space, hash_name};

/// One namespace, node or cluster duty.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Home {
    pub space: Space,
    pub hash: u64,
    pub name: Name,
}

impl Home {
    pub fn new(space: Space, name: &str) -> Self {
        Self { space, hash: hash_name(name), name: name.into() }
    }

    /// Empty unless it is one.
    pub fn namespace(&self) -> &str {
        if self.space == Space::Namespace { &self.name } else { "" }
    }

    pub fn is_in(&self, shard: &Shard) -> bool {
        self.space == shard.space() && shard.range().contains(self.hash)
    }
}

/// What a controller's work is divided by. Its keys are names within one namespace or duty, or node names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    Namespace,
    Node,
    Duty(&'static str),
}

impl Scope {
    pub(crate) fn space(self) -> Space {
        match self {
            Self::Namespace => Space::Namespace,
            Self::Node => Space::Node,
            Self::Duty(_) => Space::Cluster,
        }
    }

    /// The one home of a duty.
    pub(crate) fn sole_home(self) -> Option<Home> {
        match self {
            Self::Duty(duty) => Some(Home::new(Space::Cluster, duty)),
            _ => None,
        }
    }
}
