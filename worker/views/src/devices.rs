//! What the scheduler and the controllers both know of dynamic resource allocation.

use bulkhead_runtime::{IndexKey, Kind, Name, Uid};
use serde::{Deserialize, Serialize};

pub const RESOURCE_CLAIMS: Kind =
    Kind::namespaced("resource.k8s.io", "v1", "ResourceClaim", "resourceclaims");
pub const RESOURCE_SLICES: Kind =
    Kind::cluster_scoped("resource.k8s.io", "v1", "ResourceSlice", "resourceslices");

/// The scheduler sets it when it allocates a claim.
pub const FINALIZER: &str = "resource.kubernetes.io/delete-protection";

/// An entry of a claim's `reservedFor`.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Consumer {
    pub api_group: Name,
    pub resource: Name,
    pub name: Name,
    pub uid: Uid,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Pool {
    pub name: Name,
    /// Only the slices of a pool's highest count.
    pub generation: i64,
    pub resource_slice_count: usize,
}

impl Pool {
    /// The index of its slices.
    pub fn index(driver: &str, pool: &str) -> IndexKey {
        IndexKey::new("pool", &format!("{driver}/{pool}"))
    }
}

/// The devices that a DeviceTaintRule is about.
#[derive(Deserialize)]
pub struct DeviceSelector {
    driver: Option<Name>,
    pool: Option<Name>,
    device: Option<Name>,
    /// Such as the classes and expressions of 1.34.
    #[serde(flatten)]
    unknown: serde_json::Map<String, serde_json::Value>,
}

impl DeviceSelector {
    pub fn is_understood(&self) -> bool {
        self.unknown.is_empty()
    }

    /// By the fields that are understood.
    pub fn may_select(&self, driver: &str, pool: &str, device: &str) -> bool {
        let fits = |wanted: &Option<Name>, name| wanted.as_ref().is_none_or(|wanted| wanted == name);
        fits(&self.driver, driver) && fits(&self.pool, pool) && fits(&self.device, device)
    }
}
