//! Deployments.

use std::sync::OnceLock;

use bulkhead_runtime::{Kind, Meta, Name, Selector, View};
use bulkhead_views::conditions::Conditions;
use serde::{Deserialize, Serialize};

use crate::common::int_or_percent::IntOrPercent;
use crate::common::template::Template;
use crate::common::unknown;

#[derive(Debug, Deserialize)]
pub struct Deployment {
    #[serde(rename = "metadata")]
    pub meta: Meta,
    pub spec: Spec,
    #[serde(default)]
    pub status: Status,
    /// Of the template, worked out when first needed.
    #[serde(skip)]
    pub fingerprint: OnceLock<u64>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    pub replicas: i32,
    pub selector: Selector,
    pub template: Template,
    pub min_ready_seconds: i32,
    pub paused: bool,
    pub revision_history_limit: Option<usize>,
    progress_deadline_seconds: Option<i32>,
    strategy: Strategy,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Strategy {
    #[serde(rename = "type")]
    name: Name,
    /// The apiserver fills this in for the type RollingUpdate, and forbids it for Recreate.
    rolling_update: Option<RollingUpdate>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct RollingUpdate {
    max_surge: IntOrPercent,
    max_unavailable: IntOrPercent,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub observed_generation: i64,
    pub replicas: i32,
    pub updated_replicas: i32,
    pub ready_replicas: i32,
    pub available_replicas: i32,
    pub unavailable_replicas: i32,
    pub terminating_replicas: Option<i32>,
    pub collision_count: i32,
    pub conditions: Conditions,
}

impl View for Deployment {
    const KIND: Kind = Kind::namespaced("apps", "v1", "Deployment", "deployments");

    fn meta(&self) -> &Meta {
        &self.meta
    }

    fn selector(&self) -> Option<&Selector> {
        Some(&self.spec.selector)
    }
}

impl Deployment {
    pub fn unknown_field(&self) -> Option<&'static str> {
        unknown::first_of([("spec.strategy.type", &self.spec.strategy.name, &["RollingUpdate", "Recreate"])])
    }
}

impl Spec {
    pub fn is_rolling(&self) -> bool {
        self.strategy.rolling_update.is_some()
    }

    /// How many pods all of its sets together may ask for.
    pub fn most_pods(&self) -> i32 {
        self.replicas.saturating_add(self.surge())
    }

    /// How many pods must be available for the Deployment to be.
    pub fn fewest_available(&self) -> i32 {
        let Some(rolling) = &self.strategy.rolling_update else { return self.replicas };
        let unavailable = rolling.max_unavailable.rounded_down(self.replicas).unwrap_or(0);
        // Rounding can leave no room on either side, and a rollout needs some.
        let unavailable = if self.surge() == 0 { unavailable.max(1) } else { unavailable };
        (self.replicas - unavailable).max(0)
    }

    /// The largest number stands for no deadline.
    pub fn progress_deadline(&self) -> Option<i32> {
        self.progress_deadline_seconds.filter(|seconds| *seconds != i32::MAX)
    }

    fn surge(&self) -> i32 {
        let rolling = self.strategy.rolling_update.as_ref();
        rolling.and_then(|rolling| rolling.max_surge.rounded_up(self.replicas).ok()).unwrap_or(0)
    }
}
