//! The envelopes around objects, and the few fields that are read before deciding to decode one.

use bulkhead_model::shard::hash_name;
use http::{HeaderMap, header};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use tokio::time::Instant;

use crate::kind::Name;
use crate::ranges::Place;
use crate::version::Version;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Header {
    pub name: Name,
    pub namespace: Name,
    #[serde(rename = "resourceVersion")]
    pub version: Version,
    /// Not set in lists and watches, whose headers are only skimmed.
    #[serde(rename = "deletionTimestamp")]
    pub deleted: Option<IgnoredAny>,
    /// When this version was first seen, here or by a relay. Only in [timed](crate::Topic::is_timed) topics.
    #[serde(skip)]
    pub first_seen: Option<Instant>,
    /// A relay has found that this is not [notable](crate::Encoded::is_notable), and that no version before it was.
    #[serde(skip)]
    pub is_ordinary: bool,
}

impl Header {
    pub fn new(namespace: impl Into<Name>, name: impl Into<Name>, version: Version) -> Self {
        Self { namespace: namespace.into(), name: name.into(), version, ..Self::default() }
    }

    pub fn place(&self) -> Place {
        let name = hash_name(&self.name);
        let home = if self.namespace.is_empty() { name } else { hash_name(&self.namespace) };
        Place { home, name, is_ordinary: self.is_ordinary }
    }
}

/// Any object or `Status`, read no further than its header.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Glance {
    pub kind: Name,
    pub metadata: Header,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum EventType {
    Added,
    Modified,
    Deleted,
    Bookmark,
    Error,
}

#[derive(Deserialize)]
pub struct WatchEvent<T> {
    #[serde(rename = "type")]
    pub what: EventType,
    pub object: T,
}

#[derive(Deserialize)]
pub struct PageHeader {
    #[serde(rename = "resourceVersion")]
    pub version: Version,
    #[serde(rename = "continue", default)]
    pub next: String,
    #[serde(rename = "remainingItemCount", default)]
    pub remaining: usize,
}

/// Fields that hold raw JSON, such as `managedFields`, come back with whatever bytes were stored in them.
pub fn from_json<T: DeserializeOwned>(json: &[u8]) -> serde_json::Result<T> {
    serde_json::from_str(&String::from_utf8_lossy(json))
}

pub fn is_protobuf(headers: &HeaderMap) -> bool {
    let content_type = headers.get(header::CONTENT_TYPE);
    content_type.is_some_and(|it| it.as_bytes().starts_with(bulkhead_protobuf::MEDIA_TYPE.as_bytes()))
}

/// Why bytes could not be decoded. serde's own message may quote a value, which may be secret.
#[derive(Debug, thiserror::Error)]
pub enum Unreadable {
    #[error("unexpected JSON at column {0}")]
    Json(usize),
    #[error("it came as protobuf, although JSON was asked for")]
    NotJson,
    #[error("the list is malformed or cut short")]
    List,
    #[error(transparent)]
    Protobuf(#[from] bulkhead_protobuf::Error),
}

impl From<serde_json::Error> for Unreadable {
    fn from(error: serde_json::Error) -> Self {
        Self::Json(error.column())
    }
}
