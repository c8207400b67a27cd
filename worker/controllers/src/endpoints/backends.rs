//! What a pod offers to the Services that select it.

use std::collections::BTreeMap;

use bulkhead_runtime::{Change, Keys, Name, View, World};
use bulkhead_views::ip::Family;
use bulkhead_views::service::{ServicePort, TargetPort};
use bulkhead_views::{Pod, Service};
use compact_str::ToCompactString;

use super::views::{Address, Port, Reference};

/// Whether the pod has an address to list. A finished pod's may be another's by now.
pub fn is_listable(pod: &Pod) -> bool {
    !pod.is_finished() && pod.ips().next().is_some()
}

/// `None` if the pod has no address of this family.
pub fn address_of(pod: &Pod, service: &Service, family: Family) -> Option<Address> {
    let is_in_domain = pod.spec.subdomain.as_deref() == Some(&service.meta.name);
    Some(Address {
        ip: pod.ips().find(|ip| Family::of(*ip) == family)?.to_compact_string(),
        hostname: pod.spec.hostname.as_deref().filter(|_| is_in_domain).map(Name::from),
        node_name: pod.node().map(Name::from),
        target_ref: Some(Box::new(Reference {
            kind: Pod::KIND.name.into(),
            namespace: pod.meta.namespace.clone(),
            name: pod.meta.name.clone(),
            uid: pod.meta.uid.as_str().into(),
            ..Reference::default()
        })),
    })
}

/// Groups the listable pods by the ports that they serve. A named port may have another number in each, or none.
pub fn by_ports<'a>(service: &Service, pods: &[&'a Pod]) -> Vec<(Vec<Port>, Vec<&'a Pod>)> {
    let mut by_numbers: BTreeMap<Vec<Option<i32>>, Vec<&Pod>> = BTreeMap::new();
    for pod in pods.iter().filter(|pod| is_listable(pod)) {
        let numbers = service.spec.ports.iter().map(|port| number_in(pod, port)).collect();
        by_numbers.entry(numbers).or_default().push(pod);
    }
    let port = |(port, number): (&ServicePort, Option<i32>)| {
        Some(Port {
            name: port.name.clone(),
            port: number?,
            protocol: port.protocol.clone(),
            app_protocol: port.app_protocol.clone(),
        })
    };
    let ports = |numbers| service.spec.ports.iter().zip(numbers).filter_map(port).collect();
    by_numbers.into_iter().map(|(numbers, pods)| (ports(numbers), pods)).collect()
}

pub fn number_in(pod: &Pod, wanted: &ServicePort) -> Option<i32> {
    match wanted.target_port.as_ref()? {
        TargetPort::Number(number) => Some(*number),
        TargetPort::Named(name) => (pod.spec.containers.iter().chain(pod.sidecars()))
            .flat_map(|container| &container.ports)
            .find(|port| port.name == name && port.protocol == wanted.protocol)
            .map(|port| port.container_port),
    }
}

/// Wakes the Services whose lists this change can alter. A pod's ports and host name never change.
pub fn wake_services(change: &Change<'_, Pod>, world: &World<'_>, keys: &mut Keys) {
    let [old, new] = [change.old, change.new].map(|side| side.filter(|pod| is_listable(pod)));
    let change = Change { old, new };
    let alters_entry = change.alters(|pod| {
        (&pod.meta.uid, &pod.status.pod_ips, pod.node(), pod.is_ready(), pod.meta.is_deleting())
    });
    if !alters_entry && !change.alters(|pod| &pod.meta.labels) {
        return;
    }
    let selects_both =
        |service: &Service| change.sides().all(|pod| service.spec.selector.matches(&pod.meta.labels));
    let services = change.sides().flat_map(|pod| world.selecting::<Service>(&pod.meta.labels));
    keys.add_all(services.filter(|service| alters_entry || !selects_both(service)));
}
