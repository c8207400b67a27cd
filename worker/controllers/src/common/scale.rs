//! The scale subresource, through which any kind can be counted and resized.

use bulkhead_runtime::{ApiError, Halt, Kind, Meta, Query, World};
use serde::Deserialize;

#[derive(Debug, Deserialize)]
pub struct Scale {
    /// Its object's name, UID and version.
    #[serde(rename = "metadata")]
    pub meta: Meta,
    #[serde(default)]
    pub spec: Size,
    #[serde(default)]
    pub status: Size,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Size {
    pub replicas: i32,
    /// Only in the status, in the syntax of a query.
    pub selector: String,
}

impl Scale {
    /// Reads live, and only within the world's namespace, since its users choose `kind` and `name`.
    pub fn read(world: &World<'_>, kind: Kind, name: &str) -> Result<Result<Self, ApiError>, Halt> {
        if !kind.namespaced || matches!(name, "" | "." | "..") {
            return Ok(Err(ApiError::new(
                404,
                "NotFound",
                "the server could not find the requested resource",
            )));
        }
        world.ask(Self::query(kind, world.namespace(), name))
    }

    pub fn query(kind: Kind, namespace: &str, name: &str) -> Query {
        Query::object(kind, namespace, name).segment("scale")
    }
}
