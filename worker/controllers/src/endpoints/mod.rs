//! Tells clients where a Service's pods are: as Endpoints, as EndpointSlices, and by mirroring hand-made Endpoints
//! into slices.

mod backends;
mod hints;
mod legacy;
mod mirroring;
mod order;
mod pacing;
mod packing;
mod slice_writes;
mod slices;
mod subsets;
#[cfg(test)]
mod tests;
mod views;
mod zones;

use std::time::Duration;

use bulkhead_runtime::{Labels, Meta, merge_patch};
use bulkhead_support::flags;
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::views::Service;
pub use legacy::endpoints;
pub use mirroring::mirroring;
pub use slices::endpoint_slices;

const HEADLESS: &str = "service.kubernetes.io/headless";
const TRIGGER_TIME: &str = "endpoints.kubernetes.io/last-change-trigger-time";

#[derive(Clone, Copy, Debug, clap::Args)]
pub(crate) struct EndpointFlags {
    /// How many endpoints an EndpointSlice is filled with
    #[arg(long, value_name = "N", default_value_t = 100, value_parser = clap::value_parser!(u16).range(1..=1000))]
    max_endpoints_per_slice: u16,
    /// How many addresses of each subset of hand-made Endpoints are mirrored
    #[arg(long, value_name = "N", default_value_t = 1000, value_parser = clap::value_parser!(u16).range(1..=1000))]
    mirroring_max_endpoints_per_subset: u16,
    /// How long changes to pods are gathered before Endpoints are updated
    #[arg(long, value_name = "DURATION", default_value = "0s", value_parser = flags::duration)]
    endpoint_updates_batch_period: Duration,
    /// How long changes to pods are gathered before EndpointSlices are updated
    #[arg(long, value_name = "DURATION", default_value = "0s", value_parser = flags::duration)]
    endpointslice_updates_batch_period: Duration,
    /// How long edits to mirrored EndpointSlices are gathered before they are undone
    #[arg(long, value_name = "DURATION", default_value = "0s", value_parser = flags::duration)]
    mirroring_endpointslice_updates_batch_period: Duration,
}

/// The labels that a Service hands down to its Endpoints and its slices.
fn inherited_labels(service: &Service) -> Labels {
    let mut labels = service.meta.labels.clone();
    set(&mut labels, HEADLESS, service.is_headless().then_some(""));
    labels
}

/// The annotations of an object that is being written. A trigger time describes one write, so an old one goes.
fn stamped(stored: Option<&Meta>, trigger: Option<Timestamp>) -> Labels {
    let mut annotations = stored.map(|meta| meta.annotations.clone()).unwrap_or_default();
    set(&mut annotations, TRIGGER_TIME, trigger.map(|time| time.to_string()).as_deref());
    annotations
}

fn set(labels: &mut Labels, key: &str, value: Option<&str>) {
    match value {
        Some(value) => labels.insert(key, value),
        None => labels.remove(key),
    }
}

/// The start of a merge patch, or with nothing `stored`, of a new object.
fn metadata_changes(stored: Option<&Meta>, labels: &Labels, annotations: &Labels) -> Value {
    let document = |labels, annotations| json!({"metadata": {"labels": labels, "annotations": annotations}});
    let blank = Meta::default();
    let stored = stored.unwrap_or(&blank);
    merge_patch(&document(&stored.labels, &stored.annotations), &document(labels, annotations))
        .unwrap_or_else(|| json!({}))
}
