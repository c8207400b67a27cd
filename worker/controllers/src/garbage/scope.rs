//! Which kinds belong to a namespace's collector, and which to the cluster's.

use bulkhead_runtime::{Kind, World};

/// Whether objects of this kind are collected in this world.
pub(super) fn is_in_scope(kind: Kind, world: &World<'_>) -> bool {
    kind.namespaced != world.namespace().is_empty()
}
