//! Finding the slices that a controller keeps for a Service or for Endpoints, and writing them.

use bulkhead_runtime::{Change, Event, Halt, Keys, Labels, OwnerRef, Plan, View, World, Write};
use serde_json::json;

use super::metadata_changes;
use super::packing::Draft;
use super::views::{EndpointSlice, SERVICE_NAME, SLICE_MANAGER};
use crate::common::ip::Family;

/// Those that are being deleted count as gone.
pub fn managed<'a>(manager: &str, name: &str, world: &World<'a>) -> Vec<&'a EndpointSlice> {
    let mut slices = world.indexed::<EndpointSlice>(EndpointSlice::of_service(name));
    slices.retain(|slice| slice.is_managed_by(manager) && !slice.meta.is_deleting());
    slices
}

pub fn wake_owner(manager: &str, change: &Change<'_, EndpointSlice>, keys: &mut Keys) {
    let slices = change.sides().filter(|slice| slice.is_managed_by(manager));
    slices.filter_map(|slice| slice.meta.labels.get(SERVICE_NAME)).for_each(|name| keys.add(name));
}

/// Gathers the writes to one owner's slices.
pub struct SliceWrites<'a, O> {
    owner: &'a O,
    labels: Labels,
    /// Turns the step that failed into an Event.
    complaint: fn(&O, &str) -> Option<Event>,
    /// The owner's slices that no call to [`Self::take`] has asked for.
    untaken: Vec<&'a EndpointSlice>,
    creates: Vec<Write>,
    updates: Vec<Write>,
    deletes: Vec<Write>,
}

impl<'a, O: View> SliceWrites<'a, O> {
    /// Slices of an earlier owner of this name are deleted, not reused: the garbage collector is after them.
    pub fn new(
        manager: &str,
        owner: &'a O,
        mut labels: Labels,
        complaint: fn(&O, &str) -> Option<Event>,
        world: &World<'a>,
    ) -> Result<Self, Halt> {
        let meta = owner.meta();
        labels.insert(SERVICE_NAME, meta.name.clone());
        labels.insert(SLICE_MANAGER, manager);
        let is_owned = |slice: &&EndpointSlice| slice.meta.owners.iter().any(|owner| owner.uid == meta.uid);
        let (untaken, foreign): (Vec<_>, Vec<_>) =
            managed(manager, &meta.name, world).into_iter().partition(is_owned);
        // They may just as well be a later owner's.
        if !foreign.is_empty() && world.live::<O>(&meta.name)?.is_none_or(|live| live.meta().uid != meta.uid)
        {
            return Err(Halt::Failed(format!("{} {} has been deleted or replaced", O::KIND.name, meta.name)));
        }
        let (creates, updates, deletes) = Default::default();
        let mut writes = Self { owner, labels, complaint, untaken, creates, updates, deletes };
        writes.delete(foreign);
        Ok(writes)
    }

    /// The slices of one family. Those that are never taken are deleted.
    pub fn take(&mut self, family: Family) -> Vec<&'a EndpointSlice> {
        self.untaken.extract_if(.., |slice| slice.address_type == family).collect()
    }

    pub fn is_due(&self, draft: &Draft<'_>) -> bool {
        draft.is_changed() || draft.stored.is_some_and(|stored| stored.meta.labels != self.labels)
    }

    pub fn put(&mut self, draft: &Draft<'_>, family: Family, annotations: &Labels, may_wait: bool) {
        let meta = self.owner.meta();
        let mut body = metadata_changes(draft.stored.map(View::meta), &self.labels, annotations);
        if draft.is_changed() {
            (body["ports"], body["endpoints"]) = (json!(draft.ports), json!(draft.endpoints));
        }
        if let Some(stored) = draft.stored {
            let write = Write::patch(stored, body).coalesce_if(may_wait);
            self.updates.push(self.complaining(write, &format!("update {}", stored.meta.name)));
        } else if !meta.is_deleting() {
            // A new slice would hold up its owner's deletion in the foreground, again and again.
            body["metadata"]["generateName"] = json!(format!("{}-", meta.name));
            body["metadata"]["ownerReferences"] = json!([OwnerRef::controller(self.owner)]);
            body["addressType"] = json!(family);
            let write = Write::create(EndpointSlice::KIND, &meta.namespace, body).coalesce_if(may_wait);
            self.creates.push(self.complaining(write, "create"));
        }
    }

    pub fn delete(&mut self, slices: Vec<&EndpointSlice>) {
        for slice in slices {
            let write = Write::delete_if_unchanged(slice);
            self.deletes.push(self.complaining(write, &format!("delete {}", slice.meta.name)));
        }
    }

    /// Deletes come last, so that an endpoint which changes slices is never in none. Updates do not wait for creates,
    /// so one that is refused, say by a quota, cannot keep a dead address listed.
    pub fn into_plan(mut self) -> Plan {
        let untaken = std::mem::take(&mut self.untaken);
        self.delete(untaken);
        let mut plan = Plan::new();
        plan.in_parallel(self.updates.into_iter().chain(self.creates));
        plan.in_parallel(self.deletes);
        plan
    }

    fn complaining(&self, write: Write, step: &str) -> Write {
        (self.complaint)(self.owner, step).into_iter().fold(write, Write::complain)
    }
}
