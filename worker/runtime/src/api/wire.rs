//! The envelopes around objects, and the few fields that are read before deciding to decode one.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use crate::object::{Name, Version};

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Header {
    pub name: Name,
    pub namespace: Name,
    #[serde(rename = "resourceVersion")]
    pub version: Version,
    /// Not set in lists and watches, whose headers are only skimmed.
    #[serde(rename = "deletionTimestamp")]
    pub deleted: Option<IgnoredAny>,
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
pub struct Page<'a> {
    pub metadata: PageHeader,
    #[serde(borrow)]
    pub items: Option<Vec<&'a RawValue>>,
}

#[derive(Deserialize)]
pub struct PageHeader {
    #[serde(rename = "resourceVersion")]
    pub version: Version,
    #[serde(rename = "continue", default)]
    pub next: String,
    /// Present if the apiserver applied a `shardSelector`.
    #[serde(rename = "shardInfo")]
    pub shard_info: Option<IgnoredAny>,
}

/// An object's JSON, bare or still inside its watch event.
#[derive(Clone, Copy)]
pub enum Encoded<'a> {
    Bare(&'a [u8]),
    InEvent(&'a [u8]),
}

impl Encoded<'_> {
    pub fn decode<T: serde::de::DeserializeOwned>(self) -> serde_json::Result<T> {
        match self {
            Self::Bare(json) => serde_json::from_slice(json),
            Self::InEvent(json) => serde_json::from_slice::<WatchEvent<T>>(json).map(|event| event.object),
        }
    }
}
