//! What a reconcile wants done.

use std::time::Duration;

use bulkhead_runtime::{Event, Write};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::cached::{kind_of, target_of};
use super::object::Object;

/// Writes, in order. Each runs only if the ones before it succeeded and the shard is still this worker's, so a plan
/// may stop anywhere. An object that has changed since it was read ends the plan, and the reconcile runs again.
#[derive(Clone, Default)]
#[must_use]
pub struct Plan(pub(super) bulkhead_runtime::Plan);

impl Plan {
    /// A plan that does nothing.
    pub fn new() -> Self {
        Self::default()
    }

    fn then(mut self, write: Write) -> Self {
        self.0.write(write);
        self
    }

    /// With a `generateName`, a create whose reply is lost is not made twice.
    pub fn create<K: Object>(self, object: &K) -> Self {
        self.then(Write::create(
            kind_of::<K>(),
            object.meta().namespace.as_deref().unwrap_or_default(),
            object,
        ))
    }

    /// Applies a JSON merge patch, such as `json!({"spec": {"replicas": 2}})`.
    ///
    /// # Panics
    ///
    /// Unless the patch, and any metadata in it, is a JSON object. That fails only this reconcile.
    pub fn patch(self, object: &impl Object, patch: Value) -> Self {
        assert!(
            patch.is_object() && (patch["metadata"].is_object() || patch["metadata"].is_null()),
            "a merge patch is a JSON object"
        );
        self.then(Write::patch(target_of(object), patch))
    }

    /// Applies a JSON merge patch to the status. It is given without its `status` key.
    pub fn patch_status(self, object: &impl Object, status: Value) -> Self {
        self.then(Write::patch(target_of(object), json!({"status": status})).subresource("status"))
    }

    /// Deletes this very object, and not a successor of the same name.
    pub fn delete(self, object: &impl Object) -> Self {
        self.then(Write::delete(target_of(object)).propagation("Background"))
    }

    /// Records an Event, each time that this plan gets so far.
    pub fn event(mut self, object: &impl Object, reason: &'static str, message: impl Into<String>) -> Self {
        self.0.event(Event::normal(target_of(object), reason, message));
        self
    }

    /// Records a warning, unless the cluster still has the same one.
    pub fn warning(mut self, object: &impl Object, reason: &'static str, message: impl Into<String>) -> Self {
        self.0.event(Event::warning(target_of(object), reason, message).once());
        self
    }

    /// Runs the reconcile again after `delay` at the latest.
    pub fn requeue_after(mut self, delay: Duration) -> Self {
        self.0.wake_at(Timestamp::now().checked_add(delay).ok());
        self
    }
}
