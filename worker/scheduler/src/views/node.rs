//! Nodes, with their room and their images.

use std::sync::Arc;

use bulkhead_runtime::{Meta, Name, null_as_default};
use bulkhead_views::resources::ResourceList;
use bulkhead_views::taints::Taint;
use serde::Deserialize;

use crate::amounts::Amounts;

/// The snapshot shares the facts with the cache.
#[derive(Deserialize)]
#[serde(transparent)]
pub struct Node(pub Arc<NodeFacts>);

impl std::ops::Deref for Node {
    type Target = NodeFacts;

    fn deref(&self) -> &NodeFacts {
        &self.0
    }
}

duty_view!(Node, bulkhead_views::Node::KIND, const PROTOBUF: bool = true;);

#[derive(Deserialize)]
#[serde(from = "Stored")]
pub struct NodeFacts {
    pub meta: Meta,
    pub taints: Box<[Taint]>,
    pub is_cordoned: bool,
    pub allocatable: Amounts,
    /// Each name of each image with its size in bytes, sorted.
    images: Box<[(Name, i64)]>,
}

impl NodeFacts {
    pub fn label(&self, key: &str) -> Option<&str> {
        self.meta.labels.get(key)
    }

    pub fn images(&self) -> impl Iterator<Item = &Name> {
        self.images.iter().map(|(name, _)| name)
    }

    pub fn image_size(&self, image: &str) -> Option<i64> {
        self.images.binary_search_by(|(name, _)| name.as_str().cmp(image)).ok().map(|at| self.images[at].1)
    }

    /// Whether every filter sees the two alike, as it does across a heartbeat.
    pub fn filters_like(&self, other: &Self) -> bool {
        (&self.meta.labels, &self.taints, self.is_cordoned, &self.allocatable)
            == (&other.meta.labels, &other.taints, other.is_cordoned, &other.allocatable)
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Stored {
    metadata: Meta,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    taints: Box<[Taint]>,
    unschedulable: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    allocatable: ResourceList,
    images: Vec<Image>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Image {
    #[serde(deserialize_with = "null_as_default")]
    names: Vec<Name>,
    size_bytes: i64,
}

impl From<Stored> for NodeFacts {
    fn from(Stored { mut metadata, spec, status }: Stored) -> Self {
        metadata.annotations.retain(|_| false);
        let by_name = |Image { names, size_bytes }| names.into_iter().map(move |name| (name, size_bytes));
        let mut images: Vec<_> = status.images.into_iter().flat_map(by_name).collect();
        images.sort();
        images.dedup_by(|a, b| a.0 == b.0);
        Self {
            meta: metadata,
            taints: spec.taints,
            is_cordoned: spec.unschedulable,
            allocatable: status.allocatable.iter().collect(),
            images: images.into(),
        }
    }
}
