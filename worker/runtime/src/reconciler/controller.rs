//! How a controller is declared: its identity, inputs, rights and reconciler.

use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};

use bulkhead_feeds::{ApiError, Kind};

use super::change::{Change, Keys};
use super::world::{Trail, World};
use crate::cache::{CachedView, Delta, Discovered, Source};
use crate::home::Scope;
use crate::object::{Meta, View};
use crate::plan::{Halt, Outcome};
use crate::readings::Metric;

type Filter = Box<dyn Fn(Kind, &Delta) -> bool + Send + Sync>;
type Mapper = Box<dyn Fn(Kind, &Delta, &World<'_>, &mut Keys) + Send + Sync>;
type Reconciler = Box<dyn Fn(&str, &World<'_>) -> Outcome + Send + Sync>;

pub(crate) struct Trigger {
    /// `None` for every discovered kind.
    pub source: Option<Source>,
    /// Whether each cached object is replayed, as if new, when a shard is gained.
    pub seeds: bool,
    pub matters: Filter,
    pub map: Mapper,
}

impl Trigger {
    fn of<T: View>(
        seeds: bool,
        matters: fn(&Change<'_, T>) -> bool,
        map: impl Fn(&Change<'_, T>, &World<'_>, &mut Keys) + Send + Sync + 'static,
    ) -> Self {
        Self {
            source: Some(Source::of::<T>()),
            seeds,
            matters: Box::new(move |_, delta| Change::of(delta).is_some_and(|change| matters(&change))),
            map: Box::new(move |_, delta, world, keys| {
                Change::of(delta).iter().for_each(|change| map(change, world, keys))
            }),
        }
    }

    pub fn listens_to(&self, view: &CachedView, discovered: &Discovered) -> bool {
        match self.source {
            Some(source) => source.view == view.source.view,
            None => discovered.views.get(&view.kind()).is_some_and(|whole| whole.id == view.id),
        }
    }
}

/// A right that a controller's account needs. Reads need none: they use the worker's own identity.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Right {
    /// `None` for the whole cluster.
    pub namespace: Option<&'static str>,
    /// `None` for every object.
    pub name: Option<&'static str>,
    pub group: &'static str,
    /// With its subresource, as RBAC writes it: `pods/status`.
    pub resource: String,
    pub verb: &'static str,
}

/// A kind whose objects decide whether the apiserver admits a write. When one changes, the keys that it may have
/// refused are tried again.
#[derive(Clone, Copy, Debug)]
pub struct Gate {
    pub kind: Kind,
    /// The namespace in which an object decides; empty for all.
    pub decides_in: fn(&Meta) -> &str,
    pub may_have_caused: fn(&ApiError) -> bool,
}

/// A pure reconciler and all that the runtime must know to run it.
///
/// A reconcile may read any view that the controller names, and runs only once all of those are filled. Changes
/// only wake keys: a reconcile acts on what is stored, never on a change that it happened to see.
#[must_use]
pub struct Controller {
    pub(crate) name: &'static str,
    pub(crate) account: &'static str,
    pub(crate) component: &'static str,
    pub(crate) queue: &'static str,
    pub(crate) metrics: Vec<&'static Metric>,
    pub(crate) scope: Scope,
    pub(crate) concurrency: usize,
    pub(crate) is_spaced: bool,
    pub(crate) sources: Vec<Source>,
    pub(crate) triggers: Vec<Trigger>,
    /// Given only the object that somebody asks about, as if it were new.
    pub(crate) explainers: Vec<Trigger>,
    pub(crate) uses_discovery: bool,
    pub(crate) can_rehearse: bool,
    pub(crate) lease: Option<String>,
    pub(crate) rights: BTreeSet<Right>,
    reconcile: Reconciler,
}

impl Controller {
    /// The account and the source of Events are `name` unless set.
    pub fn new(
        name: &'static str,
        scope: Scope,
        reconcile: impl Fn(&str, &World<'_>) -> Outcome + Send + Sync + 'static,
    ) -> Self {
        let controller = Self {
            name,
            account: name,
            component: name,
            queue: name.strip_suffix("-controller").unwrap_or(name),
            metrics: Vec::new(),
            scope,
            // A waiting reconcile costs no thread, and the bound on writes in flight sets the pace.
            concurrency: 64,
            is_spaced: scope == Scope::Namespace,
            sources: Vec::new(),
            triggers: Vec::new(),
            explainers: Vec::new(),
            uses_discovery: false,
            can_rehearse: true,
            lease: None,
            rights: BTreeSet::new(),
            reconcile: Box::new(reconcile),
        };
        controller.may_by_name(&["create", "patch"], "", "events")
    }

    /// The service account in kube-system that it writes as.
    pub fn account(self, account: &'static str) -> Self {
        Self { account, ..self }
    }

    /// The component that its Events name.
    pub fn event_source(self, component: &'static str) -> Self {
        Self { component, ..self }
    }

    /// Its `name` in the `workqueue_*` metrics, if that is not its own without `-controller`.
    pub fn queue_name(self, queue: &'static str) -> Self {
        Self { queue, ..self }
    }

    /// The metrics that its plans show or add to.
    pub fn measures(mut self, metrics: &[&'static Metric]) -> Self {
        self.metrics.extend(metrics);
        self
    }

    /// How many keys are reconciled at once.
    pub fn concurrency(self, concurrency: std::num::NonZeroUsize) -> Self {
        Self { concurrency: concurrency.get(), ..self }
    }

    /// Has a key whose passes are costly rest between them, as in a namespace. For a duty that looks at all Nodes in each.
    pub fn spaced(self) -> Self {
        Self { is_spaced: true, ..self }
    }

    /// Runs only while the fleet holds this Lease in kube-system, which keeps the program that it replaces passive.
    pub fn behind_lease(self, name: impl Into<String>) -> Self {
        Self { lease: Some(name.into()), ..self }
    }

    /// Keeps `diff` and `explain` from planning it: for a controller whose plans mean nothing without its state.
    pub fn without_rehearsals(self) -> Self {
        Self { can_rehearse: false, ..self }
    }

    /// Each `T` is a key, by its name.
    pub fn reconciles<T: View>(self) -> Self {
        self.seeded_by::<T>(|change, _, keys| keys.add_all(change.sides().take(1)))
    }

    /// Like [`Controller::watches`], and every `T` is also mapped, as if new, when a shard is gained. Between
    /// them, the seeding inputs must lead to every key that has work to do.
    pub fn seeded_by<T: View>(self, map: fn(&Change<'_, T>, &World<'_>, &mut Keys)) -> Self {
        self.trigger(true, |_| true, map)
    }

    /// Wakes the keys that `map` names whenever a `T` changes, by our own writes too.
    pub fn watches<T: View>(
        self,
        map: impl Fn(&Change<'_, T>, &World<'_>, &mut Keys) + Send + Sync + 'static,
    ) -> Self {
        self.trigger(false, |_| true, map)
    }

    /// For a namespace controller's cluster-scoped inputs. `map` runs once per owned namespace, so `matters`
    /// first sorts out the changes, such as heartbeats, that concern none.
    pub fn watches_if<T: View>(
        self,
        matters: fn(&Change<'_, T>) -> bool,
        map: fn(&Change<'_, T>, &World<'_>, &mut Keys),
    ) -> Self {
        self.trigger(false, matters, map)
    }

    /// Has `explain` called when somebody asks about a `T`, to [say](World::explain) what the cache shows of its wait. The
    /// keys that the `T` seeds are rehearsed too, so a reason that a reconcile works out anyway is better given there.
    pub fn explains<T: View>(self, explain: fn(&T, &World<'_>)) -> Self {
        self.explained_by::<T>(move |change, world, _| change.sides().for_each(|it| explain(it, world)))
    }

    /// Has the keys that `map` names rehearsed too, when somebody asks about a `T`.
    pub fn explained_by<T: View>(
        mut self,
        map: impl Fn(&Change<'_, T>, &World<'_>, &mut Keys) + Send + Sync + 'static,
    ) -> Self {
        self.explainers.push(Trigger::of(false, |_| true, map));
        self.reads::<T>()
    }

    /// Like [`Controller::explains`], for a controller that watches every kind.
    pub fn explains_every_kind(mut self, explain: fn(Kind, &Meta, &World<'_>)) -> Self {
        self.explainers.push(Trigger {
            source: None,
            seeds: false,
            matters: Box::new(|_, _| true),
            map: Box::new(move |kind, delta, world, _| {
                delta.new.iter().for_each(|object| explain(kind, object.metadata(), world))
            }),
        });
        self
    }

    /// Caches `T` without waking anything.
    pub fn reads<T: View>(mut self) -> Self {
        self.sources.push(Source::of::<T>());
        self
    }

    /// Makes [`World::catalog`] available. The controller is seeded again whenever it changes.
    pub fn uses_discovery(self) -> Self {
        Self { uses_discovery: true, ..self }
    }

    /// Caches the metadata of every discovered kind that can be watched, for [`World::metadata`]. Reconciles do
    /// not wait for these kinds to be listed. Each kind's objects are mapped as if new once they are, and when a
    /// shard is gained.
    pub fn watches_every_kind(
        mut self,
        matters: fn(Kind, &Change<'_, Meta>) -> bool,
        map: fn(Kind, &Change<'_, Meta>, &World<'_>, &mut Keys),
    ) -> Self {
        fn metadata(delta: &Delta) -> Change<'_, Meta> {
            let [old, new] =
                [&delta.old, &delta.new].map(|side| side.as_deref().map(|object| object.metadata()));
            Change { old, new }
        }
        self.triggers.push(Trigger {
            source: None,
            seeds: true,
            matters: Box::new(move |kind, delta| matters(kind, &metadata(delta))),
            map: Box::new(move |kind, delta, world, keys| map(kind, &metadata(delta), world, keys)),
        });
        self.uses_discovery()
    }

    pub fn may(self, verbs: &[&'static str], kind: Kind) -> Self {
        self.may_by_name(verbs, kind.group, kind.plural)
    }

    pub fn may_on(self, verbs: &[&'static str], kind: Kind, subresource: &str) -> Self {
        self.may_by_name(verbs, kind.group, &format!("{}/{subresource}", kind.plural))
    }

    /// For rights with wildcards.
    pub fn may_by_name(mut self, verbs: &[&'static str], group: &'static str, resource: &str) -> Self {
        self.rights.extend(verbs.iter().map(|verb| Right {
            namespace: None,
            name: None,
            group,
            resource: resource.to_owned(),
            verb,
        }));
        self
    }

    /// For a right that is confined to one namespace, to one name, or to both.
    pub fn may_only(
        mut self,
        verb: &'static str,
        kind: Kind,
        namespace: Option<&'static str>,
        name: Option<&'static str>,
    ) -> Self {
        self.rights.insert(Right {
            namespace,
            name,
            group: kind.group,
            resource: kind.plural.to_owned(),
            verb,
        });
        self
    }

    pub fn name(&self) -> &'static str {
        self.name
    }

    pub fn scope(&self) -> Scope {
        self.scope
    }

    /// The kinds that it caches.
    pub fn kinds(&self) -> impl Iterator<Item = Kind> {
        self.sources.iter().map(|source| source.collection.kind)
    }

    pub fn lease(&self) -> Option<&str> {
        self.lease.as_deref()
    }

    pub(crate) fn reconcile(&self, key: &str, world: &World<'_>) -> (Outcome, Trail) {
        let outcome = catch_unwind(AssertUnwindSafe(|| (self.reconcile)(key, world)));
        world.judge(outcome.unwrap_or_else(|_| Err(Halt::Failed("the reconcile panicked".to_owned()))))
    }

    /// The kind whose objects its keys usually name.
    pub(crate) fn subject(&self) -> Option<Kind> {
        self.triggers.iter().find(|trigger| trigger.seeds)?.source.map(|source| source.collection.kind)
    }

    pub fn account_name(&self) -> &'static str {
        self.account
    }

    pub fn rights(&self) -> impl Iterator<Item = &Right> {
        self.rights.iter()
    }

    pub(crate) fn watches_all_kinds(&self) -> bool {
        self.triggers.iter().any(|trigger| trigger.source.is_none())
    }

    fn trigger<T: View>(
        mut self,
        seeds: bool,
        matters: fn(&Change<'_, T>) -> bool,
        map: impl Fn(&Change<'_, T>, &World<'_>, &mut Keys) + Send + Sync + 'static,
    ) -> Self {
        self.triggers.push(Trigger::of(seeds, matters, map));
        self.reads::<T>()
    }
}
