//! What keeps a namespace from going.

use bulkhead_runtime::{Kind, Meta, Reason, Target, World};
use bulkhead_views::Namespace;

use crate::common::waiting::{some_of, with_finalizers};

pub fn explain(namespace: &Namespace, world: &World<'_>) {
    if !namespace.meta.is_deleting() {
        return;
    }
    let kinds = world.catalog().resources.iter().map(|resource| resource.kind).filter(|kind| kind.namespaced);
    let objects_of =
        |kind| world.glimpse(kind).into_iter().flat_map(|all| all.all()).map(move |it| (kind, it));
    let mut left: Vec<(Kind, &Meta)> = kinds.flat_map(objects_of).collect();
    // The others only wait for their turn.
    if left.iter().any(|(_, object)| object.is_deleting()) {
        left.retain(|(_, object)| object.is_deleting());
    }
    let cause = |code, why: String| Reason::cause(namespace, code, format!("is being deleted, and {why}"));
    let (silent, finalizers) = (&world.catalog().unavailable, &namespace.spec.finalizers);
    if !left.is_empty() {
        let named = some_of(left.iter().map(|(kind, object)| with_finalizers(*kind, object)));
        let awaited = left.iter().map(|(kind, object)| Target::new(*kind, object));
        world.explain(|| cause("ContentRemains", format!("still holds {named}")).awaiting(awaited));
    }
    if !silent.is_empty() {
        world.explain(|| {
            cause("DiscoveryFailed", format!("cannot be emptied while {} does not answer", some_of(silent)))
        });
    }
    let foreign = some_of(finalizers.iter().filter(|finalizer| *finalizer != "kubernetes"));
    world.explain(|| {
        (!foreign.is_empty()).then(|| cause("Finalizers", format!("its spec has the finalizer {foreign}")))
    });
}
