//! How many volumes a node's CSI drivers can attach.

use std::collections::BTreeSet;

use bulkhead_runtime::{Name, World};

use crate::scheduler::cluster::Load;
use crate::scheduler::views::{
    Attachment, Claim, Mount, NodeDrivers, NodeFacts, PodFacts, StorageClass, Volume,
};
use crate::storage::migration::{as_csi, driver_for};
use crate::storage::views::Csi;

/// Pods that share a volume share its attachment.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Attachable {
    driver: Name,
    handle: String,
}

impl From<&Csi> for Attachable {
    fn from(csi: &Csi) -> Self {
        Self { driver: csi.driver.clone(), handle: csi.volume_handle.clone() }
    }
}

pub struct AttachLimits<'a> {
    world: &'a World<'a>,
    wanted: BTreeSet<Attachable>,
}

impl<'a> AttachLimits<'a> {
    pub fn new(pod: &PodFacts, world: &'a World<'a>) -> Self {
        Self { world, wanted: pod.mounts.iter().filter_map(|mount| of_mount(mount, world)).collect() }
    }

    pub fn allow(&self, node: &NodeFacts, load: &Load) -> bool {
        let world = self.world;
        let drivers = world.get::<NodeDrivers>(&node.meta.name).into_iter().flat_map(NodeDrivers::limits);
        let limits: Vec<_> =
            drivers.filter(|(driver, _)| self.wanted.iter().any(|it| it.driver == driver)).collect();
        if limits.is_empty() {
            return true;
        }
        let mounted = load.pods.iter().flat_map(|pod| &pod.mounts).filter_map(|mount| of_mount(mount, world));
        // A volume takes its place until it is detached, which may be well after its pod has gone.
        let attachments = world.indexed::<Attachment>(Attachment::on_node(&node.meta.name)).into_iter();
        let lingering =
            attachments.filter_map(|it| of_volume(world.get(&it.spec.source.persistent_volume_name)?));
        let attached: BTreeSet<_> = mounted.chain(lingering).collect();
        limits.into_iter().all(|(driver, limit)| {
            let new = self.wanted.difference(&attached).filter(|it| it.driver == driver).count();
            new == 0 || new + attached.iter().filter(|it| it.driver == driver).count() <= limit
        })
    }
}

fn of_mount(mount: &Mount, world: &World<'_>) -> Option<Attachable> {
    let key = match mount {
        Mount::Disk(disk) => return disk.csi.as_ref().map(Into::into),
        Mount::Claim { key, .. } => key,
    };
    let claim = world.get::<Claim>(key)?;
    if let Some(volume) = world.get::<Volume>(&claim.spec.volume_name) {
        return of_volume(volume);
    }
    // The claim stands in for the volume that it will get.
    let provisioner = &world.get::<StorageClass>(claim.storage_class()?)?.provisioner;
    Some(Attachable {
        driver: driver_for(provisioner).unwrap_or(provisioner).into(),
        handle: format!("claim {key}"),
    })
}

fn of_volume(volume: &Volume) -> Option<Attachable> {
    let source = &volume.spec.source;
    source
        .csi
        .as_deref()
        .map(Into::into)
        .or_else(|| as_csi(source, &volume.meta.labels).as_ref().map(Into::into))
}
