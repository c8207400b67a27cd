//! A pod's conditions. Siblings differ only in the times, so the rest is shared, and only the times that are read are kept.

use bulkhead_runtime::{Name, Shared, any_time};
use jiff::Timestamp;
use serde::Deserialize;

use crate::conditions::{DISRUPTION_TARGET, Truth};

/// Without its message, so conditions are edited by strategic patch and never written back as a list.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Condition {
    pub name: Name,
    pub status: Truth,
    pub reason: Name,
}

#[derive(Debug, Default, Deserialize)]
#[serde(from = "Vec<Stored>")]
pub struct Conditions {
    pub all: Shared<Condition>,
    /// The last transitions of `Ready`, `PodScheduled` and `DisruptionTarget`.
    pub ready_changed: Option<Timestamp>,
    pub scheduled_changed: Option<Timestamp>,
    pub disruption_changed: Option<Timestamp>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Stored {
    #[serde(rename = "type")]
    name: Name,
    status: Truth,
    reason: Name,
    #[serde(deserialize_with = "any_time")]
    last_transition_time: Option<Timestamp>,
}

impl From<Vec<Stored>> for Conditions {
    fn from(stored: Vec<Stored>) -> Self {
        let [ready_changed, scheduled_changed, disruption_changed] =
            ["Ready", "PodScheduled", DISRUPTION_TARGET]
                .map(|name| stored.iter().find(|condition| condition.name == name)?.last_transition_time);
        let all =
            stored.into_iter().map(|Stored { name, status, reason, .. }| Condition { name, status, reason });
        Self { all: Shared::intern(all.collect()), ready_changed, scheduled_changed, disruption_changed }
    }
}
