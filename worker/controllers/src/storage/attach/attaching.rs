//! Asks for one device to be attached wherever it is needed and allowed.

use std::collections::{BTreeMap, BTreeSet};

use bulkhead_runtime::{Event, Halt, Name, Outcome, Plan, Reason, View, World, Write};
use bulkhead_views::Node;
use bulkhead_views::node::AttachedVolume;
use bulkhead_views::storage::{Attachment, Device, Volume, VolumeUser};
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::flex;
use super::flex_drivers::Drivers;
use super::needs::{Need, answer_for_unreadable, is_managed, needs_of};
use super::node_state::set_attached;

/// How often to look for a FlexVolume driver that is not installed.
const DRIVER_SEARCH: SignedDuration = SignedDuration::from_mins(1);

pub fn reconcile(key: &str, drivers: &Drivers, world: &World<'_>) -> Outcome {
    answer_for_unreadable(world);
    let device = Device(key.into());
    let volumes = world.indexed::<Volume>(device.index_key());
    let needs = needs_by_node(&device, &volumes, world);
    let mut holders = holders(&device, &volumes, world);
    let (mut plan, mut writes) = (Plan::new(), Vec::new());
    if device.as_flex().is_some() && needs.keys().any(|node| !holders.contains(node)) {
        let driver = drivers.of(&device);
        plan.wake_at(driver.is_none().then(|| world.now() + DRIVER_SEARCH));
        let attaches = driver.map_or(Ok(Ok(false)), |driver| driver.attaches(world))?;
        if !attaches.map_err(|failure| Halt::Failed(failure.to_string()))? {
            return Ok(plan);
        }
    }
    for (&name, here) in &needs {
        let Some(node) = world.readable::<Node>(name).filter(|node| is_managed(node)) else { continue };
        let is_there = match device.attachment_name(name) {
            Some(attachment) => !matches!(world.try_get::<Attachment>(&attachment), Ok(None)),
            None => holders.contains(name),
        };
        let is_for_one_node = here.iter().any(Need::is_for_one_node);
        let others: Vec<&str> = holders.iter().copied().filter(|holder| *holder != name).collect();
        if is_there {
            continue;
        } else if is_for_one_node && !others.is_empty() {
            let rivals: Vec<_> = others.iter().filter_map(|other| needs.get(other)).flatten().collect();
            for need in here {
                let text = format!(
                    "waits for the volume {}, which is attached to {}",
                    need.name(),
                    others.join(", ")
                );
                world.explain(|| Reason::cause(need.pod, "AttachedElsewhere", text));
                plan.event(multi_attach(need, &rivals));
            }
        } else if is_for_one_node && let Some(until) = may_land_elsewhere(&device, name, world) {
            let text = "waits for its volume, since an earlier write may still attach that elsewhere";
            here.iter()
                .for_each(|need| world.explain(|| Reason::cause(need.pod, "LateWrites", text).until(until)));
            plan.wake_at(until);
        } else {
            holders.insert(name);
            writes.push(attach(&here[0], node, world.now()));
        }
    }
    plan.in_parallel(writes);
    Ok(plan)
}

fn needs_by_node<'a>(
    device: &Device,
    volumes: &[&Volume],
    world: &World<'a>,
) -> BTreeMap<&'a str, Vec<Need<'a>>> {
    let claims = volumes
        .iter()
        .flat_map(|volume| &volume.spec.claim_ref)
        .map(|claim| VolumeUser::with_claim(&claim.key()));
    let pods = claims.chain([device.index_key()]).flat_map(|index| world.indexed::<VolumeUser>(index));
    let mut by_node = BTreeMap::<_, Vec<_>>::new();
    for need in pods.flat_map(|pod| needs_of(pod, world)).filter(|need| need.device == *device) {
        by_node.entry(need.pod.spec.node_name.as_str()).or_default().push(need);
    }
    by_node
}

/// The nodes on which it is, may be, or is still being detached.
fn holders<'a>(device: &Device, volumes: &[&Volume], world: &World<'a>) -> BTreeSet<&'a str> {
    let indexes =
        volumes.iter().map(|volume| Attachment::of_volume(&volume.meta.name)).chain([device.index_key()]);
    let asked =
        indexes.flat_map(|index| world.indexed::<Attachment>(index)).map(|it| it.spec.node_name.as_str());
    let listed =
        world.indexed::<Node>(Node::with_attached(&device.0)).into_iter().map(|node| node.meta.name.as_str());
    asked.chain(listed).chain(unreadable_holders(device, world)).collect()
}

/// An attachment's name tells its device and its node, even if neither it nor its volume can be read.
fn unreadable_holders<'a>(device: &Device, world: &World<'a>) -> Vec<&'a str> {
    if device.driver().is_none() {
        // A node's status is the only record of such a device.
        return world.unreadable::<Node>().into_iter().map(|node| node.name.as_str()).collect();
    }
    let of_volumes = world.unreadable::<Volume>().into_iter();
    let of_volumes =
        of_volumes.flat_map(|volume| world.indexed::<Attachment>(Attachment::of_volume(&volume.name)));
    let attachments = world.unreadable::<Attachment>().into_iter().chain(of_volumes.map(Attachment::meta));
    nodes_of(device, attachments.map(|attachment| &attachment.name), world)
}

/// The nodes on which the device's attachment has one of these names.
fn nodes_of<'a>(
    device: &Device,
    attachments: impl Iterator<Item = &'a Name>,
    world: &World<'a>,
) -> Vec<&'a str> {
    let attachments: BTreeSet<&str> = attachments.map(Name::as_str).collect();
    if attachments.is_empty() {
        return Vec::new();
    }
    let nodes = world.all::<Node>().into_iter().map(Node::meta).chain(world.unreadable::<Node>());
    nodes
        .map(|node| node.name.as_str())
        .filter(|node| device.attachment_name(node).is_some_and(|name| attachments.contains(name.as_str())))
        .collect()
}

/// Until when a write that attaches the device to another node may still reach the apiserver.
fn may_land_elsewhere(device: &Device, node: &str, world: &World<'_>) -> Option<Timestamp> {
    let doubted = |kind| world.doubted(kind).into_iter().map(|target| &target.name);
    let suspects = match device.driver() {
        Some(_) => nodes_of(device, doubted(Attachment::KIND), world),
        None => doubted(Node::KIND).map(Name::as_str).collect(),
    };
    let until = |other: &str| match device.attachment_name(other) {
        Some(attachment) => world.late_writes_to(Attachment::KIND, "", &attachment),
        None => world.late_writes_to(Node::KIND, "", other),
    };
    suspects
        .into_iter()
        .filter(|other| *other != node)
        .filter_map(until)
        .chain(world.late_writes_until())
        .max()
}

fn attach(need: &Need<'_>, node: &Node, now: Timestamp) -> Write {
    if need.device.as_flex().is_some() {
        return flex::record(node, &need.device, Some(now), None);
    }
    let Some(name) = need.device.attachment_name(need.node()) else {
        let added = AttachedVolume { name: need.device.0.clone(), ..AttachedVolume::default() };
        return set_attached(node, node.status.volumes_attached.iter().cloned().chain([added]).collect())
            .announce(need.attached());
    };
    let spec = json!({"attacher": need.device.driver(), "nodeName": need.node(), "source": need.attachment_source()});
    Write::create(Attachment::KIND, "", json!({"metadata": {"name": name}, "spec": spec}))
        .complain(need.failed(""))
}

/// Pods of other namespaces are counted and not named, since the pod's owner may not be allowed to see them.
fn multi_attach(need: &Need<'_>, rivals: &[&Need<'_>]) -> Event {
    let local =
        rivals.iter().map(|rival| &rival.pod.meta).filter(|rival| rival.namespace == need.pod.meta.namespace);
    let names: Vec<&str> = local.map(|rival| rival.name.as_str()).collect();
    let cause = match (names.join(", ").as_str(), rivals.len() - names.len()) {
        ("", 0) => {
            "Volume is already exclusively attached to one node and can't be attached to another".to_owned()
        }
        ("", foreign) => format!("Volume is already used by {foreign} pod(s) in different namespaces"),
        (names, 0) => format!("Volume is already used by pod(s) {names}"),
        (names, foreign) => {
            format!("Volume is already used by pod(s) {names} and {foreign} pod(s) in different namespaces")
        }
    };
    Event::warning(
        need.pod,
        "FailedAttachVolume",
        format!("Multi-Attach error for volume {:?} {cause}", need.name()),
    )
    .once()
}
