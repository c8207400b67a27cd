//! Between the feeds' types and the messages.

use std::time::Duration;

use bulkhead_feeds::{
    Collection, Detail, EventType, Form, Hashes, Header, Kind, Object, Topic, Version, keep_word,
};
use bulkhead_model::ranges::RangeSet;
use bulkhead_model::shard::HashRange;
use bulkhead_proto::relay as pb;
use tokio::time::Instant;

pub const PULSE_PERIOD: Duration = Duration::from_millis(500);
/// A busy apiserver can take seconds to begin the relay's own list.
pub const LONGEST_SILENT_LIST: Duration = Duration::from_secs(10);

/// A reply is full at [`REPLY_BYTES`], and its last object may be as large as any.
pub const REPLY_BYTES: usize = 128 << 10;
pub const LARGEST_REPLY: usize = 32 << 20;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("the topic names no collection")]
pub struct BadTopic;

pub fn topic_message(
    Topic { collection, reads_annotations, unread, is_timed, may_start_old, is_essential }: Topic,
) -> pb::Topic {
    let Kind { group, version, name, plural, namespaced } = collection.kind;
    let detail = match collection.detail {
        Detail::Metadata => pb::Detail::Metadata,
        Detail::KnownFields => pb::Detail::KnownFields,
        Detail::AllFields => pb::Detail::AllFields,
    };
    pb::Topic {
        group: group.into(),
        version: version.into(),
        kind: name.into(),
        plural: plural.into(),
        namespaced,
        field_selector: collection.field_selector.map(str::to_owned),
        detail: detail.into(),
        reads_annotations,
        may_start_old,
        essential: is_essential,
        unread: unread.into(),
        timed: is_timed,
    }
}

pub fn topic(message: &pb::Topic) -> Result<Topic, BadTopic> {
    let pb::Topic { group, version, kind, plural, field_selector, .. } = message;
    // They become parts of a path.
    let is_word = |word: &String| {
        (1..=253).contains(&word.len())
            && word.starts_with(|first: char| first.is_ascii_alphanumeric())
            && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-.".contains(&byte))
    };
    if !([version, kind, plural].into_iter().all(is_word) && (group.is_empty() || is_word(group)))
        || field_selector.as_ref().is_some_and(|selector| selector.len() > 1024)
        || message.unread.len() > 4096
    {
        return Err(BadTopic);
    }
    let collection = Collection {
        kind: Kind::discovered(group, version, kind, plural, message.namespaced),
        field_selector: field_selector.as_deref().map(keep_word),
        detail: match message.detail() {
            pb::Detail::Metadata => Detail::Metadata,
            pb::Detail::KnownFields => Detail::KnownFields,
            pb::Detail::AllFields => Detail::AllFields,
        },
    };
    let &pb::Topic { reads_annotations, may_start_old, essential: is_essential, timed: is_timed, .. } =
        message;
    Ok(Topic {
        collection,
        reads_annotations,
        unread: keep_word(&message.unread),
        is_timed,
        may_start_old,
        is_essential,
    })
}

pub fn hashes_message(Hashes { homes, names, notable }: &Hashes) -> Option<pb::Hashes> {
    let ranges =
        |set: &RangeSet| set.iter().map(|it| pb::HashRange { first: it.first(), last: it.last() }).collect();
    Some(pb::Hashes { homes: ranges(homes), names: ranges(names), notable: ranges(notable) })
}

pub fn hashes(message: Option<pb::Hashes>) -> Hashes {
    let pb::Hashes { homes, names, notable } = message.unwrap_or_default();
    let set = |ranges: Vec<pb::HashRange>| {
        ranges.iter().filter_map(|it| HashRange::new(it.first, it.last)).collect()
    };
    Hashes { homes: set(homes), names: set(names), notable: set(notable) }
}

pub fn header_message(header: &Header) -> pb::Object {
    let (namespace, name) = (header.namespace.to_string(), header.name.to_string());
    pb::Object { namespace, name, version: header.version.0, ..pb::Object::default() }
}

pub fn object_message(Object { header, bytes, form }: &Object) -> pb::Object {
    let protobuf_kind = if let Form::Protobuf { kind } = form { kind.to_string() } else { String::new() };
    pb::Object {
        bytes: bytes.clone(),
        protobuf_kind,
        ordinary: header.is_ordinary,
        in_event: *form == Form::InEvent,
        age_milliseconds: header.first_seen.map(|seen| seen.elapsed().as_millis() as u64),
        ..header_message(header)
    }
}

pub fn object(message: pb::Object) -> Object {
    let pb::Object { namespace, name, version, bytes, protobuf_kind, in_event, age_milliseconds, ordinary } =
        message;
    let form = match protobuf_kind.is_empty() {
        false => Form::Protobuf { kind: protobuf_kind.into() },
        true if in_event => Form::InEvent,
        true => Form::Bare,
    };
    let first_seen = age_milliseconds.and_then(|age| Instant::now().checked_sub(Duration::from_millis(age)));
    let header =
        Header { first_seen, is_ordinary: ordinary, ..Header::new(namespace, name, Version(version)) };
    Object { header, bytes, form }
}

pub fn event_message(what: EventType, object: &Object) -> pb::Event {
    let what = match what {
        EventType::Added => pb::EventType::Added,
        EventType::Deleted => pb::EventType::Deleted,
        _ => pb::EventType::Modified,
    };
    pb::Event { r#type: what.into(), object: Some(object_message(object)) }
}

pub fn event(message: pb::Event) -> (EventType, Object) {
    let what = match message.r#type() {
        pb::EventType::Added => EventType::Added,
        pb::EventType::Modified => EventType::Modified,
        pb::EventType::Deleted => EventType::Deleted,
    };
    (what, object(message.object.unwrap_or_default()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn an_object_keeps_its_age() {
        let header = Header { first_seen: Some(Instant::now()), ..Header::default() };
        tokio::time::advance(Duration::from_secs(40)).await;
        let sent =
            object_message(&Object { header: header.clone(), bytes: Default::default(), form: Form::Bare });
        assert_eq!(object(sent).header.first_seen, header.first_seen);
    }

    #[test]
    fn a_topic_comes_back_as_it_went_unless_it_could_leave_its_path() {
        let kind = Kind::namespaced("apps.example.com", "v1beta1", "Thing", "things");
        let collection = Collection { kind, field_selector: Some("a=b"), detail: Detail::KnownFields };
        let sent = Topic { reads_annotations: true, unread: "a: b", is_timed: true, ..Topic::of(collection) };
        assert_eq!(topic(&topic_message(sent)), Ok(sent));
        for plural in ["", "..", "pods/a/exec", "pods?watch", &"p".repeat(254)] {
            assert_eq!(topic(&pb::Topic { plural: plural.into(), ..topic_message(sent) }), Err(BadTopic));
        }
    }
}
