//! The devices that ResourceClaims ask for.
//!
//! The claims are read live. Few quotas limit devices, and a cluster that does not serve the kind must still get
//! its other figures.

use std::collections::BTreeSet;

use bulkhead_runtime::{ApiError, Halt, Meta, Name, Query, World, null_as_default};
use bulkhead_views::Pod;
use bulkhead_views::devices::RESOURCE_CLAIMS;
use serde::Deserialize;

use super::meter::{OF_CLASS, PodMeter};
use super::pods;

/// On the claim that the scheduler makes for a pod's extended resources.
const FOR_EXTENDED_RESOURCES: &str = "resource.kubernetes.io/extended-resource-claim";

const CLASSES: &str = "/apis/resource.k8s.io/v1/deviceclasses";

/// The most that one claim can be given, and so the charge for asking for all.
const MOST_DEVICES: i64 = 32;

#[derive(Deserialize)]
#[serde(bound = "T: Deserialize<'de>")]
struct List<T> {
    #[serde(deserialize_with = "null_as_default")]
    items: Vec<T>,
}

#[derive(Deserialize)]
struct Class {
    metadata: Meta,
    #[serde(default)]
    spec: ClassSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ClassSpec {
    extended_resource_name: Name,
}

#[derive(Deserialize)]
struct ResourceClaim {
    #[serde(default)]
    metadata: Meta,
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

impl ResourceClaim {
    /// Where a request has alternatives, the largest in the class counts.
    fn devices_of(&self, class: &str) -> i64 {
        let size = |choice: &Choice| match choice.allocation_mode.as_str() {
            _ if choice.device_class_name != class => 0,
            "ExactCount" => choice.count,
            "All" => MOST_DEVICES,
            _ => 0,
        };
        let largest =
            |request: &Request| request.exactly.iter().chain(&request.first_available).map(size).max();
        self.spec.devices.requests.iter().filter_map(largest).fold(0, i64::saturating_add)
    }
}

fn claims(world: &World<'_>) -> Result<Result<Vec<ResourceClaim>, ApiError>, Halt> {
    Ok(world
        .ask::<List<_>>(Query::get(RESOURCE_CLAIMS.collection_path(world.namespace())))?
        .map(|list| list.items))
}

pub fn requested(class: &str, world: &World<'_>) -> Result<Result<i64, ApiError>, Halt> {
    Ok(claims(world)?
        .map(|claims| claims.iter().map(|claim| claim.devices_of(class)).fold(0, i64::saturating_add)))
}

/// What claims add to an extended resource. A pod's own claim counts only beyond what the pod has been charged.
pub fn beyond_pods(resource: &str, world: &World<'_>) -> Result<Result<i64, ApiError>, Halt> {
    if world.metadata(RESOURCE_CLAIMS).is_some_and(|claims| claims.all().len() == 0) {
        return Ok(Ok(0));
    }
    let (claims, classes) = (claims(world), world.ask::<List<Class>>(Query::get(CLASSES)));
    let (mut claims, classes) = match (claims?, classes?) {
        (Ok(claims), Ok(classes)) => (claims, classes.items),
        (Err(error), _) | (_, Err(error)) => return Ok(Err(error)),
    };
    let providers = classes.iter().filter(|class| class.spec.extended_resource_name == resource);
    let names: Vec<_> =
        providers.map(|class| class.metadata.name.as_str()).chain(resource.strip_prefix(OF_CLASS)).collect();
    // Only a pod's first claim is excused.
    claims.sort_by_key(|claim| claim.metadata.created);
    let mut excused = BTreeSet::new();
    let mut excuse = |claim: &Meta| {
        let owner =
            claim.controller().filter(|_| claim.annotations.get(FOR_EXTENDED_RESOURCES) == Some("true"))?;
        let pod = world
            .readable::<Pod>(&owner.name)
            .filter(|pod| pod.meta.uid == owner.uid && excused.insert(&pod.meta.uid))?;
        i64::try_from(pods::charge(PodMeter::Requests(resource), pod, world.now()).units()).ok()
    };
    let beyond = claims.iter().map(|claim| {
        let devices = names.iter().map(|class| claim.devices_of(class)).fold(0, i64::saturating_add);
        devices.saturating_sub(excuse(&claim.metadata).unwrap_or(0)).max(0)
    });
    Ok(Ok(beyond.fold(0, i64::saturating_add)))
}
