//! PersistentVolumeClaims.

use std::collections::BTreeMap;

use bulkhead_runtime::{Kind, Meta, Name, View};
use serde::Deserialize;

use crate::common::quantity::Quantity;

/// Predates `storageClassName`, and still overrides it.
const CLASS_ANNOTATION: &str = "volume.beta.kubernetes.io/storage-class";

#[derive(Debug, Deserialize)]
pub struct Claim {
    #[serde(rename = "metadata")]
    pub meta: Meta,
    #[serde(default)]
    pub spec: Spec,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    storage_class_name: Name,
    pub resources: Resources,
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
        self.meta.annotations.retain(|key| key == CLASS_ANNOTATION);
    }
}

impl Claim {
    pub fn storage_class(&self) -> Option<&str> {
        let class = self.meta.annotations.get(CLASS_ANNOTATION).unwrap_or(&self.spec.storage_class_name);
        Some(class).filter(|class| !class.is_empty())
    }
}
