//! What a machine's metadata does to its Node, for the controller and for the node agent alike.

use std::collections::BTreeMap;
use std::net::IpAddr;

use bulkhead_proto::provider::InstanceMetadata;
use bulkhead_views::ip;
use serde_json::{Value, json};

use crate::node::{Address, CloudNode, PROVIDED_IPS, UNINITIALIZED};

const HOSTNAME: &str = "Hostname";
/// The instance type, the zone and the region, each with its deprecated twin.
const TOPOLOGY_LABELS: [(&str, &str); 3] = [
    ("node.kubernetes.io/instance-type", "beta.kubernetes.io/instance-type"),
    ("topology.kubernetes.io/zone", "failure-domain.beta.kubernetes.io/zone"),
    ("topology.kubernetes.io/region", "failure-domain.beta.kubernetes.io/region"),
];

/// Where Kubernetes' cloud-controller-manager and Azure's cloud-node-manager differ.
#[derive(Clone, Copy, Debug)]
pub struct Rules {
    pub sets_beta_labels: bool,
    /// The kubelet's `--node-ip` comes first, and displaces the other addresses of its type.
    pub prefers_provided_ips: bool,
}

/// JSON merge patches, which replace lists whole. The status goes first, so that the taint is the last to go.
#[derive(Debug, PartialEq)]
pub struct Patches {
    pub status: Option<Value>,
    pub node: Option<Value>,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum SetUpError {
    #[error("the machine's metadata has no provider id")]
    NoProviderId,
    #[error("the annotation {PROVIDED_IPS} holds {0:?}, which is no IP address")]
    BadNodeIp(String),
    #[error("the kubelet's node IP {0} is not among the machine's addresses")]
    ForeignNodeIp(IpAddr),
}

impl Rules {
    /// Initialises a tainted Node, and refreshes any other.
    pub fn patches(self, node: &CloudNode, instance: &InstanceMetadata) -> Result<Patches, SetUpError> {
        let addresses = self.addresses(node, instance)?;
        let status =
            (addresses[..] != node.status.addresses[..]).then(|| json!({"status": {"addresses": addresses}}));
        let labels = self.changed_labels(node, instance);
        let mut patch = if labels.is_empty() { json!({}) } else { json!({"metadata": {"labels": labels}}) };
        if node.is_uninitialized() {
            patch["spec"] = json!({"taints": node.taints_without(UNINITIALIZED)});
            if node.spec.provider_id.is_empty() {
                if instance.provider_id.is_empty() {
                    return Err(SetUpError::NoProviderId);
                }
                patch["spec"]["providerID"] = json!(instance.provider_id);
            }
        }
        Ok(Patches { status, node: (patch != json!({})).then_some(patch) })
    }

    fn addresses(self, node: &CloudNode, instance: &InstanceMetadata) -> Result<Vec<Address>, SetUpError> {
        if instance.addresses.is_empty() {
            return Ok(node.status.addresses.to_vec());
        }
        let mut addresses = Vec::new();
        for given in &instance.addresses {
            let address =
                Address { kind: given.r#type.as_str().into(), address: given.address.as_str().into() };
            // The apiserver refuses repeats.
            if !addresses.contains(&address) {
                addresses.push(address);
            }
        }
        if !addresses.iter().any(|address| address.kind == HOSTNAME) {
            addresses
                .extend(node.status.addresses.iter().filter(|address| address.kind == HOSTNAME).cloned());
        }
        let mut provided = Vec::new();
        for text in node
            .meta
            .annotations
            .get(PROVIDED_IPS)
            .into_iter()
            .flat_map(|list| list.split(','))
            .map(str::trim)
        {
            let wanted = ip::parse(text).ok_or_else(|| SetUpError::BadNodeIp(text.to_owned()))?;
            let is_wanted = |address: &&Address| ip::parse(&address.address) == Some(wanted);
            if !addresses.iter().any(|address| is_wanted(&address)) {
                return Err(SetUpError::ForeignNodeIp(wanted));
            }
            provided.extend(addresses.iter().filter(is_wanted).cloned());
        }
        if self.prefers_provided_ips {
            addresses.retain(|address| provided.iter().all(|preferred| preferred.kind != address.kind));
            addresses.splice(..0, provided);
        }
        Ok(addresses)
    }

    /// Once a Node is initialised its labels are the operator's, and only the deprecated twins follow them.
    fn changed_labels<'a>(
        self,
        node: &'a CloudNode,
        instance: &'a InstanceMetadata,
    ) -> BTreeMap<&'a str, &'a str> {
        let mut labels = BTreeMap::new();
        if node.is_uninitialized() {
            let further = instance.labels.iter().filter(|(key, _)| !is_reserved(key));
            labels.extend(further.map(|(key, value)| (key.as_str(), value.as_str())));
            let topology = [&instance.instance_type, &instance.zone, &instance.region];
            let topology = TOPOLOGY_LABELS.into_iter().zip(topology).filter(|(_, value)| !value.is_empty());
            labels.extend(topology.map(|((stable, _), value)| (stable, value.as_str())));
        }
        for (stable, beta) in TOPOLOGY_LABELS.into_iter().filter(|_| self.sets_beta_labels) {
            let value = labels.get(stable).copied().or_else(|| node.meta.labels.get(stable));
            labels.extend(value.map(|value| (beta, value)));
        }
        labels.retain(|key, value| node.meta.labels.get(key) != Some(value));
        labels
    }
}

fn is_reserved(label: &str) -> bool {
    let Some((domain, _)) = label.split_once('/') else { return false };
    ["kubernetes.io", "k8s.io"].iter().any(|reserved| {
        domain.strip_suffix(reserved).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
    })
}
