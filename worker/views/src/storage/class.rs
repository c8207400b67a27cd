//! StorageClasses and VolumeAttributesClasses.

use bulkhead_runtime::{Kind, Meta, Name, View};
use serde::Deserialize;

const IS_DEFAULT: [&str; 2] =
    ["storageclass.kubernetes.io/is-default-class", "storageclass.beta.kubernetes.io/is-default-class"];

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StorageClass {
    #[serde(rename = "metadata")]
    pub meta: Meta,
    pub provisioner: Name,
    #[serde(default)]
    volume_binding_mode: Name,
    #[serde(default)]
    allowed_topologies: Vec<Topology>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Topology {
    match_label_expressions: Vec<TopologyLabel>,
}

#[derive(Debug, Deserialize)]
struct TopologyLabel {
    key: Name,
    values: Vec<Name>,
}

impl View for StorageClass {
    const KIND: Kind = Kind::cluster_scoped("storage.k8s.io", "v1", "StorageClass", "storageclasses");

    fn meta(&self) -> &Meta {
        &self.meta
    }
}

impl StorageClass {
    pub fn is_default(&self) -> bool {
        IS_DEFAULT.iter().any(|key| self.meta.annotations.get(key) == Some("true"))
    }

    /// The scheduler chooses its claims' volumes, or the node to provision them for.
    pub fn waits_for_a_pod(&self) -> bool {
        self.volume_binding_mode == "WaitForFirstConsumer"
    }

    pub fn provisions_for(&self, node: &Meta) -> bool {
        let has = |label: &TopologyLabel| {
            label.values.iter().any(|value| node.labels.get(&label.key) == Some(value))
        };
        let is_within = |Topology { match_label_expressions: labels }: &Topology| {
            !labels.is_empty() && labels.iter().all(has)
        };
        self.provisioner != "kubernetes.io/no-provisioner"
            && (self.allowed_topologies.is_empty() || self.allowed_topologies.iter().any(is_within))
    }
}

#[derive(Debug, Deserialize)]
pub struct AttributesClass {
    #[serde(rename = "metadata")]
    pub meta: Meta,
}

impl View for AttributesClass {
    const KIND: Kind =
        Kind::cluster_scoped("storage.k8s.io", "v1", "VolumeAttributesClass", "volumeattributesclasses");
    const METADATA_ONLY: bool = true;

    fn meta(&self) -> &Meta {
        &self.meta
    }
}
