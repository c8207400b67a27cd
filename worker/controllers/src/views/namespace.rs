//! Namespaces.

use bulkhead_runtime::{Kind, Meta, Reach, View};
use serde::Deserialize;

/// Cached with its own contents, so a namespace controller finds it under [`bulkhead_runtime::World::namespace`].
#[derive(Debug, Deserialize)]
pub struct Namespace {
    #[serde(rename = "metadata")]
    pub meta: Meta,
}

impl View for Namespace {
    const KIND: Kind = Kind::cluster_scoped("", "v1", "Namespace", "namespaces");
    const REACH: Reach = Reach::Namespace;

    fn meta(&self) -> &Meta {
        &self.meta
    }

    fn trim(&mut self) {
        self.meta.annotations.retain(|_| false);
    }
}
