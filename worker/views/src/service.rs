//! Services.

use bulkhead_runtime::{IndexKey, Kind, Meta, Name, Selector, View};
use serde::Deserialize;

use crate::ip::Family;

/// The older name comes first, and wins.
const TOPOLOGY_MODES: [&str; 2] =
    ["service.kubernetes.io/topology-aware-hints", "service.kubernetes.io/topology-mode"];

#[derive(Debug, Deserialize)]
pub struct Service {
    #[serde(rename = "metadata")]
    pub meta: Meta,
    #[serde(default)]
    pub spec: Spec,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    #[serde(rename = "type")]
    pub service_type: ServiceType,
    /// Empty if somebody else keeps the endpoints.
    #[serde(deserialize_with = "Selector::from_plain_map")]
    pub selector: Selector,
    pub ports: Box<[ServicePort]>,
    #[serde(rename = "clusterIP")]
    cluster_ip: Name,
    /// The primary family comes first.
    pub ip_families: Box<[Family]>,
    pub publish_not_ready_addresses: bool,
    pub traffic_distribution: Option<TrafficDistribution>,
    pub allocate_load_balancer_node_ports: Option<bool>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub enum ServiceType {
    NodePort,
    LoadBalancer,
    ExternalName,
    #[default]
    #[serde(other)]
    ClusterIP,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ServicePort {
    pub name: Name,
    pub protocol: Name,
    pub app_protocol: Option<Name>,
    pub target_port: Option<TargetPort>,
    /// Zero if it has none.
    pub node_port: i32,
}

#[derive(Debug, Deserialize)]
#[serde(untagged)]
pub enum TargetPort {
    Number(i32),
    Named(Name),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub enum TrafficDistribution {
    /// The older name of the next.
    PreferClose,
    PreferSameZone,
    PreferSameNode,
    #[serde(other)]
    Other,
}

impl View for Service {
    const KIND: Kind = Kind::namespaced("", "v1", "Service", "services");

    fn meta(&self) -> &Meta {
        &self.meta
    }

    fn trim(&mut self) {
        self.meta.annotations.retain(|key| TOPOLOGY_MODES.contains(&key));
    }

    /// `None` if its pods are not to be listed as endpoints.
    fn selector(&self) -> Option<&Selector> {
        Some(&self.spec.selector)
            .filter(|selector| !selector.is_empty() && self.spec.service_type != ServiceType::ExternalName)
    }

    fn index_keys(&self) -> Vec<IndexKey> {
        self.has_auto_topology().then(Self::with_auto_topology).into_iter().collect()
    }
}

impl Service {
    /// The index of the Services whose endpoints are shared out among zones.
    pub fn with_auto_topology() -> IndexKey {
        IndexKey::new("topology", "auto")
    }

    pub fn has_auto_topology(&self) -> bool {
        matches!(TOPOLOGY_MODES.iter().find_map(|key| self.meta.annotations.get(key)), Some("Auto" | "auto"))
    }

    pub fn is_headless(&self) -> bool {
        matches!(self.spec.cluster_ip.as_str(), "" | "None")
    }
}
