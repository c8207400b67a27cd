//! How many pods there ought to be: the sum of what their owners ask for.

use std::collections::BTreeMap;

use bulkhead_runtime::{Halt, OwnerRef, Resource, Uid, View, World};
use bulkhead_views::Pod;

use crate::common::scale::Scale;
use crate::deployment::Deployment;
use crate::replicas::{ReplicaSet, ReplicationController};
use crate::statefulset::StatefulSet;

pub enum Failure {
    /// It lasts until something that wakes the budget changes.
    Standing(String),
    Halted(Halt),
}

impl From<Halt> for Failure {
    fn from(halt: Halt) -> Self {
        Self::Halted(halt)
    }
}

pub trait Workload: View {
    fn replicas(&self) -> i32;
}

macro_rules! workloads {
    ($($view:ty),*) => {$(
        impl Workload for $view {
            fn replicas(&self) -> i32 {
                self.spec.replicas
            }
        }
    )*};
}

workloads!(Deployment, ReplicaSet, ReplicationController, StatefulSet);

/// An owner and the replicas that it asks for; `None` if it is gone.
type Wish = Option<(Uid, i32)>;

/// Pods without a controller add nothing. Nor do those that are on their way out after their owner, as at the end of a
/// rollout that keeps no history: nobody expects them, and they do not count as healthy.
pub fn expected_pods(pods: &[&Pod], world: &World<'_>) -> Result<i32, Failure> {
    let mut owners: BTreeMap<&Uid, (&OwnerRef, Option<&Pod>)> = BTreeMap::new();
    for pod in pods {
        let Some(owner) = pod.meta.controller() else { continue };
        let (_, staying) = owners.entry(&owner.uid).or_insert((owner, None));
        *staying = staying.or(Some(*pod).filter(|pod| !pod.meta.is_deleting()));
    }
    // All live reads are asked for before the first is waited on.
    let wishes: Vec<_> =
        owners.into_values().map(|(owner, staying)| (wish_of(owner, world), staying)).collect();
    let mut replicas = BTreeMap::new();
    for (wish, staying) in wishes {
        match (wish?, staying) {
            (None, Some(pod)) => {
                return Err(Failure::Standing(format!("found no controllers for pod {:?}", pod.meta.name)));
            }
            (wish, _) => replicas.extend(wish),
        }
    }
    Ok(replicas.into_values().fold(0, i32::saturating_add))
}

/// ReplicaSets and Deployments were once in the group `extensions`, and old references still say so.
fn is_or_was<T: View>(owner: &OwnerRef) -> bool {
    owner.kind == T::KIND.name && [T::KIND.group, "extensions"].contains(&owner.group())
}

fn wish_of(owner: &OwnerRef, world: &World<'_>) -> Result<Wish, Failure> {
    if is_or_was::<ReplicaSet>(owner) {
        let set = find(owner, world, |set: &ReplicaSet| (wish(set), set.meta.controller().cloned()))?;
        let Some((own_wish, parent)) = set else { return Ok(None) };
        let Some(parent) = parent.filter(is_or_was::<Deployment>) else { return Ok(Some(own_wish)) };
        Ok(find(&parent, world, wish::<Deployment>)?.or(Some(own_wish)))
    } else if owner.is::<StatefulSet>() {
        Ok(find(owner, world, wish::<StatefulSet>)?)
    } else if owner.is::<ReplicationController>() {
        Ok(find(owner, world, wish::<ReplicationController>)?)
    } else {
        wish_by_scale(owner, world)
    }
}

fn wish<T: Workload>(workload: &T) -> (Uid, i32) {
    (workload.meta().uid.clone(), workload.replicas())
}

/// An owner that the cache lacks is read live, since leaving it out would loosen the budget.
fn find<T: View, A>(owner: &OwnerRef, world: &World<'_>, aspect: fn(&T) -> A) -> Result<Option<A>, Halt> {
    if world.unreadable::<T>().iter().any(|object| object.name == owner.name) {
        return Err(Halt::Failed(format!("{} {:?} cannot be decoded", T::KIND.name, owner.name)));
    }
    let is_meant = |object: &&T| object.meta().uid == owner.uid;
    match world.get::<T>(&owner.name).filter(is_meant) {
        Some(cached) => Ok(Some(aspect(cached))),
        None => Ok(world.live::<T>(&owner.name)?.as_ref().filter(is_meant).map(aspect)),
    }
}

fn wish_by_scale(owner: &OwnerRef, world: &World<'_>) -> Result<Wish, Failure> {
    let version = owner.api_version.rsplit('/').next().unwrap_or_default();
    let is_served = |resource: &&Resource| resource.versions.iter().any(|served| served == version);
    let Some(resource) = world.catalog().find(owner.group(), &owner.kind).filter(is_served) else {
        let unknown = format!("no matches for kind {:?} in version {:?}", owner.kind, owner.api_version);
        return Err(Failure::Standing(unknown));
    };
    if !resource.subresources.iter().any(|name| name == "scale") {
        return Err(Failure::Standing(format!("{} does not implement the scale subresource", resource.kind)));
    }
    match Scale::read(world, resource.kind, &owner.name)? {
        Ok(scale) => Ok((scale.meta.uid == owner.uid).then_some((scale.meta.uid, scale.spec.replicas))),
        Err(error) if error.is_not_found() => Ok(None),
        Err(error) => Err(Halt::from(error).into()),
    }
}
