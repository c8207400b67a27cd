//! Hand-made evidence for tests. Times are in milliseconds.

use bulkhead_testbed::audit::Entry;
use bulkhead_testbed::{INCARNATION_EXTRA, User};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::history::{Change, Object};

pub fn at(millis: i64) -> Timestamp {
    Timestamp::from_millisecond(millis).unwrap()
}

/// The accepted creation of a pod in `shop`.
pub fn write(incarnation: &str, received: i64, finished: i64) -> Entry {
    write_with(incarnation, received, finished, json!({}))
}

/// The same, with `fields` in place of the usual ones.
pub fn write_with(incarnation: &str, received: i64, finished: i64, fields: Value) -> Entry {
    let mut entry = json!({
        "verb": "create",
        "user": {"username": User::Worker.name()},
        "impersonatedUser": as_account("replicaset-controller", incarnation),
        "objectRef": {"resource": "pods", "namespace": "shop", "name": "web"},
        "responseStatus": {"code": 201},
        "requestReceivedTimestamp": at(received),
        "stageTimestamp": at(finished),
    });
    entry.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    serde_json::from_value(entry).unwrap()
}

pub fn as_account(account: &str, incarnation: &str) -> Value {
    json!({"username": format!("system:serviceaccount:kube-system:{account}"), "extra": {INCARNATION_EXTRA: [incarnation]}})
}

/// `key` is etcd's, such as `pods/shop/web`, and gives the object its name.
pub fn stored(key: &str, mut object: Value) -> Change {
    let mut parts = key.split('/').skip(1).collect::<Vec<_>>();
    object["metadata"]["name"] = json!(parts.pop());
    object["metadata"]["namespace"] = json!(parts.pop().unwrap_or_default());
    let object = Object::parse(key, object.to_string().as_bytes()).unwrap().unwrap();
    Change { revision: 0, is_deletion: false, object }
}

pub fn deleted(key: &str, object: Value) -> Change {
    Change { is_deletion: true, ..stored(key, object) }
}
