//! The labels and annotations of Endpoints and their slices.

use bulkhead_runtime::{Labels, Meta, merge_patch};
use bulkhead_views::Service;
use jiff::Timestamp;
use serde_json::{Value, json};

const HEADLESS: &str = "service.kubernetes.io/headless";
pub(super) const TRIGGER_TIME: &str = "endpoints.kubernetes.io/last-change-trigger-time";
/// The labels that a Service hands down to its Endpoints and its slices.
pub(super) fn inherited_labels(service: &Service) -> Labels {
    let mut labels = service.meta.labels.clone();
    set(&mut labels, HEADLESS, service.is_headless().then_some(""));
    labels
}

/// The annotations of an object that is being written. A trigger time describes one write, so an old one goes.
pub(super) fn stamped(stored: Option<&Meta>, trigger: Option<Timestamp>) -> Labels {
    let mut annotations = stored.map(|meta| meta.annotations.clone()).unwrap_or_default();
    set(&mut annotations, TRIGGER_TIME, trigger.map(|time| time.to_string()).as_deref());
    annotations
}

pub(super) fn set(labels: &mut Labels, key: &str, value: Option<&str>) {
    match value {
        Some(value) => labels.insert(key, value),
        None => labels.remove(key),
    }
}

/// The start of a merge patch, or with nothing `stored`, of a new object.
pub(super) fn metadata_changes(stored: Option<&Meta>, labels: &Labels, annotations: &Labels) -> Value {
    let document = |labels, annotations| json!({"metadata": {"labels": labels, "annotations": annotations}});
    let blank = Meta::default();
    let stored = stored.unwrap_or(&blank);
    merge_patch(&document(&stored.labels, &stored.annotations), &document(labels, annotations))
        .unwrap_or_else(|| json!({}))
}
