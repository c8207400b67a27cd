//! Keeps a Service's Endpoints, the one object that older clients read instead of slices.

use std::collections::HashSet;

use bulkhead_runtime::{Controller, Event, Memory, Meta, Outcome, Plan, Scope, Target, View, World, Write};
use bulkhead_views::ip::Family;
use bulkhead_views::{Pod, Service};
use serde_json::json;

use super::flags::EndpointFlags;
use super::metadata::{inherited_labels, metadata_changes, set, stamped};
use super::pacing::{Batch, Entry, Revision};
use super::views::{Endpoints, Subset};
use super::{backends, subsets};

const MANAGER: &str = "endpoints.kubernetes.io/managed-by";
const CONTROLLER: &str = "endpoint-controller";
const OVER_CAPACITY: &str = "endpoints.kubernetes.io/over-capacity";

pub fn endpoints(flags: EndpointFlags) -> Controller {
    Controller::with_memory("endpoints-controller", Scope::Namespace, move |name, world, memory| {
        reconcile(name, world, flags, memory)
    })
    .account(CONTROLLER)
    .event_source(CONTROLLER)
    .reconciles::<Service>()
    .reconciles::<Endpoints>()
    .watches::<Pod>(backends::wake_services)
    .may(&["create", "delete", "patch"], Endpoints::KIND)
}

fn reconcile(name: &str, world: &World<'_>, flags: EndpointFlags, memory: &mut Memory<Batch>) -> Outcome {
    let stored = world.get::<Endpoints>(name);
    let Some(service) = world.get::<Service>(name) else { return remove_leftover(stored, world) };
    let Some(selector) = service.selector() else { return Ok(Plan::new()) };
    let write = update(service, &world.selected(selector), stored);
    Ok(Batch::apply(flags.endpoint_updates_batch_period, &service.meta, world, memory, write.into()))
}

/// The apiserver deletes Endpoints with their Service, but a create may land after that. Hand-made Endpoints stay:
/// they are often made before their Service.
fn remove_leftover(stored: Option<&Endpoints>, world: &World<'_>) -> Outcome {
    match stored
        .filter(|stored| stored.meta.labels.get(MANAGER) == Some(CONTROLLER) && !stored.meta.is_deleting())
    {
        Some(stored) if world.live::<Service>(&stored.meta.name)?.is_none() => {
            Ok(Write::delete_if_unchanged(stored).into())
        }
        _ => Ok(Plan::new()),
    }
}

fn update(service: &Service, pods: &[&Pod], stored: Option<&Endpoints>) -> Option<Write> {
    let mut wanted = subsets::repack(&subsets_of(service, pods));
    let capacity_mark = subsets::truncate(&mut wanted).then_some("truncated");
    let mut labels = inherited_labels(service);
    labels.insert(MANAGER, CONTROLLER);

    let (meta, listed) = (stored.map(View::meta), stored.map_or(&[][..], |stored| &stored.subsets));
    let size = |subsets: &[Subset]| subsets.iter().map(|it| it.addresses.len()).sum::<usize>();
    let may_be_same = listed.len() != 1 || wanted.len() != 1 || size(listed) == size(&wanted);
    // Other versions of stock have other orders.
    let lists_the_same =
        listed == wanted || (may_be_same && subsets::repack(listed) == subsets::repack(&wanted));
    let is_marked =
        |meta: &Meta| meta.labels == labels && meta.annotations.get(OVER_CAPACITY) == capacity_mark;
    if lists_the_same && meta.is_some_and(is_marked) {
        return None;
    }

    let had_ready = listed.iter().any(|subset| !subset.addresses.is_empty());
    let revision =
        Revision { before: entries(listed), after: entries(&wanted), had_ready, is_first: stored.is_none() };
    let mut annotations = stamped(meta, revision.trigger_time(service, pods));
    set(&mut annotations, OVER_CAPACITY, capacity_mark);
    let mut body = metadata_changes(meta, &labels, &annotations);
    if !lists_the_same {
        body["subsets"] = json!(wanted);
    }

    let Meta { namespace, name, .. } = &service.meta;
    Some(match stored {
        Some(stored) => {
            let complaint = format!("Failed to update endpoint {namespace}/{name}: ");
            Write::patch(stored, body)
                .complain(Event::warning(stored, "FailedToUpdateEndpoint", complaint))
                .coalesce_if(revision.may_wait(pods))
        }
        None => {
            body["metadata"]["name"] = json!(name);
            let unborn = Meta { namespace: namespace.clone(), name: name.clone(), ..Meta::default() };
            let complaint = format!("Failed to create endpoint for service {namespace}/{name}: ");
            let event =
                Event::warning(Target::new(Endpoints::KIND, &unborn), "FailedToCreateEndpoint", complaint);
            Write::create(Endpoints::KIND, namespace, body).complain(event)
        }
    })
}

/// Endpoints have room for one family only, and no way to say that a pod is terminating.
fn subsets_of(service: &Service, pods: &[&Pod]) -> Vec<Subset> {
    let family = service.spec.ip_families.first().copied().unwrap_or(Family::IPv4);
    let publishes_all = service.spec.publish_not_ready_addresses;
    let mut subsets = Vec::new();
    for (ports, pods) in backends::by_ports(service, pods) {
        if ports.is_empty() && !service.spec.ports.is_empty() {
            continue;
        }
        let mut subset = Subset { ports, ..Subset::default() };
        for pod in pods.into_iter().filter(|pod| publishes_all || !pod.meta.is_deleting()) {
            if let Some(address) = backends::address_of(pod, service, family) {
                subset.push(address, publishes_all || pod.is_ready());
            }
        }
        subsets.push(subset);
    }
    subsets
}

fn entries(subsets: &[Subset]) -> HashSet<Entry<'_>> {
    let members = subsets.iter().flat_map(|subset| subset.members().map(|member| (member, &subset.ports)));
    members
        .map(|((address, is_ready), ports)| Entry {
            identity: address.identity(),
            ports,
            is_ready,
            is_serving: is_ready,
        })
        .collect()
}
