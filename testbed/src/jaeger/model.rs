//! The messages of Jaeger's `api_v2`, made from OTLP's.

use opentelemetry_proto::tonic::common::v1::KeyValue;
use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::trace::v1 as otlp;
use otlp::span::SpanKind;
use otlp::status::StatusCode;
use prost::Message;

const SAMPLED: u32 = 1;

#[derive(Message)]
pub struct PostSpans {
    #[prost(message, required, tag = "1")]
    batch: Batch,
}

#[derive(Message)]
struct Batch {
    #[prost(message, repeated, tag = "1")]
    spans: Vec<Span>,
    #[prost(message, required, tag = "2")]
    process: Process,
}

#[derive(Message)]
struct Process {
    #[prost(string, tag = "1")]
    service_name: String,
    #[prost(message, repeated, tag = "2")]
    tags: Vec<Tag>,
}

#[derive(Message)]
struct Span {
    #[prost(bytes, tag = "1")]
    trace_id: Vec<u8>,
    #[prost(bytes, tag = "2")]
    span_id: Vec<u8>,
    #[prost(string, tag = "3")]
    operation_name: String,
    #[prost(message, repeated, tag = "4")]
    references: Vec<Reference>,
    #[prost(uint32, tag = "5")]
    flags: u32,
    #[prost(message, required, tag = "6")]
    start_time: Time,
    #[prost(message, required, tag = "7")]
    duration: Time,
    #[prost(message, repeated, tag = "8")]
    tags: Vec<Tag>,
    #[prost(message, repeated, tag = "9")]
    logs: Vec<Log>,
}

#[derive(PartialEq, Message)]
struct Reference {
    #[prost(bytes, tag = "1")]
    trace_id: Vec<u8>,
    #[prost(bytes, tag = "2")]
    span_id: Vec<u8>,
    /// On the wire, an enumeration of "child of" and "follows from".
    #[prost(bool, tag = "3")]
    follows_from: bool,
}

/// Protobuf's Timestamp and Duration, which are encoded alike.
#[derive(PartialEq, Message)]
struct Time {
    #[prost(uint64, tag = "1")]
    seconds: u64,
    #[prost(uint64, tag = "2")]
    nanos: u64,
}

#[derive(Message)]
struct Log {
    #[prost(message, required, tag = "1")]
    timestamp: Time,
    #[prost(message, repeated, tag = "2")]
    fields: Vec<Tag>,
}

#[derive(PartialEq, Message)]
struct Tag {
    #[prost(string, tag = "1")]
    key: String,
    /// Which of the fields below holds the value, counted from zero.
    #[prost(int32, tag = "2")]
    kind: i32,
    #[prost(string, tag = "3")]
    text: String,
    #[prost(bool, tag = "4")]
    boolean: bool,
    #[prost(int64, tag = "5")]
    integer: i64,
    #[prost(double, tag = "6")]
    float: f64,
}

fn time(nanos: u64) -> Time {
    Time { seconds: nanos / 1_000_000_000, nanos: nanos % 1_000_000_000 }
}

fn tag(key: &str, value: Value) -> Tag {
    let empty = Tag { key: key.to_owned(), ..Tag::default() };
    match value {
        Value::StringValue(text) => Tag { text, ..empty },
        Value::BoolValue(boolean) => Tag { kind: 1, boolean, ..empty },
        Value::IntValue(integer) => Tag { kind: 2, integer, ..empty },
        Value::DoubleValue(float) => Tag { kind: 3, float, ..empty },
        compound => Tag { text: format!("{compound:?}"), ..empty },
    }
}

fn tags(attributes: Vec<KeyValue>) -> Vec<Tag> {
    attributes
        .into_iter()
        .filter_map(|attribute| Some(tag(&attribute.key, attribute.value?.value?)))
        .collect()
}

impl From<otlp::ResourceSpans> for PostSpans {
    fn from(sent: otlp::ResourceSpans) -> Self {
        let mut tags = tags(sent.resource.unwrap_or_default().attributes);
        let name = tags.extract_if(.., |tag| tag.key == "service.name").next();
        let process = Process { service_name: name.map_or("unknown_service".into(), |tag| tag.text), tags };
        let spans = sent.scope_spans.into_iter().flat_map(|scope| scope.spans).map(Span::from).collect();
        Self { batch: Batch { spans, process } }
    }
}

impl From<otlp::Span> for Span {
    fn from(span: otlp::Span) -> Self {
        let kind = span.kind();
        let mut own_tags = tags(span.attributes);
        if kind > SpanKind::Internal {
            let name = kind.as_str_name().trim_start_matches("SPAN_KIND_").to_lowercase();
            own_tags.push(tag("span.kind", Value::StringValue(name)));
        }
        if let Some(status) = span.status.filter(|status| status.code() == StatusCode::Error) {
            own_tags.push(tag("error", Value::BoolValue(true)));
            own_tags.push(tag("otel.status_description", Value::StringValue(status.message)));
        }
        let parent =
            Reference { trace_id: span.trace_id.clone(), span_id: span.parent_span_id, follows_from: false };
        let link = |link: otlp::span::Link| Reference {
            trace_id: link.trace_id,
            span_id: link.span_id,
            follows_from: true,
        };
        let references = std::iter::once(parent).chain(span.links.into_iter().map(link));
        let log = |event: otlp::span::Event| {
            let mut fields = tags(event.attributes);
            fields.insert(0, tag("event", Value::StringValue(event.name)));
            Log { timestamp: time(event.time_unix_nano), fields }
        };
        Self {
            trace_id: span.trace_id,
            span_id: span.span_id,
            operation_name: span.name,
            references: references.filter(|reference| !reference.span_id.is_empty()).collect(),
            flags: SAMPLED,
            start_time: time(span.start_time_unix_nano),
            duration: time(span.end_time_unix_nano.saturating_sub(span.start_time_unix_nano)),
            tags: own_tags,
            logs: span.events.into_iter().map(log).collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parents_links_errors_and_times_carry_over() {
        let span = Span::from(otlp::Span {
            trace_id: vec![1; 16],
            parent_span_id: vec![2; 8],
            links: vec![otlp::span::Link {
                trace_id: vec![3; 16],
                span_id: vec![4; 8],
                ..Default::default()
            }],
            start_time_unix_nano: 1_000_000_007,
            end_time_unix_nano: 3_000_000_009,
            kind: SpanKind::Client.into(),
            status: Some(otlp::Status { code: StatusCode::Error.into(), message: "refused".into() }),
            ..Default::default()
        });
        let parent = Reference { trace_id: vec![1; 16], span_id: vec![2; 8], follows_from: false };
        let link = Reference { trace_id: vec![3; 16], span_id: vec![4; 8], follows_from: true };
        assert_eq!(span.references, [parent, link]);
        assert_eq!(
            [span.start_time, span.duration],
            [Time { seconds: 1, nanos: 7 }, Time { seconds: 2, nanos: 2 }]
        );
        let tags: Vec<_> = span.tags.iter().map(|tag| (&*tag.key, &*tag.text, tag.boolean)).collect();
        assert_eq!(
            tags,
            [
                ("span.kind", "client", false),
                ("error", "", true),
                ("otel.status_description", "refused", false)
            ]
        );
    }

    #[test]
    fn a_root_has_no_reference() {
        assert_eq!(Span::from(otlp::Span::default()).references, []);
    }
}
