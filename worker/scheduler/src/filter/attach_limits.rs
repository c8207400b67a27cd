//! How many volumes a node's CSI drivers can attach.

use std::collections::BTreeSet;

use bulkhead_runtime::{Meta, Name, World};
use bulkhead_views::storage::Csi;
use bulkhead_views::storage::migration::{as_csi, driver_for};

use crate::cluster::Load;
use crate::views::{Attachment, Claim, Mount, NodeDrivers, NodeFacts, PodFacts, StorageClass, Volume};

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
        Self { world, wanted: pod.mounts.iter().filter_map(|mount| of_mount(mount, world).ok()?).collect() }
    }

    pub fn allow(&self, node: &NodeFacts, load: &Load) -> bool {
        let world = self.world;
        let Ok(drivers) = world.try_get::<NodeDrivers>(&node.meta.name) else {
            return self.wanted.is_empty();
        };
        let limits = drivers.into_iter().flat_map(NodeDrivers::limits);
        let limits: Vec<_> =
            limits.filter(|(driver, _)| self.wanted.iter().any(|it| it.driver == driver)).collect();
        if limits.is_empty() {
            return true;
        }
        let mounted = load.pods.iter().flat_map(|pod| &pod.mounts).map(|mount| of_mount(mount, world));
        // A volume takes its place until it is detached, which may be well after its pod has gone.
        let attachments = world.indexed::<Attachment>(Attachment::on_node(&node.meta.name)).into_iter();
        let lingering = attachments
            .map(|it| Ok(world.try_get(&it.spec.source.persistent_volume_name)?.and_then(of_volume)));
        // What cannot be read takes a place with every driver.
        let (mut attached, mut unreadable) = (BTreeSet::new(), BTreeSet::new());
        for volume in mounted.chain(lingering) {
            match volume {
                Ok(volume) => attached.extend(volume),
                Err(object) => _ = unreadable.insert(&object.uid),
            }
        }
        limits.into_iter().all(|(driver, limit)| {
            let new = self.wanted.difference(&attached).filter(|it| it.driver == driver).count();
            let taken = attached.iter().filter(|it| it.driver == driver).count() + unreadable.len();
            new == 0 || new + taken <= limit
        })
    }
}

/// Fails with the claim or volume that cannot be read.
fn of_mount<'a>(mount: &Mount, world: &World<'a>) -> Result<Option<Attachable>, &'a Meta> {
    let key = match mount {
        Mount::Disk(disk) => return Ok(disk.csi.as_ref().map(Into::into)),
        Mount::Claim { key, .. } => key,
    };
    let Some(claim) = world.try_get::<Claim>(key)? else { return Ok(None) };
    if let Some(volume) = world.try_get::<Volume>(&claim.spec.volume_name)? {
        return Ok(of_volume(volume).filter(|_| !volume.is_anothers(&claim.meta)));
    }
    // The claim stands in for the volume that it will get.
    let class = claim.storage_class().and_then(|name| world.readable::<StorageClass>(name));
    Ok(class.map(|class| Attachable {
        driver: driver_for(&class.provisioner).unwrap_or(&class.provisioner).into(),
        handle: format!("claim {key}"),
    }))
}

fn of_volume(volume: &Volume) -> Option<Attachable> {
    let source = &volume.spec.source;
    source
        .csi
        .as_deref()
        .map(Into::into)
        .or_else(|| as_csi(source, &volume.meta.labels).as_ref().map(Into::into))
}
