//! Small valid objects to start from, and ways to edit and read them.
//!
//! An object called `web` labels and selects its pods with `app=web`.

use bulkhead_testbed::Steer;
use k8s_openapi::api::apps::v1::{DaemonSet, Deployment, ReplicaSet, StatefulSet};
use k8s_openapi::api::batch::v1::{CronJob, Job};
use k8s_openapi::api::core::v1::{ConfigMap, Pod, ReplicationController, Service};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::ResourceExt;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Kind;

/// The name of the one container in every built pod.
pub const CONTAINER: &str = "main";

/// A pod template, whose container has port 8080, named `http`.
pub fn template(app: &str) -> Value {
    json!({
        "metadata": {"labels": {"app": app}},
        "spec": {"containers": [{"name": CONTAINER, "image": "app:v1", "ports": [{"name": "http", "containerPort": 8080}]}]},
    })
}

/// Any kind, from its name and its other fields.
pub fn object<K: Kind>(name: &str, mut fields: Value) -> K {
    fields["metadata"]["name"] = json!(name);
    typed(fields)
}

pub fn pod(name: &str, app: &str) -> Pod {
    object(name, template(app))
}

fn workload<K: Kind>(name: &str, mut spec: Value) -> K {
    spec["template"] = template(name);
    object(name, json!({"metadata": {"labels": {"app": name}}, "spec": spec}))
}

fn selector(app: &str) -> Value {
    json!({"matchLabels": {"app": app}})
}

pub fn replica_set(name: &str, replicas: i32) -> ReplicaSet {
    workload(name, json!({"replicas": replicas, "selector": selector(name)}))
}

pub fn replication_controller(name: &str, replicas: i32) -> ReplicationController {
    workload(name, json!({"replicas": replicas, "selector": {"app": name}}))
}

pub fn deployment(name: &str, replicas: i32) -> Deployment {
    workload(name, json!({"replicas": replicas, "selector": selector(name)}))
}

pub fn stateful_set(name: &str, replicas: i32) -> StatefulSet {
    workload(name, json!({"replicas": replicas, "selector": selector(name), "serviceName": name}))
}

pub fn daemon_set(name: &str) -> DaemonSet {
    workload(name, json!({"selector": selector(name)}))
}

/// Its pods run until they are steered or told to exit.
pub fn job(name: &str) -> Job {
    workload::<Job>(name, json!({})).pods(json!({"spec": {"restartPolicy": "Never"}}))
}

pub fn cron_job(name: &str, schedule: &str) -> CronJob {
    let Job { metadata, spec, .. } = job(name);
    let template = json!({"metadata": {"labels": metadata.labels}, "spec": spec});
    object(name, json!({"spec": {"schedule": schedule, "jobTemplate": template}}))
}

/// Port 80, named `http`, to port 8080 of the pods labelled `app=<name>`.
pub fn service(name: &str) -> Service {
    let ports = json!([{"name": "http", "port": 80, "targetPort": 8080}]);
    object(name, json!({"spec": {"selector": {"app": name}, "ports": ports}}))
}

pub fn config_map(name: &str) -> ConfigMap {
    object(name, json!({}))
}

/// Edits for typed objects and `json!` manifests alike. Patches are JSON merge patches: maps merge,
/// lists are replaced and null removes. A field that the type lacks is a panic.
pub trait Edit: Serialize + DeserializeOwned {
    fn with(self, patch: Value) -> Self {
        edit(self, |object| merge(object, patch))
    }

    fn spec(self, patch: Value) -> Self {
        self.with(json!({"spec": patch}))
    }

    /// Patches the pod template, wherever this kind has it, or the pod itself.
    fn pods(self, patch: Value) -> Self {
        edit(self, |object| merge(template_of(object), patch))
    }

    /// Patches the first container.
    fn container(self, patch: Value) -> Self {
        edit(self, |object| merge(&mut template_of(object)["spec"]["containers"][0], patch))
    }

    fn image(self, image: &str) -> Self {
        self.container(json!({"image": image}))
    }

    /// Tells the simulated kubelets how the pods behave.
    fn steer(self, wish: Steer) -> Self {
        let (key, value) = wish.annotation();
        self.pods(json!({"metadata": {"annotations": {key: value}}}))
    }

    fn owned_by(self, owners: &[OwnerReference]) -> Self {
        self.with(json!({"metadata": {"ownerReferences": owners}}))
    }
}

impl<T: Serialize + DeserializeOwned> Edit for T {}

fn edit<T: Edit>(object: T, change: impl FnOnce(&mut Value)) -> T {
    let mut value = json!(object);
    change(&mut value);
    typed(value)
}

fn typed<T: Edit>(value: Value) -> T {
    let object = serde_json::from_value(value.clone()).unwrap_or_else(|error| panic!("{error} in {value}"));
    assert_nothing_lost(&value, &json!(object));
    object
}

fn assert_nothing_lost(given: &Value, kept: &Value) {
    match given {
        Value::Object(fields) => {
            for (key, value) in fields.iter().filter(|(_, value)| !value.is_null()) {
                assert!(!kept[key].is_null(), "unknown field {key:?} in {given}");
                assert_nothing_lost(value, &kept[key]);
            }
        }
        Value::Array(items) => {
            items.iter().enumerate().for_each(|(at, item)| assert_nothing_lost(item, &kept[at]))
        }
        _ => {}
    }
}

fn template_of(object: &mut Value) -> &mut Value {
    let places = ["/spec/jobTemplate/spec/template", "/spec/template", ""];
    let place = places.into_iter().find(|place| object.pointer(place).is_some()).unwrap_or_default();
    object.pointer_mut(place).expect("the empty pointer is the object itself")
}

fn merge(target: &mut Value, patch: Value) {
    let Value::Object(fields) = patch else { return *target = patch };
    if !target.is_object() {
        *target = json!({});
    }
    for (key, value) in fields {
        match (target.as_object_mut(), value) {
            (Some(target), Value::Null) => drop(target.remove(&key)),
            (_, value) => merge(&mut target[key], value),
        }
    }
}

/// A status condition of any kind.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Condition {
    pub status: String,
    pub reason: String,
    pub message: String,
}

pub fn condition(object: &impl Serialize, kind: &str) -> Option<Condition> {
    let object = json!(object);
    let found =
        object["status"]["conditions"].as_array()?.iter().find(|condition| condition["type"] == kind)?;
    Condition::deserialize(found).ok()
}

pub fn is_ready(pod: &Pod) -> bool {
    let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
    conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True")
}

pub fn phase(pod: &Pod) -> &str {
    pod.status.as_ref().and_then(|status| status.phase.as_deref()).unwrap_or_default()
}

/// A field by JSON pointer, such as `/status/readyReplicas`; null if it is missing.
pub fn field(object: &impl Serialize, pointer: &str) -> Value {
    json!(object).pointer(pointer).cloned().unwrap_or_default()
}

pub fn names<K: Kind>(objects: &[K]) -> Vec<String> {
    objects.iter().map(ResourceExt::name_any).collect()
}

pub fn uids<K: Kind>(objects: &[K]) -> Vec<String> {
    objects.iter().filter_map(ResourceExt::uid).collect()
}
