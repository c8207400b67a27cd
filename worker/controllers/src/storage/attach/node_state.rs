//! Tells one node's kubelet which devices it may mount, and detaches those that no pod there needs.

use std::collections::BTreeMap;

use bulkhead_model::LATE_WRITES;
use bulkhead_runtime::{Halt, Outcome, Plan, World, Write};
use serde_json::json;

use super::needs::{Need, needs_of};
use super::release::Release;
use super::{Device, is_managed};
use crate::storage::views::{Attachment, VolumeUser};
use crate::views::Node;
use crate::views::node::AttachedVolume;

pub fn reconcile(name: &str, may_force: bool, world: &World<'_>) -> Outcome {
    let node = world.get::<Node>(name);
    if node.is_some_and(|node| !is_managed(node)) {
        return Ok(Plan::new());
    }
    let pods = world.indexed::<VolumeUser>(VolumeUser::on_node(name));
    let needs: Vec<Need<'_>> = pods.into_iter().flat_map(|pod| needs_of(pod, world)).collect();
    let before = node.map_or(&[][..], |node| &node.status.volumes_attached);
    let mut listed = before.to_vec();
    let (mut plan, mut release) = (Plan::new(), Release::new(name, node, may_force, world));
    let (mut news, mut detachments) = (Vec::new(), Vec::new());

    for (device, attachment) in devices_on(name, before, &needs, world) {
        let is_listed = before.iter().any(|it| it.name == device.0);
        let users: Vec<_> = needs.iter().filter(|need| need.device == device).collect();
        if users.is_empty()
            && attachment.is_none_or(|it| !it.meta.is_deleting())
            && release.is_due(&device, attachment, &mut plan)?
        {
            listed.retain(|it| it.name != device.0);
            detachments.extend(attachment.map(Write::delete));
            continue;
        }
        if !users.is_empty() {
            plan.write(attachment.and_then(Release::call_off));
        }
        match attachment.filter(|attachment| attachment.is_usable()) {
            Some(usable)
                if !is_listed
                    && !users.is_empty()
                    && is_safe_from_late_deletion(usable, world, &mut plan) =>
            {
                listed.push(AttachedVolume { name: device.0.clone(), ..AttachedVolume::default() });
                news.extend(users.iter().map(|need| need.attached()));
            }
            None if is_listed && !is_attached(&device, name, world)? => {
                listed.retain(|it| it.name != device.0)
            }
            _ => {}
        }
        if let Some(failure) = attachment.and_then(|it| it.status.attach_error.as_ref()) {
            users.iter().for_each(|need| plan.event(need.failed(&failure.message).once()));
        }
    }

    // The status goes first, under the version that did not show the devices in use.
    if let Some(node) = node.filter(|_| listed != before) {
        plan.write(set_attached(node, listed));
        news.into_iter().for_each(|event| plan.event(event));
    }
    plan.in_parallel(detachments);
    release.remember(&mut plan);
    Ok(plan)
}

pub fn set_attached(node: &Node, volumes: Vec<AttachedVolume>) -> Write {
    Write::patch(node, json!({"status": {"volumesAttached": volumes}})).subresource("status")
}

/// What is listed on the node or has a VolumeAttachment to it. Attachments under other names are not ours.
fn devices_on<'a>(
    node: &str,
    listed: &[AttachedVolume],
    needs: &[Need<'_>],
    world: &World<'a>,
) -> BTreeMap<Device, Option<&'a Attachment>> {
    let attachment_of = |device: &Device| world.get::<Attachment>(&device.attachment_name(node)?);
    let attachments = world.indexed::<Attachment>(Attachment::on_node(node));
    let asked = attachments.into_iter().filter_map(|attachment| Device::of_attachment(attachment, world));
    let asked = asked
        .chain(needs.iter().map(|need| need.device.clone()))
        .filter(|device| attachment_of(device).is_some());
    let listed = listed.iter().map(|it| Device(it.name.clone())).filter(Device::is_known);
    listed
        .chain(asked)
        .map(|device| (attachment_of(&device), device))
        .map(|(attachment, device)| (device, attachment))
        .collect()
}

fn is_attached(device: &Device, node: &str, world: &World<'_>) -> Result<bool, Halt> {
    match device.attachment_name(node) {
        Some(name) => Ok(world.live::<Attachment>(&name)?.is_some_and(|attachment| attachment.is_usable())),
        None => Ok(true),
    }
}

/// An attachment that was taken off the node's list may have a deletion on its way, and must not go back on it.
fn is_safe_from_late_deletion(attachment: &Attachment, world: &World<'_>, plan: &mut Plan) -> bool {
    let doubt = world.any_late_write_until().filter(|until| attachment.meta.created <= *until - LATE_WRITES);
    plan.wake_at(doubt);
    doubt.is_none()
}
