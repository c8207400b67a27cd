//! Nodes and settings for unit tests.

use bulkhead_runtime::testing::ago;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::NodeFlags;
use super::taint_times::FIRST_SEEN;
use crate::Settings;

pub fn flags(given: &[&str]) -> NodeFlags {
    Settings::parse(given.iter().copied()).unwrap().nodes
}

/// A node whose Ready condition has had this status, and whose kubelet has been silent, for `seconds`.
pub fn node(name: &str, ready: &str, seconds: i64) -> Value {
    let since = ago(seconds);
    let condition =
        json!({"type": "Ready", "status": ready, "lastTransitionTime": since, "lastHeartbeatTime": since});
    json!({"metadata": {"name": name}, "status": {"conditions": [condition]}, "seen": since})
}

/// A patch that gives a node one NoExecute taint, added and first seen at `time`.
pub fn no_execute(key: &str, time: Timestamp) -> Value {
    json!({
        "metadata": {"annotations": {FIRST_SEEN: json!({key: time}).to_string()}},
        "spec": {"taints": [{"key": key, "effect": "NoExecute", "timeAdded": time}]},
    })
}
