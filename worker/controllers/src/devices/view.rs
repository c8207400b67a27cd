//! ResourceClaims.

use bulkhead_runtime::{IndexKey, Kind, Meta, Name, Uid, View, Write};
use bulkhead_views::Pod;
use bulkhead_views::devices::{Consumer, RESOURCE_CLAIMS};
use bulkhead_views::taints::Toleration;
use serde::Deserialize;
use serde_json::{Value, json};

/// On a claim that was made from a template: the entry of its pod that it is for.
pub const ENTRY: &str = "resource.kubernetes.io/pod-claim-name";

#[derive(Deserialize)]
pub struct ResourceClaim {
    #[serde(rename = "metadata")]
    pub meta: Meta,
    #[serde(default)]
    pub status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub allocation: Option<Allocation>,
    pub reserved_for: Vec<Consumer>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Allocation {
    devices: Allocated,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Allocated {
    results: Vec<Device>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Device {
    pub driver: Name,
    pub pool: Name,
    #[serde(rename = "device")]
    pub name: Name,
    pub tolerations: Vec<Toleration>,
}

impl View for ResourceClaim {
    const KIND: Kind = RESOURCE_CLAIMS;

    fn meta(&self) -> &Meta {
        &self.meta
    }

    fn trim(&mut self) {
        self.meta.annotations.retain(|key| key == ENTRY);
    }

    fn index_keys(&self) -> Vec<IndexKey> {
        self.status.reserved_for.iter().map(|consumer| Self::reserved_for(&consumer.uid)).collect()
    }
}

impl ResourceClaim {
    /// The index of the claims that a consumer holds, whether or not it still names them.
    pub fn reserved_for(consumer: &Uid) -> IndexKey {
        IndexKey::new("consumer", consumer.as_str())
    }

    pub fn devices(&self) -> &[Device] {
        self.status.allocation.as_ref().map_or(&[], |allocation| &allocation.devices.results)
    }

    pub fn pods(&self) -> impl Iterator<Item = &Consumer> {
        self.status.reserved_for.iter().filter(|it| it.api_group.is_empty() && it.resource == "pods")
    }

    /// Consumers are merged by UID.
    pub fn patch_status(&self, status: Value) -> Write {
        Write::strategic_patch(self, json!({"status": status})).subresource("status")
    }
}

/// It will not use its devices, or not any more.
pub(super) fn is_done(pod: &Pod) -> bool {
    pod.is_finished() || (pod.meta.is_deleting() && pod.node().is_none())
}
