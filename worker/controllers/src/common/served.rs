//! Kinds that come in other versions with each release, or not at all. Their few objects are read live, in whichever version
//! is served, when their cached metadata changes.

use bulkhead_runtime::{Halt, Kind, Query, Resource, World, null_as_default};
use serde::Deserialize;
use serde::de::DeserializeOwned;

#[derive(Clone, Copy)]
pub struct AnyVersion {
    pub group: &'static str,
    pub plural: &'static str,
}

impl AnyVersion {
    pub fn is(self, kind: Kind) -> bool {
        (kind.plural, kind.group) == (self.plural, self.group)
    }

    pub fn served<'a>(self, world: &World<'a>) -> Option<&'a Resource> {
        world.catalog().find_plural(self.group, self.plural)
    }
}

pub fn list<T: DeserializeOwned>(query: Query, world: &World<'_>) -> Result<Vec<T>, Halt> {
    #[derive(Deserialize)]
    #[serde(bound = "T: DeserializeOwned")]
    struct List<T> {
        #[serde(deserialize_with = "null_as_default")]
        items: Vec<T>,
    }
    Ok(world.ask::<List<T>>(query)??.items)
}

/// In all namespaces.
pub fn list_all<T: DeserializeOwned>(kind: Kind, world: &World<'_>) -> Result<Vec<T>, Halt> {
    list(Query::get(kind.collection_path("")), world)
}
