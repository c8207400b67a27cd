//! Reads from the resource, custom and external metrics APIs. All values are in thousandths.

use std::collections::BTreeMap;
use std::time::Duration;

use bulkhead_runtime::{ApiError, Halt, Meta, Name, Query, World, null_as_default};
use bulkhead_support::flags;
use bulkhead_views::quantity::Quantity;
use bulkhead_views::resources::ResourceList;
use jiff::Timestamp;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::views::{Reference, Series};
use crate::common::selector_text;

const CUSTOM: &str = "custom.metrics.k8s.io";

/// Why a metric cannot be had. Users read the text in conditions and Events, and search for stock's wording.
pub type Reading<T> = Result<T, Halt>;

pub fn failure<T>(cause: impl Into<String>) -> Reading<T> {
    Err(Halt::Failed(cause.into()))
}

pub trait Explain {
    fn explain(self, context: impl std::fmt::Display) -> Self;
}

impl<T> Explain for Reading<T> {
    fn explain(self, context: impl std::fmt::Display) -> Self {
        match self {
            Err(Halt::Failed(cause)) => failure(format!("{context}: {cause}")),
            other => other,
        }
    }
}

#[derive(Clone, Copy, Default)]
pub struct Sample {
    pub value: i64,
    /// When the span that it covers began. Only resource metrics have it.
    pub since: Timestamp,
}

/// By pod name.
pub type Samples = BTreeMap<Name, Sample>;

#[derive(Deserialize)]
#[serde(bound = "T: DeserializeOwned")]
struct List<T> {
    #[serde(default = "Vec::new", deserialize_with = "null_as_default")]
    items: Vec<T>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PodUsage {
    metadata: Meta,
    #[serde(deserialize_with = "null_as_default")]
    timestamp: Timestamp,
    window: Name,
    #[serde(deserialize_with = "null_as_default")]
    containers: Vec<ContainerUsage>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ContainerUsage {
    name: Name,
    usage: ResourceList,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct MetricValue {
    #[serde(default)]
    described_object: Reference,
    value: Quantity,
}

#[derive(Deserialize)]
struct Group {
    versions: Vec<GroupVersion>,
}

#[derive(Deserialize)]
struct GroupVersion {
    version: Name,
}

/// The use of a resource by each pod, or by one `container` of each unless that is empty.
pub fn resource_usage(world: &World<'_>, resource: &str, container: &str, pods: &str) -> Reading<Samples> {
    let served = world.catalog().find_plural("metrics.k8s.io", "pods");
    let has_v1 = served.is_some_and(|pods| pods.versions.iter().any(|version| version == "v1"));
    let query = in_namespace(world, "metrics.k8s.io", if has_v1 { "v1" } else { "v1beta1" })
        .segment("pods")
        .parameter("labelSelector", pods);
    let mut samples = Samples::new();
    for mut pod in items::<PodUsage>(world, query, "resource", "pods.metrics.k8s.io")? {
        pod.containers.retain(|usage| container.is_empty() || usage.name == container);
        if pod.containers.is_empty() && !container.is_empty() {
            let (namespace, name) = (world.namespace(), &pod.metadata.name);
            return failure(format!(
                "failed to get container metrics: container {container} not present in metrics for pod {namespace}/{name}"
            ));
        }
        let parts: Option<Vec<_>> = pod.containers.iter().map(|part| part.usage.get(resource)).collect();
        let Some(parts) = parts.filter(|parts| !parts.is_empty()) else { continue };
        let window = flags::duration(&pod.window).unwrap_or(Duration::ZERO);
        let since = pod.timestamp.checked_sub(window).unwrap_or(Timestamp::MIN);
        samples.insert(pod.metadata.name, Sample { value: total(parts), since });
    }
    Ok(samples)
}

pub fn pod_values(world: &World<'_>, series: &Series, pods: &str) -> Reading<Samples> {
    let query = custom_api(world)?
        .segment("pods")
        .segment("*")
        .segment(&series.name)
        .parameter("labelSelector", pods);
    let query = narrowed(query, "metricLabelSelector", series)?;
    let values = items::<MetricValue>(world, query, "custom", &format!("pods.{CUSTOM} *"))?;
    let sample = |item: MetricValue| {
        (item.described_object.name, Sample { value: item.value.millis(), ..Sample::default() })
    };
    Ok(values.into_iter().map(sample).collect())
}

pub fn object_value(world: &World<'_>, series: &Series, object: &Reference) -> Reading<i64> {
    let (api, group) = (custom_api(world)?, object.group());
    // Whichever namespace is named, only the autoscaler's own can be read.
    let (query, resource) = match world.catalog().find(group, &object.kind) {
        _ if group.is_empty() && object.kind == "Namespace" => (api.segment("metrics"), "metrics".to_owned()),
        Some(known) => (api.segment(&known.kind.to_string()).segment(&object.name), known.kind.to_string()),
        None => return failure(format!("no matches for kind {:?} in group {group:?}", object.kind)),
    };
    let query = narrowed(query.segment(&series.name), "metricLabelSelector", series)?;
    match &items::<MetricValue>(world, query, "custom", &format!("{resource}.{CUSTOM} {}", object.name))?[..]
    {
        [item] => Ok(item.value.millis()),
        many => failure(format!(
            "the custom metrics API server returned {} results when we asked for exactly one",
            many.len()
        )),
    }
}

/// The sum of the matching series.
pub fn external_value(world: &World<'_>, series: &Series) -> Reading<i64> {
    // The name stands where a resource does, and Kubernetes' clients send those in lower case.
    let query =
        in_namespace(world, "external.metrics.k8s.io", "v1beta1").segment(&series.name.to_lowercase());
    let resource = format!("{}.external.metrics.k8s.io", series.name);
    let values =
        items::<MetricValue>(world, narrowed(query, "labelSelector", series)?, "external", &resource)?;
    Ok(total(values.into_iter().map(|item| item.value)))
}

pub fn total(amounts: impl IntoIterator<Item = Quantity>) -> i64 {
    amounts.into_iter().map(Quantity::millis).fold(0, i64::saturating_add)
}

fn in_namespace(world: &World<'_>, group: &str, version: &str) -> Query {
    Query::get(format!("/apis/{group}/{version}/namespaces")).segment(world.namespace())
}

/// In the most preferred version that we can read. The catalog cannot tell, since an adapter may list no resources.
fn custom_api(world: &World<'_>) -> Reading<Query> {
    let versions = match world.ask::<Group>(Query::get(format!("/apis/{CUSTOM}")))? {
        Err(error) if error.code == Some(404) => Vec::new(),
        group => group?.versions,
    };
    match versions.iter().find(|served| matches!(served.version.as_str(), "v1beta1" | "v1beta2")) {
        Some(served) => Ok(in_namespace(world, CUSTOM, &served.version)),
        None => failure(format!(
            "unable to fetch metrics from custom metrics API: no custom metrics API ({CUSTOM}) registered"
        )),
    }
}

fn narrowed(query: Query, parameter: &str, series: &Series) -> Reading<Query> {
    let Some(selector) = series.selector.as_ref().filter(|selector| !selector.is_empty()) else {
        return Ok(query);
    };
    selector_text::check(selector).map_err(|error| Halt::Failed(error.to_string()))?;
    Ok(query.parameter(parameter, &selector.to_string()))
}

fn items<T: DeserializeOwned>(world: &World<'_>, query: Query, api: &str, resource: &str) -> Reading<Vec<T>> {
    match world.ask::<List<T>>(query)? {
        Ok(list) if list.items.is_empty() => failure(format!("no metrics returned from {api} metrics API")),
        Ok(list) => Ok(list.items),
        Err(error) => {
            failure(format!("unable to fetch metrics from {api} metrics API: {}", describe(&error, resource)))
        }
    }
}

/// An API that is absent or down answers without a message of its own.
fn describe(error: &ApiError, resource: &str) -> String {
    match (error.code, error.reason.as_str()) {
        (Some(404), "") => format!("the server could not find the requested resource (get {resource})"),
        (Some(503), "") => format!("the server is currently unable to handle the request (get {resource})"),
        _ => error.to_string(),
    }
}
