//! From objects in the cache to a controller's keys, whoever owns them.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use bulkhead_feeds::Name;
use bulkhead_model::ranges::RangeSet;
use bulkhead_model::shard::{HashRange, Space, hash_name};

use super::queue::Key;
use super::runner::Runner;
use crate::cache::{Cache, CachedView, Delta, Discovered, Partition};
use crate::home::{Home, Scope};
use crate::reconciler::{Context, Hints, Keys, Trigger, World};

/// Seeding lets go of the cache's locks this often. A change to a Node waits for them, and every pass waits behind it.
const OBJECTS_IN_A_TURN: usize = 500;

#[derive(Clone, Copy)]
pub struct Mapping<'a> {
    pub cache: &'a Cache,
    pub runner: &'a Runner,
    pub discovered: &'a Discovered,
}

impl<'a> Mapping<'a> {
    /// The keys that `map` names in one partition.
    pub fn keys(
        self,
        partition: &Partition,
        context: &Context,
        map: impl FnOnce(&World<'_>, &mut Keys),
    ) -> impl Iterator<Item = (Key, Hints)> + 'static {
        let (mut keys, Self { cache, runner, discovered }) = (Keys::default(), self);
        runner.in_world(cache, partition, discovered, context, |world| {
            self.contained(|| map(&world, &mut keys))
        });
        let home = partition.home.clone().filter(|home| home.space != Space::Node);
        keys.0.into_iter().map(move |(name, hints)| {
            (Key { home: home.clone().unwrap_or_else(|| Home::new(Space::Node, &name)), name }, hints)
        })
    }

    /// The partitions in which a change to `changed` may wake the controller.
    pub fn concerned(self, changed: &Arc<Partition>) -> Vec<Arc<Partition>> {
        let scope = self.runner.controller.scope;
        match (&changed.home, scope.sole_home()) {
            (Some(home), Some(duty)) if *home != duty => Vec::new(),
            (Some(home), _) if home.space != scope.space() => Vec::new(),
            (None, Some(duty)) => vec![self.cache.partition(Some(&duty))],
            (None, None) if scope == Scope::Namespace => {
                self.cache.partitions(Space::Namespace, HashRange::ALL)
            }
            _ => vec![changed.clone()],
        }
    }

    /// Maps every object of the seeding inputs, or of `only` one, as if it were new: one partition for each item.
    pub fn seeds(
        self,
        ranges: &'a RangeSet,
        only: Option<&CachedView>,
    ) -> impl Iterator<Item = Vec<(Key, Hints)>> + use<'a> {
        let (Self { cache, runner, discovered }, inputs) = (self, self.seeding_inputs(only));
        let scope = runner.controller.scope;
        let mut partitions = match scope.sole_home() {
            Some(duty) => vec![cache.partition(Some(&duty))],
            None if inputs.iter().all(|(_, view)| view.space().is_none()) => Vec::new(),
            None => ranges.iter().flat_map(|range| cache.partitions(scope.space(), range)).collect(),
        };
        partitions.extend((scope == Scope::Node).then(|| cache.shared.clone()));
        let is_due = move |home: &Home| ranges.contains(home.hash) && runner.is_ready(home, discovered);
        let due = partitions.into_iter().filter(move |partition| partition.home.as_ref().is_none_or(is_due));
        due.map(move |partition| {
            let context = Context { now: jiff::Timestamp::now(), ..Context::default() };
            let mut seeds = Vec::new();
            for &input in &inputs {
                let mut last = None::<Name>;
                // An object that changes between two turns wakes its keys by itself.
                loop {
                    let after = last.take();
                    seeds.extend(self.keys(&partition, &context, |world, keys| {
                        last = self.seed_some(input, after.as_deref(), ranges, world, keys);
                    }));
                    if last.is_none() {
                        break;
                    }
                }
            }
            seeds.retain(|(key, _)| scope != Scope::Node || is_due(&key.home));
            seeds
        })
    }

    /// Takes one turn at the objects behind `after`. Returns the last that it saw, unless it has reached the end.
    fn seed_some(
        self,
        (trigger, view): (&Trigger, &Arc<CachedView>),
        after: Option<&str>,
        ranges: &RangeSet,
        world: &World<'_>,
        keys: &mut Keys,
    ) -> Option<Name> {
        let scope = self.runner.controller.scope;
        // Cluster-scoped objects seed a duty, or nodes, but not each namespace in turn.
        let is_shared = view.space().is_none() && matches!(scope, Scope::Duty(_));
        let table = if is_shared { world.shared } else { world.local }.get(&view.id)?;
        // Every worker has all nodes, and each seeds only its own key.
        let is_of_nodes =
            scope == Scope::Node && view.space().is_none() && self.runner.author.subject == Some(view.kind());
        for (seen, (key, object)) in (1..).zip(table.entries_after(after)) {
            if !is_of_nodes || ranges.contains(hash_name(key)) {
                let delta = Delta { old: None, new: Some(object.clone()) };
                self.contained(|| (trigger.map)(view.kind(), &delta, world, keys));
            }
            if seen == OBJECTS_IN_A_TURN {
                return Some(key.into());
            }
        }
        None
    }

    /// A mapping that panics must not take the feed down with it.
    pub fn contained<T: Default>(self, code: impl FnOnce() -> T) -> T {
        catch_unwind(AssertUnwindSafe(code)).unwrap_or_else(|_| {
            tracing::error!(controller = self.runner.controller.name, "mapping a change to keys panicked");
            T::default()
        })
    }

    fn seeding_inputs(self, only: Option<&CachedView>) -> Vec<(&'a Trigger, &'a Arc<CachedView>)> {
        let (Self { runner, discovered, .. }, mut inputs) = (self, Vec::new());
        for trigger in runner.controller.triggers.iter().filter(|trigger| trigger.seeds) {
            let views: Vec<_> = match trigger.source {
                Some(_) => {
                    Vec::from_iter(runner.views.iter().find(|view| trigger.listens_to(view, discovered)))
                }
                None => discovered.views.values().collect(),
            };
            let wanted = views.into_iter().filter(|view| only.is_none_or(|only| only.id == view.id));
            inputs.extend(wanted.map(|view| (trigger, view)));
        }
        inputs
    }
}
