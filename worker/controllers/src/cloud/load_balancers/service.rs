//! Services as a load balancer needs them, with all their annotations.

use bulkhead_proto::provider as api;
use bulkhead_runtime::{IndexKey, Kind, Meta, View, Write};
use bulkhead_views::ip::{self, Family};
use bulkhead_views::service::ServiceType;
use serde::{Deserialize, Serialize};
use serde_json::json;

pub const FINALIZER: &str = "service.kubernetes.io/load-balancer-cleanup";
const SOURCE_RANGES: &str = "service.beta.kubernetes.io/load-balancer-source-ranges";

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Service {
    #[serde(rename = "metadata")]
    pub meta: Meta,
    pub spec: Spec,
    status: Status,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    #[serde(rename = "type")]
    service_type: ServiceType,
    load_balancer_class: Option<String>,
    pub ip_families: Vec<Family>,
    #[serde(rename = "loadBalancerIP")]
    pub requested_ip: String,
    ports: Vec<Port>,
    load_balancer_source_ranges: Vec<String>,
    external_traffic_policy: String,
    health_check_node_port: i32,
    session_affinity: String,
    session_affinity_config: AffinityConfig,
    #[serde(rename = "externalIPs")]
    external_ips: Vec<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Port {
    name: String,
    protocol: String,
    port: i32,
    node_port: i32,
    app_protocol: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct AffinityConfig {
    #[serde(rename = "clientIP")]
    client_ip: ClientIpAffinity,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ClientIpAffinity {
    timeout_seconds: i32,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    load_balancer: LoadBalancerStatus,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct LoadBalancerStatus {
    ingress: Vec<Ingress>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Ingress {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub ip: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    hostname: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    ip_mode: String,
}

/// In the form that the apiserver stores, or it would be written again and again.
impl From<api::Ingress> for Ingress {
    fn from(api::Ingress { ip, hostname, proxied }: api::Ingress) -> Self {
        let ip_mode = match (ip.is_empty(), proxied) {
            (true, _) => "",
            (false, true) => "Proxy",
            (false, false) => "VIP",
        };
        Self { ip, hostname, ip_mode: ip_mode.to_owned() }
    }
}

impl View for Service {
    const KIND: Kind = bulkhead_views::Service::KIND;

    fn meta(&self) -> &Meta {
        &self.meta
    }

    fn trim(&mut self) {
        if !self.wants_load_balancer() {
            self.meta.annotations.retain(|_| false);
            self.spec.ports = Vec::new();
        }
    }

    fn index_keys(&self) -> Vec<IndexKey> {
        self.wants_load_balancer().then(Self::wanting).into_iter().collect()
    }
}

#[derive(Debug, thiserror::Error)]
#[error("the source range {0:?} is not a CIDR")]
pub struct BadSourceRange(String);

impl Service {
    /// The index of those that want a load balancer.
    pub fn wanting() -> IndexKey {
        IndexKey::new("load-balancer", "wanted")
    }

    pub fn wants_load_balancer(&self) -> bool {
        self.should_have_one() && self.spec.load_balancer_class.is_none()
    }

    /// The finalizer of a living Service with a class is that class's.
    pub fn needs_clean_up(&self) -> bool {
        self.meta.has_finalizer(FINALIZER) && !self.should_have_one()
    }

    fn should_have_one(&self) -> bool {
        self.spec.service_type == ServiceType::LoadBalancer && !self.meta.is_deleting()
    }

    pub fn ingress(&self) -> &[Ingress] {
        &self.status.load_balancer.ingress
    }

    pub fn set_ingress(&self, ingress: &[Ingress]) -> Option<Write> {
        let patch =
            json!({"status": {"loadBalancer": {"ingress": (!ingress.is_empty()).then_some(ingress)}}});
        (ingress != self.ingress()).then(|| Write::patch(self, patch).subresource("status"))
    }

    pub fn id(&self) -> api::LoadBalancerId {
        api::LoadBalancerId {
            uid: self.meta.uid.to_string(),
            namespace: self.meta.namespace.to_string(),
            name: self.meta.name.to_string(),
        }
    }

    pub fn load_balancer_spec(&self) -> Result<api::LoadBalancerSpec, BadSourceRange> {
        let spec = &self.spec;
        let port = |port: &Port| api::Port {
            name: port.name.clone(),
            protocol: port.protocol.clone(),
            port: port.port,
            node_port: port.node_port,
            app_protocol: port.app_protocol.clone(),
        };
        Ok(api::LoadBalancerSpec {
            ports: spec.ports.iter().map(port).collect(),
            ip_families: spec.ip_families.iter().map(Family::to_string).collect(),
            requested_ip: spec.requested_ip.clone(),
            source_ranges: self.source_ranges()?,
            external_traffic_policy: spec.external_traffic_policy.clone(),
            health_check_node_port: spec.health_check_node_port,
            session_affinity: spec.session_affinity.clone(),
            session_affinity_seconds: spec.session_affinity_config.client_ip.timeout_seconds,
            external_ips: spec.external_ips.clone(),
            annotations: self
                .meta
                .annotations
                .iter()
                .map(|(key, value)| (key.to_owned(), value.to_owned()))
                .collect(),
        })
    }

    /// Leaving out a range that cannot be read could leave none, which admits everyone.
    fn source_ranges(&self) -> Result<Vec<String>, BadSourceRange> {
        let mut texts: Vec<_> = self.spec.load_balancer_source_ranges.iter().map(String::as_str).collect();
        if let (true, Some(list)) = (
            texts.is_empty(),
            self.meta.annotations.get(SOURCE_RANGES).filter(|list| !list.trim().is_empty()),
        ) {
            texts.extend(list.split(','));
        }
        let canonical = |text: &str| Some(ip::parse_range(text.trim())?.to_string());
        texts.into_iter().map(|text| canonical(text).ok_or_else(|| BadSourceRange(text.to_owned()))).collect()
    }
}
