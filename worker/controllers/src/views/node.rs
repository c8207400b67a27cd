//! Nodes. Every worker caches all of them.

use bulkhead_runtime::{Kind, Meta, Name, Seen, View};
use jiff::Timestamp;
use serde::Deserialize;

use crate::common::conditions::Truth;
use crate::common::quantity::Quantity;
use crate::common::taints::Taint;

pub const CACHE_TTL: &str = "node.alpha.kubernetes.io/ttl";
pub const TAINTS_FIRST_SEEN: &str = "bulkhead.internal/taints-first-seen";

/// The annotations that controllers read.
const KEPT_ANNOTATIONS: &[&str] = &[CACHE_TTL, TAINTS_FIRST_SEEN];

#[derive(Debug, Deserialize)]
pub struct Node {
    #[serde(rename = "metadata")]
    pub meta: Meta,
    #[serde(default)]
    pub spec: Spec,
    #[serde(default)]
    pub status: Status,
    #[serde(default)]
    pub seen: Seen,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Spec {
    pub taints: Box<[Taint]>,
    pub unschedulable: bool,
    #[serde(rename = "podCIDRs")]
    pub pod_cidrs: Box<[Name]>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Status {
    conditions: Box<[Condition]>,
    allocatable: Allocatable,
}

/// Its times are by the kubelet's clock, unless a controller wrote it.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Condition {
    #[serde(rename = "type")]
    name: Name,
    pub status: Truth,
    pub last_heartbeat_time: Option<Timestamp>,
    pub last_transition_time: Option<Timestamp>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Allocatable {
    cpu: Quantity,
}

impl View for Node {
    const KIND: Kind = Kind::cluster_scoped("", "v1", "Node", "nodes");

    fn meta(&self) -> &Meta {
        &self.meta
    }

    fn trim(&mut self) {
        self.meta.annotations.retain(|key| KEPT_ANNOTATIONS.contains(&key));
    }
}

impl Node {
    pub fn zone(&self) -> Option<&str> {
        self.meta.labels.get("topology.kubernetes.io/zone").filter(|zone| !zone.is_empty())
    }

    pub fn condition(&self, name: &str) -> Option<&Condition> {
        self.status.conditions.iter().find(|condition| condition.name == name)
    }

    pub fn is_ready(&self) -> bool {
        self.condition("Ready").is_some_and(|ready| ready.status == Truth::True)
    }

    pub fn has_out_of_service_taint(&self) -> bool {
        self.spec.taints.iter().any(|taint| taint.key == "node.kubernetes.io/out-of-service")
    }

    /// It is unready, and an operator has said that the machine is off.
    pub fn is_out_of_service(&self) -> bool {
        !self.is_ready() && self.has_out_of_service_taint()
    }

    pub fn allocatable_millicpus(&self) -> i64 {
        self.status.allocatable.cpu.millis()
    }
}
