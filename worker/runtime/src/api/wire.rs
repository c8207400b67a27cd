//! The envelopes around objects, and the few fields that are read before deciding to decode one.

use bulkhead_protobuf::{self as protobuf, Identity};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use super::skim;
use crate::object::{Meta, MetaOnly, Name, Uid, Version};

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
pub struct PageHeader {
    #[serde(rename = "resourceVersion")]
    pub version: Version,
    #[serde(rename = "continue", default)]
    pub next: String,
    #[serde(rename = "remainingItemCount", default)]
    pub remaining: usize,
    /// Present if the apiserver applied a `shardSelector`.
    #[serde(rename = "shardInfo")]
    pub shard_info: Option<IgnoredAny>,
}

/// An object as it came. Its JSON may still be inside a watch event.
#[derive(Clone, Copy)]
pub enum Encoded<'a> {
    Bare(&'a [u8]),
    InEvent(&'a [u8]),
    Protobuf(protobuf::Object<'a>),
}

impl Encoded<'_> {
    pub fn decode<T: DeserializeOwned>(self) -> Result<T, Unreadable> {
        Ok(match self {
            Self::Bare(json) => from_json(json)?,
            Self::InEvent(json) => from_json::<WatchEvent<T>>(json)?.object,
            Self::Protobuf(object) => object.decode()?,
        })
    }

    /// Without annotations. If the rest cannot be decoded, only the identity.
    pub fn metadata(self) -> Result<Meta, Unreadable> {
        #[derive(Deserialize)]
        struct Outer<M> {
            metadata: M,
        }
        #[derive(Deserialize)]
        struct Inner {
            uid: Uid,
        }
        if let Ok(MetaOnly { meta }) = self.decode() {
            return Ok(Meta { annotations: Default::default(), ..meta });
        }
        let (Header { name, namespace, version, .. }, Outer { metadata: Inner { uid } }) =
            (self.header()?, self.decode()?);
        Ok(Meta { name, namespace, version, uid, ..Meta::default() })
    }

    pub fn header(self) -> Result<Header, Unreadable> {
        let skimmed = match self {
            Self::Bare(json) => skim::object(json),
            Self::InEvent(_) => None,
            Self::Protobuf(object) => {
                let Identity { name, namespace, version } = object.identity()?;
                let header = |version| Header {
                    name: name.as_ref().into(),
                    namespace: namespace.into(),
                    version,
                    deleted: None,
                };
                version.parse().ok().map(Version).map(header)
            }
        };
        skimmed.map_or_else(|| Ok(self.decode::<Glance>()?.metadata), Ok)
    }
}

/// Fields that hold raw JSON, such as `managedFields`, come back with whatever bytes were stored in them.
pub fn from_json<T: DeserializeOwned>(json: &[u8]) -> serde_json::Result<T> {
    serde_json::from_str(&String::from_utf8_lossy(json))
}

/// Why bytes could not be decoded. serde's own message may quote a value, which may be secret.
#[derive(Debug, thiserror::Error)]
pub enum Unreadable {
    #[error("unexpected JSON at column {0}")]
    Json(usize),
    #[error("the list is malformed or cut short")]
    List,
    #[error(transparent)]
    Protobuf(#[from] protobuf::Error),
}

impl From<serde_json::Error> for Unreadable {
    fn from(error: serde_json::Error) -> Self {
        Self::Json(error.column())
    }
}
