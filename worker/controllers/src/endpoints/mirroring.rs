//! Copies the hand-made Endpoints of a Service without a selector into EndpointSlices, which is what proxies read.

use bulkhead_runtime::{Change, Controller, Event, Keys, Memory, Outcome, Plan, Scope, View, World, Write};
use bulkhead_views::Service;
use bulkhead_views::ip::{self, Family};
use compact_str::ToCompactString;

use super::flags::EndpointFlags;
use super::metadata::TRIGGER_TIME;
use super::pacing::Batch;
use super::packing::{self, Groups};
use super::slice_writes::{self, SliceWrites};
use super::subsets;
use super::views::{Address, Conditions, Endpoint, EndpointSlice, Endpoints, Subset};

const MANAGER: &str = "endpointslicemirroring-controller.k8s.io";
const SKIP: &str = "endpointslice.kubernetes.io/skip-mirror";
/// Marks Endpoints that are a lock, and are rewritten every few seconds.
const LEADER: &str = "control-plane.alpha.kubernetes.io/leader";

pub fn mirroring(flags: EndpointFlags) -> Controller {
    Controller::with_memory(
        "endpointslice-mirroring-controller",
        Scope::Namespace,
        move |name, world, memory| reconcile(name, world, flags, memory),
    )
    .account("endpointslicemirroring-controller")
    .event_source("endpoint-slice-mirroring-controller")
    .seeded_by::<Endpoints>(wake_if_hand_made)
    .seeded_by::<EndpointSlice>(|change, _, keys| slice_writes::wake_owner(MANAGER, change, keys))
    .watches::<Service>(|change, _, keys| keys.add_all(change.sides().filter(|it| is_hand_made(Some(it)))))
    .may(&["create", "delete", "patch"], EndpointSlice::KIND)
    .may_on(&["update"], Endpoints::KIND, "finalizers")
}

fn wake_if_hand_made(change: &Change<'_, Endpoints>, world: &World<'_>, keys: &mut Keys) {
    keys.add_all(change.sides().filter(|endpoints| is_hand_made(world.get(&endpoints.meta.name))));
}

fn is_hand_made(service: Option<&Service>) -> bool {
    service.is_some_and(|service| service.spec.selector.is_empty())
}

fn is_mirrored(endpoints: &Endpoints, service: Option<&Service>) -> bool {
    is_hand_made(service)
        && endpoints.meta.labels.get(SKIP) != Some("true")
        && !endpoints.meta.annotations.has(LEADER)
}

fn reconcile(name: &str, world: &World<'_>, flags: EndpointFlags, memory: &mut Memory<Batch>) -> Outcome {
    let Some(endpoints) = world.get(name).filter(|endpoints| is_mirrored(endpoints, world.get(name))) else {
        return remove_mirrors(name, world);
    };
    let limit = flags.mirroring_max_endpoints_per_subset.into();
    let Reflection { families, invalid, excess } = reflect(&endpoints.subsets, limit);
    let mut annotations = endpoints.meta.annotations.clone();
    annotations.remove(TRIGGER_TIME);

    let mut writes = SliceWrites::new(MANAGER, endpoints, endpoints.meta.labels.clone(), |_, _| None, world)?;
    for (family, wanted) in families {
        let layout = packing::arrange(&writes.take(family), wanted, limit);
        for draft in &layout.drafts {
            if writes.is_due(draft)
                || draft.stored.is_some_and(|stored| stored.meta.annotations != annotations)
            {
                writes.put(draft, family, &annotations, false);
            }
        }
        writes.delete(layout.spare);
    }
    let mut plan = writes.into_plan();
    if invalid > 0 {
        let message = format!("Skipped {invalid} invalid IP addresses when mirroring to EndpointSlices");
        plan.event(Event::warning(endpoints, "InvalidIPAddress", message).once());
    }
    if excess > 0 {
        let message = format!(
            "A max of {limit} addresses can be mirrored to EndpointSlices per Endpoints subset. {} addresses were skipped",
            invalid + excess
        );
        plan.event(Event::warning(endpoints, "TooManyAddressesToMirror", message).once());
    }
    Ok(Batch::apply(flags.mirroring_endpointslice_updates_batch_period, &endpoints.meta, world, memory, plan))
}

fn remove_mirrors(name: &str, world: &World<'_>) -> Outcome {
    let mirrors = slice_writes::managed(MANAGER, name, world);
    let mut plan = Plan::new();
    if !mirrors.is_empty() {
        let (endpoints, service) = (world.live::<Endpoints>(name), world.live::<Service>(name));
        let service = service?;
        if !endpoints?.is_some_and(|endpoints| is_mirrored(&endpoints, service.as_ref())) {
            plan.in_parallel(mirrors.into_iter().map(Write::delete_if_unchanged));
        }
    }
    Ok(plan)
}

/// What is to be mirrored, and how many addresses are not.
struct Reflection {
    families: [(Family, Groups); 2],
    invalid: usize,
    excess: usize,
}

/// Each subset becomes one slice per family. Beyond the limit, ready addresses are preferred.
fn reflect(subsets: &[Subset], limit: usize) -> Reflection {
    let (mut subsets, mut invalid, mut excess) = (subsets.to_vec(), 0, 0);
    for list in subsets.iter_mut().flat_map(|subset| [&mut subset.addresses, &mut subset.not_ready_addresses])
    {
        let given = list.len();
        list.retain_mut(|address| {
            ip::parse(&address.ip).map(|ip| address.ip = ip.to_compact_string()).is_some()
        });
        invalid += given - list.len();
    }
    let mut families = [Family::IPv4, Family::IPv6].map(|family| (family, Groups::new()));
    for subset in subsets::repack(&subsets) {
        excess += subset.members().count().saturating_sub(limit);
        for (family, groups) in &mut families {
            let is_of_family = |address: &Address| ip::parse(&address.ip).map(Family::of) == Some(*family);
            let endpoints: Vec<_> = (subset.members().take(limit))
                .filter(|(address, _)| is_of_family(address))
                .map(|(address, is_ready)| {
                    Endpoint::new(
                        address.clone(),
                        Conditions { ready: Some(is_ready), ..Conditions::default() },
                    )
                })
                .collect();
            groups.extend((!endpoints.is_empty()).then(|| (subset.ports.clone(), endpoints)));
        }
    }
    Reflection { families, invalid, excess }
}
