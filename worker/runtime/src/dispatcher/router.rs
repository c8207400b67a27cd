//! Listens to the cache, and turns its changes and newly gained shards into queued keys.

use std::sync::Arc;

use bulkhead_model::ranges::RangeSet;
use bulkhead_model::shard::{HashRange, Space};

use super::mapping::Mapping;
use super::queue::Key;
use super::runner::Runner;
use crate::cache::{Cache, CachedView, Changed, Delta, Listener, Partition};
use crate::home::Home;
use crate::reconciler::{Context, Gate, Hints, Keys, World};
use crate::writer::Ownership;

pub struct Router {
    pub runners: Vec<Arc<Runner>>,
    pub gates: &'static [Gate],
    /// Only owned homes have keys.
    pub ownership: Arc<Ownership>,
}

impl Listener for Router {
    fn changed(&self, cache: &Cache, Changed { view, partition, delta }: Changed) {
        if !self.is_owned(&partition) {
            return;
        }
        let discovered = &cache.discovered();
        let context = Context { now: jiff::Timestamp::now(), ..Context::default() };
        for runner in &self.runners {
            let mapping = Mapping { cache, runner, discovered };
            for trigger in runner.controller.triggers.iter().filter(|it| it.listens_to(&view, discovered)) {
                if mapping.contained(|| (trigger.matters)(view.kind(), &delta)) {
                    let map =
                        |world: &World<'_>, keys: &mut Keys| (trigger.map)(view.kind(), &delta, world, keys);
                    for partition in mapping.concerned(&partition).iter().filter(|it| self.is_owned(it)) {
                        self.queue(runner, mapping.keys(partition, &context, map));
                    }
                }
            }
        }
        self.retry_refused(&view, &delta);
        // No mapping sees an unreadable object come or go, and it may hold others up.
        let [was_unreadable, is_unreadable] =
            [&delta.old, &delta.new].map(|side| side.as_ref().is_some_and(|object| object.is_unreadable()));
        if was_unreadable != is_unreadable {
            let hash = partition.home.as_ref().and_then(|home| HashRange::new(home.hash, home.hash));
            self.filled(cache, &view, &RangeSet::from_iter([hash.unwrap_or(HashRange::ALL)]));
        }
    }

    fn filled(&self, cache: &Cache, view: &CachedView, ranges: &RangeSet) {
        for runner in &self.runners {
            // A declared view may have been the last that the controller was waiting for.
            let is_declared = runner.views.iter().any(|declared| declared.id == view.id);
            let is_in_reach = view.space().is_none_or(|space| space == runner.controller.scope.space());
            if is_in_reach && (is_declared || runner.controller.watches_all_kinds()) {
                self.seed(cache, runner, ranges, (!is_declared).then_some(view));
            }
        }
    }

    fn catalog_changed(&self, cache: &Cache) {
        for runner in self.runners.iter().filter(|runner| runner.controller.uses_discovery) {
            self.seed(cache, runner, &RangeSet::everything(), None);
        }
    }
}

impl Router {
    pub fn seed_after_gain(&self, cache: &Cache, space: Space, ranges: &RangeSet) {
        for runner in self.runners.iter().filter(|runner| runner.controller.scope.space() == space) {
            self.seed(cache, runner, ranges, None);
        }
    }

    /// Maps every object of the seeding inputs, or of `only` one, as if it were new.
    pub fn seed(&self, cache: &Cache, runner: &Runner, ranges: &RangeSet, only: Option<&CachedView>) {
        let ranges = ranges.intersection(&self.ownership.owned(runner.controller.scope.space()));
        if !ranges.is_empty() {
            let mapping = Mapping { cache, runner, discovered: &cache.discovered() };
            self.queue(runner, mapping.seeds(&ranges, only).flatten());
        }
    }

    /// Forgets the idle keys of homes that are no longer owned.
    pub fn forget_lost_keys(&self) {
        self.runners
            .iter()
            .for_each(|runner| runner.queue.retain(|key, _, _| self.ownership.owns(&key.home)));
    }

    /// Also those that have nothing to remember.
    pub fn sweep(&self) {
        for runner in &self.runners {
            runner.queue.retain(|key, notes, is_awaited| {
                self.ownership.owns(&key.home) && (is_awaited || notes.are_worth_keeping())
            });
        }
    }

    fn is_owned(&self, partition: &Partition) -> bool {
        partition.home.as_ref().is_none_or(|home| self.ownership.owns(home))
    }

    fn retry_refused(&self, view: &CachedView, delta: &Delta) {
        let gate = self.gates.iter().find(|gate| gate.kind == view.kind());
        let Some((gate, object)) = gate.zip(delta.new.as_ref().or(delta.old.as_ref())) else { return };
        let namespace = Some((gate.decides_in)(object.metadata())).filter(|namespace| !namespace.is_empty());
        let home = namespace.map(|namespace| Home::new(Space::Namespace, namespace));
        self.runners
            .iter()
            .for_each(|runner| runner.queue.retry_refused(home.as_ref(), gate.may_have_caused));
    }

    fn queue(&self, runner: &Runner, keys: impl Iterator<Item = (Key, Hints)>) {
        // Any other key is in the partition that it was found in.
        let is_ours = |home: &Home| home.space != Space::Node || self.ownership.owns(home);
        keys.filter(|(key, _)| is_ours(&key.home)).for_each(|(key, hints)| runner.queue.add(key, hints));
    }
}
