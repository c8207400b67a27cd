//! How the table names an incarnation.

use serde::{Deserialize, Serialize};

/// The etcd revision at which an incarnation registered: short, and higher for a younger one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct MemberId(pub i64);
