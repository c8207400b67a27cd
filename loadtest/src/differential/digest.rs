//! Turns a record into facts in which nothing is left that differs between two runs of one engine.

use std::collections::{BTreeMap, HashMap};
use std::net::IpAddr;

use serde_json::{Value, json};

use super::player::NUDGE;
use super::record::{Act, Life, Moment, Object, Record};

/// The aspect that says how many objects go by one alias.
pub const COUNT: &str = "count";
/// What the aspect of each destructive act begins with.
pub const ACT: &str = "act: ";

/// Fields and annotations that follow from chance or from the wording of an engine.
const DROPPED: [&str; 12] = [
    "resourceVersion",
    "generation",
    "observedGeneration",
    "generateName",
    "message",
    "podCIDR",
    "podCIDRs",
    "nodeInfo",
    "endpoints.kubernetes.io/last-change-trigger-time",
    "volume.kubernetes.io/selected-node",
    "authentication.kubernetes.io/credential-id",
    NUDGE,
];
/// These are compared only for being there.
const SECRETS: [&str; 4] = ["ca.crt", "token", "namespace", "certificate"];
const HASH_LABELS: [&str; 3] =
    ["pod-template-hash", "controller-revision-hash", "controller.kubernetes.io/hash"];
const UID_LENGTH: usize = 36;

/// Values by aspect. Objects that share an alias each add theirs, and the values are sorted.
pub type Facts = BTreeMap<String, Vec<String>>;

/// Facts by `kind/alias`.
#[derive(Debug, Default, PartialEq)]
pub struct Digest(pub BTreeMap<String, Facts>);

impl Digest {
    pub fn of(record: &Record) -> Self {
        let (aliases, mut digest) = (Aliases::of(record), Self::default());
        // Controllers that race, as when one replaces what another collects, go round a number of times by chance.
        let is_fleeting =
            |life: &Life| life.is_gone && life.acts.iter().all(|(_, moment)| moment.step == life.born);
        for life in record.lives.iter().filter(|life| !is_fleeting(life)) {
            let facts = digest.0.entry(aliases.subject(life)).or_default();
            for (act, moment) in &life.acts {
                facts.entry(describe(act)).or_default().push(when(*moment));
            }
            if !life.is_gone {
                facts.entry(COUNT.into()).or_default().push("one".into());
                flatten(String::new(), aliases.masked(essence(life)), facts);
            }
        }
        let script = digest.0.entry("script".into()).or_default();
        for (step, answer) in record.answers.iter().enumerate().filter(|(_, answer)| *answer != "done") {
            script.entry("answers".into()).or_default().push(format!("{answer} at step {step}"));
        }
        for step in &record.restless {
            script.entry("restless".into()).or_default().push(format!("after step {step}"));
        }
        for write in &record.takeover {
            script.entry(format!("a takeover would {write}")).or_default().push("so".into());
        }
        digest.0.values_mut().flat_map(Facts::values_mut).for_each(|values| values.sort());
        digest
    }
}

fn describe(act: &Act) -> String {
    match act {
        Act::Deleted => format!("{ACT}deleted"),
        Act::FinalizerRemoved(name) => format!("{ACT}lost the finalizer {name}"),
        Act::Signed => format!("{ACT}signed"),
    }
}

fn when(Moment { step, is_late }: Moment) -> String {
    format!("{} step {step}", if is_late { "a toleration after" } else { "at" })
}

/// The object, without what the simulated kubelet reports in more detail than controllers read.
fn essence(Life { plural, object, .. }: &Life) -> Value {
    let mut value = json!(object);
    if plural == "pods" {
        let is_read = |it: &&Value| it["type"] == "Ready" || it["type"] == "DisruptionTarget";
        let conditions: Vec<_> = object.items("/status/conditions").iter().filter(is_read).collect();
        let claims = object.at("/status/resourceClaimStatuses");
        value["status"] =
            json!({"phase": object.at("/status/phase"), "conditions": conditions, "claims": claims});
    } else if let Some(observed) = object.at("/status/observedGeneration").as_i64() {
        value["status"]["isBehind"] = json!(observed < object.metadata.generation);
    }
    // An object that came in a list lacks these two.
    for field in ["apiVersion", "kind"] {
        value[field].take();
    }
    value
}

/// Adds each field that is neither zero nor empty. Conditions go by their type, and any other list is one value.
fn flatten(path: String, value: Value, facts: &mut Facts) {
    match value {
        Value::Object(fields) => {
            fields.into_iter().for_each(|(key, value)| flatten(format!("{path}/{key}"), value, facts));
        }
        Value::Array(conditions) if path.ends_with("/conditions") => {
            for condition in conditions {
                let text = |key: &str| condition[key].as_str().unwrap_or_default();
                let state = format!("{} {}", text("status"), text("reason"));
                facts.entry(format!("{path}/{}", text("type"))).or_default().push(state);
            }
        }
        value if [Value::Null, json!(0), json!(false), json!([])].contains(&value) => {}
        value => facts.entry(path).or_default().push(value.to_string()),
    }
}

/// What stands for the generated parts of a record's names.
#[derive(Default)]
struct Aliases {
    /// The play's ID and templates' hashes, which stand between hyphens.
    words: HashMap<String, String>,
    uids: HashMap<String, String>,
    names: HashMap<String, String>,
}

impl Aliases {
    fn of(record: &Record) -> Self {
        let mut aliases = Self::default();
        aliases.words.insert(record.id.clone(), "$ID".into());
        for object in record.lives.iter().map(|life| &life.object) {
            let hashes = HASH_LABELS.iter().filter_map(|label| object.metadata.labels.get(*label));
            for hash in hashes.filter(|_| !object.image().is_empty()) {
                aliases.words.entry(hash.clone()).or_insert_with(|| format!("<{}>", object.image()));
            }
        }
        // A claim's name may hold its pod's, a volume's its claim's UID, and an attachment is named after its volume.
        let order = ["persistentvolumeclaims", "persistentvolumes", "volumeattachments"];
        let mut lives: Vec<_> = record.lives.iter().collect();
        lives.sort_by_key(|life| {
            (order.iter().position(|plural| *plural == life.plural), life.plural != "pods")
        });
        for Life { object, .. } in lives {
            let alias = aliases.invent(object);
            aliases.uids.insert(object.metadata.uid.clone(), format!("<uid of {alias}>"));
            aliases.names.insert(object.metadata.name.clone(), alias);
        }
        aliases
    }

    fn invent(&self, object: &Object) -> String {
        let (metadata, volume) = (&object.metadata, object.text("/spec/source/persistentVolumeName"));
        let is_member = metadata.labels.contains_key("statefulset.kubernetes.io/pod-name");
        if !volume.is_empty() {
            format!("{} on {}", self.text(volume), self.text(object.text("/spec/nodeName")))
        } else if metadata.generate_name.is_empty() || is_member {
            self.text(&metadata.name)
        } else {
            format!("{}*", self.text(&metadata.generate_name))
        }
    }

    fn subject(&self, life: &Life) -> String {
        format!("{}/{}", life.plural, self.text(&life.object.metadata.name))
    }

    fn text(&self, text: &str) -> String {
        if let Some(alias) = self.names.get(text) {
            return alias.clone();
        }
        if text.starts_with(|first: char| first.is_ascii_digit()) && text.parse::<jiff::Timestamp>().is_ok() {
            return "<time>".into();
        }
        if text.parse::<IpAddr>().is_ok() {
            return "<address>".into();
        }
        // Whatever holds a UID ends with it.
        let tail = text.len().checked_sub(UID_LENGTH).and_then(|at| text.split_at_checked(at));
        if let Some((head, alias)) = tail.and_then(|(head, uid)| Some((head, self.uids.get(uid)?))) {
            return format!("{head}{alias}");
        }
        // An object that is made for a pod begins with the pod's name.
        let stem =
            text.rmatch_indices('-').find_map(|(at, _)| Some((self.names.get(&text[..at])?, &text[at..])));
        let (stem, rest) = stem.map_or(("", text), |(alias, rest)| (alias.as_str(), rest));
        let is_mark = |it: char| !it.is_ascii_alphanumeric();
        rest.split_inclusive(is_mark).fold(stem.to_owned(), |masked, piece| {
            let word = piece.trim_end_matches(is_mark);
            masked + self.words.get(word).map_or(word, String::as_str) + &piece[word.len()..]
        })
    }

    fn masked(&self, value: Value) -> Value {
        match value {
            Value::Object(fields) => {
                let is_kept = |key: &str| !DROPPED.contains(&key) && !key.starts_with("bulkhead.internal/");
                let mask = |(key, value): (String, Value)| match value {
                    Value::String(text) if SECRETS.contains(&key.as_str()) && !text.is_empty() => {
                        (key, json!("<set>"))
                    }
                    value => (self.text(&key), self.masked(value)),
                };
                fields.into_iter().filter(|(key, _)| is_kept(key)).map(mask).collect()
            }
            Value::Array(items) => {
                let mut items: Vec<_> = items.into_iter().map(|item| self.masked(item)).collect();
                items.sort_by_cached_key(Value::to_string);
                items.into()
            }
            Value::String(text) => self.text(&text).into(),
            other => other,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A pod of a Deployment, with an ephemeral claim and the volume for that.
    fn record(id: &str, hash: &str, suffix: &str, digit: &str) -> Record {
        let (pod, uid) = (format!("web-{hash}-{suffix}"), digit.repeat(UID_LENGTH));
        let objects = [
            ("persistentvolumes", json!({"metadata": {"name": format!("pvc-{uid}")}, "spec": {"class": id}})),
            ("persistentvolumeclaims", json!({"metadata": {"name": format!("{pod}-data"), "uid": uid}})),
            (
                "pods",
                json!({
                    "metadata": {"name": pod, "generateName": format!("web-{hash}-"), "labels": {"pod-template-hash": hash}},
                    "spec": {"containers": [{"image": "app:v1"}], "nodeName": format!("{id}-a")},
                }),
            ),
        ];
        let life = |(plural, object): (&str, Value)| Life {
            plural: plural.into(),
            object: serde_json::from_value(object).unwrap(),
            ..Life::default()
        };
        Record { id: id.into(), lives: objects.map(life).into(), ..Record::default() }
    }

    #[test]
    fn generated_names_hashes_and_uids_make_no_difference() {
        let digest = Digest::of(&record("p1", "5d8f", "abcde", "a"));
        assert_eq!(digest, Digest::of(&record("p2", "77c9", "vwxyz", "b")));
        assert!(digest.0.contains_key("persistentvolumes/pvc-<uid of web-<app:v1>-*-data>"), "{digest:?}");
    }

    #[test]
    fn an_object_that_is_gone_leaves_only_what_was_done_to_it() {
        let mut record = record("p1", "5d8f", "abcde", "a");
        record.lives[2].is_gone = true;
        record.lives[2].acts.push((Act::Deleted, Moment { step: 4, is_late: false }));
        let expected = Facts::from([("act: deleted".into(), vec!["at step 4".into()])]);
        assert_eq!(Digest::of(&record).0["pods/web-<app:v1>-*"], expected);
    }
}
