//! Objects for unit tests, as the JSON that a fixture takes.

use bulkhead_runtime::View;
use bulkhead_runtime::testing::ago;
use serde_json::{Value, json};

pub trait Edit {
    /// Applies a JSON merge patch.
    fn with(self, patch: Value) -> Value;
}

impl Edit for Value {
    fn with(self, patch: Value) -> Value {
        let Value::Object(changes) = patch else { return patch };
        let mut fields = if let Value::Object(fields) = self { fields } else { serde_json::Map::new() };
        for (key, change) in changes {
            let old = fields.remove(&key).unwrap_or_default();
            fields.extend((!change.is_null()).then(|| (key, old.with(change))));
        }
        fields.into()
    }
}

/// A controller reference to the fixture's `O` of this name.
pub fn controller_ref<O: View>(name: &str) -> Value {
    json!({
        "apiVersion": O::KIND.api_version(),
        "kind": O::KIND.name,
        "name": name,
        "uid": format!("{name}-uid"),
        "controller": true,
        "blockOwnerDeletion": true,
    })
}

/// A patch that puts an object under the fixture's `O` of this name.
pub fn controlled_by<O: View>(name: &str) -> Value {
    json!({"metadata": {"ownerReferences": [controller_ref::<O>(name)]}})
}

/// A template with the label `app`.
pub fn pod_template(app: &str) -> Value {
    json!({"metadata": {"labels": {"app": app}}, "spec": {"containers": [{"name": "main", "image": "app:1"}]}})
}

/// A pod with the label `app`, which has been ready on `node-1` for an hour.
pub fn ready_pod(name: &str, app: &str) -> Value {
    pod_template(app)
        .with(json!({"metadata": {"name": name}, "spec": {"nodeName": "node-1"}}))
        .with(readiness(true, 3600))
}

/// A patch that makes a pod running, and ready or not since `seconds` ago.
pub fn readiness(is_ready: bool, seconds: i64) -> Value {
    let status = if is_ready { "True" } else { "False" };
    json!({"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": status, "lastTransitionTime": ago(seconds)}]}})
}
