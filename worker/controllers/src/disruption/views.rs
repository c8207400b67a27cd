//! Disruption budgets.

use std::collections::BTreeMap;

use bulkhead_runtime::{Kind, Meta, Name, Selector, View, any_time};
use bulkhead_views::conditions::Conditions;
use jiff::Timestamp;
use serde::{Deserialize, Deserializer, Serialize};

use crate::common::int_or_percent::IntOrPercent;

#[derive(Debug, Deserialize)]
pub struct Budget {
    #[serde(rename = "metadata")]
    pub meta: Meta,
    #[serde(default)]
    pub spec: Spec,
    #[serde(default)]
    pub status: Status,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    /// An absent one selects no pod, and an empty one every pod.
    pub selector: Option<Selector>,
    pub min_available: Option<IntOrPercent>,
    pub max_unavailable: Option<IntOrPercent>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub observed_generation: i64,
    /// When the apiserver granted each eviction that is not yet seen as a deletion.
    #[serde(deserialize_with = "any_times", skip_serializing_if = "BTreeMap::is_empty")]
    pub disrupted_pods: BTreeMap<Name, Timestamp>,
    pub disruptions_allowed: i32,
    pub current_healthy: i32,
    pub desired_healthy: i32,
    pub expected_pods: i32,
    pub conditions: Conditions,
}

fn any_times<'de, D: Deserializer<'de>>(deserializer: D) -> Result<BTreeMap<Name, Timestamp>, D::Error> {
    #[derive(Deserialize)]
    #[serde(transparent)]
    struct Time(#[serde(deserialize_with = "any_time")] Option<Timestamp>);

    let times = BTreeMap::<Name, Time>::deserialize(deserializer)?;
    Ok(times.into_iter().map(|(pod, Time(time))| (pod, time.unwrap_or_default())).collect())
}

impl View for Budget {
    const KIND: Kind = Kind::namespaced("policy", "v1", "PodDisruptionBudget", "poddisruptionbudgets");

    fn meta(&self) -> &Meta {
        &self.meta
    }

    fn trim(&mut self) {
        self.meta.annotations.retain(|_| false);
    }

    fn selector(&self) -> Option<&Selector> {
        self.spec.selector.as_ref()
    }
}
