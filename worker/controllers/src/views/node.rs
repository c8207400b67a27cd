//! Nodes. Every worker caches all of them.

use bulkhead_runtime::{Kind, Meta, Name, View};
use serde::Deserialize;

use crate::common::conditions::Truth;
use crate::common::quantity::Quantity;

#[derive(Debug, Deserialize)]
pub struct Node {
    #[serde(rename = "metadata")]
    pub meta: Meta,
    #[serde(default)]
    pub status: Status,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Status {
    conditions: Box<[Condition]>,
    allocatable: Allocatable,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Condition {
    #[serde(rename = "type")]
    name: Name,
    status: Truth,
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
        self.meta.annotations.retain(|_| false);
    }
}

impl Node {
    pub fn zone(&self) -> Option<&str> {
        self.meta.labels.get("topology.kubernetes.io/zone").filter(|zone| !zone.is_empty())
    }

    pub fn is_ready(&self) -> bool {
        self.status
            .conditions
            .iter()
            .any(|condition| condition.name == "Ready" && condition.status == Truth::True)
    }

    pub fn allocatable_millicpus(&self) -> i64 {
        self.status.allocatable.cpu.millis()
    }
}
