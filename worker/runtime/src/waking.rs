//! Turns changes, and newly gained shards, into queued keys.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use bulkhead_model::ranges::RangeSet;
use bulkhead_model::shard::{HashRange, Space};

use crate::cache::{Changed, Delta, Feed, Partition};
use crate::change::Keys;
use crate::controller::{Scope, Trigger};
use crate::core::{Core, Runner};
use crate::discovery::{Discovered, extends_the_api};
use crate::home::Home;
use crate::object::Kind;
use crate::queue::Key;
use crate::world::{Context, World};

impl Trigger {
    pub(crate) fn listens_to(&self, feed: &Feed, discovered: &Discovered) -> bool {
        match self.source {
            Some(source) => source.view == feed.source.view,
            None => discovered.feeds.get(&feed.kind()).is_some_and(|whole| whole.id == feed.id),
        }
    }
}

impl Core {
    pub fn route(&self, changes: impl IntoIterator<Item = Changed>) {
        let discovered = self.discovered();
        for Changed { feed, partition, delta } in changes {
            if extends_the_api(feed.kind()) {
                self.api_changed.notify_one();
            }
            let [before, after] =
                [&delta.old, &delta.new].map(|side| side.as_ref().map(|object| &object.metadata().uid));
            // An object can leave a narrowed view and still exist. Standbys take note too, ready for a move.
            if let Some(gone) = delta.old.as_ref().filter(|_| before != after && feed.source.is_whole()) {
                self.cache.departures.note(feed.kind(), gone.metadata());
            }
            if partition.home.as_ref().is_some_and(|home| !self.ownership.owns(home)) {
                continue;
            }
            self.retry_refused(feed.kind(), &delta);
            // No mapping sees an unreadable object go, and it may have held others up.
            if delta.old.as_ref().is_some_and(|old| old.is_unreadable())
                && delta.new.as_ref().is_none_or(|new| !new.is_unreadable())
            {
                let hash = partition.home.as_ref().and_then(|home| HashRange::new(home.hash, home.hash));
                self.seed_after_sync(&feed, &[hash.unwrap_or(HashRange::ALL)].into_iter().collect());
            }
            for runner in &self.runners {
                let triggers = runner.controller.triggers.iter();
                for trigger in triggers.filter(|trigger| trigger.listens_to(&feed, &discovered)) {
                    if !contained(runner, || (trigger.matters)(feed.kind(), &delta)) {
                        continue;
                    }
                    for partition in self.concerned(runner, &partition) {
                        self.wake(runner, &partition, &discovered, &|_| true, |world, keys| {
                            (trigger.map)(feed.kind(), &delta, world, keys);
                        });
                    }
                }
            }
        }
    }

    fn retry_refused(&self, kind: Kind, delta: &Delta) {
        let Some(gate) = self.gates.iter().find(|gate| gate.kind == kind) else { return };
        let Some(meta) = delta.new.iter().chain(&delta.old).map(|object| object.metadata()).next() else {
            return;
        };
        let namespace = if kind.is_namespace() { &meta.name } else { &meta.namespace };
        let home = (!namespace.is_empty()).then(|| Home::new(Space::Namespace, namespace));
        self.runners
            .iter()
            .for_each(|runner| runner.queue.retry_refused(home.as_ref(), gate.may_have_caused));
    }

    pub fn seed_after_gain(&self, space: Space, range: HashRange) {
        for runner in self.runners.iter().filter(|runner| runner.controller.scope.space() == space) {
            self.seed(runner, range, None);
        }
    }

    pub fn seed_after_sync(&self, feed: &Feed, ranges: &RangeSet) {
        for runner in &self.runners {
            // A declared feed may have been the last that the controller was waiting for.
            let is_declared = runner.feeds.iter().any(|declared| declared.id == feed.id);
            let is_in_reach = feed.space().is_none_or(|space| space == runner.controller.scope.space());
            if is_in_reach && (is_declared || runner.controller.watches_all_kinds()) {
                ranges.iter().for_each(|range| self.seed(runner, range, (!is_declared).then_some(feed)));
            }
        }
    }

    pub fn seed_after_discovery(&self) {
        for runner in self.runners.iter().filter(|runner| runner.controller.uses_discovery) {
            self.seed(runner, HashRange::ALL, None);
        }
    }

    /// Maps every object of the seeding inputs, or of `only` one, as if it were new.
    pub fn seed(&self, runner: &Runner, range: HashRange, only: Option<&Feed>) {
        let (discovered, scope) = (self.discovered(), runner.controller.scope);
        let mut inputs = Vec::new();
        for trigger in runner.controller.triggers.iter().filter(|trigger| trigger.seeds) {
            let feeds = match trigger.source {
                Some(_) => runner
                    .feeds
                    .iter()
                    .find(|feed| trigger.listens_to(feed, &discovered))
                    .into_iter()
                    .collect(),
                None => discovered.feeds.values().collect::<Vec<_>>(),
            };
            let wanted = feeds.into_iter().filter(|feed| only.is_none_or(|only| only.id == feed.id));
            inputs.extend(wanted.map(|feed| (trigger, feed)));
        }
        let mut partitions = match scope.sole_home() {
            Some(duty) => vec![self.cache.partition(Some(&duty))],
            None => self.cache.partitions(scope.space(), range),
        };
        partitions.extend((scope == Scope::Node).then(|| self.cache.shared.clone()));
        let is_due = |home: &Home| range.contains(home.hash) && runner.is_ready(home, &discovered);
        for partition in partitions.iter().filter(|partition| partition.home.as_ref().is_none_or(is_due)) {
            self.wake(runner, partition, &discovered, &is_due, |world, keys| {
                for (trigger, feed) in &inputs {
                    // Cluster-scoped objects seed a duty, or nodes, but not each namespace in turn.
                    let tables = if feed.space().is_none() && matches!(scope, Scope::Duty(_)) {
                        world.shared
                    } else {
                        world.local
                    };
                    for object in tables.get(&feed.id).into_iter().flat_map(|table| table.objects()) {
                        let delta = Delta { old: None, new: Some(object.clone()) };
                        contained(runner, || (trigger.map)(feed.kind(), &delta, world, keys));
                    }
                }
            });
        }
    }

    /// The partitions in which a change to `changed` may wake this controller.
    fn concerned(&self, runner: &Runner, changed: &Arc<Partition>) -> Vec<Arc<Partition>> {
        let scope = runner.controller.scope;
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

    fn wake(
        &self,
        runner: &Runner,
        partition: &Partition,
        discovered: &Discovered,
        is_due: &dyn Fn(&Home) -> bool,
        map: impl FnOnce(&World<'_>, &mut Keys),
    ) {
        if partition.home.as_ref().is_some_and(|home| !self.ownership.owns(home)) {
            return;
        }
        let mut keys = Keys::default();
        let context = Context { now: jiff::Timestamp::now(), ..Context::default() };
        runner.in_world(&self.cache, partition, discovered, &context, |world| {
            contained(runner, || map(&world, &mut keys))
        });
        for (name, hints) in keys.0 {
            let home = match partition.home.as_ref().filter(|home| home.space != Space::Node) {
                Some(home) => Some(home.clone()),
                None => Some(Home::new(Space::Node, &name))
                    .filter(|node| self.ownership.owns(node) && is_due(node)),
            };
            if let Some(home) = home {
                runner.queue.add(Key { home, name }, hints);
            }
        }
    }
}

/// A mapping that panics must not take the watch down with it.
fn contained<T: Default>(runner: &Runner, code: impl FnOnce() -> T) -> T {
    catch_unwind(AssertUnwindSafe(code)).unwrap_or_else(|_| {
        tracing::error!(controller = runner.controller.name, "mapping a change to keys panicked");
        T::default()
    })
}
