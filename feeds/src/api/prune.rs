//! Leaves out the parts of an object that a topic's readers do not look at.

use std::collections::BTreeMap;

use bytes::Bytes;
use serde_json::value::{RawValue, to_raw_value};

use super::object::{Encoded, Form, Object};
use super::wire::{Unreadable, WatchEvent};
use crate::collection::{Detail, Topic};

/// Values stay unparsed: they may be nested deeper, or hold larger numbers, than a `Value` can.
type Fields<'a> = BTreeMap<String, &'a RawValue>;

impl Object {
    /// The copy shares no memory with this one, whose bytes may be a small part of a large buffer. An object that
    /// cannot be taken apart stays whole.
    pub fn pruned_for(self, topic: Topic) -> Self {
        let unread: &[_] = match (topic.collection.detail, topic.reads_annotations) {
            (Detail::AllFields, _) => &[],
            (_, true) => &["managedFields"],
            (_, false) => &["managedFields", "annotations"],
        };
        let pruned =
            (!unread.is_empty()).then(|| without(self.encoded(), topic.collection.detail, unread).ok());
        match (pruned.flatten(), self.form) {
            (Some(bytes), Form::InEvent) => Self { bytes: compact(&bytes), form: Form::Bare, ..self },
            (Some(bytes), form) => Self { bytes: compact(&bytes), form, ..self },
            (None, form) => Self { bytes: compact(&self.bytes), form, ..self },
        }
    }
}

fn compact(bytes: &[u8]) -> Bytes {
    Bytes::copy_from_slice(bytes)
}

fn without(encoded: Encoded<'_>, detail: Detail, unread: &[&str]) -> Result<Vec<u8>, Unreadable> {
    let json = match encoded {
        Encoded::Protobuf(object) => return Ok(object.without_metadata_fields(unread)?),
        Encoded::Bare(json) | Encoded::InEvent(json) => String::from_utf8_lossy(json),
    };
    let mut fields: Fields<'_> = match encoded {
        Encoded::InEvent(_) => serde_json::from_str::<WatchEvent<_>>(&json)?.object,
        _ => serde_json::from_str(&json)?,
    };
    // An aggregated API may send whole objects where only metadata was asked for.
    fields.retain(|name, _| {
        detail != Detail::Metadata || ["apiVersion", "kind", "metadata"].contains(&&**name)
    });
    let mut metadata: Fields<'_> =
        serde_json::from_str(fields.get("metadata").map_or("{}", |raw| raw.get()))?;
    metadata.retain(|name, _| !unread.contains(&&**name));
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
        let topic = Topic { collection, reads_annotations, may_start_old: true, is_essential: true };
        let event = format!(r#"{{"type":"ADDED","object":{object}}}"#);
        Object::in_event(event.into(), false).unwrap().1.pruned_for(topic)
    }

    #[test]
    fn only_what_the_topic_reads_is_kept() {
        let bare = json!({"name": "a", "resourceVersion": "1"});
        let annotated = json!({"name": "a", "resourceVersion": "1", "annotations": {"b": "c"}});
        let mut whole = json!({"metadata": annotated, "data": {"d": 1}});
        let known = whole.clone();
        whole["metadata"]["managedFields"] = json!([{}]);
        for (detail, reads_annotations, expected) in [
            (Detail::AllFields, false, whole.clone()),
            (Detail::KnownFields, true, known),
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
