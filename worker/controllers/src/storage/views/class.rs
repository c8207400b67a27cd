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
