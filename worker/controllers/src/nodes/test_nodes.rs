//! Nodes and settings for unit tests.

use bulkhead_runtime::testing::ago;
use bulkhead_views::testing::Edit;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::flags::NodeFlags;
use super::taint_times::FIRST_SEEN;
use crate::Settings;

pub fn flags(given: &[&str]) -> NodeFlags {
    Settings::parse(given.iter().copied()).unwrap().families.nodes
}

/// A node whose Ready condition has had this status, and whose kubelet has been silent, for `seconds`.
pub fn node(name: &str, ready: &str, seconds: i64) -> Value {
    let since = ago(seconds);
    let condition =
        json!({"type": "Ready", "status": ready, "lastTransitionTime": since, "lastHeartbeatTime": since});
    json!({"metadata": {"name": name}, "status": {"conditions": [condition]}, "seen": since})
}

/// A patch that gives a node this record of its taints.
pub fn first_seen(record: Value) -> Value {
    json!({"metadata": {"annotations": {FIRST_SEEN: record.to_string()}}})
}

/// A patch that gives a node one NoExecute taint, added and first seen at `time`, in a record without values.
pub fn no_execute(key: &str, time: Timestamp) -> Value {
    let taints = json!([{"key": key, "effect": "NoExecute", "timeAdded": time}]);
    first_seen(json!({key: time})).with(json!({"spec": {"taints": taints}}))
}

/// Likewise, for a taint that took the place of its twin at `swapped`.
pub fn swapped_in(key: &str, time: Timestamp, swapped: Timestamp) -> Value {
    no_execute(key, time).with(first_seen(json!({key: time, format!("{key}="): swapped})))
}

/// A patch that no view of a node or a pod can decode.
pub fn unreadable() -> Value {
    json!({"status": {"conditions": "none"}})
}
