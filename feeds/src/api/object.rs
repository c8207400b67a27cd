//! Objects as they came, which each reader decodes in its own way.

use bulkhead_protobuf::{self as protobuf, Identity};
use bytes::Bytes;
use compact_str::format_compact;
use memchr::memmem;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde::de::value::StrDeserializer;

use super::skim;
use super::wire::{EventType, Glance, Header, Unreadable, WatchEvent, from_json};
use crate::kind::Name;
use crate::version::Version;

/// An object's bytes. Its JSON may still be inside a watch event.
#[derive(Clone, Copy)]
pub enum Encoded<'a> {
    Bare(&'a [u8]),
    InEvent(&'a [u8]),
    Protobuf(protobuf::Object<'a>),
}

impl Encoded<'_> {
    pub fn decode<T: DeserializeOwned>(self) -> Result<T, Unreadable> {
        match self {
            Self::Protobuf(object) => Ok(object.decode()?),
            _ => self.decode_json(),
        }
    }

    /// For a type that is never sent protobuf, and so needs no code for it.
    pub fn decode_json<T: DeserializeOwned>(self) -> Result<T, Unreadable> {
        match self {
            Self::Bare(json) => Ok(from_json(json)?),
            Self::InEvent(json) => Ok(from_json::<WatchEvent<T>>(json)?.object),
            Self::Protobuf(_) => Err(Unreadable::NotJson),
        }
    }

    pub fn header(self) -> Result<Header, Unreadable> {
        let skimmed = match self {
            Self::Bare(json) => skim::object(json),
            Self::InEvent(_) => None,
            Self::Protobuf(object) => {
                let Identity { name, namespace, version } = object.identity()?;
                let header = |version| Header::new(namespace, name.as_ref(), version);
                version.parse().ok().map(Version).map(header)
            }
        };
        skimmed.map_or_else(|| Ok(self.decode::<Glance>()?.metadata), Ok)
    }
}

/// An [`Encoded`] that owns its bytes, with its header.
#[derive(Clone)]
pub struct Object {
    pub header: Header,
    pub bytes: Bytes,
    pub form: Form,
}

/// How an object's bytes are to be read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Form {
    Bare,
    InEvent,
    Protobuf { kind: Name },
}

impl Object {
    pub fn copy_of(header: &Header, encoded: Encoded<'_>) -> Self {
        let (form, bytes) = match encoded {
            Encoded::Bare(json) => (Form::Bare, json),
            Encoded::InEvent(json) => (Form::InEvent, json),
            Encoded::Protobuf(object) => (Form::Protobuf { kind: object.kind.into() }, object.bytes),
        };
        Self { header: header.clone(), bytes: Bytes::copy_from_slice(bytes), form }
    }

    /// Reads a watch event no further than its object's header.
    pub fn in_event(event: Bytes, is_protobuf: bool) -> Result<(EventType, Self), Unreadable> {
        if !is_protobuf {
            let parse = || from_json::<WatchEvent<Glance>>(&event).map(|it| (it.what, it.object.metadata));
            let (what, header) = skim::event(&event).map_or_else(parse, Ok)?;
            return Ok((what, Self { header, bytes: event, form: Form::InEvent }));
        }
        let (what, object) = protobuf::Object::in_event(&event)?;
        let what = EventType::deserialize(StrDeserializer::<protobuf::Error>::new(what))?;
        let header =
            if what == EventType::Error { Header::default() } else { Encoded::Protobuf(object).header()? };
        let form = Form::Protobuf { kind: object.kind.into() };
        Ok((what, Self { header, bytes: event.slice_ref(object.bytes), form }))
    }

    /// Whether the two differ in their version and in nothing else. It may miss that, as when the version has gained a digit.
    pub fn is_renewal_of(&self, last: &Self) -> bool {
        let [old, new] = [last, self].map(|it| format_compact!("{}", it.header.version.0));
        memmem::find(&last.bytes, old.as_bytes()).is_some_and(|at| {
            let (before, after) = (&last.bytes[..at], &last.bytes[at + old.len()..]);
            self.bytes.strip_prefix(before).and_then(|rest| rest.strip_suffix(after)) == Some(new.as_bytes())
        })
    }

    pub fn encoded(&self) -> Encoded<'_> {
        match &self.form {
            Form::Bare => Encoded::Bare(&self.bytes),
            Form::InEvent => Encoded::InEvent(&self.bytes),
            Form::Protobuf { kind } => Encoded::Protobuf(protobuf::Object { kind, bytes: &self.bytes }),
        }
    }
}
