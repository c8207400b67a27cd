//! What Azure's instance metadata says about a Node.

use std::net::IpAddr;

use bulkhead_proto::provider::{InstanceMetadata, Node, NodeAddress};
use bulkhead_runtime::null_as_default;
use serde::Deserialize;

use super::metadata_service::{MetadataService, Refusal};

const EXTERNAL_IP: &str = "ExternalIP";
const SUB_FAULT_DOMAIN: &str = "topology.kubernetes.azure.com/sub-fault-domain";
const INTERCONNECT_GROUP: &str = "topology.kubernetes.azure.com/interconnect-group";
const INTERCONNECT_TAG: &str = "Platform_Interconnect_Group";

#[derive(Debug, thiserror::Error)]
pub enum AzureError {
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error("the metadata service's reply has no IP address on its first network interface")]
    NoAddress,
    #[error("the metadata service's reply has {0:?} for an IP address")]
    BadAddress(String),
    #[error("the metadata service's reply has no usable compute.resourceId: {0:?}")]
    BadResourceId(String),
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Instance {
    compute: Compute,
    network: Network,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Compute {
    resource_id: String,
    vm_size: String,
    location: String,
    zone: String,
    platform_fault_domain: String,
    platform_sub_fault_domain: String,
    #[serde(deserialize_with = "null_as_default")]
    tags_list: Vec<Tag>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Tag {
    name: String,
    value: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Network {
    #[serde(deserialize_with = "null_as_default")]
    interface: Vec<Interface>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Interface {
    #[serde(deserialize_with = "null_as_default")]
    ipv4: FamilyAddresses,
    #[serde(deserialize_with = "null_as_default")]
    ipv6: FamilyAddresses,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct FamilyAddresses {
    #[serde(deserialize_with = "null_as_default")]
    ip_address: Vec<AddressPair>,
}

/// An interface and a load balancer have different names for the public one.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct AddressPair {
    #[serde(rename = "privateIpAddress")]
    private: String,
    #[serde(rename = "publicIpAddress", alias = "frontendIpAddress", deserialize_with = "null_as_default")]
    public: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct LoadBalancerReply {
    loadbalancer: LoadBalancer,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct LoadBalancer {
    public_ip_addresses: Vec<AddressPair>,
}

/// The load balancer's IPv6 addresses come in brackets.
fn ip(text: &str) -> Option<IpAddr> {
    text.trim_matches(['[', ']']).parse().ok()
}

pub async fn describe(service: &MetadataService, node: &Node) -> Result<InstanceMetadata, AzureError> {
    let instance: Instance = service.get("/metadata/instance", "2021-10-01").await?;
    let mut pairs = instance.first_addresses();
    if !pairs.is_empty() && pairs.iter().all(|pair| pair.public.is_empty()) {
        // Behind a standard load balancer, a machine's own public address is listed only there.
        match service.get::<LoadBalancerReply>("/metadata/loadbalancer", "2020-10-01").await {
            Ok(reply) => fill_in(&mut pairs, |private| {
                reply
                    .loadbalancer
                    .public_ip_addresses
                    .iter()
                    .find(|listed| ip(&listed.private) == Some(private))
                    .and_then(|listed| ip(&listed.public))
            }),
            Err(refusal) if refusal.is_definite() => {}
            // Passing trouble must not take an address away.
            Err(_) => fill_in(&mut pairs, |private| {
                let known = node.addresses.iter().filter(|address| address.r#type == EXTERNAL_IP);
                known
                    .filter_map(|address| ip(&address.address))
                    .find(|public| public.is_ipv4() == private.is_ipv4())
            }),
        }
    }
    instance.compute.metadata(node, &pairs)
}

fn fill_in(pairs: &mut [AddressPair], public_of: impl Fn(IpAddr) -> Option<IpAddr>) {
    for pair in pairs {
        pair.public =
            ip(&pair.private).and_then(&public_of).map(|public| public.to_string()).unwrap_or_default();
    }
}

impl Instance {
    /// Of each family, on the first interface.
    fn first_addresses(&self) -> Vec<AddressPair> {
        let families = self
            .network
            .interface
            .first()
            .into_iter()
            .flat_map(|interface| [&interface.ipv4, &interface.ipv6]);
        families
            .filter_map(|family| family.ip_address.first())
            .filter(|pair| !pair.private.is_empty())
            .cloned()
            .collect()
    }
}

impl Compute {
    fn metadata(&self, node: &Node, pairs: &[AddressPair]) -> Result<InstanceMetadata, AzureError> {
        let provider_id =
            if node.provider_id.is_empty() { self.provider_id()? } else { node.provider_id.clone() };
        if pairs.is_empty() {
            return Err(AzureError::NoAddress);
        }
        let mut addresses = vec![NodeAddress { r#type: "Hostname".to_owned(), address: node.name.clone() }];
        for (kind, text) in pairs
            .iter()
            .flat_map(|pair| [("InternalIP", &pair.private), (EXTERNAL_IP, &pair.public)])
            .filter(|(_, text)| !text.is_empty())
        {
            let address = ip(text).ok_or_else(|| AzureError::BadAddress(text.clone()))?;
            addresses.push(NodeAddress { r#type: kind.to_owned(), address: address.to_string() });
        }
        let group =
            self.tags_list.iter().find(|tag| tag.name == INTERCONNECT_TAG).map_or("", |tag| &tag.value);
        let labels =
            [(SUB_FAULT_DOMAIN, self.platform_sub_fault_domain.as_str()), (INTERCONNECT_GROUP, group)];
        let region = self.location.to_lowercase();
        Ok(InstanceMetadata {
            provider_id,
            addresses,
            instance_type: self.vm_size.clone(),
            zone: if self.zone.is_empty() {
                self.platform_fault_domain.clone()
            } else {
                format!("{region}-{}", self.zone)
            },
            region,
            labels: labels
                .into_iter()
                .filter(|(_, value)| !value.is_empty())
                .map(|(key, value)| (key.to_owned(), value.to_owned()))
                .collect(),
        })
    }

    /// Azure spells a resource group differently from one reply to the next, and a provider id can never be changed.
    fn provider_id(&self) -> Result<String, AzureError> {
        match self.resource_id.splitn(6, '/').collect::<Vec<_>>()[..] {
            ["", subscriptions, subscription, groups, group, rest]
                if subscriptions.eq_ignore_ascii_case("subscriptions")
                    && groups.eq_ignore_ascii_case("resourceGroups")
                    && ![subscription, group, rest].contains(&"") =>
            {
                Ok(format!(
                    "azure:///subscriptions/{}/resourceGroups/{}/{rest}",
                    subscription.to_lowercase(),
                    group.to_lowercase()
                ))
            }
            _ => Err(AzureError::BadResourceId(self.resource_id.clone())),
        }
    }
}
