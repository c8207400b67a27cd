//! Decides when a device that no cached pod needs may be taken from its node.

use std::collections::BTreeMap;
use std::sync::Arc;

use bulkhead_runtime::{Halt, Memory, Name, Plan, Reason, World, Write};
use bulkhead_views::Node;
use bulkhead_views::storage::{Attachment, Device};
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::residents::Residents;
use crate::storage::annotate;

/// How long an unready node is given to unmount a volume.
const PATIENCE: SignedDuration = SignedDuration::from_mins(6);
/// The start of that time, on the VolumeAttachment.
pub const UNWANTED_SINCE: &str = "bulkhead.internal/unwanted-since";
/// When to ask again, if the apiserver knows of a user that the cache does not.
const RECHECK: SignedDuration = SignedDuration::from_secs(10);

#[derive(Default)]
pub struct Earlier {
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
    earlier: Arc<Earlier>,
    /// Read when the first device is due.
    residents: Option<Result<Residents, Halt>>,
    unwanted_since: BTreeMap<Device, Timestamp>,
}

impl<'a, 'w> Release<'a, 'w> {
    pub fn new(
        name: &'a str,
        node: Option<&'a Node>,
        may_force: bool,
        earlier: Arc<Earlier>,
        world: &'a World<'w>,
    ) -> Self {
        Self { name, node, may_force, world, earlier, residents: None, unwanted_since: BTreeMap::new() }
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
            let text = format!("is not detached while the node {} reports it in use", self.name);
            self.world.explain(|| attachment.map(|it| Reason::cause(it, "InUse", text)));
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

    pub fn keep_in(self, memory: &mut Memory<Earlier>) {
        if self.node.is_some() || !self.world.indexed::<Attachment>(Attachment::on_node(self.name)).is_empty()
        {
            memory.keep(self.into_earlier());
        }
    }

    pub fn into_earlier(self) -> Earlier {
        Earlier { in_use: self.in_use().map(Into::into), unwanted_since: self.unwanted_since }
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
        let unready_since = self.node.and_then(|node| node.ready_condition()?.last_transition_time);
        let start =
            unready_since.filter(|time| *time <= self.world.now()).map_or(since, |time| time.max(since));
        plan.write(
            attachment.filter(|_| stored.is_none()).map(|it| annotate(it, json!({UNWANTED_SINCE: since}))),
        );
        let due = start.checked_add(PATIENCE).unwrap_or(Timestamp::MAX);
        plan.wake_at(Some(due).filter(|due| *due > self.world.now()));
        due <= self.world.now()
    }

    fn is_needed_live(&mut self, device: &Device, attachment: Option<&Attachment>) -> Result<bool, Halt> {
        if !device.needs_attaching(self.world) {
            return Ok(false);
        }
        let residents = self.residents.get_or_insert_with(|| Residents::read(self.name, self.world));
        residents.as_ref().map_err(Halt::clone)?.need(device, attachment, self.world)
    }
}
