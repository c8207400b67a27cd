//! Who wrote which part of an object, and when. The cache drops that, so it is read live.

use std::collections::BTreeMap;

use bulkhead_runtime::{Halt, Name, Query, View, World, any_time};
use jiff::Timestamp;
use serde::Deserialize;
use serde::de::IgnoredAny;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Writer {
    pub manager: Name,
    pub subresource: Name,
    #[serde(deserialize_with = "any_time")]
    pub time: Option<Timestamp>,
    fields_v1: BTreeMap<Name, IgnoredAny>,
}

impl Writer {
    /// For a field at the top of the object.
    pub fn owns(&self, field: &str) -> bool {
        self.fields_v1.keys().any(|key| key.strip_prefix("f:") == Some(field))
    }
}

#[derive(Deserialize)]
struct Object {
    metadata: Metadata,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    managed_fields: Vec<Writer>,
}

/// Empty if the object is gone. It may be of a newer version than `object`, so a write that rests on it must carry one.
pub fn read<T: View>(object: &T, world: &World<'_>) -> Result<Vec<Writer>, Halt> {
    match world.ask::<Object>(Query::metadata(T::KIND, &object.meta().namespace, &object.meta().name))? {
        Err(error) if error.is_not_found() => Ok(Vec::new()),
        answer => Ok(answer?.metadata.managed_fields),
    }
}
