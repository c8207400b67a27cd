//! Finding and removing a node's pods.

use bulkhead_runtime::{Change, Keys, Plan, World, Write};
use bulkhead_views::{Node, Pod};

/// Wakes a changed node's key, in a namespace that has pods on it.
pub(super) fn wake_if_pods_here(change: &Change<'_, Node>, world: &World<'_>, keys: &mut Keys) {
    keys.add_all(
        change.sides().take(1).filter(|node| !world.indexed::<Pod>(Pod::on_node(&node.meta.name)).is_empty()),
    );
}

/// The pods on a node. One that cannot be read may be on any: it is kept, and keeps no other.
pub(super) fn readable_pods_on<'a>(node: &str, world: &World<'a>) -> Vec<&'a Pod> {
    world.unreadable::<Pod>();
    world.indexed::<Pod>(Pod::on_node(node))
}

/// A pod's deletion, and the change to its status that must come first.
pub struct Removal {
    pub mark: Option<Write>,
    pub delete: Option<Write>,
}

/// A pod that cannot be marked is not deleted. Its neighbours are marked all the same, and so go in the next pass.
pub fn plan_removals(removals: impl Iterator<Item = Removal>, plan: &mut Plan) {
    let (marked, unmarked): (Vec<_>, Vec<_>) = removals.partition(|removal| removal.mark.is_none());
    plan.in_parallel(marked.into_iter().filter_map(|removal| removal.delete));
    plan.regardless();
    let (marks, deletes): (Vec<_>, Vec<_>) =
        unmarked.into_iter().map(|removal| (removal.mark, removal.delete)).unzip();
    plan.in_parallel(marks.into_iter().flatten().map(Write::disruptive));
    plan.in_parallel(deletes.into_iter().flatten());
}
