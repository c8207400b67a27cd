//! A namespace's objects with their names, UIDs, times and addresses masked.

use std::collections::BTreeMap;

use crate::harness::*;

const COLLECTIONS: [(&str, &str); 11] = [
    ("api/v1", "pods"),
    ("api/v1", "endpoints"),
    ("api/v1", "resourcequotas"),
    ("apis/apps/v1", "deployments"),
    ("apis/apps/v1", "replicasets"),
    ("apis/apps/v1", "statefulsets"),
    ("apis/apps/v1", "daemonsets"),
    ("apis/apps/v1", "controllerrevisions"),
    ("apis/batch/v1", "jobs"),
    ("apis/discovery.k8s.io/v1", "endpointslices"),
    ("apis/policy/v1", "poddisruptionbudgets"),
];

/// These differ between two runs of one engine.
const DROPPED: [&str; 11] = [
    "managedFields",
    "resourceVersion",
    "generation",
    "observedGeneration",
    "nodeName",
    "zone",
    "ip",
    "volumes",
    "volumeMounts",
    "endpoints.kubernetes.io/last-change-trigger-time",
    "creationTimestamp",
];

/// One line for each object.
pub struct Digest(Vec<String>);

impl Digest {
    pub async fn take(cx: &Cx) -> Result<Self> {
        let mut objects = Vec::new();
        for (api, plural) in COLLECTIONS {
            let mut list =
                cx.call(&format!("/{api}/namespaces/{}/{plural}", cx.namespace()), Action::Get).await?;
            let items: Vec<Value> = serde_json::from_value(list["items"].take())?;
            objects.extend(items.into_iter().map(|object| (plural, object)));
        }
        let aliases = aliases(cx, objects.iter().map(|(_, object)| object));
        let line = |(plural, mut object): (&str, Value)| {
            if plural == "pods" {
                object["status"] = object["status"]["phase"].take();
            }
            format!("{plural} {}", masked(object, &aliases))
        };
        let mut lines: Vec<_> = objects.into_iter().map(line).collect();
        lines.sort();
        Ok(Self(lines))
    }

    /// Fails with the lines that only one side has.
    pub fn require(&self, other: &Self) -> Result<()> {
        let mut surplus = BTreeMap::<&str, i32>::new();
        self.0.iter().for_each(|line| *surplus.entry(line).or_default() -= 1);
        other.0.iter().for_each(|line| *surplus.entry(line).or_default() += 1);
        surplus.retain(|_, count| *count != 0);
        let lines: Vec<_> = surplus.into_iter().map(|(line, count)| format!("{count:+} {line}")).collect();
        ensure!(lines.is_empty(), "{}", lines.join("\n"));
        Ok(())
    }
}

/// Replacements, in the order in which to make them. A StatefulSet's hashes stay, since they must be stock's.
fn aliases<'a>(cx: &Cx, objects: impl Iterator<Item = &'a Value>) -> Vec<(String, String)> {
    let (mut names, mut others) = (Vec::new(), vec![(cx.namespace().to_owned(), "NAMESPACE".to_owned())]);
    let text = |value: &Value| value.as_str().map(String::from);
    for metadata in objects.map(|object| &object["metadata"]) {
        let labels = &metadata["labels"];
        if labels["app"] != "db" || labels["kubernetes.io/service-name"].is_string() {
            names.extend(text(&metadata["name"]).zip(text(&metadata["generateName"])));
            let hashes = ["pod-template-hash", "controller-revision-hash"].map(|key| text(&labels[key]));
            others.extend(hashes.into_iter().flatten().map(|hash| (hash, "HASH".to_owned())));
        }
        let uids = metadata["ownerReferences"].as_array().into_iter().flatten().chain([metadata]);
        others.extend(uids.filter_map(|it| text(&it["uid"])).map(|uid| (uid, "UID".to_owned())));
    }
    [names, others].concat()
}

fn masked(value: Value, aliases: &[(String, String)]) -> Value {
    match value {
        Value::Object(fields) => {
            let kept =
                fields.into_iter().filter(|(key, value)| !DROPPED.contains(&&**key) && !value.is_null());
            let masked = kept.map(|(key, value)| (key, masked(value, aliases)));
            masked.filter(|(key, value)| key != "annotations" || *value != json!({})).collect()
        }
        Value::Array(items) => {
            let mut items: Vec<_> = items.into_iter().map(|item| masked(item, aliases)).collect();
            items.sort_by_cached_key(Value::to_string);
            items.into()
        }
        Value::String(text) if text.parse::<jiff::Timestamp>().is_ok() => "TIME".into(),
        Value::String(text) if text.parse::<std::net::IpAddr>().is_ok() => "ADDRESS".into(),
        Value::String(text) => aliases.iter().fold(text, |text, (from, to)| text.replace(from, to)).into(),
        other => other,
    }
}
