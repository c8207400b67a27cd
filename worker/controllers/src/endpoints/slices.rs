//! Keeps a Service's EndpointSlices.

use std::collections::{HashMap, HashSet};

use bulkhead_runtime::{
    Change, Controller, Event, Halt, Keys, Memory, Name, Outcome, Plan, Scope, View, World,
};
use bulkhead_views::ip::Family;
use bulkhead_views::{Node, Pod, Service};

use super::flags::EndpointFlags;
use super::metadata::{inherited_labels, stamped};
use super::pacing::{Batch, Entry, Revision};
use super::packing::{self, Draft, Groups};
use super::slice_metrics::{self, Figures};
use super::slice_writes::{self, SliceWrites};
use super::views::{Conditions, Endpoint, EndpointSlice, Port};
use super::{backends, hints, reasons, zones};

const MANAGER: &str = "endpointslice-controller.k8s.io";

pub fn endpoint_slices(flags: EndpointFlags) -> Controller {
    Controller::with_memory("endpointslice-controller", Scope::Namespace, move |name, world, memory| {
        reconcile(name, world, flags, memory)
    })
    .event_source("endpoint-slice-controller")
    .measures(&slice_metrics::ALL)
    .reconciles::<Service>()
    .explains(reasons::of_service)
    .explains(reasons::of_pod)
    .watches::<Pod>(backends::wake_services)
    .watches::<EndpointSlice>(|change, _, keys| slice_writes::wake_owner(MANAGER, change, keys))
    .watches_if::<Node>(|change| change.alters(Node::zone) || change.alters(zones::capacity), wake_for_node)
    .may(&["create", "delete", "patch"], EndpointSlice::KIND)
    .may_on(&["update"], Service::KIND, "finalizers")
}

fn wake_for_node(change: &Change<'_, Node>, world: &World<'_>, keys: &mut Keys) {
    keys.add_all(world.indexed::<Service>(Service::with_auto_topology()));
    for node in change.sides().take(1).filter(|_| change.alters(Node::zone)) {
        for pod in world.indexed::<Pod>(Pod::on_node(&node.meta.name)) {
            keys.add_all(world.selecting::<Service>(&pod.meta.labels));
        }
    }
}

struct LastPass {
    batch: Batch,
    /// Stored hints do not say what they came from. Without this, one Event is lost at worst.
    had_auto_topology: bool,
}

fn reconcile(name: &str, world: &World<'_>, flags: EndpointFlags, memory: &mut Memory<LastPass>) -> Outcome {
    // The slices of a Service that is gone are the garbage collector's, which respects orphaning.
    let Some(service) = world.get::<Service>(name) else { return Ok(Plan::new()) };
    let Some(selector) = service.selector() else { return Ok(Plan::new()) };
    let pods = world.selected::<Pod>(selector);
    let zones = zones_of_nodes(name, &pods, world)?;
    let last = memory.last();
    let had_auto_topology = last.as_ref().map(|last| last.had_auto_topology);

    let mut writes = SliceWrites::new(MANAGER, service, inherited_labels(service), complaint, world)?;
    let (mut events, mut is_switched_off) = (Vec::new(), false);
    let (mut figures, capacity) = (Figures::default(), flags.max_endpoints_per_slice.into());
    for &family in service.spec.ip_families.iter().filter(|family| **family != Family::Other) {
        let stored = writes.take(family);
        let wanted = endpoints_of(service, &pods, family, &zones);
        figures.note_wanted(&stored, &wanted, capacity);
        let mut layout = packing::arrange(&stored, wanted, capacity);
        figures.note_layout(&layout);
        let news = hints::assign(service, &mut layout.drafts, had_auto_topology, world);
        events.extend(news.as_ref().map(|news| news.event(service, family)));
        is_switched_off |= news == Some(hints::News::SwitchedOff);

        layout.drafts.retain(|draft| writes.is_due(draft));
        let revision = revision(&stored, &layout.drafts);
        // Deletes are not held back, so the writes that must come before them cannot be either.
        let may_wait =
            news != Some(hints::News::Enabled) && layout.spare.is_empty() && revision.may_wait(&pods);
        let trigger_time = revision.trigger_time(service, &pods);
        for draft in &layout.drafts {
            writes.put(draft, family, &stamped(draft.stored.map(View::meta), trigger_time), may_wait);
        }
        writes.delete(layout.spare);
    }
    let stranded =
        pods.iter().find(|pod| backends::is_listable(pod) && zone_of(pod, service, &zones).is_none());
    events.extend(stranded.map(|pod| missing_node(service, pod)));

    let mut plan = writes.into_plan();
    // The Event follows the writes, and is still owed if they fail.
    let had_auto_topology = service.has_auto_topology() || (is_switched_off && plan.has_writes());
    events.into_iter().filter(|_| !service.meta.is_deleting()).for_each(|event| plan.event(event));
    let period = flags.endpointslice_updates_batch_period;
    let batch = Batch::gather(last.map(|last| last.batch), period, &service.meta, world.now(), &mut plan);
    figures.add_to(service, &mut plan);
    memory.keep(LastPass { batch, had_auto_topology });
    Ok(plan)
}

/// The zone of each Node that exists, if it has one.
type Zones<'a> = HashMap<&'a str, Option<Name>>;

fn zones_of_nodes<'a>(service: &str, pods: &[&'a Pod], world: &World<'_>) -> Result<Zones<'a>, Halt> {
    let zone = |node: &Node| node.zone().map(Name::from);
    let mut zones = Zones::new();
    let mut uncached: HashSet<&str> = pods.iter().filter_map(|pod| pod.node()).collect();
    // One node that cannot be read must not stop the Services of all the pods on it.
    for node in world.unreadable::<Node>() {
        zones.extend(
            uncached.take(node.name.as_str()).map(|name| (name, Node::zone_in(node).map(Name::from))),
        );
    }
    uncached.retain(|name| world.get::<Node>(name).map(|node| zones.insert(name, zone(node))).is_none());
    if uncached.is_empty() {
        return Ok(zones);
    }
    // A new endpoint can wait for the cache to learn of its Node. One that is listed must not go because of that.
    let slices = slice_writes::managed(MANAGER, service, world);
    let listed = slices.iter().flat_map(|slice| &slice.endpoints);
    let doubtful = listed.filter_map(|endpoint| uncached.take(endpoint.node_name.as_deref()?));
    let answers: Vec<_> = doubtful.map(|name| (name, world.live::<Node>(name))).collect();
    for (name, answer) in answers {
        zones.extend(answer?.map(|node| (name, zone(&node))));
    }
    Ok(zones)
}

/// `None` if the pod is left out, because its Node is gone and it cannot be running.
fn zone_of(pod: &Pod, service: &Service, zones: &Zones<'_>) -> Option<Option<Name>> {
    let known = zones.get(pod.spec.node_name.as_str()).cloned();
    known.or(service.spec.publish_not_ready_addresses.then_some(None))
}

fn endpoints_of(service: &Service, pods: &[&Pod], family: Family, zones: &Zones<'_>) -> Groups {
    let endpoint = |pod: &Pod| {
        let (serving, terminating) = (pod.is_ready(), pod.meta.is_deleting());
        let conditions = Conditions {
            ready: Some(service.spec.publish_not_ready_addresses || (serving && !terminating)),
            serving: Some(serving),
            terminating: Some(terminating),
        };
        let address = backends::address_of(pod, service, family)?;
        Some(Endpoint { zone: zone_of(pod, service, zones)?, ..Endpoint::new(address, conditions) })
    };
    let mut groups: Groups = (backends::by_ports(service, pods).into_iter())
        .map(|(ports, pods)| (ports, pods.into_iter().filter_map(endpoint).collect()))
        .collect();
    groups.retain(|(_, endpoints)| !endpoints.is_empty());
    if groups.is_empty() {
        // The placeholder tells clients that the Service has been seen to, and has no endpoints.
        groups.push(Default::default());
    }
    groups
}

fn revision<'a>(stored: &[&EndpointSlice], due: &'a [Draft<'a>]) -> Revision<'a> {
    fn entries<'a>(ports: &'a [Port], endpoints: &'a [Endpoint]) -> impl Iterator<Item = Entry<'a>> {
        endpoints.iter().map(move |endpoint| Entry {
            identity: endpoint.identity(),
            ports,
            is_ready: endpoint.is_ready(),
            is_serving: endpoint.conditions.serving == Some(true),
        })
    }
    let replaced = due.iter().filter_map(|draft| draft.stored);
    Revision {
        before: replaced.flat_map(|slice| entries(&slice.ports, &slice.endpoints)).collect(),
        after: due.iter().flat_map(|draft| entries(&draft.ports, &draft.endpoints)).collect(),
        had_ready: stored.iter().flat_map(|slice| &slice.endpoints).any(Endpoint::is_ready),
        is_first: stored.is_empty(),
    }
}

fn complaint(service: &Service, step: &str) -> Option<Event> {
    Some(failure(service, &format!("failed to {step} EndpointSlice"), ""))
}

fn missing_node(service: &Service, pod: &Pod) -> Event {
    let cause = format!("Node {} Not Found", pod.spec.node_name);
    failure(service, &format!("skipping Pod {}", pod.meta.name), &cause).once()
}

fn failure(service: &Service, what: &str, cause: &str) -> Event {
    let name = format!("Service {}/{}", service.meta.namespace, service.meta.name);
    let message = format!("Error updating Endpoint Slices for {name}: {what} for {name}: {cause}");
    Event::warning(service, "FailedToUpdateEndpointSlices", message)
}
