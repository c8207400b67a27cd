//! Adding and removing finalizers. The list is replaced whole, under the object's resourceVersion.

use bulkhead_runtime::{Kind, Meta, Target, Write};
use serde_json::json;

/// `None` if the object has it already.
pub fn add(kind: Kind, meta: &Meta, finalizer: &str) -> Option<Write> {
    let all = meta.finalizers.iter().map(|held| held.as_str()).chain([finalizer]);
    (!meta.has_finalizer(finalizer)).then(|| replace(kind, meta, all.collect()))
}

/// `None` if the object does not have it.
pub fn remove(kind: Kind, meta: &Meta, finalizer: &str) -> Option<Write> {
    let others = meta.finalizers.iter().map(|held| held.as_str()).filter(|held| *held != finalizer);
    meta.has_finalizer(finalizer).then(|| replace(kind, meta, others.collect()))
}

fn replace(kind: Kind, meta: &Meta, finalizers: Vec<&str>) -> Write {
    Write::patch(Target::new(kind, meta), json!({"metadata": {"finalizers": finalizers}}))
}
