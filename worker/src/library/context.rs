//! What a reconcile can see.

use std::any::Any;

use bulkhead_runtime::{Grant, World};

use super::cached::Cached;
use super::object::Object;

/// The cached objects of the kinds that the controller names, within its scope.
///
/// The cache shows this worker's own writes at once, and may lag behind anyone else's. Before the first write after a
/// shard has moved, the runtime lists what the reconcile read anew, and calls it again.
///
/// # Panics
///
/// If asked for a kind that the controller has not named. That fails only this reconcile.
pub struct Context<'a> {
    pub(super) world: &'a World<'a>,
    pub(super) is_duty: bool,
    pub(super) flags: &'a (dyn Any + Send + Sync),
}

impl<'a> Context<'a> {
    /// By name. With [`Scope::Cluster`](super::Scope::Cluster), a namespaced object's is `namespace/name`.
    pub fn get<K: Object>(&self, name: &str) -> Option<&'a K> {
        match self.is_duty {
            true => self.world.get::<Cached<K, true>>(name).map(|cached| &cached.object),
            false => self.world.get::<Cached<K, false>>(name).map(|cached| &cached.object),
        }
    }

    /// Sorted by name.
    pub fn all<K: Object>(&self) -> Vec<&'a K> {
        match self.is_duty {
            true => self.world.all::<Cached<K, true>>().into_iter().map(|cached| &cached.object).collect(),
            false => self.world.all::<Cached<K, false>>().into_iter().map(|cached| &cached.object).collect(),
        }
    }

    /// The objects that name `owner` in an owner reference.
    pub fn owned_by<K: Object>(&self, owner: &impl Object) -> Vec<&'a K> {
        let uid = owner.meta().uid.as_deref().unwrap_or_default().into();
        match self.is_duty {
            true => self
                .world
                .owned_by::<Cached<K, true>>(&uid)
                .into_iter()
                .map(|cached| &cached.object)
                .collect(),
            false => self
                .world
                .owned_by::<Cached<K, false>>(&uid)
                .into_iter()
                .map(|cached| &cached.object)
                .collect(),
        }
    }

    /// The right under which this reconcile runs. Pass its epoch to an outside system that can refuse stale callers.
    pub fn grant(&self) -> Grant {
        self.world.grant()
    }

    /// The flags that [`Worker::flags`](super::Worker::flags) added.
    ///
    /// # Panics
    ///
    /// If those are of another type.
    pub fn flags<F: Any>(&self) -> &'a F {
        self.flags.downcast_ref().expect("the worker was given flags of another type")
    }
}
