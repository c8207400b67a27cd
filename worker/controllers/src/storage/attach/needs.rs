//! Which devices a pod needs on its node.

use bulkhead_runtime::{Event, Labels, World, qualified};
use bulkhead_views::Node;
use bulkhead_views::node::MANAGED_ATTACHMENTS;
use bulkhead_views::storage::{AnyClaim, Attachment, Device, Flex, Source, Volume, VolumeUser, migration};
use serde_json::{Value, json};

pub struct Need<'a> {
    pub pod: &'a VolumeUser,
    pub device: Device,
    origin: Origin<'a>,
}

enum Origin<'a> {
    Persistent(&'a Volume),
    /// With its name in the pod.
    Inline(&'a str, &'a Source),
}

/// Nothing, if the pod is unscheduled or done. What is left out, such as an unreadable claim, is no reason to detach.
pub fn needs_of<'a>(pod: &'a VolumeUser, world: &World<'a>) -> Vec<Need<'a>> {
    if pod.spec.node_name.is_empty() || pod.is_done() {
        return Vec::new();
    }
    let needs = pod.spec.volumes.iter().filter_map(|volume| {
        let Some(name) = volume.claim_name(&pod.meta) else {
            return Some(Need {
                pod,
                device: volume.inline_device()?,
                origin: Origin::Inline(&volume.name, &volume.source),
            });
        };
        let claim = world.readable::<AnyClaim>(&qualified(&pod.meta.namespace, &name))?;
        let is_its_own = !volume.is_ephemeral() || claim.meta.is_controlled_by(&pod.meta);
        let bound = world.readable::<Volume>(&claim.spec.volume_name).filter(|bound| {
            is_its_own
                && claim.is_bound()
                && bound.spec.claim_ref.as_ref().is_some_and(|holder| holder.uid == claim.meta.uid)
        })?;
        Some(Need { pod, device: bound.device()?, origin: Origin::Persistent(bound) })
    });
    needs.filter(|need| need.device.needs_attaching(world)).collect()
}

impl Need<'_> {
    pub fn node(&self) -> &str {
        &self.pod.spec.node_name
    }

    /// The name by which Events call it.
    pub fn name(&self) -> &str {
        match self.origin {
            Origin::Persistent(volume) => &volume.meta.name,
            Origin::Inline(name, _) => name,
        }
    }

    pub fn flex(&self) -> Option<&Flex> {
        match self.origin {
            Origin::Persistent(volume) => volume.spec.source.flex_volume.as_deref(),
            Origin::Inline(_, source) => source.flex_volume.as_deref(),
        }
    }

    pub fn is_for_one_node(&self) -> bool {
        match self.origin {
            Origin::Persistent(volume) => !volume.spec.access_modes.iter().any(|mode| mode.ends_with("Many")),
            Origin::Inline(_, source) => self.device.driver().is_some() && !is_shared_disk(source),
        }
    }

    /// A VolumeAttachment's `spec.source`.
    pub fn attachment_source(&self) -> Value {
        match self.origin {
            Origin::Persistent(volume) => json!({"persistentVolumeName": volume.meta.name}),
            Origin::Inline(_, source) => {
                let mode = if is_shared_disk(source) { "ReadOnlyMany" } else { "ReadWriteOnce" };
                json!({"inlineVolumeSpec": {"accessModes": [mode], "csi": migration::as_csi(source, &Labels::default())}})
            }
        }
    }

    pub fn attached(&self) -> Event {
        Event::normal(
            self.pod,
            "SuccessfulAttachVolume",
            format!("AttachVolume.Attach succeeded for volume {:?} ", self.name()),
        )
    }

    pub fn failed(&self, cause: &str) -> Event {
        Event::warning(
            self.pod,
            "FailedAttachVolume",
            format!("AttachVolume.Attach failed for volume {:?} : {cause}", self.name()),
        )
    }
}

/// Of the inline disks, only Google's can be on several nodes, if none of them writes.
fn is_shared_disk(source: &Source) -> bool {
    source.gce_persistent_disk.as_ref().is_some_and(|disk| disk.read_only)
}

/// Lets both parts go on beside unreadable objects. Attaching allows for them among a device's holders, and
/// detaching among a node's residents.
pub(super) fn answer_for_unreadable(world: &World<'_>) {
    world.unreadable::<VolumeUser>();
    world.unreadable::<AnyClaim>();
    world.unreadable::<Volume>();
    world.unreadable::<Attachment>();
    world.unreadable::<Node>();
}

pub(super) fn is_managed(node: &Node) -> bool {
    node.meta.annotations.has(MANAGED_ATTACHMENTS)
}
