//! The claims of every namespace.

use bulkhead_runtime::{IndexKey, Kind, Meta, Name, Reach, View, qualified};
use serde::Deserialize;

use super::{
    BETA_PROVISIONER, BIND_COMPLETED, BOUND_BY_CONTROLLER, DUTY, MIGRATED_TO, PROVISIONER, SELECTED_NODE,
};
use crate::Claim;
use crate::claim::CLASS_ANNOTATION;

const KEPT_ANNOTATIONS: [&str; 7] = [
    BETA_PROVISIONER,
    BIND_COMPLETED,
    BOUND_BY_CONTROLLER,
    CLASS_ANNOTATION,
    MIGRATED_TO,
    PROVISIONER,
    SELECTED_NODE,
];

#[derive(Debug, Deserialize)]
#[serde(transparent)]
pub struct AnyClaim(Claim);

impl std::ops::Deref for AnyClaim {
    type Target = Claim;

    fn deref(&self) -> &Claim {
        &self.0
    }
}

impl View for AnyClaim {
    const KIND: Kind = Claim::KIND;
    const REACH: Reach = Reach::Duty(DUTY);

    fn meta(&self) -> &Meta {
        &self.meta
    }

    fn trim(&mut self) {
        self.0.meta.annotations.retain(|key| KEPT_ANNOTATIONS.contains(&key));
    }

    fn index_keys(&self) -> Vec<IndexKey> {
        vec![match self.spec.volume_name.as_str() {
            "" => Self::seeking(self.class()),
            volume => Self::naming(volume),
        }]
    }
}

impl AnyClaim {
    /// The index of the claims that name no volume yet.
    pub fn seeking(class: &str) -> IndexKey {
        IndexKey::new("seeking", class)
    }

    /// The index of the claims that name a volume.
    pub fn naming(volume: &str) -> IndexKey {
        IndexKey::new("volume", volume)
    }

    pub fn key(&self) -> Name {
        qualified(&self.meta.namespace, &self.meta.name)
    }

    pub fn class(&self) -> &str {
        self.storage_class().unwrap_or_default()
    }
}
