//! Stock's order of ports and subsets: by the MD5 of a dump of its Go structs.
//!
//! Stock compares Endpoints in order, so any other would make it rewrite them when it takes over. Clients that
//! take "the first port" also get the one that they are used to. Nothing here rests on the hash being strong.

use super::views::{Address, Port, Reference, Subset};

const NIL: &str = "<nil>";

/// Sorts the subsets and the ports of each. Their addresses must be sorted already.
pub fn sort_subsets(subsets: &mut [Subset]) {
    for subset in subsets.iter_mut() {
        sort_by_dump(&mut subset.ports, |port| format!("(v1.EndpointPort){}", dump_port(port)));
    }
    sort_by_dump(subsets, |Subset { addresses, not_ready_addresses, ports }| {
        format!(
            "(v1.EndpointSubset){{Addresses:([]v1.EndpointAddress){} NotReadyAddresses:([]v1.EndpointAddress){} \
             Ports:([]v1.EndpointPort){}}}",
            dump_list(addresses, dump_address),
            dump_list(not_ready_addresses, dump_address),
            dump_list(ports, dump_port),
        )
    });
}

pub fn sort_slice_ports(ports: &mut [Port]) {
    sort_by_dump(ports, |Port { name, port, protocol, app_protocol }| {
        format!(
            "(v1.EndpointPort){{Name:(*string){name} Protocol:(*v1.Protocol){protocol} Port:(*int32){port} \
             AppProtocol:(*string){}}}",
            app_protocol.as_deref().unwrap_or(NIL),
        )
    });
}

fn sort_by_dump<T>(items: &mut [T], dump: impl Fn(&T) -> String) {
    items.sort_by_cached_key(|item| md5::compute(dump(item)).0);
}

fn dump_list<T>(items: &[T], dump: fn(&T) -> String) -> String {
    match items {
        [] => NIL.to_owned(),
        _ => format!("[{}]", items.iter().map(dump).collect::<Vec<_>>().join(" ")),
    }
}

fn dump_port(Port { name, port, protocol, app_protocol }: &Port) -> String {
    format!(
        "{{Name:(string){name} Port:(int32){port} Protocol:(v1.Protocol){protocol} AppProtocol:(*string){}}}",
        app_protocol.as_deref().unwrap_or(NIL),
    )
}

fn dump_address(Address { ip, hostname, node_name, target_ref }: &Address) -> String {
    format!(
        "{{IP:(string){ip} Hostname:(string){} NodeName:(*string){} TargetRef:(*v1.ObjectReference){}}}",
        hostname.as_deref().unwrap_or_default(),
        node_name.as_deref().unwrap_or(NIL),
        target_ref.as_deref().map_or(NIL.to_owned(), dump_reference),
    )
}

fn dump_reference(reference: &Reference) -> String {
    let Reference { kind, namespace, name, uid, api_version, resource_version, field_path } = reference;
    format!(
        "{{Kind:(string){kind} Namespace:(string){namespace} Name:(string){name} UID:(types.UID){uid} \
         APIVersion:(string){api_version} ResourceVersion:(string){resource_version} FieldPath:(string){field_path}}}"
    )
}
