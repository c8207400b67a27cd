//! Finding the slices that a controller keeps for a Service or for Endpoints, and writing them.

use std::collections::HashSet;

use bulkhead_runtime::{Change, Event, Halt, Keys, Labels, Name, OwnerRef, Plan, View, World, Write};
use bulkhead_views::ip::Family;
use serde_json::json;

use super::metadata::metadata_changes;
use super::packing::Draft;
use super::views::{EndpointSlice, SERVICE_NAME, SLICE_MANAGER};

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
    /// The addresses in the slices that are created or updated.
    written: HashSet<Name>,
    spare: Vec<&'a EndpointSlice>,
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
        let (untaken, mut foreign): (Vec<_>, Vec<_>) =
            managed(manager, &meta.name, world).into_iter().partition(is_owned);
        if !foreign.is_empty() {
            // They may just as well be a later owner's.
            let Some(live) = world.live::<O>(&meta.name)?.filter(|live| live.meta().uid == meta.uid) else {
                return Err(Halt::Failed(format!(
                    "{} {} has been deleted or replaced",
                    O::KIND.name,
                    meta.name
                )));
            };
            // Or this owner's, which an orphan deletion has just set free.
            if live.meta().is_deleting() {
                foreign.clear();
            }
        }
        let (creates, updates, written) = Default::default();
        Ok(Self { owner, labels, complaint, untaken, creates, updates, written, spare: foreign })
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
            self.written.extend(draft.endpoints.iter().flat_map(|endpoint| &endpoint.addresses).cloned());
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

    pub fn delete(&mut self, slices: Vec<&'a EndpointSlice>) {
        self.spare.extend(slices);
    }

    /// A slice that hands endpoints over to others goes only once they have them, so that an endpoint is never in
    /// none. No other write waits, so one that is refused, say by a quota, cannot keep a dead address listed.
    pub fn into_plan(self) -> Plan {
        let hands_over = |slice: &&EndpointSlice| {
            let mut addresses = slice.endpoints.iter().flat_map(|endpoint| &endpoint.addresses);
            addresses.any(|address| self.written.contains(address))
        };
        let delete = |slice: &EndpointSlice| {
            self.complaining(Write::delete_if_unchanged(slice), &format!("delete {}", slice.meta.name))
        };
        let doomed = || self.spare.iter().chain(&self.untaken).copied();
        let succeeded: Vec<_> = doomed().filter(hands_over).map(delete).collect();
        let obsolete: Vec<_> = doomed().filter(|slice| !hands_over(slice)).map(delete).collect();
        let mut plan = Plan::new();
        // First, so that the Events which callers add still rest on the writes that they tell of.
        plan.in_parallel(obsolete);
        plan.regardless();
        plan.in_parallel(self.updates.into_iter().chain(self.creates));
        plan.in_parallel(succeeded);
        plan
    }

    fn complaining(&self, write: Write, step: &str) -> Write {
        (self.complaint)(self.owner, step).into_iter().fold(write, Write::complain)
    }
}
