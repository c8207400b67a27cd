//! Endpoints and slices as short sorted lines, so that a scenario can state all that it expects.

use k8s_openapi::api::core::v1::Endpoints;
use k8s_openapi::api::discovery::v1::{Endpoint, EndpointSlice};

use crate::harness::*;

pub fn of_service(name: &str) -> String {
    format!("kubernetes.io/service-name={name}")
}

/// Lines such as `a ready http:8080`: the pod or else the address, its state and its ports.
pub async fn endpoints_list(cx: &Cx, service: &str, expected: &[&str]) -> Result<Endpoints> {
    let lines = |endpoints: &Endpoints| {
        let mut lines = Vec::new();
        for subset in endpoints.subsets.iter().flatten() {
            let ports = ports(field(subset, "/ports"));
            for (addresses, state) in [(&subset.addresses, "ready"), (&subset.not_ready_addresses, "unready")]
            {
                for address in addresses.iter().flatten() {
                    let pod = address.target_ref.as_ref().and_then(|pod| pod.name.as_ref());
                    lines.push(format!("{} {state}{ports}", pod.unwrap_or(&address.ip)));
                }
            }
        }
        sorted(lines)
    };
    cx.wait_for(service, &format!("list {expected:?}"), |endpoints| lines(endpoints) == expected).await
}

/// Lines such as `a ready serving http:8080`, with the conditions that are true. An empty slice is `none`.
pub async fn slices_list(cx: &Cx, service: &str, expected: &[&str]) -> Result<Vec<EndpointSlice>> {
    let lines = |slice: &EndpointSlice| {
        let ports = ports(field(slice, "/ports"));
        let line = |endpoint: Endpoint| {
            let pod = endpoint.target_ref.as_ref().and_then(|pod| pod.name.as_ref());
            let mut words = vec![pod.unwrap_or(&endpoint.addresses[0]).as_str()];
            let holds = |condition: &&str| field(&endpoint.conditions, &format!("/{condition}")) == true;
            words.extend(["ready", "serving", "terminating"].into_iter().filter(holds));
            words.join(" ") + &ports
        };
        match members(std::slice::from_ref(slice)) {
            none if none.is_empty() => vec![format!("none{ports}")],
            endpoints => endpoints.into_iter().map(line).collect(),
        }
    };
    let are_as_expected =
        |slices: &[EndpointSlice]| sorted(slices.iter().flat_map(lines).collect()) == expected;
    cx.wait_for_all(&of_service(service), &format!("list {expected:?}"), are_as_expected).await
}

/// Waits until the endpoints' hints are these: each a zone, a node after it if there is one, or `-`.
pub async fn hints_are(cx: &Cx, service: &str, expected: &[&str]) -> Result<()> {
    let line = |endpoint: &Endpoint| {
        let hints = ["forZones", "forNodes"].map(|kind| field(&endpoint.hints, &format!("/{kind}/0/name")));
        let hints: Vec<_> = hints.iter().filter_map(Value::as_str).collect();
        if hints.is_empty() { "-".into() } else { hints.join(" ") }
    };
    let are_as_expected =
        |slices: &[EndpointSlice]| sorted(members(slices).iter().map(line).collect()) == expected;
    cx.wait_for_all(&of_service(service), &format!("hint at {expected:?}"), are_as_expected).await.map(drop)
}

pub fn members(slices: &[EndpointSlice]) -> Vec<Endpoint> {
    let endpoints = |slice| serde_json::from_value::<Option<Vec<_>>>(field(slice, "/endpoints")).unwrap();
    slices.iter().filter_map(endpoints).flatten().collect()
}

/// In their stored order.
fn ports(ports: Value) -> String {
    let port = |port: &Value| format!(" {}:{}", port["name"].as_str().unwrap_or_default(), port["port"]);
    ports.as_array().into_iter().flatten().map(port).collect()
}

fn sorted(mut lines: Vec<String>) -> Vec<String> {
    lines.sort();
    lines
}
