//! Volumes and claims of 1 GiB for unit tests.

use bulkhead_views::storage::{BIND_COMPLETED, BOUND_BY_CONTROLLER};
use bulkhead_views::testing::{Edit, ready_pod};
use serde_json::{Value, json};

use super::StorageFlags;
use crate::Settings;

pub fn flags(flags: &[&str]) -> StorageFlags {
    Settings::parse(flags.iter().copied()).unwrap().families.storage
}

pub fn volume(name: &str) -> Value {
    json!({
        "metadata": {"name": name},
        "spec": {"accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}, "csi": {"driver": "csi.example.com", "volumeHandle": name}},
        "status": {"phase": "Available"},
    })
}

pub fn bound_volume(name: &str, claim: &str) -> Value {
    volume(name).with(json!({
        "metadata": {"annotations": {BOUND_BY_CONTROLLER: "yes"}},
        "spec": {"claimRef": {"namespace": "shop", "name": claim, "uid": format!("{claim}-uid")}},
        "status": {"phase": "Bound"},
    }))
}

pub fn claim(name: &str) -> Value {
    json!({
        "metadata": {"name": name},
        "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}},
        "status": {"phase": "Pending"},
    })
}

pub fn bound_claim(name: &str, volume: &str) -> Value {
    claim(name).with(json!({
        "metadata": {"annotations": {BIND_COMPLETED: "yes"}},
        "spec": {"volumeName": volume},
        "status": {"phase": "Bound", "accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}},
    }))
}

/// A running pod that uses the claim `data`.
pub fn user(name: &str, node: &str) -> Value {
    let volumes = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]);
    ready_pod(name, "web").with(json!({"spec": {"nodeName": node, "volumes": volumes}}))
}

/// No view of any kind with a spec can decode it.
pub fn unreadable(name: &str) -> Value {
    json!({"metadata": {"name": name}, "spec": "unreadable"})
}

pub fn in_namespace(namespace: &str) -> Value {
    json!({"metadata": {"namespace": namespace}})
}
