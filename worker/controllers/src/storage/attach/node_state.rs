//! Tells one node's kubelet which devices it may mount, and detaches those that no pod there needs.

use std::collections::{BTreeMap, BTreeSet};

use bulkhead_model::LATE_WRITES;
use bulkhead_runtime::{Halt, Memory, Outcome, Plan, Reason, Target, View, World, Write};
use bulkhead_views::Node;
use bulkhead_views::node::AttachedVolume;
use bulkhead_views::storage::{Attachment, Device, Volume, VolumeUser};
use serde_json::json;

use super::needs::{Need, answer_for_unreadable, is_managed, needs_of};
use super::release::{Earlier, Release};
use crate::storage::{kept, may_need_it, metrics};

pub fn reconcile(name: &str, may_force: bool, world: &World<'_>, memory: &mut Memory<Earlier>) -> Outcome {
    let node = world.get::<Node>(name);
    if node.is_some_and(|node| !is_managed(node)) {
        return Ok(Plan::new());
    }
    answer_for_unreadable(world);
    let mut needs = BTreeMap::<Device, Vec<Need<'_>>>::new();
    for need in world.indexed(VolumeUser::on_node(name)).into_iter().flat_map(|pod| needs_of(pod, world)) {
        needs.entry(need.device.clone()).or_default().push(need);
    }
    let before = node.map_or(&[][..], |node| &node.status.volumes_attached);
    let was_listed: BTreeSet<_> = before.iter().map(|it| &it.name).collect();
    let (mut plan, mut release) =
        (Plan::new(), Release::new(name, node, may_force, memory.last().unwrap_or_default(), world));
    let (mut added, mut dropped, mut takes_away) = (Vec::new(), BTreeSet::new(), false);
    let (mut news, mut detachments, mut has_asked) = (Vec::new(), Vec::new(), false);

    for (device, attachment) in devices_on(name, node, needs.keys(), world) {
        let users = needs.get(&device).map_or(&[][..], Vec::as_slice);
        let subject = Subject {
            device: &device,
            attachment,
            is_listed: was_listed.contains(&device.0),
            is_wanted: !users.is_empty(),
        };
        match subject.decide(name, &mut release, &mut plan, world) {
            Ok(Verdict::Leave) => {}
            Ok(Verdict::List) => {
                added.push(AttachedVolume { name: device.0, ..AttachedVolume::default() });
                news.extend(users.iter().map(Need::attached));
            }
            Ok(Verdict::Unlist) => _ = dropped.insert(device.0),
            Ok(Verdict::Detach) => {
                takes_away = true;
                dropped.insert(device.0);
                detachments.extend(attachment.map(Write::delete));
            }
            // The other devices' reads are asked for in the same round.
            Err(Halt::Asked) => has_asked = true,
            Err(Halt::Failed(cause)) => {
                let reason = format!("{} may be in use: {cause}", device.0);
                let about = node.map(Target::from).or(attachment.map(Target::from));
                about.into_iter().for_each(|about| plan.event(kept(about, &reason)));
                plan.fail_afterwards(reason);
            }
        }
        if let Some(failure) = attachment.and_then(|it| it.status.attach_error.as_ref()) {
            users.iter().for_each(|need| plan.event(need.failed(&failure.message).once()));
        } else if attachment.is_some_and(|it| !it.is_usable()) {
            let text = |need: &Need<'_>| {
                format!("waits for its driver to attach the volume {} to {name}", need.name())
            };
            users.iter().for_each(|need| world.explain(|| Reason::cause(need.pod, "Attaching", text(need))));
        }
        plan.regardless();
    }
    if has_asked {
        return Err(Halt::Asked);
    }

    let is_listed = |device: &Device| was_listed.contains(&device.0);
    // Most FlexVolumes need no attaching, which only their driver knows.
    let needed = needs.iter().filter(|(device, _)| device.is_built_in() || is_listed(device));
    let desired = needed.flat_map(|(device, users)| metrics::of_need(device, name, users.len()));
    let actual = before.iter().map(|it| metrics::of_listed(&Device(it.name.clone())));
    desired.chain(actual).for_each(|reading| plan.show(reading));

    // The status goes first, under the version that did not show the devices in use.
    let listed: Vec<_> =
        before.iter().filter(|it| !dropped.contains(&it.name)).cloned().chain(added).collect();
    if let Some(node) = node.filter(|_| listed != before) {
        let write = set_attached(node, listed);
        // A pause of deletes must not keep the node's new devices from its kubelet.
        plan.write(if takes_away && news.is_empty() { write.disruptive() } else { write });
        news.into_iter().for_each(|event| plan.event(event));
    }
    plan.in_parallel(detachments);
    release.keep_in(memory);
    Ok(plan)
}

/// One device on the node.
struct Subject<'a> {
    device: &'a Device,
    attachment: Option<&'a Attachment>,
    is_listed: bool,
    /// A cached pod on the node needs it.
    is_wanted: bool,
}

enum Verdict {
    Leave,
    List,
    /// Its attachment is gone, or is going.
    Unlist,
    Detach,
}

impl Subject<'_> {
    /// A failure concerns this device alone, which stays as it is.
    fn decide(
        &self,
        node: &str,
        release: &mut Release<'_, '_>,
        plan: &mut Plan,
        world: &World<'_>,
    ) -> Result<Verdict, Halt> {
        let Self { device, attachment, is_listed, is_wanted } = *self;
        if let Some(Err(unreadable)) =
            device.attachment_name(node).map(|name| world.try_get::<Attachment>(&name))
        {
            return Err(Halt::Failed(may_need_it::<Attachment>(unreadable)));
        }
        if is_wanted {
            plan.write(attachment.and_then(Release::call_off));
        } else if attachment.is_none_or(|it| !it.meta.is_deleting())
            && release.is_due(device, attachment, plan)?
        {
            return Ok(Verdict::Detach);
        }
        Ok(match attachment.filter(|attachment| attachment.is_usable()) {
            Some(usable) if !is_listed && is_wanted && is_safe_from_late_deletion(usable, world, plan) => {
                Verdict::List
            }
            None if is_listed && !is_attached(device, node, world)? => Verdict::Unlist,
            _ => Verdict::Leave,
        })
    }
}

pub fn set_attached(node: &Node, volumes: Vec<AttachedVolume>) -> Write {
    Write::patch(node, json!({"status": {"volumesAttached": volumes}})).subresource("status")
}

/// What is listed on the node or has a VolumeAttachment to it. Attachments under other names are not ours.
fn devices_on<'a, 'n>(
    name: &str,
    node: Option<&Node>,
    needed: impl Iterator<Item = &'n Device>,
    world: &World<'a>,
) -> BTreeMap<Device, Option<&'a Attachment>> {
    let attachment_of = |device: &Device| world.readable::<Attachment>(&device.attachment_name(name)?);
    let attachments = world.indexed::<Attachment>(Attachment::on_node(name));
    let asked = attachments.iter().filter_map(|attachment| attachment.device(world));
    let in_use = node.iter().flat_map(|node| &node.status.volumes_in_use).cloned().map(Device);
    let asked = asked.chain(needed.cloned()).chain(in_use).filter(|device| attachment_of(device).is_some());
    let listed = node.iter().flat_map(|node| &node.status.volumes_attached).map(|it| Device(it.name.clone()));
    let mut devices: BTreeMap<_, _> = (listed.filter(Device::is_built_in).chain(asked))
        .map(|device| (attachment_of(&device), device))
        .map(|(attachment, device)| (device, attachment))
        .collect();

    // A volume may be deleted while its attachment is not on the node's list. Nothing then tells its device, so the
    // attachment's own name stands for that.
    let placed: BTreeSet<_> = devices.values().flatten().map(|attachment| &attachment.meta.name).collect();
    let is_stranded = |it: &&Attachment| {
        let volume = &it.spec.source.persistent_volume_name;
        it.meta.name.starts_with("csi-")
            && !placed.contains(&it.meta.name)
            && !volume.is_empty()
            && matches!(world.try_get::<Volume>(volume), Ok(None))
    };
    let stranded: Vec<_> = attachments.iter().copied().filter(is_stranded).collect();
    devices.extend(stranded.into_iter().map(|it| (Device(it.meta.name.clone()), Some(it))));
    devices
}

fn is_attached(device: &Device, node: &str, world: &World<'_>) -> Result<bool, Halt> {
    match device.attachment_name(node) {
        Some(name) => Ok(world.live::<Attachment>(&name)?.is_some_and(|attachment| attachment.is_usable())),
        None => Ok(true),
    }
}

/// An attachment that was taken off the node's list may have a deletion on its way, and must not go back on it.
fn is_safe_from_late_deletion(attachment: &Attachment, world: &World<'_>, plan: &mut Plan) -> bool {
    // A create in doubt has no UID, and can do no harm by landing.
    let is_doubted = world.doubted(Attachment::KIND).iter().any(|target| target.uid == attachment.meta.uid);
    let doubt = match is_doubted {
        true => world.late_writes_to(Attachment::KIND, "", &attachment.meta.name),
        false => world.late_writes_until().filter(|until| attachment.meta.created <= *until - LATE_WRITES),
    };
    plan.wake_at(doubt);
    doubt.is_none()
}
