//! Identifiers that travel between coordinators, workers and the apiserver.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The user extra that carries a worker's incarnation on every write. The fence restricts its values.
pub const INCARNATION_EXTRA: &str = "bulkhead.internal/incarnation";

/// One registration of a worker. A worker that loses its lease comes back under a new one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct IncarnationId(String);

impl IncarnationId {
    pub fn random() -> Self {
        Self(format!("{:032x}", rand::random::<u128>()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl From<String> for IncarnationId {
    fn from(id: String) -> Self {
        Self(id)
    }
}

impl fmt::Display for IncarnationId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Rises whenever a shard is given to another owner.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Epoch(pub u64);

impl fmt::Display for Epoch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
