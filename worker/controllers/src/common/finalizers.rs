//! Adding and removing finalizers. The list is replaced whole, under the object's resourceVersion.

use bulkhead_runtime::{Kind, Meta, Target, View, Write};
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

/// Adds the finalizer to a living object, and takes it off a deleted one that is no longer in use.
pub fn hold_while<T: View>(object: &T, finalizer: &str, is_in_use: impl FnOnce() -> bool) -> Option<Write> {
    match object.meta().is_deleting() {
        false => add(T::KIND, object.meta(), finalizer),
        true => remove(T::KIND, object.meta(), finalizer).filter(|_| !is_in_use()),
    }
}

fn replace(kind: Kind, meta: &Meta, finalizers: Vec<&str>) -> Write {
    Write::patch(Target::new(kind, meta), json!({"metadata": {"finalizers": finalizers}}))
}
