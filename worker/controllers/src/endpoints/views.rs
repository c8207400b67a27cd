//! Endpoints and EndpointSlices. Their lists are written back whole, in these same types.

use bulkhead_runtime::{IndexKey, Kind, Meta, Name, View, null_as_default};
use bulkhead_views::ip::Family;
use serde::{Deserialize, Serialize};

pub const SERVICE_NAME: &str = "kubernetes.io/service-name";
pub const SLICE_MANAGER: &str = "endpointslice.kubernetes.io/managed-by";

#[derive(Debug, Deserialize)]
pub struct Endpoints {
    #[serde(rename = "metadata")]
    pub meta: Meta,
    #[serde(default)]
    pub subsets: Box<[Subset]>,
}

impl View for Endpoints {
    const KIND: Kind = Kind::namespaced("", "v1", "Endpoints", "endpoints");

    fn meta(&self) -> &Meta {
        &self.meta
    }

    fn trim(&mut self) {
        for subset in &mut self.subsets {
            subset.addresses.shrink_to_fit();
            subset.not_ready_addresses.shrink_to_fit();
            subset.ports.shrink_to_fit();
        }
    }
}

/// Each of these addresses offers each of these ports.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Subset {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub addresses: Vec<Address>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub not_ready_addresses: Vec<Address>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ports: Vec<Port>,
}

impl Subset {
    /// Every address and whether it is ready. The ready ones come first.
    pub fn members(&self) -> impl Iterator<Item = (&Address, bool)> {
        let ready = self.addresses.iter().map(|address| (address, true));
        ready.chain(self.not_ready_addresses.iter().map(|address| (address, false)))
    }

    pub fn push(&mut self, address: Address, is_ready: bool) {
        if is_ready { &mut self.addresses } else { &mut self.not_ready_addresses }.push(address);
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Address {
    pub ip: Name,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hostname: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_name: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target_ref: Option<Box<Reference>>,
}

impl Address {
    /// Pods on a node's own network share an IP, so their UIDs tell them apart.
    pub fn identity(&self) -> (&str, &str) {
        (&self.ip, self.target_ref.as_ref().map_or("", |target| &target.uid))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Port {
    pub name: Name,
    pub port: i32,
    pub protocol: Name,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub app_protocol: Option<Name>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Reference {
    #[serde(skip_serializing_if = "Name::is_empty")]
    pub kind: Name,
    #[serde(skip_serializing_if = "Name::is_empty")]
    pub namespace: Name,
    #[serde(skip_serializing_if = "Name::is_empty")]
    pub name: Name,
    #[serde(skip_serializing_if = "Name::is_empty")]
    pub uid: Name,
    #[serde(skip_serializing_if = "Name::is_empty")]
    pub api_version: Name,
    #[serde(skip_serializing_if = "Name::is_empty")]
    pub resource_version: Name,
    #[serde(skip_serializing_if = "Name::is_empty")]
    pub field_path: Name,
}

/// Another version of the same target is no reason to write.
impl PartialEq for Reference {
    fn eq(&self, other: &Self) -> bool {
        fn compared(it: &Reference) -> [&Name; 6] {
            [&it.uid, &it.name, &it.namespace, &it.kind, &it.api_version, &it.field_path]
        }
        compared(self) == compared(other)
    }
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct EndpointSlice {
    #[serde(rename = "metadata")]
    pub meta: Meta,
    pub address_type: Family,
    #[serde(default, deserialize_with = "null_as_default")]
    pub endpoints: Box<[Endpoint]>,
    #[serde(default, deserialize_with = "null_as_default")]
    pub ports: Box<[Port]>,
}

impl View for EndpointSlice {
    const KIND: Kind = Kind::namespaced("discovery.k8s.io", "v1", "EndpointSlice", "endpointslices");

    fn meta(&self) -> &Meta {
        &self.meta
    }

    fn index_keys(&self) -> Vec<IndexKey> {
        self.meta.labels.get(SERVICE_NAME).map(Self::of_service).into_iter().collect()
    }
}

impl EndpointSlice {
    /// The index of a Service's slices, whoever manages them.
    pub fn of_service(name: &str) -> IndexKey {
        IndexKey::new("service", name)
    }

    pub fn is_managed_by(&self, manager: &str) -> bool {
        self.meta.labels.get(SLICE_MANAGER) == Some(manager)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Endpoint {
    pub addresses: Box<[Name]>,
    pub conditions: Conditions,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hostname: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_name: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub zone: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target_ref: Option<Box<Reference>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hints: Option<Box<Hints>>,
}

impl Endpoint {
    pub fn new(Address { ip, hostname, node_name, target_ref }: Address, conditions: Conditions) -> Self {
        Self { addresses: [ip].into(), conditions, hostname, node_name, target_ref, zone: None, hints: None }
    }

    /// As for an [`Address`].
    pub fn identity(&self) -> (&str, &str) {
        (
            self.addresses.first().map_or("", |ip| ip),
            self.target_ref.as_ref().map_or("", |target| &target.uid),
        )
    }

    pub fn is_ready(&self) -> bool {
        self.conditions.ready == Some(true)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Conditions {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ready: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub serving: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub terminating: Option<bool>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Hints {
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    pub for_zones: Box<[Named]>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    pub for_nodes: Box<[Named]>,
}

impl Hints {
    /// `None` if there is nothing to hint at.
    pub fn new(zone: Option<&str>, node: Option<&str>) -> Option<Box<Self>> {
        let list = |name: Option<&str>| name.map(|name| Named { name: name.into() }).into_iter().collect();
        zone.or(node).map(|_| Self { for_zones: list(zone), for_nodes: list(node) }.into())
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Named {
    pub name: Name,
}
