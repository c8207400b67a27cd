//! Nodes. Every worker caches all of them, so what like nodes have in common is kept once.

use std::collections::BTreeMap;

use bulkhead_runtime::{IndexKey, Kind, Meta, Name, Seen, Shared, View, any_time};
use jiff::Timestamp;
use serde::{Deserialize, Deserializer};

use crate::conditions::Truth;
use crate::quantity::Quantity;
use crate::taints::Taint;

pub const CACHE_TTL: &str = "node.alpha.kubernetes.io/ttl";
pub const TAINTS_FIRST_SEEN: &str = "bulkhead.internal/taints-first-seen";

/// Without it, the kubelet attaches its volumes itself.
pub const MANAGED_ATTACHMENTS: &str = "volumes.kubernetes.io/controller-managed-attach-detach";

/// The FlexVolumes that are being attached or detached, each with the time at which that began.
pub const VOLUMES_IN_TRANSIT: &str = "bulkhead.internal/volumes-in-transit";

/// The annotations that controllers read.
const KEPT_ANNOTATIONS: &[&str] = &[CACHE_TTL, MANAGED_ATTACHMENTS, TAINTS_FIRST_SEEN, VOLUMES_IN_TRANSIT];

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
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    conditions: Conditions,
    allocatable: Allocatable,
    /// The kubelet mounts only what is listed here.
    pub volumes_attached: Box<[AttachedVolume]>,
    /// The kubelet lists a volume here before it looks for it among the attached ones.
    pub volumes_in_use: Box<[Name]>,
}

#[derive(Clone, Debug, Default, PartialEq, serde::Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AttachedVolume {
    pub name: Name,
    pub device_path: Name,
}

#[derive(Debug, Default, Deserialize)]
#[serde(from = "Vec<Condition>")]
struct Conditions {
    states: Shared<(Name, Option<Truth>)>,
    /// The only one whose times are read.
    ready: Option<Condition>,
}

impl From<Vec<Condition>> for Conditions {
    fn from(all: Vec<Condition>) -> Self {
        let states = Shared::intern(all.iter().map(|it| (it.name.clone(), it.status)).collect());
        Self { states, ready: all.into_iter().find(|condition| condition.name == "Ready") }
    }
}

/// Its times are by the kubelet's clock, unless a controller wrote it.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Condition {
    #[serde(rename = "type")]
    name: Name,
    /// `None` for any other text, which the apiserver accepts and which does not mean `Unknown`.
    #[serde(deserialize_with = "exact_truth")]
    pub status: Option<Truth>,
    #[serde(default, deserialize_with = "any_time")]
    pub last_heartbeat_time: Option<Timestamp>,
    #[serde(default, deserialize_with = "any_time")]
    pub last_transition_time: Option<Timestamp>,
}

fn exact_truth<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Truth>, D::Error> {
    Ok(match Name::deserialize(deserializer)?.as_str() {
        "True" => Some(Truth::True),
        "False" => Some(Truth::False),
        "Unknown" => Some(Truth::Unknown),
        _ => None,
    })
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Allocatable {
    cpu: Quantity,
}

impl View for Node {
    const KIND: Kind = Kind::cluster_scoped("", "v1", "Node", "nodes");
    const PROTOBUF: bool = true;
    const UNREAD: &[&str] =
        &["status: images nodeInfo runtimeHandlers features daemonEndpoints", "status.conditions[]: message"];

    fn meta(&self) -> &Meta {
        &self.meta
    }

    fn trim(&mut self) {
        self.meta.annotations.retain(|key| KEPT_ANNOTATIONS.contains(&key));
        self.meta.annotations.share();
    }

    fn index_keys(&self) -> Vec<IndexKey> {
        self.held_volumes().map(|volume| Self::with_attached(&volume)).collect()
    }
}

impl Node {
    /// The index of the nodes that hold a volume.
    pub fn with_attached(volume: &str) -> IndexKey {
        IndexKey::new("attached", volume)
    }

    pub fn volumes_in_transit(&self) -> BTreeMap<Name, Timestamp> {
        let text = self.meta.annotations.get(VOLUMES_IN_TRANSIT);
        text.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
    }

    /// Those that are listed as attached, or in transit.
    pub fn held_volumes(&self) -> impl Iterator<Item = Name> {
        let listed = self.status.volumes_attached.iter().map(|volume| volume.name.clone());
        listed.chain(self.volumes_in_transit().into_keys())
    }

    pub fn zone(&self) -> Option<&str> {
        Self::zone_in(&self.meta)
    }

    pub fn zone_in(meta: &Meta) -> Option<&str> {
        meta.labels.get("topology.kubernetes.io/zone").filter(|zone| !zone.is_empty())
    }

    pub fn ready_condition(&self) -> Option<&Condition> {
        self.status.conditions.ready.as_ref()
    }

    pub fn has_condition(&self, name: &str) -> bool {
        self.status.conditions.states.iter().any(|(its_name, _)| its_name == name)
    }

    pub fn status_of(&self, condition: &str) -> Option<Truth> {
        self.status.conditions.states.iter().find(|(name, _)| name == condition)?.1
    }

    pub fn is_ready(&self) -> bool {
        self.status_of("Ready") == Some(Truth::True)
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

#[cfg(test)]
mod tests {
    #[test]
    fn it_reads_nothing_that_a_relay_leaves_out() {
        bulkhead_runtime::testing::assert_skips_unread::<super::Node>();
    }
}
