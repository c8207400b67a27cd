//! One controller, its cache and a stand-in for the apiserver.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::sync::Arc;

use bulkhead_feeds::{ApiError, Encoded, Glance, Kind};
use bulkhead_model::features::{Features, Gates};
use bulkhead_model::ranges::RangeSet;
use bulkhead_model::shard::Space;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::answers::Answers;
use super::planned::{Planned, show_reason};
use crate::cache::{Cache, CachedView, Changed, Delta, Discovered, Listener, Stored, Views};
use crate::catalog::{Catalog, Resource};
use crate::dispatcher::{MOST_ROUNDS, Mapping, Runner};
use crate::home::{Home, Scope};
use crate::looking::Voices;
use crate::metrics::Metrics;
use crate::object::{Meta, View};
use crate::plan::{Halt, Kept, Plan, Target};
use crate::reconciler::{Context, Controller, Hints, Keys, Purpose, Trail, World};

/// The namespace of objects that name none.
pub const NAMESPACE: &str = "shop";

/// The time of every reconcile, unless [`Fixture::now`] is changed: 2030-01-01T00:00:00Z.
pub const NOW: Timestamp = Timestamp::constant(1_893_456_000, 0);

/// `seconds` before [`NOW`]; after it, if negative.
pub fn ago(seconds: i64) -> Timestamp {
    NOW - jiff::SignedDuration::from_secs(seconds)
}

pub struct Fixture {
    pub now: Timestamp,
    pub in_touch_since: Timestamp,
    pub owned_since: Timestamp,
    /// Of the shard's last owner.
    pub late_writes_until: Option<Timestamp>,
    doubts: Vec<(Target, Timestamp)>,
    runner: Runner,
    cache: Cache,
    changes: Arc<Changes>,
    answers: Answers,
    memories: BTreeMap<String, Kept>,
    hints: BTreeMap<String, Hints>,
    versions: u64,
}

#[derive(Default)]
struct Changes(Mutex<Vec<Changed>>);

impl Listener for Changes {
    fn changed(&self, _: &Cache, change: Changed) {
        self.0.lock().push(change);
    }
}

impl Fixture {
    pub fn new(controller: Controller) -> Self {
        let (mut views, changes) = (Views::default(), Arc::<Changes>::default());
        let runner = Runner::new(
            controller,
            &mut views,
            NonZeroUsize::MIN,
            None,
            &Metrics::new(&mut Default::default()),
        );
        views.declared.iter().for_each(|view| view.change_synced(|_| RangeSet::everything()));
        let cache = Cache::new(views, changes.clone());
        cache.publish(Discovered { catalog: Some(Catalog::default()), ..Discovered::default() });
        Self {
            now: NOW,
            in_touch_since: ago(86_400),
            owned_since: ago(86_400),
            late_writes_until: None,
            doubts: Vec::new(),
            runner,
            cache,
            changes,
            answers: Answers::default(),
            memories: BTreeMap::new(),
            hints: BTreeMap::new(),
            versions: 0,
        }
    }

    /// Makes the cluster Kubernetes 1.`minor`, with its default gates. Without this it is 1.34.
    pub fn on_release(&mut self, minor: u16) -> &mut Self {
        *self.cache.features.write() = Features::of(minor, &Gates::new());
        self
    }

    /// Stores an object in the cache and in the apiserver, replacing one of the same name. Unless given, its
    /// namespace is [`NAMESPACE`], its UID `<name>-uid`, its generation 1 and its age an hour.
    pub fn add<T: View>(&mut self, object: Value) -> &mut Self {
        self.add_any(T::kind(), object)
    }

    pub fn add_any(&mut self, kind: Kind, object: Value) -> &mut Self {
        let json = self.store_live(kind, object).to_string().into_bytes();
        let glance: Glance = serde_json::from_slice(&json).expect("an object");
        self.cache.absorb(kind, &glance, &json);
        self.note_hints();
        self
    }

    /// Makes the cache lag: the apiserver has this object instead.
    pub fn set_live(&mut self, kind: Kind, object: Value) -> &mut Self {
        self.store_live(kind, object);
        self
    }

    /// Makes the cache lag: the apiserver no longer has this object.
    pub fn remove_live(&mut self, kind: Kind, name: &str) -> &mut Self {
        self.answers.objects.remove(&kind.object_path(NAMESPACE, name));
        self
    }

    /// Removes an object from the cache and from the apiserver.
    pub fn remove(&mut self, kind: Kind, name: &str) -> &mut Self {
        self.remove_in(kind, if kind.namespaced { NAMESPACE } else { "" }, name)
    }

    pub fn remove_in(&mut self, kind: Kind, namespace: &str, name: &str) -> &mut Self {
        if let Some(cached) = self.cache.newest(kind, namespace, name) {
            self.cache.departures.note(kind, cached.metadata());
            self.cache.bury(kind, namespace, name, &cached.metadata().uid);
            self.note_hints();
        }
        self.answers.objects.remove(&kind.object_path(namespace, name));
        self
    }

    /// Has a write to this object, or its creation if it is not cached, end without a known outcome. It may land
    /// until then.
    pub fn doubt(&mut self, kind: Kind, namespace: &str, name: &str, until: Timestamp) -> &mut Self {
        let meta = match self.cache.newest(kind, namespace, name) {
            Some(cached) => cached.metadata().clone(),
            None => Meta { namespace: namespace.into(), name: name.into(), ..Meta::default() },
        };
        self.doubts.push((Target::new(kind, &meta), until));
        self
    }

    pub fn forget_doubts(&mut self) -> &mut Self {
        self.doubts.clear();
        self
    }

    /// Answers the query with this path, parameters included.
    pub fn answer(&mut self, path: &str, answer: Result<Value, ApiError>) -> &mut Self {
        self.answers.given.insert(path.to_owned(), answer.map(|value| value.to_string().into()));
        self
    }

    /// Adds a kind to the catalog, with all verbs. If `is_listed`, [`World::metadata`] has the objects added later.
    pub fn serve(&mut self, kind: Kind, subresources: &[&str], is_listed: bool) -> &mut Self {
        let verbs = ["create", "delete", "deletecollection", "get", "list", "patch", "update", "watch"];
        let resource = Resource {
            kind,
            versions: vec![kind.version.into()],
            verbs: verbs.map(Into::into).into(),
            subresources: subresources.iter().map(|name| (*name).into()).collect(),
            short_names: Vec::new(),
        };
        let (before, mut catalog) = (self.cache.discovered(), self.catalog());
        let mut views = before.views.clone();
        if resource.is_watched() {
            let view = self.cache.whole_view(kind).unwrap_or_else(|| self.cache.add_metadata_view(kind));
            view.change_synced(|_| if is_listed { RangeSet::everything() } else { RangeSet::default() });
            views.insert(kind, view);
        }
        catalog.resources.push(resource);
        catalog.resources.sort_by_key(|resource| resource.kind);
        self.cache.publish(Discovered { catalog: Some(catalog), views, withdrawn: before.withdrawn.clone() });
        self
    }

    /// Takes a kind out of the catalog and the cache, without deleting its objects.
    pub fn withdraw(&mut self, kind: Kind) -> &mut Self {
        let (mut catalog, mut views) = (self.catalog(), self.cache.discovered().views.clone());
        catalog.resources.retain(|resource| resource.kind != kind);
        let withdrawn = self.cache.withdrawn_under(&catalog);
        views.remove(&kind).inspect(|view| self.cache.remove_view(view));
        self.cache.publish(Discovered { catalog: Some(catalog), views, withdrawn });
        self
    }

    fn catalog(&self) -> Catalog {
        self.cache.discovered().catalog.clone().unwrap_or_default()
    }

    pub fn reconcile(&mut self, key: &str) -> Planned {
        self.try_reconcile(key).expect("the reconcile failed")
    }

    /// Reconciles `key`, answering live reads from the apiserver's state. The plan is not carried out, but what it
    /// remembers reaches the next call.
    pub fn try_reconcile(&mut self, key: &str) -> Result<Planned, Halt> {
        let mut context = self.context();
        context.memory = self.memories.get(key).cloned();
        context.hints = self.hints.insert(key.to_owned(), Hints::vague()).unwrap_or_else(Hints::vague);
        let (plan, trail) = self.plan(key, &mut context)?;
        self.hints.insert(key.to_owned(), Hints::default());
        self.memories.remove(key);
        self.memories.extend(plan.memory.clone().map(|memory| (key.to_owned(), memory)));
        let mut live_reads: Vec<_> =
            context.answers.keys().map(|question| question.query().path().to_owned()).collect();
        live_reads.sort();
        Ok(Planned::new(&self.runner.controller, plan, live_reads, trail.wants_fresh))
    }

    /// The plan that `diff` sees.
    pub fn rehearse(&self, key: &str) -> Planned {
        let mut context = Context { purpose: Purpose::Diff, hints: Hints::vague(), ..self.context() };
        let (plan, _) = self.plan(key, &mut context).expect("the reconcile failed");
        Planned::new(&self.runner.controller, plan, Vec::new(), false)
    }

    /// The controller's reasons for an object, each like `symptom: has 1 of 2 pods available -> Pod web-a`.
    pub fn explain(&self, kind: Kind, name: &str) -> Vec<String> {
        let mapping =
            Mapping { cache: &self.cache, runner: &self.runner, discovered: &self.cache.discovered() };
        let Voices { mut reasons, own, others } = Voices::gather(
            mapping,
            (kind, if kind.namespaced { NAMESPACE } else { "" }, name),
            self.now,
            |_| true,
        );
        for key in own.union(&others) {
            let mut context = Context { purpose: Purpose::Explain, hints: Hints::vague(), ..self.context() };
            let (plan, trail) = self.plan(&key.name, &mut context).expect("the reconcile failed");
            reasons.extend(trail.reasons.into_iter().chain(plan.reasons()));
        }
        reasons
            .iter()
            .filter(|it| it.about.kind == kind && it.about.name == name)
            .map(|it| show_reason(it, self.now))
            .collect()
    }

    fn plan(&self, key: &str, context: &mut Context) -> Result<(Plan, Trail), Halt> {
        for _ in 0..MOST_ROUNDS {
            let (outcome, trail) =
                self.look(key, context, |world| self.runner.controller.reconcile(key, &world));
            if trail.asked.is_empty() && trail.calls.is_empty() {
                return Ok((outcome?, trail));
            }
            for (key, call) in trail.calls {
                context.results.insert(
                    key,
                    futures::FutureExt::now_or_never(call)
                        .expect("the fixture takes only calls that never wait"),
                );
            }
            for question in trail.asked {
                let answer = self.answers.to(&question, &self.catalog());
                context.answers.insert(question, answer);
            }
        }
        Err(Halt::Failed("the runtime would give up on so many rounds of live reads".to_owned()))
    }

    /// What the plan would write instead, if the apiserver refused one of its writes.
    pub fn after_failure(&self, planned: &Planned, error: &ApiError) -> Planned {
        let instead = planned.plan.fallback.as_ref().map(|fallback| fallback(error)).unwrap_or_default();
        Planned::new(&self.runner.controller, instead, Vec::new(), false)
    }

    /// The keys that this change wakes, sorted. The cache is not changed.
    pub fn woken_by(&mut self, kind: Kind, old: Option<Value>, new: Option<Value>) -> Vec<String> {
        let [old, new] = [old, new].map(|side| side.map(|object| self.complete(kind, object).to_string()));
        let mut keys = Keys::default();
        for view in &self.cache.views_of(kind) {
            let decode = |side: &Option<String>| -> Option<Stored> {
                let encoded = Encoded::Bare(side.as_ref()?.as_bytes());
                view.source.decode(&encoded.header().expect("an object"), encoded)
            };
            self.map(view, &Delta { old: decode(&old), new: decode(&new) }, &mut keys);
        }
        let mut keys: Vec<String> = keys.0.into_iter().map(|(key, _)| key.into()).collect();
        keys.sort();
        keys.dedup();
        keys
    }

    /// Keeps the hints that these changes give, once there is a memory for them to be about.
    fn note_hints(&mut self) {
        let changes = std::mem::take(&mut *self.changes.0.lock());
        let mut keys = Keys::default();
        for change in changes.iter().filter(|_| !self.memories.is_empty()) {
            self.map(&change.view, &change.delta, &mut keys);
        }
        for (key, hints) in keys.0 {
            self.hints.entry(key.into()).or_default().merge(hints);
        }
    }

    fn map(&self, view: &CachedView, delta: &Delta, keys: &mut Keys) {
        for trigger in &self.runner.controller.triggers {
            if trigger.listens_to(view, &self.cache.discovered()) && (trigger.matters)(view.kind(), delta) {
                self.look("", &self.context(), |world| (trigger.map)(view.kind(), delta, &world, keys));
            }
        }
    }

    fn context(&self) -> Context {
        Context {
            now: self.now,
            in_touch_since: self.in_touch_since,
            owned_since: self.owned_since,
            late_writes_until: self.late_writes_until,
            doubts: self.doubts.iter().filter(|(_, until)| *until > self.now).cloned().collect(),
            ..Context::default()
        }
    }

    fn look<T>(&self, key: &str, context: &Context, look: impl FnOnce(World<'_>) -> T) -> T {
        let home = match self.runner.controller.scope {
            Scope::Namespace => Home::new(Space::Namespace, NAMESPACE),
            Scope::Node => Home::new(Space::Node, key),
            Scope::Duty(duty) => Home::new(Space::Cluster, duty),
        };
        self.runner.in_world(
            &self.cache,
            &self.cache.partition(Some(&home)),
            &self.cache.discovered(),
            context,
            look,
        )
    }

    fn store_live(&mut self, kind: Kind, object: Value) -> Value {
        let object = self.complete(kind, object);
        let [namespace, name] =
            ["namespace", "name"].map(|field| object["metadata"][field].as_str().unwrap_or_default());
        self.answers.objects.insert(kind.object_path(namespace, name), object.clone());
        object
    }

    fn complete(&mut self, kind: Kind, mut object: Value) -> Value {
        self.versions += 1;
        (object["apiVersion"], object["kind"]) = (kind.api_version().into(), kind.name.into());
        let meta = object["metadata"].as_object_mut().expect("metadata");
        let uid = format!("{}-uid", meta["name"].as_str().expect("a name"));
        meta.insert("resourceVersion".to_owned(), self.versions.to_string().into());
        meta.entry("uid").or_insert(uid.into());
        meta.entry("generation").or_insert(1.into());
        meta.entry("creationTimestamp").or_insert(json!(ago(3600)));
        meta.entry("namespace").or_insert(if kind.namespaced { NAMESPACE } else { "" }.into());
        object
    }
}
