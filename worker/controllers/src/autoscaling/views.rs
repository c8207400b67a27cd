//! HorizontalPodAutoscalers.

use bulkhead_runtime::{IndexKey, Kind, Meta, Name, Selector, View, any_time, null_as_default};
use bulkhead_views::conditions::Conditions;
use bulkhead_views::quantity::Quantity;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::history;
use crate::common::unknown;

#[derive(Debug, Deserialize)]
pub struct Autoscaler {
    #[serde(rename = "metadata")]
    pub meta: Meta,
    pub spec: Spec,
    #[serde(default)]
    pub status: Status,
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Spec {
    pub scale_target_ref: Reference,
    pub min_replicas: i32,
    pub max_replicas: i32,
    #[serde(default)]
    pub metrics: Vec<Metric>,
    /// If it is there at all, the apiserver has filled in all of it but the window for scaling down.
    pub behavior: Option<Behavior>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Reference {
    #[serde(skip_serializing_if = "Name::is_empty")]
    pub api_version: Name,
    pub kind: Name,
    pub name: Name,
}

impl Reference {
    pub fn group(&self) -> &str {
        self.api_version.split_once('/').map_or("", |(group, _)| group)
    }
}

/// A metric with its target, in the spec, or with its reading, in the status. `type` says which field is set; a
/// metric that could not be read has none.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metric {
    #[serde(rename = "type")]
    pub source_type: Name,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resource: Option<Box<Source>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub container_resource: Option<Box<Source>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pods: Option<Box<Source>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub object: Option<Box<Source>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub external: Option<Box<Source>>,
}

impl Metric {
    /// Its entry in the status.
    pub fn reading(&self, current: Amount) -> Self {
        let mut metric = self.clone();
        let Self { resource, container_resource, pods, object, external, .. } = &mut metric;
        for source in [resource, container_resource, pods, object, external].into_iter().flatten() {
            (source.target, source.current) = (Amount::default(), current);
        }
        metric
    }
}

/// The fields of all five sources. Each uses some.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Source {
    #[serde(rename = "name", skip_serializing_if = "Name::is_empty")]
    pub resource: Name,
    #[serde(skip_serializing_if = "Name::is_empty")]
    pub container: Name,
    #[serde(skip_serializing_if = "is_unset")]
    pub metric: Series,
    #[serde(skip_serializing_if = "is_unset")]
    pub described_object: Reference,
    #[serde(skip_serializing)]
    pub target: Amount,
    pub current: Amount,
}

fn is_unset<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Series {
    pub name: Name,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub selector: Option<Selector>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Amount {
    /// Only in a target, where it matters for object metrics alone.
    #[serde(rename = "type", skip_serializing)]
    pub target_type: TargetType,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<Quantity>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub average_value: Option<Quantity>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub average_utilization: Option<i32>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
pub enum TargetType {
    Value,
    AverageValue,
    #[default]
    #[serde(other)]
    Other,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Behavior {
    pub scale_up: Rules,
    pub scale_down: Rules,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Rules {
    pub stabilization_window_seconds: Option<u32>,
    pub select_policy: Name,
    pub policies: Vec<Policy>,
    pub tolerance: Option<Quantity>,
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Policy {
    #[serde(rename = "type")]
    pub unit: Name,
    pub value: i32,
    pub period_seconds: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub observed_generation: Option<i64>,
    #[serde(deserialize_with = "any_time")]
    pub last_scale_time: Option<Timestamp>,
    pub current_replicas: i32,
    pub desired_replicas: i32,
    #[serde(deserialize_with = "null_as_default")]
    pub current_metrics: Vec<Metric>,
    pub conditions: Conditions,
}

impl Status {
    pub fn reason(&self, condition: &str) -> &str {
        self.conditions.get(condition).map_or("", |condition| &condition.reason)
    }
}

impl Autoscaler {
    pub fn unknown_field(&self) -> Option<&'static str> {
        self.spec.behavior.iter().flat_map(|it| [&it.scale_up, &it.scale_down]).find_map(|rules| {
            let unit = |policy: &Policy| {
                unknown::first_of([("a policy's type", &policy.unit, &["Pods", "Percent"])])
            };
            unknown::first_of([("selectPolicy", &rules.select_policy, &["Max", "Min", "Disabled"])])
                .or_else(|| rules.policies.iter().find_map(unit))
        })
    }

    /// The index of the autoscalers that scale an object.
    pub fn scaling(group: &str, kind: &str, name: &str) -> IndexKey {
        IndexKey::new("target", &format!("{group}/{kind}/{name}"))
    }
}

impl View for Autoscaler {
    const KIND: Kind =
        Kind::namespaced("autoscaling", "v2", "HorizontalPodAutoscaler", "horizontalpodautoscalers");

    fn meta(&self) -> &Meta {
        &self.meta
    }

    fn trim(&mut self) {
        self.meta.annotations.retain(|key| key == history::ANNOTATION);
    }

    fn index_keys(&self) -> Vec<IndexKey> {
        let target = &self.spec.scale_target_ref;
        vec![Self::scaling(target.group(), &target.kind, &target.name)]
    }
}
