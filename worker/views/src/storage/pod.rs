//! The pods of every namespace that have claims or attachable volumes, and those that scrub volumes.

use bulkhead_runtime::{IndexKey, Kind, Labels, Meta, Name, Reach, View, qualified};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::{DUTY, Device, Source};
use crate::Pod;
use crate::pod::Phase;

/// On a recycler pod: the UID of the claim whose data it removes.
pub const RECYCLES: &str = "bulkhead.internal/recycles-claim";

#[derive(Debug, Deserialize)]
pub struct VolumeUser {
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
    pub node_name: Name,
    pub volumes: Vec<PodVolume>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PodVolume {
    pub name: Name,
    persistent_volume_claim: Option<ClaimSource>,
    ephemeral: Option<IgnoredAny>,
    #[serde(flatten)]
    pub source: Source,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct ClaimSource {
    claim_name: Name,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub phase: Phase,
    pub message: String,
    container_statuses: Vec<ContainerStatus>,
    init_container_statuses: Vec<ContainerStatus>,
    ephemeral_container_statuses: Vec<ContainerStatus>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct ContainerStatus {
    state: ContainerState,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct ContainerState {
    waiting: Option<IgnoredAny>,
    terminated: Option<IgnoredAny>,
}

impl View for VolumeUser {
    const KIND: Kind = Pod::KIND;
    const PROTOBUF: bool = true;
    const UNREAD: &[&str] = Pod::UNREAD;
    const REACH: Reach = Reach::Duty(DUTY);
    const ONLY_NOTABLE: bool = true;

    fn meta(&self) -> &Meta {
        &self.meta
    }

    fn belongs(&self) -> bool {
        !self.spec.volumes.is_empty() || self.scrubbed_volume().is_some()
    }

    fn trim(&mut self) {
        self.meta.labels = Labels::default();
        self.meta.annotations.retain(|key| key == RECYCLES);
        self.spec.volumes.retain(|volume| {
            volume.persistent_volume_claim.is_some()
                || volume.is_ephemeral()
                || volume.inline_device().is_some()
        });
        self.spec.volumes.shrink_to_fit();
    }

    fn index_keys(&self) -> Vec<IndexKey> {
        let inline = self.spec.volumes.iter().filter_map(PodVolume::inline_device);
        let claims = self.claims().map(|claim| Self::with_claim(&claim));
        claims
            .chain(inline.map(|device| device.index_key()))
            .chain([Self::on_node(&self.spec.node_name)])
            .collect()
    }
}

impl PodVolume {
    pub fn inline_device(&self) -> Option<Device> {
        Device::of_inline(&self.name, &self.source)
    }

    pub fn is_ephemeral(&self) -> bool {
        self.ephemeral.is_some()
    }

    pub fn claim_name(&self, pod: &Meta) -> Option<Name> {
        let named = self.persistent_volume_claim.as_ref().map(|source| source.claim_name.clone());
        named.or_else(|| self.is_ephemeral().then(|| format!("{}-{}", pod.name, self.name).into()))
    }
}

impl VolumeUser {
    pub const RECYCLER_NAMESPACE: &str = bulkhead_runtime::RECYCLER_NAMESPACE;
    pub const RECYCLER_PREFIX: &str = "recycler-for-";

    /// The index of the pods whose volumes name the claim `namespace/name`.
    pub fn with_claim(claim: &str) -> IndexKey {
        IndexKey::new("claim", claim)
    }

    pub fn on_node(node: &str) -> IndexKey {
        IndexKey::new("node", node)
    }

    /// As `namespace/name`.
    pub fn claims(&self) -> impl Iterator<Item = Name> {
        let names = self.spec.volumes.iter().filter_map(|volume| volume.claim_name(&self.meta));
        names.map(|name| qualified(&self.meta.namespace, &name))
    }

    /// The volume whose recycler has this pod's name.
    pub fn scrubbed_volume(&self) -> Option<&str> {
        self.meta
            .name
            .strip_prefix(Self::RECYCLER_PREFIX)
            .filter(|_| self.meta.namespace == Self::RECYCLER_NAMESPACE)
    }

    /// It has finished, or is being deleted and runs no container.
    pub fn is_done(&self) -> bool {
        let Status {
            phase, container_statuses, init_container_statuses, ephemeral_container_statuses, ..
        } = &self.status;
        let mut containers =
            container_statuses.iter().chain(init_container_statuses).chain(ephemeral_container_statuses);
        matches!(phase, Phase::Succeeded | Phase::Failed)
            || (self.meta.is_deleting()
                && containers.all(|it| it.state.waiting.is_some() || it.state.terminated.is_some()))
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn it_reads_nothing_that_a_relay_leaves_out() {
        bulkhead_runtime::testing::assert_skips_unread::<super::VolumeUser>();
    }
}
