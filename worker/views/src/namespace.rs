//! Namespaces.

use bulkhead_runtime::{Kind, Meta, Name, Reach, View};
use serde::{Deserialize, Serialize};

use crate::conditions::Conditions;

/// Cached with its own contents, so a namespace controller finds it under [`bulkhead_runtime::World::namespace`].
#[derive(Debug, Deserialize)]
pub struct Namespace {
    #[serde(rename = "metadata")]
    pub meta: Meta,
    #[serde(default)]
    pub spec: Spec,
    #[serde(default)]
    pub status: Status,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Spec {
    /// They hold the namespace as those in its metadata do, but come off only through its `finalize` subresource.
    pub finalizers: Box<[Name]>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Status {
    pub phase: Name,
    pub conditions: Conditions,
}

impl View for Namespace {
    const KIND: Kind = Kind::NAMESPACE;
    const REACH: Reach = Reach::Namespace;

    fn meta(&self) -> &Meta {
        &self.meta
    }

    fn trim(&mut self) {
        self.meta.annotations.retain(|_| false);
    }
}
