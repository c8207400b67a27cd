//! VolumeAttachments, and the drivers that act on them.

use bulkhead_runtime::{IndexKey, Kind, Meta, Name, View, World};
use serde::Deserialize;

use super::{Csi, Device, Volume};

#[derive(Debug, Deserialize)]
pub struct Attachment {
    #[serde(rename = "metadata")]
    pub meta: Meta,
    pub spec: Spec,
    #[serde(default)]
    pub status: Status,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Spec {
    pub node_name: Name,
    pub source: Subject,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Subject {
    pub persistent_volume_name: Name,
    inline_volume_spec: Option<Inline>,
}

#[derive(Debug, Deserialize)]
struct Inline {
    csi: Csi,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub attached: bool,
    pub attach_error: Option<Failure>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Failure {
    pub message: String,
}

impl View for Attachment {
    const KIND: Kind = Kind::cluster_scoped("storage.k8s.io", "v1", "VolumeAttachment", "volumeattachments");

    fn meta(&self) -> &Meta {
        &self.meta
    }

    fn index_keys(&self) -> Vec<IndexKey> {
        let subject = match self.inline_device() {
            Some(device) => device.index_key(),
            None => Self::of_volume(&self.spec.source.persistent_volume_name),
        };
        vec![Self::on_node(&self.spec.node_name), subject]
    }
}

impl Attachment {
    pub fn on_node(node: &str) -> IndexKey {
        IndexKey::new("node", node)
    }

    pub fn of_volume(volume: &str) -> IndexKey {
        IndexKey::new("volume", volume)
    }

    /// `None` if its PersistentVolume is not cached, or cannot be read.
    pub fn device(&self, world: &World<'_>) -> Option<Device> {
        self.inline_device()
            .or_else(|| world.readable::<Volume>(&self.spec.source.persistent_volume_name)?.device())
    }

    pub fn inline_device(&self) -> Option<Device> {
        self.spec.source.inline_volume_spec.as_ref().map(|inline| Device::of_csi(&inline.csi))
    }

    /// The driver has attached it, and has not been asked to undo that.
    pub fn is_usable(&self) -> bool {
        self.status.attached && !self.meta.is_deleting()
    }
}
