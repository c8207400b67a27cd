//! ReplicaSets and ReplicationControllers, which differ only in the form of their selectors.

use std::sync::OnceLock;

use bulkhead_runtime::{Kind, Labels, Meta, Selector, View};
use bulkhead_views::conditions::Conditions;
use serde::{Deserialize, Deserializer, Serialize};

use crate::common::template::Template;

pub trait Replicator: View {
    fn spec(&self) -> &Spec;
    fn status(&self) -> &Status;
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec<S: Default = Selector> {
    pub replicas: i32,
    pub min_ready_seconds: i32,
    pub selector: S,
    pub template: Template,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub observed_generation: i64,
    pub replicas: i32,
    pub fully_labeled_replicas: i32,
    pub ready_replicas: i32,
    pub available_replicas: i32,
    pub terminating_replicas: Option<i32>,
    pub conditions: Conditions,
}

#[derive(Debug, Deserialize)]
pub struct ReplicaSet {
    #[serde(rename = "metadata")]
    pub meta: Meta,
    pub spec: Spec,
    #[serde(default)]
    pub status: Status,
    /// Of the template, worked out when its Deployment first needs it.
    #[serde(skip)]
    pub fingerprint: OnceLock<u64>,
}

#[derive(Debug, Deserialize)]
pub struct ReplicationController {
    #[serde(rename = "metadata")]
    pub meta: Meta,
    #[serde(deserialize_with = "with_plain_selector")]
    pub spec: Spec,
    #[serde(default)]
    pub status: Status,
}

fn with_plain_selector<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Spec, D::Error> {
    let Spec { replicas, min_ready_seconds, selector, template } = Spec::<Labels>::deserialize(deserializer)?;
    Ok(Spec { replicas, min_ready_seconds, selector: selector.into(), template })
}

macro_rules! replicator {
    ($view:ty, $kind:expr) => {
        impl View for $view {
            const KIND: Kind = $kind;
            const INDEX_LABELS: bool = true;

            fn meta(&self) -> &Meta {
                &self.meta
            }

            fn selector(&self) -> Option<&Selector> {
                Some(&self.spec.selector)
            }
        }

        impl Replicator for $view {
            fn spec(&self) -> &Spec {
                &self.spec
            }

            fn status(&self) -> &Status {
                &self.status
            }
        }
    };
}

replicator!(ReplicaSet, Kind::namespaced("apps", "v1", "ReplicaSet", "replicasets"));
replicator!(
    ReplicationController,
    Kind::namespaced("", "v1", "ReplicationController", "replicationcontrollers")
);
