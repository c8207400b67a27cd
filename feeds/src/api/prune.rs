//! Leaves out the parts of an object that a topic's readers do not look at.

use std::collections::BTreeMap;

use bulkhead_protobuf::Omissions;
use bytes::Bytes;
use serde_json::value::{RawValue, to_raw_value};

use super::object::{Encoded, Form, Object};
use super::wire::{Unreadable, WatchEvent};
use crate::collection::{Collection, Detail, Topic};

/// Values stay unparsed: they may be nested deeper, or hold larger numbers, than a `Value` can.
type Fields<'a> = BTreeMap<String, &'a RawValue>;

pub struct Pruner {
    topic: Topic,
    omissions: Omissions,
}

impl Pruner {
    pub fn new(topic: Topic) -> Self {
        Self {
            topic,
            omissions: Omissions::new(topic.collection.kind.name, topic.unread, topic.reads_annotations),
        }
    }

    /// The copy shares no memory with `object`, whose bytes may be a small part of a large buffer. An object that
    /// cannot be taken apart stays whole.
    pub fn prune(&self, object: Object) -> Object {
        let pruned = match object.encoded() {
            Encoded::Protobuf(message) => self.omissions.apply(message).map_err(Unreadable::from),
            Encoded::Bare(json) => prune_json(json, false, self.topic),
            Encoded::InEvent(json) => prune_json(json, true, self.topic),
        };
        let bytes = Bytes::copy_from_slice(pruned.as_deref().unwrap_or(&object.bytes));
        let form = if pruned.is_ok() && object.form == Form::InEvent { Form::Bare } else { object.form };
        let mut pruned = Object { bytes, form, header: object.header };
        let Collection { kind, detail, .. } = self.topic.collection;
        let is_whole_pod = (kind.group, kind.name) == ("", "Pod") && detail != Detail::Metadata;
        pruned.header.is_ordinary = is_whole_pod && !pruned.encoded().is_notable();
        pruned
    }
}

/// Only the metadata loses fields. Kinds with bulky parts elsewhere come as protobuf.
fn prune_json(json: &[u8], is_in_event: bool, topic: Topic) -> Result<Vec<u8>, Unreadable> {
    let (json, detail) = (String::from_utf8_lossy(json), topic.collection.detail);
    let mut fields: Fields<'_> = match is_in_event {
        true => serde_json::from_str::<WatchEvent<_>>(&json)?.object,
        false => serde_json::from_str(&json)?,
    };
    // An aggregated API may send whole objects where only metadata was asked for.
    fields.retain(|name, _| {
        detail != Detail::Metadata || ["apiVersion", "kind", "metadata"].contains(&&**name)
    });
    let mut metadata: Fields<'_> =
        serde_json::from_str(fields.get("metadata").map_or("{}", |raw| raw.get()))?;
    metadata.retain(|name, _| name != "managedFields" && (topic.reads_annotations || name != "annotations"));
    let metadata = to_raw_value(&metadata)?;
    fields.insert("metadata".into(), &metadata);
    Ok(serde_json::to_vec(&fields)?)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::collection::Collection;
    use crate::kind::Kind;

    fn pruned(object: &str, detail: Detail, reads_annotations: bool) -> Object {
        let collection = Collection { detail, ..Collection::metadata_of(Kind::NAMESPACE) };
        let topic = Topic { reads_annotations, ..Topic::of(collection) };
        let event = format!(r#"{{"type":"ADDED","object":{object}}}"#);
        Pruner::new(topic).prune(Object::in_event(event.into(), false).unwrap().1)
    }

    #[test]
    fn only_what_the_topic_reads_is_kept() {
        let bare = json!({"name": "a", "resourceVersion": "1"});
        let annotated = json!({"name": "a", "resourceVersion": "1", "annotations": {"b": "c"}});
        let mut whole = json!({"metadata": annotated, "data": {"d": 1}});
        let known = whole.clone();
        whole["metadata"]["managedFields"] = json!([{}]);
        for (detail, reads_annotations, expected) in [
            (Detail::AllFields, true, known),
            (Detail::Metadata, true, json!({"metadata": annotated})),
            (Detail::Metadata, false, json!({"metadata": bare})),
        ] {
            let object = pruned(&whole.to_string(), detail, reads_annotations);
            assert_eq!(object.encoded().decode::<Value>().unwrap(), expected);
        }
    }

    #[test]
    fn depth_and_huge_numbers_do_not_keep_annotations_in() {
        let odd = format!("{}1e999{}", "[".repeat(200), "]".repeat(200));
        let object =
            format!(r#"{{"metadata":{{"resourceVersion":"1","managedFields":{odd},"annotations":{{}}}}}}"#);
        assert_eq!(pruned(&object, Detail::Metadata, false).bytes, r#"{"metadata":{"resourceVersion":"1"}}"#);
    }
}
