//! Nodes. Every worker caches all of them.

use bulkhead_runtime::{Kind, Meta, View};
use serde::Deserialize;

#[derive(Debug, Deserialize)]
pub struct Node {
    #[serde(rename = "metadata")]
    pub meta: Meta,
}

impl View for Node {
    const KIND: Kind = Kind::cluster_scoped("", "v1", "Node", "nodes");

    fn meta(&self) -> &Meta {
        &self.meta
    }

    fn trim(&mut self) {
        self.meta.annotations.retain(|_| false);
    }
}
