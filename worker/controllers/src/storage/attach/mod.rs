//! Attaches volumes to the nodes of the pods that use them, and detaches them afterwards.
//!
//! There are two parts, because each rule needs one key at a time. Attaching is keyed by device, so that a device for
//! one node is never on two. Detaching is keyed by node, with that node's status, so that a kubelet is never told of a
//! device that is being taken away. The VolumeAttachments and the nodes' statuses are the only record.
//! A third part stands in for the attacher that FlexVolume drivers do not have.

mod attaching;
mod flex;
mod flex_drivers;
#[cfg(test)]
mod flex_tests;
mod needs;
mod node_state;
mod release;
mod residents;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use bulkhead_runtime::{Change, Controller, Keys, Scope, View, World};
use bulkhead_views::Node;
use bulkhead_views::node::VOLUMES_IN_TRANSIT;
use bulkhead_views::storage::{AnyClaim, Attachment, DUTY, Device, Driver, Volume, VolumeUser};

use self::flex_drivers::{Drivers, Run};
use self::needs::{is_managed, needs_of};
use super::{StorageFlags, metrics};

pub fn controllers(flags: &StorageFlags) -> Vec<Controller> {
    parts(flags, flex_drivers::execute)
}

fn parts(flags: &StorageFlags, run: Run) -> Vec<Controller> {
    let (name, may_force) =
        ("persistentvolume-attach-detach-controller", !flags.disable_force_detach_on_timeout);
    let drivers = Arc::new(Drivers::new(flags.flex_volume_plugin_dir.clone(), run));
    let check_period = Some(flags.attach_detach_reconcile_sync_period)
        .filter(|_| !flags.disable_attach_detach_reconcile_sync);
    let policy = flex::Policy { drivers: drivers.clone(), may_force, check_period };
    let by_device = Controller::new(name, Scope::Duty(DUTY), move |key, world| {
        attaching::reconcile(key, &drivers, world)
    })
    .may(&["create"], Attachment::KIND);
    let by_node = Controller::with_memory(name, Scope::Duty(DUTY), move |node, world, memory| {
        node_state::reconcile(node, may_force, world, memory)
    })
    .measures(&metrics::OF_ATTACHING)
    .may(&["delete", "patch"], Attachment::KIND);
    let by_both = Controller::with_memory(name, Scope::Duty(DUTY), move |key, world, memory| {
        flex::reconcile(key, &policy, world, memory)
    });
    vec![with_inputs::<ByDevice>(by_device), with_inputs::<ByNode>(by_node), with_inputs::<ByBoth>(by_both)]
}

/// Which of the two names of a device on a node a part is keyed by.
trait Keyed {
    fn wake(device: Option<&Device>, node: &str, keys: &mut Keys);
}

struct ByDevice;
struct ByNode;
struct ByBoth;

impl Keyed for ByDevice {
    fn wake(device: Option<&Device>, _: &str, keys: &mut Keys) {
        device.iter().for_each(|device| keys.add(&device.0));
    }
}

impl Keyed for ByNode {
    fn wake(_: Option<&Device>, node: &str, keys: &mut Keys) {
        keys.add(node);
    }
}

impl Keyed for ByBoth {
    fn wake(device: Option<&Device>, node: &str, keys: &mut Keys) {
        device
            .iter()
            .filter(|it| it.as_flex().is_some())
            .for_each(|device| keys.add(&flex::key(node, device)));
    }
}

fn with_inputs<K: Keyed>(part: Controller) -> Controller {
    part.account("attachdetach-controller")
        .event_source("attachdetach-controller")
        .seeded_by::<VolumeUser>(|change, world, keys| {
            if change.alters(|pod| (&pod.meta.uid, &pod.spec.node_name, pod.is_done())) {
                wake_for_pods::<K>(change.sides(), world, keys);
            }
        })
        .seeded_by::<Attachment>(|change, world, keys| wake_for_attachments::<K>(change.sides(), world, keys))
        .seeded_by::<Node>(wake_for_node::<K>)
        .watches::<AnyClaim>(|change, world, keys| {
            change.sides().take(1).for_each(|claim| wake_for_claim::<K>(&claim.key(), world, keys))
        })
        .watches::<Volume>(|change, world, keys| {
            for volume in change.sides() {
                volume.spec.claim_ref.iter().for_each(|claim| wake_for_claim::<K>(&claim.key(), world, keys));
                wake_for_attachments::<K>(
                    world.indexed(Attachment::of_volume(&volume.meta.name)),
                    world,
                    keys,
                );
            }
        })
        .watches_if::<Driver>(
            |change| change.alters(|driver| driver.spec.attach_required),
            |_, world, keys| wake_for_pods::<K>(world.all(), world, keys),
        )
        .may_on(&["patch"], Node::KIND, "status")
}

fn wake_for_pods<'a, K: Keyed>(
    pods: impl IntoIterator<Item = &'a VolumeUser>,
    world: &World<'_>,
    keys: &mut Keys,
) {
    for pod in pods.into_iter().filter(|pod| !pod.spec.node_name.is_empty()) {
        K::wake(None, &pod.spec.node_name, keys);
        needs_of(pod, world).iter().for_each(|need| K::wake(Some(&need.device), need.node(), keys));
    }
}

fn wake_for_claim<K: Keyed>(claim: &str, world: &World<'_>, keys: &mut Keys) {
    wake_for_pods::<K>(world.indexed(VolumeUser::with_claim(claim)), world, keys);
}

fn wake_for_attachments<'a, K: Keyed>(
    attachments: impl IntoIterator<Item = &'a Attachment>,
    world: &World<'_>,
    keys: &mut Keys,
) {
    for attachment in attachments {
        K::wake(attachment.device(world).as_ref(), &attachment.spec.node_name, keys);
    }
}

fn wake_for_node<K: Keyed>(change: &Change<'_, Node>, world: &World<'_>, keys: &mut Keys) {
    let matters = change.alters(|node| {
        (
            &node.status.volumes_attached,
            &node.status.volumes_in_use,
            node.meta.annotations.get(VOLUMES_IN_TRANSIT),
            node.is_ready(),
            node.has_out_of_service_taint(),
            is_managed(node),
        )
    });
    for node in change.sides().filter(|_| matters) {
        let name = &node.meta.name;
        node.held_volumes().for_each(|device| K::wake(Some(&Device(device)), name, keys));
        wake_for_attachments::<K>(world.indexed(Attachment::on_node(name)), world, keys);
        wake_for_pods::<K>(world.indexed(VolumeUser::on_node(name)), world, keys);
    }
}
