//! Listens to the cache, and turns its changes and newly gained shards into queued keys.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use bulkhead_model::ranges::RangeSet;
use bulkhead_model::shard::{HashRange, Space, hash_name};

use super::queue::Key;
use super::runner::Runner;
use crate::cache::{Cache, CachedView, Changed, Delta, Discovered, Listener, Partition, Stored};
use crate::home::{Home, Scope};
use crate::reconciler::{Context, Gate, Keys, Trigger, World};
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
        let discovered = cache.discovered();
        for runner in &self.runners {
            for trigger in
                runner.controller.triggers.iter().filter(|trigger| trigger.listens_to(&view, &discovered))
            {
                if contained(runner, || (trigger.matters)(view.kind(), &delta)) {
                    let map =
                        |world: &World<'_>, keys: &mut Keys| (trigger.map)(view.kind(), &delta, world, keys);
                    for partition in concerned(cache, runner.controller.scope, &partition) {
                        self.wake(cache, runner, &partition, &discovered, &|_| true, map);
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
        let (discovered, scope) = (cache.discovered(), runner.controller.scope);
        let ranges = ranges.intersection(&self.ownership.owned(scope.space()));
        if ranges.is_empty() {
            return;
        }
        let inputs = seeding_inputs(runner, &discovered, only);
        let mut partitions = match scope.sole_home() {
            Some(duty) => vec![cache.partition(Some(&duty))],
            None => ranges.iter().flat_map(|range| cache.partitions(scope.space(), range)).collect(),
        };
        partitions.extend((scope == Scope::Node).then(|| cache.shared.clone()));
        let is_due = |home: &Home| ranges.contains(home.hash) && runner.is_ready(home, &discovered);
        for partition in partitions.iter().filter(|partition| partition.home.as_ref().is_none_or(is_due)) {
            self.wake(cache, runner, partition, &discovered, &is_due, |world, keys| {
                for (trigger, view) in &inputs {
                    // Cluster-scoped objects seed a duty, or nodes, but not each namespace in turn.
                    let is_shared = view.space().is_none() && matches!(scope, Scope::Duty(_));
                    let table = if is_shared { world.shared } else { world.local }.get(&view.id);
                    // Every worker has all nodes, and each seeds only its own key.
                    let is_of_nodes = scope == Scope::Node && runner.author.subject == Some(view.kind());
                    let may_seed = |object: &&Stored| {
                        !is_of_nodes || ranges.contains(hash_name(&object.metadata().name))
                    };
                    for object in table.into_iter().flat_map(|table| table.objects()).filter(may_seed) {
                        let delta = Delta { old: None, new: Some(object.clone()) };
                        contained(runner, || (trigger.map)(view.kind(), &delta, world, keys));
                    }
                }
            });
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
            runner.queue.retain(|key, notes, has_timer| {
                self.ownership.owns(&key.home) && (has_timer || notes.are_worth_keeping())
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

    fn wake(
        &self,
        cache: &Cache,
        runner: &Runner,
        partition: &Partition,
        discovered: &Discovered,
        is_due: &dyn Fn(&Home) -> bool,
        map: impl FnOnce(&World<'_>, &mut Keys),
    ) {
        if !self.is_owned(partition) {
            return;
        }
        let mut keys = Keys::default();
        let context = Context { now: jiff::Timestamp::now(), ..Context::default() };
        runner.in_world(cache, partition, discovered, &context, |world| {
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

fn seeding_inputs<'a>(
    runner: &'a Runner,
    discovered: &'a Discovered,
    only: Option<&CachedView>,
) -> Vec<(&'a Trigger, &'a Arc<CachedView>)> {
    let mut inputs = Vec::new();
    for trigger in runner.controller.triggers.iter().filter(|trigger| trigger.seeds) {
        let views: Vec<_> = match trigger.source {
            Some(_) => {
                runner.views.iter().find(|view| trigger.listens_to(view, discovered)).into_iter().collect()
            }
            None => discovered.views.values().collect(),
        };
        let wanted = views.into_iter().filter(|view| only.is_none_or(|only| only.id == view.id));
        inputs.extend(wanted.map(|view| (trigger, view)));
    }
    inputs
}

/// The partitions in which a change to `changed` may wake a controller of this scope.
fn concerned(cache: &Cache, scope: Scope, changed: &Arc<Partition>) -> Vec<Arc<Partition>> {
    match (&changed.home, scope.sole_home()) {
        (Some(home), Some(duty)) if *home != duty => Vec::new(),
        (Some(home), _) if home.space != scope.space() => Vec::new(),
        (None, Some(duty)) => vec![cache.partition(Some(&duty))],
        (None, None) if scope == Scope::Namespace => cache.partitions(Space::Namespace, HashRange::ALL),
        _ => vec![changed.clone()],
    }
}

/// A mapping that panics must not take the feed down with it.
fn contained<T: Default>(runner: &Runner, code: impl FnOnce() -> T) -> T {
    catch_unwind(AssertUnwindSafe(code)).unwrap_or_else(|_| {
        tracing::error!(controller = runner.controller.name, "mapping a change to keys panicked");
        T::default()
    })
}
