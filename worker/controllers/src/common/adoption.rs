//! Controller references: finding an owner's dependents, adopting orphans and releasing strays.

use bulkhead_runtime::{Change, Halt, Keys, Kind, Meta, OwnerRef, Plan, Target, View, World, Write};
use serde_json::json;

/// An owner's dependents of one kind.
pub struct Claim<'a, T> {
    /// Controlled by the owner, and matching its selector.
    pub owned: Vec<&'a T>,
    /// Without a controller, and matching. If there are any, the owner has been read live.
    pub orphans: Vec<&'a T>,
    /// Controlled by the owner, but no longer matching.
    pub strays: Vec<&'a T>,
}

impl<'a, T: View> Claim<'a, T> {
    /// Sorts out the objects that `counts` accepts, by the owner's [`View::selector`].
    pub fn new<O: View>(world: &World<'a>, owner: &O, counts: impl Fn(&T) -> bool) -> Result<Self, Halt> {
        Self::narrowed(world, owner, counts, |_| true)
    }

    /// For an owner that asks more of its dependents than their labels: those that fail `fits` do not match.
    pub fn narrowed<O: View>(
        world: &World<'a>,
        owner: &O,
        counts: impl Fn(&T) -> bool,
        fits: impl Fn(&T) -> bool,
    ) -> Result<Self, Halt> {
        let (meta, selector) = (owner.meta(), owner.selector());
        let controlled = world
            .owned_by::<T>(&meta.uid)
            .into_iter()
            .filter(|object| object.meta().is_controlled_by(meta) && counts(object));
        let (owned, strays) = controlled.partition(|object| {
            selector.is_some_and(|selector| selector.matches(&object.meta().labels)) && fits(object)
        });
        let Some(selector) = selector.filter(|_| !meta.is_deleting()) else {
            return Ok(Self { owned, orphans: Vec::new(), strays: Vec::new() });
        };
        let mut orphans = world.selected::<T>(selector);
        orphans.retain(|object| is_adoptable(object.meta()) && counts(object) && fits(object));
        // They may be orphans because this very owner is being deleted, and adopting would delete them with it.
        if !orphans.is_empty()
            && !world
                .live::<O>(&meta.name)?
                .is_some_and(|live| live.meta().uid == meta.uid && !live.meta().is_deleting())
        {
            return Err(Halt::Failed(format!(
                "cannot adopt: {} {} is being deleted",
                O::KIND.name,
                meta.name
            )));
        }
        Ok(Self { owned, orphans, strays })
    }

    /// The adoptions and releases, if any are due. They come before all else, and their results wake the owner.
    pub fn settle<O: View>(&self, owner: &O) -> Option<Plan> {
        let adoptions = self.orphans.iter().map(|orphan| adopt(*orphan, owner));
        let releases = self
            .strays
            .iter()
            .map(|stray| set_owners(T::KIND, stray.meta(), &other_owners(stray.meta(), owner.meta())));
        let mut plan = Plan::new();
        plan.in_parallel(adoptions.chain(releases));
        plan.has_writes().then_some(plan)
    }
}

fn is_adoptable(meta: &Meta) -> bool {
    meta.controller().is_none() && !meta.is_deleting()
}

pub fn adopt<T: View, O: View>(orphan: &T, owner: &O) -> Write {
    let mut owners = other_owners(orphan.meta(), owner.meta());
    owners.push(OwnerRef::controller(owner));
    set_owners(T::KIND, orphan.meta(), &owners)
}

pub fn other_owners(dependent: &Meta, owner: &Meta) -> Vec<OwnerRef> {
    dependent.owners.iter().filter(|other| other.uid != owner.uid).cloned().collect()
}

pub fn set_owners(kind: Kind, dependent: &Meta, owners: &[OwnerRef]) -> Write {
    Write::patch(Target::new(kind, dependent), json!({"metadata": {"ownerReferences": owners}}))
}

/// The `O` that controls a dependent. It is known by its UID, however the reference spells its kind and version.
pub fn controller_of<'a, O: View>(dependent: &Meta, world: &World<'a>) -> Option<&'a O> {
    let controller = dependent.controller()?;
    world.get::<O>(&controller.name).filter(|owner| owner.meta().uid == controller.uid)
}

/// Wakes the `O` that controls or controlled a dependent, even one that is gone.
pub fn wake_controller<O: View, T: View>(change: &Change<'_, T>, world: &World<'_>, keys: &mut Keys) {
    for dependent in change.sides().map(View::meta) {
        if let Some(controller) = dependent.controller()
            && (controller.is::<O>() || controller_of::<O>(dependent, world).is_some())
        {
            keys.add(&controller.name);
        }
    }
}

/// Wakes the `O` that controls or controlled a dependent, and each that could adopt it.
pub fn wake_claimants<O: View, T: View>(change: &Change<'_, T>, world: &World<'_>, keys: &mut Keys) {
    wake_controller::<O, T>(change, world, keys);
    if let Some(orphan) = change.new.map(View::meta).filter(|meta| is_adoptable(meta)) {
        keys.add_all(world.selecting::<O>(&orphan.labels));
    }
}
