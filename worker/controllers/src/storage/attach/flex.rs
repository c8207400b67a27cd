//! Has a FlexVolume driver attach one device to one node, or detach it.
//!
//! No VolumeAttachment records such a device. So the Node says that it is in transit, from before the driver is asked to
//! attach it until it is listed, and from when it is taken off the list until the driver has detached it.

use std::sync::Arc;
use std::time::Duration;

use bulkhead_runtime::{Event, Halt, Memory, Outcome, Plan, World, Write};
use bulkhead_views::Node;
use bulkhead_views::node::{AttachedVolume, VOLUMES_IN_TRANSIT};
use bulkhead_views::storage::{Device, VolumeUser};
use jiff::Timestamp;
use serde_json::json;

use super::flex_drivers::{Driver, Drivers, LONGEST_CALL};
use super::needs::{Need, answer_for_unreadable, is_managed, needs_of};
use super::release::{Earlier, Release};

pub struct Policy {
    pub drivers: Arc<Drivers>,
    pub may_force: bool,
    /// How often the driver is asked whether an attached device still is.
    pub check_period: Option<Duration>,
}

/// Kept while the node holds the device. Once the Node is deleted, this is the only record.
pub struct Held {
    earlier: Arc<Earlier>,
    checked: Timestamp,
}

pub fn key(node: &str, device: &Device) -> String {
    format!("{node} {}", device.0)
}

/// Puts the device in transit since that time, or ends its transit, and lists it under that path, or not at all.
pub fn record(node: &Node, device: &Device, transit: Option<Timestamp>, path: Option<&str>) -> Write {
    let mut all = node.volumes_in_transit();
    all.remove(&device.0);
    all.extend(transit.map(|since| (device.0.clone(), since)));
    let others = node.status.volumes_attached.iter().filter(|it| it.name != device.0).cloned();
    let own = path.map(|path| AttachedVolume { name: device.0.clone(), device_path: path.into() });
    let patch = json!({
        "metadata": {"annotations": {VOLUMES_IN_TRANSIT: (!all.is_empty()).then(|| json!(all).to_string())}},
        "status": {"volumesAttached": others.chain(own).collect::<Vec<_>>()},
    });
    Write::patch(node, patch).subresource("status")
}

pub fn reconcile(key: &str, policy: &Policy, world: &World<'_>, memory: &mut Memory<Held>) -> Outcome {
    let (mut plan, now, last) = (Plan::new(), world.now(), memory.last());
    let Some((name, device)) = key.split_once(' ') else { return Ok(plan) };
    let (device, node) = (&Device(device.into()), world.get::<Node>(name));
    answer_for_unreadable(world);
    let is_held =
        node.map_or(last.is_some(), |it| is_managed(it) && it.held_volumes().any(|it| it == device.0));
    let Some(driver) = policy.drivers.of(device).filter(|_| is_held) else { return Ok(plan) };
    let pods = world.indexed::<VolumeUser>(VolumeUser::on_node(name));
    let needs: Vec<_> =
        pods.into_iter().flat_map(|pod| needs_of(pod, world)).filter(|need| need.device == *device).collect();
    let (earlier, mut checked) = last.map_or((Arc::default(), now), |it| (it.earlier.clone(), it.checked));
    let mut release = Release::new(name, node, policy.may_force, earlier, world);
    let listed = node.and_then(|node| node.status.volumes_attached.iter().find(|it| it.name == device.0));
    let transit = node.and_then(|node| node.volumes_in_transit().remove(&device.0));

    match (node, listed, transit, needs.first()) {
        // Stock has finished what we began.
        (Some(node), Some(listed), Some(_), _) => {
            plan.write(record(node, device, None, Some(&listed.device_path)))
        }
        (Some(node), Some(_), None, Some(need)) => {
            let due = |checked: Timestamp| checked.checked_add(policy.check_period?).ok();
            if let Some(source) = need.flex().filter(|_| !world.is_rehearsal())
                && due(checked).is_some_and(|due| due <= now)
            {
                let is_lost = matches!(driver.is_attached(source, name, world)?, Ok(false));
                plan.write(is_lost.then(|| record(node, device, Some(now), None)));
                checked = now;
            }
            plan.wake_at(due(checked));
        }
        (Some(node), Some(_), None, None) => {
            if release.is_due(device, None, &mut plan)? {
                plan.write(record(node, device, Some(now), None).disruptive());
            }
        }
        // The last owner's call may still run, and undo ours.
        (_, None, Some(since), _)
            if since < world.owned_since() && now < world.owned_since() + LONGEST_CALL =>
        {
            plan.wake_at(world.owned_since() + LONGEST_CALL);
        }
        (Some(node), None, _, Some(_)) => attach(&driver, &needs, node, world, &mut plan)?,
        (Some(node), None, _, None) => match driver.detach(name, world)? {
            Ok(()) => plan.write(record(node, device, None, None)),
            Err(failure) => {
                let message = format!("DetachVolume.Detach failed for volume {:?} : {failure}", device.0);
                plan.event(Event::warning(node, "FailedDetachVolume", &message).once());
                plan.fail_afterwards(message);
            }
        },
        (None, .., Some(_)) => {}
        (None, .., None) => {
            if release.is_due(device, None, &mut plan)? {
                driver.detach(name, world)?.map_err(|failure| Halt::Failed(failure.to_string()))?;
                return Ok(plan);
            }
        }
    }
    memory.keep(Held { earlier: release.into_earlier().into(), checked });
    Ok(plan)
}

fn attach(
    driver: &Driver<'_>,
    needs: &[Need<'_>],
    node: &Node,
    world: &World<'_>,
    plan: &mut Plan,
) -> Result<(), Halt> {
    let Some((need, source)) = needs.iter().find_map(|need| Some((need, need.flex()?))) else {
        return Ok(());
    };
    match driver.attach(source, &node.meta.name, world)? {
        Ok(path) => {
            plan.write(record(node, &need.device, None, Some(&path)));
            needs.iter().for_each(|need| plan.event(need.attached()));
        }
        Err(failure) => {
            needs.iter().for_each(|need| plan.event(need.failed(&failure.to_string()).once()));
            plan.fail_afterwards(failure.to_string());
        }
    }
    Ok(())
}
