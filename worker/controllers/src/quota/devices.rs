//! The devices that ResourceClaims ask for.
//!
//! The claims are read live. Few quotas limit devices, and a cluster that does not serve the kind must still get
//! its other figures.

use bulkhead_runtime::{ApiError, Halt, Name, Query, World, null_as_default};
use serde::Deserialize;

pub use crate::devices::RESOURCE_CLAIMS;

/// The most that one claim can be given, and so the charge for asking for all.
const MOST_DEVICES: i64 = 32;

#[derive(Deserialize)]
struct List {
    #[serde(deserialize_with = "null_as_default")]
    items: Vec<ResourceClaim>,
}

#[derive(Deserialize)]
struct ResourceClaim {
    spec: Spec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    devices: Devices,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Devices {
    #[serde(deserialize_with = "null_as_default")]
    requests: Vec<Request>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Request {
    exactly: Option<Choice>,
    first_available: Vec<Choice>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Choice {
    device_class_name: Name,
    allocation_mode: Name,
    count: i64,
}

/// Where a request has alternatives, the largest in the class counts.
pub fn requested(class: &str, world: &World<'_>) -> Result<Result<i64, ApiError>, Halt> {
    let size = |choice: &Choice| match choice.allocation_mode.as_str() {
        _ if choice.device_class_name != class => 0,
        "ExactCount" => choice.count,
        "All" => MOST_DEVICES,
        _ => 0,
    };
    let claims = world.ask::<List>(Query::get(RESOURCE_CLAIMS.collection_path(world.namespace())))?;
    Ok(claims.map(|claims| {
        let requests = claims.items.iter().flat_map(|claim| &claim.spec.devices.requests);
        let largest =
            |request: &Request| request.exactly.iter().chain(&request.first_available).map(size).max();
        requests.filter_map(largest).fold(0, i64::saturating_add)
    }))
}
