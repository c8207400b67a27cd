//! The apiserver's OpenAPI documents.

use std::collections::BTreeMap;

use bulkhead_runtime::{Halt, Name, Query, World};
use serde::Deserialize;

use super::view::Triple;

/// Of one group and version.
#[derive(Deserialize)]
pub struct Document {
    components: Components,
}

#[derive(Deserialize)]
struct Components {
    schemas: BTreeMap<Name, Schema>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Schema {
    #[serde(rename = "type")]
    pub shape: Name,
    pub format: Name,
    #[serde(rename = "$ref")]
    reference: Name,
    all_of: Vec<Schema>,
    pub properties: BTreeMap<Name, Schema>,
    pub items: Option<Box<Schema>>,
    pub additional_properties: Option<Values>,
    #[serde(rename = "x-kubernetes-preserve-unknown-fields")]
    pub keeps_unknown_fields: bool,
    #[serde(rename = "x-kubernetes-group-version-kind")]
    kinds: Vec<Tag>,
}

#[derive(Deserialize)]
#[serde(untagged)]
pub enum Values {
    Of(Box<Schema>),
    Any(serde::de::IgnoredAny),
}

#[derive(Deserialize)]
struct Tag {
    group: Name,
    version: Name,
    kind: Name,
}

impl Document {
    /// `None` if there is none, or none that can be read.
    pub fn read(group: &str, version: &str, world: &World<'_>) -> Result<Option<Self>, Halt> {
        let root = if group.is_empty() {
            Query::get("/openapi/v3/api")
        } else {
            Query::get("/openapi/v3/apis").segment(group)
        };
        match world.ask(root.segment(version))? {
            Err(error) if error.is_throttled() || error.code >= Some(500) => Err(error.into()),
            answer => Ok(answer.ok()),
        }
    }

    pub fn of_kind(&self, (group, version, kind): Triple<'_>) -> Option<&Schema> {
        let is_it = |tag: &Tag| tag.group == group && tag.version == version && tag.kind == kind;
        self.components.schemas.values().find(|schema| schema.kinds.iter().any(is_it))
    }

    /// The schema that another stands for.
    pub fn behind<'a>(&'a self, schema: &'a Schema) -> Option<&'a Schema> {
        let named = schema.reference.rsplit('/').next().and_then(|name| self.components.schemas.get(name));
        named.or(schema.all_of.first())
    }
}
