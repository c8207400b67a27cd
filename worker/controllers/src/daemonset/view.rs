//! DaemonSets.

use bulkhead_runtime::{Kind, Meta, Name, Selector, View};
use serde::{Deserialize, Serialize};

use crate::common::int_or_percent::IntOrPercent;
use crate::common::names::LONGEST_NAME;
use crate::common::revisions::{REVISION_LABEL, Revised};
use crate::common::template::Template;
use crate::common::unknown;

/// The apiserver raises this whenever the template changes.
const TEMPLATE_GENERATION: &str = "deprecated.daemonset.template.generation";

#[derive(Debug, Deserialize)]
pub struct DaemonSet {
    #[serde(rename = "metadata")]
    pub meta: Meta,
    pub spec: Spec,
    #[serde(default)]
    pub status: Status,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    pub min_ready_seconds: i32,
    pub revision_history_limit: Option<i32>,
    pub selector: Selector,
    pub template: Template,
    update_strategy: Strategy,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Strategy {
    #[serde(rename = "type")]
    name: Name,
    rolling_update: RollingUpdate,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RollingUpdate {
    max_unavailable: Option<IntOrPercent>,
    max_surge: Option<IntOrPercent>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub observed_generation: i64,
    pub desired_number_scheduled: i32,
    pub current_number_scheduled: i32,
    pub updated_number_scheduled: i32,
    pub number_misscheduled: i32,
    pub number_ready: i32,
    pub number_available: i32,
    pub number_unavailable: i32,
    pub collision_count: Option<i32>,
}

impl View for DaemonSet {
    const KIND: Kind = Kind::namespaced("apps", "v1", "DaemonSet", "daemonsets");

    fn meta(&self) -> &Meta {
        &self.meta
    }

    fn selector(&self) -> Option<&Selector> {
        Some(&self.spec.selector)
    }
}

impl Revised for DaemonSet {
    const HASH_LABEL: &'static str = REVISION_LABEL;
    const ROUNDS_INTEGERS: bool = false;
    const LONGEST_REVISION_NAME: usize = LONGEST_NAME;

    fn template(&self) -> &Template {
        &self.spec.template
    }

    fn collision_count(&self) -> i32 {
        self.status.collision_count.unwrap_or(0)
    }
}

impl DaemonSet {
    pub fn template_generation(&self) -> Option<&str> {
        self.meta.annotations.get(TEMPLATE_GENERATION)
    }

    pub fn rolls(&self) -> bool {
        self.spec.update_strategy.name != "OnDelete"
    }

    pub fn unknown_field(&self) -> Option<&'static str> {
        unknown::first_of([(
            "spec.updateStrategy.type",
            &self.spec.update_strategy.name,
            &["RollingUpdate", "OnDelete"],
        )])
    }

    /// Whether a node gets its new pod before it loses its old one.
    pub fn surges(&self) -> bool {
        self.rolls() && self.max_surge(1) > 0
    }

    pub fn max_surge(&self, nodes: i32) -> i32 {
        share(self.spec.update_strategy.rolling_update.max_surge.as_ref(), nodes)
    }

    /// For a set that does not surge, and so could not roll with none.
    pub fn max_unavailable(&self, nodes: i32) -> i32 {
        share(self.spec.update_strategy.rolling_update.max_unavailable.as_ref(), nodes).max(1)
    }
}

/// The apiserver has checked that it is a number or a percentage.
fn share(amount: Option<&IntOrPercent>, nodes: i32) -> i32 {
    amount.and_then(|amount| amount.rounded_up(nodes).ok()).unwrap_or(0)
}
