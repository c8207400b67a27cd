//! PersistentVolumeClaims.

use std::collections::BTreeMap;

use bulkhead_runtime::{Kind, Meta, Name, Selector, View};
use serde::Deserialize;

use crate::conditions::Conditions;
use crate::quantity::Quantity;
use crate::resources::ResourceList;

/// Predates `storageClassName`, and still overrides it.
pub const CLASS_ANNOTATION: &str = "volume.beta.kubernetes.io/storage-class";
pub const RESIZER: &str = "volume.kubernetes.io/storage-resizer";

#[derive(Debug, Deserialize)]
pub struct Claim {
    #[serde(rename = "metadata")]
    pub meta: Meta,
    #[serde(default)]
    pub spec: Spec,
    #[serde(default)]
    pub status: Status,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    /// Absent asks for the default class, and empty for none.
    pub storage_class_name: Option<Name>,
    pub volume_attributes_class_name: Name,
    pub volume_name: Name,
    pub volume_mode: Name,
    pub access_modes: Vec<Name>,
    pub selector: Selector,
    pub resources: Resources,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub phase: Name,
    pub conditions: Conditions,
    pub access_modes: Vec<Name>,
    pub capacity: ResourceList,
    pub allocated_resources: ResourceList,
    current_volume_attributes_class_name: Name,
    modify_volume_status: Modification,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Modification {
    target_volume_attributes_class_name: Name,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Resources {
    pub requests: BTreeMap<Name, Quantity>,
}

impl View for Claim {
    const KIND: Kind = Kind::namespaced("", "v1", "PersistentVolumeClaim", "persistentvolumeclaims");

    fn meta(&self) -> &Meta {
        &self.meta
    }

    fn trim(&mut self) {
        self.meta.annotations.retain(|key| [CLASS_ANNOTATION, RESIZER].contains(&key));
    }
}

impl Claim {
    /// The VolumeAttributesClasses that the volume has, is changing to, or should have.
    pub fn attribute_classes(&self) -> Vec<&str> {
        let classes = [
            &self.status.current_volume_attributes_class_name,
            &self.status.modify_volume_status.target_volume_attributes_class_name,
            &self.spec.volume_attributes_class_name,
        ];
        classes.into_iter().map(Name::as_str).filter(|class| !class.is_empty()).collect()
    }

    pub fn storage_class(&self) -> Option<&str> {
        let class = self.meta.annotations.get(CLASS_ANNOTATION).or(self.spec.storage_class_name.as_deref());
        class.filter(|class| !class.is_empty())
    }

    pub fn size(&self) -> Quantity {
        self.spec.resources.requests.get("storage").copied().unwrap_or_default()
    }

    pub fn is_bound(&self) -> bool {
        self.status.phase == "Bound"
    }
}
