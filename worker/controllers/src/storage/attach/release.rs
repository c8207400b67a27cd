//! Decides when a device that no cached pod needs may be taken from its node.

use std::collections::BTreeMap;
use std::sync::Arc;

use bulkhead_runtime::{Halt, Name, Plan, Query, View, World, Write};
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use serde_json::json;

use super::Device;
use crate::storage::annotate;
use crate::storage::views::{AnyClaim, Attachment, Volume, VolumeUser};
use crate::views::Node;

/// How long an unready node is given to unmount a volume.
const PATIENCE: SignedDuration = SignedDuration::from_mins(6);
/// The start of that time, on the VolumeAttachment.
pub const UNWANTED_SINCE: &str = "bulkhead.internal/unwanted-since";
/// When to ask again, if the apiserver knows of a user that the cache does not.
const RECHECK: SignedDuration = SignedDuration::from_secs(10);

#[derive(Default)]
struct Memory {
    /// What the Node last reported, for when it is deleted. Without this, everything counts as in use.
    in_use: Option<Box<[Name]>>,
    /// For devices that have no VolumeAttachment to store it on.
    unwanted_since: BTreeMap<Device, Timestamp>,
}

pub struct Release<'a, 'w> {
    name: &'a str,
    node: Option<&'a Node>,
    may_force: bool,
    world: &'a World<'w>,
    earlier: Arc<Memory>,
    unwanted_since: BTreeMap<Device, Timestamp>,
}

impl<'a, 'w> Release<'a, 'w> {
    pub fn new(name: &'a str, node: Option<&'a Node>, may_force: bool, world: &'a World<'w>) -> Self {
        Self {
            name,
            node,
            may_force,
            world,
            earlier: world.memory().unwrap_or_default(),
            unwanted_since: BTreeMap::new(),
        }
    }

    pub fn is_due(
        &mut self,
        device: &Device,
        attachment: Option<&Attachment>,
        plan: &mut Plan,
    ) -> Result<bool, Halt> {
        let is_in_use = self.in_use().is_none_or(|names| names.contains(&device.0));
        if is_in_use
            && !self.node.is_some_and(Node::has_out_of_service_taint)
            && !self.has_waited(device, attachment, plan)
        {
            return Ok(false);
        }
        let version = |node: &Node| node.meta.version;
        // The read wakes this key if it brings news that matters, but a mere heartbeat must be tried again too.
        if self.world.live::<Node>(self.name)?.as_ref().map(version) != self.node.map(version) {
            plan.wake_at(self.world.now());
            return Ok(false);
        }
        let is_needed = self.is_needed_live(device, attachment)?;
        plan.wake_at(is_needed.then(|| self.world.now() + RECHECK));
        Ok(!is_needed)
    }

    /// Stops the clock of an attachment that is needed again.
    pub fn call_off(attachment: &Attachment) -> Option<Write> {
        attachment
            .meta
            .annotations
            .has(UNWANTED_SINCE)
            .then(|| annotate(attachment, json!({UNWANTED_SINCE: null})))
    }

    pub fn remember(self, plan: &mut Plan) {
        if self.node.is_some() || !self.world.indexed::<Attachment>(Attachment::on_node(self.name)).is_empty()
        {
            plan.remember(Memory {
                in_use: self.in_use().map(Into::into),
                unwanted_since: self.unwanted_since,
            });
        }
    }

    fn in_use(&self) -> Option<&[Name]> {
        self.node.map(|node| &*node.status.volumes_in_use).or(self.earlier.in_use.as_deref())
    }

    /// A ready node is waited for without end: its kubelet may really be writing.
    fn has_waited(&mut self, device: &Device, attachment: Option<&Attachment>, plan: &mut Plan) -> bool {
        if !self.may_force || self.node.is_some_and(Node::is_ready) {
            plan.write(attachment.and_then(Self::call_off));
            return false;
        }
        let stored = attachment.and_then(|it| it.meta.annotations.get(UNWANTED_SINCE)?.parse().ok());
        let since = stored.or(self.earlier.unwanted_since.get(device).copied()).unwrap_or(self.world.now());
        self.unwanted_since.insert(device.clone(), since);
        // The stored time may be from an earlier outage, if stock was at work when that ended.
        let unready_since = self.node.and_then(|node| node.condition("Ready")?.last_transition_time);
        let start =
            unready_since.filter(|time| *time <= self.world.now()).map_or(since, |time| time.max(since));
        plan.write(
            attachment.filter(|_| stored.is_none()).map(|it| annotate(it, json!({UNWANTED_SINCE: since}))),
        );
        let due = start.checked_add(PATIENCE).unwrap_or(Timestamp::MAX);
        plan.wake_at(Some(due).filter(|due| *due > self.world.now()));
        due <= self.world.now()
    }

    /// Rests on nothing that the cache lacks. A pod whose claim or volume was deleted by force still counts.
    fn is_needed_live(&self, device: &Device, attachment: Option<&Attachment>) -> Result<bool, Halt> {
        #[derive(Deserialize)]
        struct Pods {
            items: Vec<VolumeUser>,
        }
        if !device.needs_attaching(self.world) {
            return Ok(false);
        }
        let on_node = format!("spec.nodeName={}", self.name);
        let Pods { items } = self
            .world
            .ask(Query::get(VolumeUser::KIND.collection_path("")).parameter("fieldSelector", &on_node))??;
        let running = || items.iter().filter(|pod| !pod.is_done());
        if running()
            .flat_map(|pod| &pod.spec.volumes)
            .any(|it| Device::of_inline(&it.source).as_ref() == Some(device))
        {
            return Ok(true);
        }
        let volumes = self.world.indexed::<Volume>(device.index_key());
        let holders: Vec<_> =
            volumes.iter().flat_map(|volume| &volume.spec.claim_ref).map(|claim| claim.key()).collect();
        let attached = attachment.map(|it| &it.spec.source.persistent_volume_name);
        for key in running().flat_map(VolumeUser::claims) {
            // A claim's volume never changes once it is set, so only an unbound or unknown claim is worth a read.
            let volume = match self.world.get::<AnyClaim>(&key).filter(|claim| claim.is_bound()) {
                Some(claim) => Some(claim.spec.volume_name.clone()),
                None => {
                    let (namespace, name) = key.split_once('/').unwrap_or_default();
                    self.world
                        .live_in::<AnyClaim>(namespace, name)?
                        .map(|claim| claim.spec.volume_name.clone())
                }
            };
            let uses_it = match volume {
                None => holders.contains(&key),
                Some(name) if name.is_empty() => false,
                Some(name) if Some(&name) == attached => true,
                Some(name) => self.device_of(&name)?.as_ref() == Some(device),
            };
            if uses_it {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn device_of(&self, volume: &str) -> Result<Option<Device>, Halt> {
        match self.world.get::<Volume>(volume) {
            Some(volume) => Ok(Device::of_volume(volume)),
            None => Ok(self.world.live::<Volume>(volume)?.as_ref().and_then(Device::of_volume)),
        }
    }
}
