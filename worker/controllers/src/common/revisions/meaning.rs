//! What a template means, apart from how one version of Kubernetes or another spells it. A revision is never
//! defaulted or re-encoded, so after an upgrade its bytes may differ from those of the unchanged template.

use aws_lc_rs::digest::{SHA256, digest};
use serde_json::{Map, Value};

use super::encoding::round_through_floats;
use crate::common::template::drop_managed_fields;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Meaning(Box<[u8]>);

impl Meaning {
    pub fn of(mut data: Value) -> Self {
        data.pointer_mut("/spec/template").into_iter().for_each(drop_managed_fields);
        round_through_floats(&mut data);
        drop_implied("", &mut data);
        Self(digest(&SHA256, data.to_string().as_bytes()).as_ref().into())
    }
}

/// Removes what says the same as its absence. `parent` is the name of the field that holds `value`.
fn drop_implied(parent: &str, value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| drop_implied(parent, item)),
        Value::Object(fields) => {
            fields.iter_mut().for_each(|(name, field)| drop_implied(name, field));
            let implied: Vec<String> =
                fields.keys().filter(|name| is_implied(parent, name, fields)).cloned().collect();
            fields.retain(|name, _| !implied.contains(name));
        }
        _ => {}
    }
}

/// Whether a field is null, or has the value that the apiserver gives it by default.
fn is_implied(parent: &str, name: &str, fields: &Map<String, Value>) -> bool {
    let value = &fields[name];
    let is_empty = || value.as_object().is_some_and(Map::is_empty);
    match (parent, name) {
        _ if value.is_null() => true,
        ("spec", "dnsPolicy") => value == "ClusterFirst",
        ("spec", "restartPolicy") => value == "Always",
        ("spec", "schedulerName") => value == "default-scheduler",
        ("spec", "terminationGracePeriodSeconds") => value == 30,
        ("spec", "serviceAccount") => fields.get("serviceAccountName") == Some(value),
        ("spec", "volumeMode") => value == "Filesystem",
        ("spec", "securityContext") | ("volumeClaimTemplate", "metadata") => is_empty(),
        ("containers" | "initContainers", _) => match name {
            "resources" => is_empty(),
            "terminationMessagePath" => value == "/dev/termination-log",
            "terminationMessagePolicy" => value == "File",
            "imagePullPolicy" => {
                fields.get("image").and_then(Value::as_str).map(pull_policy) == value.as_str()
            }
            _ => false,
        },
        ("livenessProbe" | "readinessProbe" | "startupProbe", _) => match name {
            "timeoutSeconds" | "successThreshold" => value == 1,
            "periodSeconds" => value == 10,
            "failureThreshold" => value == 3,
            _ => false,
        },
        ("ports", "protocol") => value == "TCP",
        ("httpGet", "scheme") => value == "HTTP",
        ("httpGet", "path") => value == "/",
        ("fieldRef", "apiVersion") => value == "v1",
        ("hostPath", "type") => value == "",
        ("configMap" | "secret" | "downwardAPI" | "projected", "defaultMode") => value == 0o644,
        _ => false,
    }
}

fn pull_policy(image: &str) -> &'static str {
    let (name, has_digest) = image.split_once('@').map_or((image, false), |(name, _)| (name, true));
    // A colon before the last slash is that of a registry's port.
    let tag = name.rsplit_once(':').map(|(_, tag)| tag).filter(|tag| !tag.contains('/'));
    if tag.map_or(!has_digest, |tag| tag == "latest") { "Always" } else { "IfNotPresent" }
}

#[cfg(test)]
mod tests {
    use bulkhead_views::testing::{Edit, pod_template};
    use serde_json::json;

    use super::*;

    fn changes_meaning(patch: Value) -> bool {
        Meaning::of(pod_template("web")) != Meaning::of(pod_template("web").with(patch))
    }

    fn container(patch: Value) -> Value {
        json!({"spec": {"containers": [pod_template("web")["spec"]["containers"][0].clone().with(patch)]}})
    }

    #[test]
    fn nulls_and_defaults_mean_nothing() {
        let mut with_null = pod_template("web");
        with_null["metadata"]["creationTimestamp"] = Value::Null;
        assert_eq!(Meaning::of(with_null), Meaning::of(pod_template("web")));
        assert!(!changes_meaning(json!({"spec": {"dnsPolicy": "ClusterFirst", "securityContext": {}}})));
        assert!(!changes_meaning(container(json!({"imagePullPolicy": "IfNotPresent", "resources": {}}))));
    }

    #[test]
    fn other_values_and_look_alikes_of_defaults_count() {
        assert!(changes_meaning(json!({"spec": {"dnsPolicy": "Default"}})));
        assert!(changes_meaning(json!({"spec": {"fromTheFuture": {}}})));
        assert!(changes_meaning(json!({"metadata": {"labels": {"protocol": "TCP"}}})));
        assert!(changes_meaning(container(json!({"imagePullPolicy": "Always"}))));
        assert!(changes_meaning(container(json!({"restartPolicy": "Always"}))));
    }

    #[test]
    fn only_the_latest_image_is_always_pulled() {
        assert_eq!(["app", "app:latest", "host:5000/app"].map(pull_policy), ["Always"; 3]);
        assert_eq!(["app:1", "host:5000/app:1", "app@sha256:ab"].map(pull_policy), ["IfNotPresent"; 3]);
    }
}
