//! Autoscalers that would fight over the same pods.

use std::collections::BTreeSet;

use bulkhead_runtime::{IndexKey, Labels, View, World};
use bulkhead_views::Pod;

use super::conditions::SCALING_ACTIVE;
use super::views::Autoscaler;
use crate::deployment::Deployment;
use crate::replicas::{ReplicaSet, ReplicationController};
use crate::statefulset::StatefulSet;

/// The names of `autoscaler` and of all others that govern one of its pods. A custom kind's selector is not
/// cached, so its autoscalers are found only if it is the same target or the pod's controller.
pub fn governing<'a>(autoscaler: &'a Autoscaler, pods: &[&Pod], world: &World<'a>) -> BTreeSet<&'a str> {
    let mut targets = BTreeSet::new();
    let own = &autoscaler.spec.scale_target_ref;
    if let Some(resource) = world.catalog().find(own.group(), &own.kind).filter(|_| !pods.is_empty()) {
        targets.extend(naming(own.group(), resource.kind.name, &own.name));
    }
    let owners = pods.iter().filter_map(|pod| pod.meta.controller());
    targets.extend(owners.flat_map(|owner| naming(owner.group(), &owner.kind, &owner.name)));
    for labels in pods.iter().map(|pod| &pod.meta.labels).collect::<BTreeSet<_>>() {
        targets.extend(selecting::<Deployment>(labels, world));
        targets.extend(selecting::<ReplicaSet>(labels, world));
        targets.extend(selecting::<ReplicationController>(labels, world));
        targets.extend(selecting::<StatefulSet>(labels, world));
    }
    let others = targets.into_iter().flat_map(|target| world.indexed::<Autoscaler>(target));
    let active = others.filter(|other| other.status.reason(SCALING_ACTIVE) != "ScalingDisabled");
    active.chain([autoscaler]).map(|it| it.meta.name.as_str()).collect()
}

fn selecting<T: View>(labels: &Labels, world: &World<'_>) -> Vec<IndexKey> {
    let target = |workload: &T| naming(T::KIND.group, T::KIND.name, &workload.meta().name);
    world.selecting(labels).into_iter().flat_map(target).collect()
}

/// The index keys of the autoscalers that name this target. Its kind may be in lower case.
fn naming(group: &str, kind: &str, name: &str) -> [IndexKey; 2] {
    [kind, &kind.to_lowercase()].map(|kind| Autoscaler::scaling(group, kind, name))
}
