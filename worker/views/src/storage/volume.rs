//! PersistentVolumes.

use bulkhead_runtime::{Halt, IndexKey, Kind, Meta, Name, Uid, View, World, Write, qualified};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{BOUND_BY_CONTROLLER, Device, MIGRATED_TO, PRE_RESIZE_CAPACITY, PROVISIONED_BY, Source};
use crate::claim::{CLASS_ANNOTATION, Claim};
use crate::quantity::Quantity;
use crate::resources::ResourceList;

const KEPT_ANNOTATIONS: [&str; 5] =
    [BOUND_BY_CONTROLLER, CLASS_ANNOTATION, MIGRATED_TO, PRE_RESIZE_CAPACITY, PROVISIONED_BY];

#[derive(Debug, Deserialize)]
pub struct Volume {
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
    pub access_modes: Vec<Name>,
    capacity: ResourceList,
    pub claim_ref: Option<ClaimRef>,
    #[serde(rename = "persistentVolumeReclaimPolicy")]
    pub policy: Policy,
    storage_class_name: Name,
    pub volume_attributes_class_name: Name,
    pub volume_mode: Name,
    #[serde(flatten)]
    pub source: Source,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct ClaimRef {
    pub namespace: Name,
    pub name: Name,
    /// Empty while the volume is merely reserved for a claim of this name.
    pub uid: Uid,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
pub enum Policy {
    Delete,
    Recycle,
    #[default]
    #[serde(other)]
    Retain,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Status {
    pub phase: Phase,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Phase {
    Available,
    Bound,
    Released,
    Failed,
    #[default]
    #[serde(other)]
    Pending,
}

impl View for Volume {
    const KIND: Kind = Kind::cluster_scoped("", "v1", "PersistentVolume", "persistentvolumes");

    fn meta(&self) -> &Meta {
        &self.meta
    }

    fn trim(&mut self) {
        self.meta.annotations.retain(|key| KEPT_ANNOTATIONS.contains(&key));
    }

    fn index_keys(&self) -> Vec<IndexKey> {
        let claimed = self.spec.claim_ref.as_ref().map(|claim| Self::for_claim(&claim.key()));
        let device = self.device().map(|device| device.index_key());
        claimed.into_iter().chain(self.is_free().then(|| Self::free_in(self.class()))).chain(device).collect()
    }
}

impl Volume {
    pub fn device(&self) -> Option<Device> {
        Device::of_persistent(&self.meta, &self.spec.source)
    }

    /// Whether it is what the claim asks for, apart from class, labels and access modes.
    pub fn can_hold(&self, claim: &Claim) -> bool {
        !self.meta.is_deleting()
            && self.size() >= claim.size()
            && self.spec.volume_attributes_class_name == claim.spec.volume_attributes_class_name
            && self.has_mode_of(claim)
    }

    /// Whether the claim may have it if it is free and of the claim's class.
    pub fn suits(&self, claim: &Claim) -> bool {
        self.can_hold(claim)
            && self.grants_access_for(claim)
            && claim.spec.selector.matches(&self.meta.labels)
    }

    pub fn has_mode_of(&self, claim: &Claim) -> bool {
        (self.spec.volume_mode == "Block") == (claim.spec.volume_mode == "Block")
    }

    pub fn grants_access_for(&self, claim: &Claim) -> bool {
        claim.spec.access_modes.iter().all(|mode| self.spec.access_modes.contains(mode))
    }

    /// Points it to a claim.
    pub fn reserve_for(&self, claim: &Meta) -> Write {
        let mut patch = json!({"spec": {"claimRef": {
            "apiVersion": "v1", "kind": "PersistentVolumeClaim",
            "namespace": claim.namespace, "name": claim.name, "uid": claim.uid, "resourceVersion": claim.version,
        }}});
        if !self.is_meant_for(claim) {
            patch["metadata"]["annotations"][super::BOUND_BY_CONTROLLER] = "yes".into();
        }
        Write::patch(self, patch)
    }

    /// The index of the volumes that are bound to, or reserved for, `namespace/name`.
    pub fn for_claim(claim: &str) -> IndexKey {
        IndexKey::new("claim", claim)
    }

    /// The index of the volumes that any claim of a class may take.
    pub fn free_in(class: &str) -> IndexKey {
        IndexKey::new("free", class)
    }

    pub fn is_free(&self) -> bool {
        self.spec.claim_ref.is_none() && self.status.phase == Phase::Available && !self.meta.is_deleting()
    }

    pub fn class(&self) -> &str {
        self.meta.annotations.get(CLASS_ANNOTATION).unwrap_or(&self.spec.storage_class_name)
    }

    pub fn size(&self) -> Quantity {
        self.spec.capacity.get("storage").unwrap_or_default()
    }

    /// A claim's `volumeName` and annotations are its owner's to write, so only this side shows whose it is.
    pub fn is_anothers(&self, claim: &Meta) -> bool {
        self.spec.claim_ref.is_some() && !self.is_meant_for(claim)
    }

    /// The claim that it is, or was, bound to.
    pub fn holder(&self) -> Option<&ClaimRef> {
        self.spec.claim_ref.as_ref().filter(|holder| !holder.is_reservation())
    }

    /// The volume as it is now, by a name that a claim gives.
    pub fn live(name: &str, world: &World<'_>) -> Result<Option<Self>, Halt> {
        if is_object_name(name) { world.live(name) } else { Ok(None) }
    }

    /// Whether it is bound to this claim, or reserved for its name.
    pub fn is_meant_for(&self, claim: &Meta) -> bool {
        self.spec.claim_ref.as_ref().is_some_and(|it| {
            (&it.namespace, &it.name) == (&claim.namespace, &claim.name)
                && (it.is_reservation() || it.uid == claim.uid)
        })
    }
}

impl ClaimRef {
    pub fn key(&self) -> Name {
        qualified(&self.namespace, &self.name)
    }

    pub fn can_be_looked_up(&self) -> bool {
        is_object_name(&self.namespace) && is_object_name(&self.name)
    }

    pub fn is_reservation(&self) -> bool {
        self.uid.as_str().is_empty()
    }
}

/// Whether an object could be called so. Claims and volumes point to each other by free text, and the apiserver
/// answers a read of any other name with an error, not with "not found".
fn is_object_name(text: &str) -> bool {
    !matches!(text, "" | "." | "..") && !text.contains(['/', '%'])
}
