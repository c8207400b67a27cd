//! Claims, volumes and drivers, with the topology that only the scheduler reads.

use bulkhead_runtime::{IndexKey, Kind, Meta, Name, Selector, null_as_default};
use bulkhead_views::claim::CLASS_ANNOTATION;
use bulkhead_views::node_affinity::Terms;
use bulkhead_views::quantity::Quantity;
use bulkhead_views::storage::{self as shared, BIND_COMPLETED, SELECTED_NODE};
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::NodeFacts;

#[derive(Deserialize)]
#[serde(transparent)]
pub struct Claim(bulkhead_views::Claim);

impl std::ops::Deref for Claim {
    type Target = bulkhead_views::Claim;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

duty_view! {
    Claim, bulkhead_views::Claim::KIND,

    fn trim(&mut self) {
        self.0.meta.annotations.retain(|key| [BIND_COMPLETED, CLASS_ANNOTATION, SELECTED_NODE].contains(&key));
    }
}

impl Claim {
    /// Its volume, once the binder has finished with it.
    pub fn bound_volume(&self) -> Option<&str> {
        Some(self.spec.volume_name.as_str())
            .filter(|name| !name.is_empty() && self.meta.annotations.has(BIND_COMPLETED))
    }

    pub fn selected_node(&self) -> Option<&str> {
        self.meta.annotations.get(SELECTED_NODE)
    }
}

/// The binder's view of a PersistentVolume, and the nodes that can reach it.
pub struct Volume {
    volume: shared::Volume,
    nodes: Option<Terms>,
}

impl std::ops::Deref for Volume {
    type Target = shared::Volume;

    fn deref(&self) -> &Self::Target {
        &self.volume
    }
}

impl<'de> Deserialize<'de> for Volume {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Stored {
            spec: Spec,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Spec {
            node_affinity: Option<Affinity>,
        }
        #[derive(Deserialize)]
        struct Affinity {
            required: Option<Terms>,
        }
        let json = Box::<RawValue>::deserialize(deserializer)?;
        let Stored { spec } = serde_json::from_str(json.get()).map_err(Error::custom)?;
        let volume = serde_json::from_str(json.get()).map_err(Error::custom)?;
        Ok(Self { volume, nodes: spec.node_affinity.and_then(|affinity| affinity.required) })
    }
}

duty_view! {
    Volume, shared::Volume::KIND,

    fn trim(&mut self) {
        self.volume.trim();
    }

    fn index_keys(&self) -> Vec<IndexKey> {
        self.volume.index_keys()
    }
}

impl Volume {
    pub fn is_reachable_from(&self, node: &NodeFacts) -> bool {
        self.nodes.as_ref().is_none_or(|terms| terms.admit(&node.meta))
    }
}

/// How much a driver can still provision in one part of the cluster.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Capacity {
    #[serde(rename = "metadata")]
    pub meta: Meta,
    storage_class_name: Name,
    node_topology: Option<Selector>,
    capacity: Option<Quantity>,
    maximum_volume_size: Option<Quantity>,
}

duty_view! {
    Capacity, Kind::namespaced("storage.k8s.io", "v1", "CSIStorageCapacity", "csistoragecapacities"),

    fn index_keys(&self) -> Vec<IndexKey> {
        vec![Self::of_class(&self.storage_class_name)]
    }
}

impl Capacity {
    pub fn of_class(class: &str) -> IndexKey {
        IndexKey::new("class", class)
    }

    pub fn holds(&self, size: Quantity, node: &NodeFacts) -> bool {
        self.maximum_volume_size.or(self.capacity) >= Some(size)
            && self.node_topology.as_ref().is_some_and(|selector| selector.matches(&node.meta.labels))
    }
}

/// A CSINode.
#[derive(Deserialize)]
pub struct NodeDrivers {
    #[serde(rename = "metadata")]
    pub meta: Meta,
    spec: NodeDriversSpec,
}

#[derive(Deserialize)]
struct NodeDriversSpec {
    #[serde(default, deserialize_with = "null_as_default")]
    drivers: Vec<NodeDriver>,
}

#[derive(Deserialize)]
struct NodeDriver {
    name: Name,
    allocatable: Option<Limit>,
}

#[derive(Deserialize)]
struct Limit {
    count: Option<usize>,
}

duty_view!(NodeDrivers, Kind::cluster_scoped("storage.k8s.io", "v1", "CSINode", "csinodes"));

impl NodeDrivers {
    /// How many volumes each driver can attach, for those that say.
    pub fn limits(&self) -> impl Iterator<Item = (&str, usize)> {
        self.spec
            .drivers
            .iter()
            .filter_map(|driver| Some((driver.name.as_str(), driver.allocatable.as_ref()?.count?)))
    }
}
