//! What a reconcile can see: the cache, the time, and the answers to what it has asked.

use std::any::TypeId;
use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, LazyLock};

use bulkhead_feeds::{ApiError, Kind, Name, Query, from_json};
use bulkhead_model::features::{Feature, Features};
use bytes::Bytes;
use futures::FutureExt;
use jiff::{SignedDuration, Timestamp};
use serde::de::DeserializeOwned;

use super::hints::Hints;
use super::outside::{Call, Grant};
use crate::cache::{CachedView, Departures, Discovered, Question, Stored, Subject, Table, Tables, ViewId};
use crate::clock::Seen;
use crate::home::Home;
use crate::object::{IndexKey, Labels, Meta, MetaOnly, Selector, Uid, View};
use crate::plan::{Halt, Kept, Outcome, Reason, Target};

/// All that a reconcile knows beside the cache.
#[derive(Default)]
pub(crate) struct Context {
    pub now: Timestamp,
    /// How far the wall clock has been stepped since the process started.
    pub clock_step: SignedDuration,
    pub in_touch_since: Timestamp,
    pub owned_since: Timestamp,
    pub late_writes_until: Option<Timestamp>,
    /// Our own writes of unknown outcome, and until when each may land.
    pub doubts: Vec<(Target, Timestamp)>,
    pub memory: Option<Kept>,
    pub hints: Hints,
    /// The discovered kinds that this pass has failed to list.
    pub unlistable: BTreeSet<ViewId>,
    pub answers: BTreeMap<Question, Result<Bytes, ApiError>>,
    pub grant: Grant,
    /// Those of outside calls.
    pub results: BTreeMap<String, Kept>,
    pub purpose: Purpose,
}

/// What a plan is made for.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Purpose {
    #[default]
    Work,
    Diff,
    Explain,
}

/// What a reconcile read and asked for.
#[derive(Default)]
pub(crate) struct Trail {
    pub read: BTreeMap<ViewId, Arc<CachedView>>,
    pub wants_fresh: bool,
    pub asked: BTreeSet<Question>,
    pub calls: BTreeMap<String, Call>,
    pub calls_to_delete: bool,
    pub reasons: Vec<Reason>,
    /// An unreadable object that a look-up met.
    met: Option<String>,
    /// By view, one that a look-up by index could not judge.
    unjudged: BTreeMap<TypeId, (Kind, String)>,
    /// The views whose unreadable objects the reconciler answers for.
    excused: BTreeSet<TypeId>,
}

/// One namespace, node or duty, with the cluster-scoped objects that every worker has.
///
/// The cache shows this worker's own writes at once, but may lag behind anyone else's. Before deleting or
/// adopting because of what it shows or lacks, check with [`World::live`]. Lists are sorted by name.
///
/// An object that its view cannot decode is never taken for absent. A look-up that meets one fails the reconcile.
/// One by index or selector cannot tell whether it would have, so the plan then destroys no object of another kind.
///
/// # Panics
///
/// If asked for a view that the controller has not declared.
pub struct World<'a> {
    pub(crate) features: Features,
    pub(crate) home: Option<&'a Home>,
    pub(crate) local: &'a Tables,
    pub(crate) shared: &'a Tables,
    pub(crate) views: &'a [Arc<CachedView>],
    pub(crate) discovered: &'a Discovered,
    pub(crate) departures: &'a Departures,
    pub(crate) context: &'a Context,
    pub(crate) trail: RefCell<Trail>,
}

impl<'a> World<'a> {
    pub fn now(&self) -> Timestamp {
        self.context.now
    }

    /// Every controller is seeded again when this changes.
    pub fn has(&self, feature: Feature) -> bool {
        self.features.has(feature)
    }

    /// Whether the cluster runs Kubernetes 1.`minor` or later.
    pub fn is_at_least(&self, minor: u16) -> bool {
        self.features.minor >= minor
    }

    /// The namespace being worked on; empty for node and cluster controllers.
    pub fn namespace(&self) -> &'a str {
        self.home.map_or("", Home::namespace)
    }

    /// Since when this worker has owned the shard without a break. Nothing from before is remembered.
    pub fn owned_since(&self) -> Timestamp {
        self.context.owned_since
    }

    /// Since when this worker has reached the apiserver without a break. Silence from before then proves nothing:
    /// others may not have reached it either.
    pub fn in_touch_since(&self) -> Timestamp {
        self.context.in_touch_since
    }

    /// On the scale of [`World::now`].
    pub fn time_of(&self, seen: Seen) -> Timestamp {
        seen.0 + self.context.clock_step
    }

    /// Set while writes of the shard's last owner may still land. Nothing tells which objects they were for.
    pub fn late_writes_until(&self) -> Option<Timestamp> {
        self.context.late_writes_until
    }

    /// Set while a write to this object may still land: one of ours of unknown outcome, or any of the last owner's.
    pub fn late_writes_to(&self, kind: Kind, namespace: &str, name: &str) -> Option<Timestamp> {
        // A write without a name is for a whole collection.
        let concerns = |target: &Target| {
            target.kind == kind && target.namespace == namespace && ["", name].contains(&target.name.as_str())
        };
        let own = self.context.doubts.iter().filter(|(target, _)| concerns(target));
        own.map(|(_, until)| *until).chain(self.late_writes_until()).max()
    }

    /// The objects of a kind for which a write of ours, of unknown outcome, may still land.
    pub fn doubted(&self, kind: Kind) -> Vec<&'a Target> {
        self.context.doubts.iter().map(|(target, _)| target).filter(|target| target.kind == kind).collect()
    }

    /// The [hints](crate::Keys::add_with_hint) that this key was woken with since its last plan, which tell what is
    /// out of date in that plan's memory. `None` if anything may be. A hint can arrive a moment after its change.
    pub fn hints(&self) -> Option<&'a BTreeSet<Name>> {
        self.context.hints.named()
    }

    pub fn get<T: View>(&self, name: &str) -> Option<&'a T> {
        let object = self.table::<T>().get(name)?;
        if object.is_unreadable() {
            self.trail.borrow_mut().met = Some(describe::<T>(object));
        }
        object.view()
    }

    /// Like [`World::get`], but an unreadable object fails nothing: the caller gets its metadata, and answers for it.
    pub fn try_get<T: View>(&self, name: &str) -> Result<Option<&'a T>, &'a Meta> {
        self.table::<T>().get(name).map(|object| object.view().ok_or(object.metadata())).transpose()
    }

    /// Like [`World::get`], for where taking an unreadable object for absent is the safe side.
    pub fn readable<T: View>(&self, name: &str) -> Option<&'a T> {
        self.try_get(name).ok().flatten()
    }

    /// The objects that `T` cannot decode. From here on this pass's look-ups of `T` leave them out, except
    /// [`World::get`], and the caller answers for keeping whatever they may hold. For a duty, in which one
    /// object must not stop the work on all others.
    pub fn unreadable<T: View>(&self) -> Vec<&'a Meta> {
        let table = self.table::<T>();
        let mut trail = self.trail.borrow_mut();
        trail.excused.insert(TypeId::of::<T>());
        trail.unjudged.remove(&TypeId::of::<T>());
        table.unreadable().map(|object| object.metadata()).collect()
    }

    pub fn all<T: View>(&self) -> Vec<&'a T> {
        self.decoded(self.table::<T>().objects())
    }

    pub fn count<T: View>(&self) -> usize {
        self.table::<T>().objects().len()
    }

    /// The objects that name `owner` in any owner reference.
    pub fn owned_by<T: View>(&self, owner: &Uid) -> Vec<&'a T> {
        self.decoded(self.table::<T>().indexed(IndexKey::owner(owner)))
    }

    /// The objects whose [`View::index_keys`] hold `key`.
    pub fn indexed<T: View>(&self, key: IndexKey) -> Vec<&'a T> {
        self.decoded(self.partly_indexed::<T>().indexed(key))
    }

    /// The objects that `selector` matches.
    pub fn selected<T: View>(&self, selector: &Selector) -> Vec<&'a T> {
        self.decoded(self.table::<T>().selected(selector, T::INDEX_LABELS))
    }

    /// The objects whose own [`View::selector`] matches `labels`.
    pub fn selecting<T: View>(&self, labels: &Labels) -> Vec<&'a T> {
        self.decoded(self.partly_indexed::<T>().selecting(labels))
    }

    /// The object as it is now, read from the apiserver once per pass. Its view need not be declared.
    pub fn live<T: View>(&self, name: &str) -> Result<Option<T>, Halt> {
        self.live_in(self.namespace(), name)
    }

    pub fn live_in<T: View>(&self, namespace: &str, name: &str) -> Result<Option<T>, Halt> {
        self.live_object(Query::object(T::KIND, namespace, name), T::KIND, namespace, name)
    }

    /// Like [`World::live`], for any kind. Annotations are included.
    pub fn live_metadata(&self, kind: Kind, namespace: &str, name: &str) -> Result<Option<Meta>, Halt> {
        let object = self.live_object(Query::metadata(kind, namespace, name), kind, namespace, name)?;
        Ok(object.map(|object: MetaOnly| object.meta))
    }

    /// The apiserver's answer to any query, fetched once per pass. To have several fetched at once, ask for all
    /// of them before the first `?`. Waiting for these holds up no other key.
    pub fn ask<T: DeserializeOwned>(&self, query: Query) -> Result<Result<T, ApiError>, Halt> {
        // A pass reads an object once, so that what it has checked of a live read holds for this answer too.
        let mut asked = self.context.answers.keys();
        let read = asked.find(|it| matches!(it, Question::Object(known, _) if *known == query));
        self.answer(read.cloned().unwrap_or(Question::Other(query)))
    }

    /// Has the plan carried out only if every table that the reconcile read in this namespace, node or duty was
    /// listed anew during this pass. For acting on the absence of objects whose names are not known.
    pub fn insist_on_fresh_lists(&self) {
        self.trail.borrow_mut().wants_fresh = true;
    }

    /// Whether the plan is only looked at, by `diff` or `explain`. Nothing may be signed for it.
    pub fn is_rehearsal(&self) -> bool {
        self.context.purpose != Purpose::Work
    }

    /// Says why an object waits. `reason` is called only when somebody asks, so it costs a reconcile nothing.
    pub fn explain<R: Into<Option<Reason>>>(&self, reason: impl FnOnce() -> R) {
        if self.context.purpose == Purpose::Explain {
            let reason = reason().into();
            self.trail.borrow_mut().reasons.extend(reason);
        }
    }

    /// Says that the next [call](World::call) deletes something, so that a pause of deletes stops it.
    pub fn next_call_deletes(&self) {
        self.trail.borrow_mut().calls_to_delete = true;
    }

    pub fn grant(&self) -> Grant {
        self.context.grant.clone()
    }

    /// The result of an outside call, made once per pass and `key`. It is started only while the shard is ours, and
    /// holds up neither other keys nor a move, so it needs a deadline of its own and may overlap with the next owner's.
    pub fn call<T, F>(&self, key: &str, start: impl FnOnce(Grant) -> F) -> Result<T, Halt>
    where
        T: Clone + Send + Sync + 'static,
        F: Future<Output = T> + Send + 'static,
    {
        if let Some(result) = self.context.results.get(key) {
            return result
                .downcast_ref()
                .cloned()
                .ok_or_else(|| Halt::Failed(format!("two calls are both named {key:?}")));
        }
        let call = start(self.context.grant.clone()).map(|result| Arc::new(result) as Kept);
        self.trail.borrow_mut().calls.insert(key.to_owned(), call.boxed());
        Err(Halt::Asked)
    }

    /// Holds a reconcile's outcome to what it could not read.
    pub(super) fn judge(&self, mut outcome: Outcome) -> (Outcome, Trail) {
        let mut trail = self.trail.take();
        if let Some(object) = &trail.met {
            outcome = Err(Halt::Failed(format!("{object} cannot be decoded")));
            // They were asked for as though the object were absent.
            trail.calls.clear();
        }
        if let Ok(plan) = &mut outcome
            && !trail.unjudged.is_empty()
        {
            // A look-up of the written kind found what to act on. One of another kind found reasons to keep it.
            plan.withhold(|write| {
                let (_, object) = trail.unjudged.values().find(|(kind, _)| *kind != write.target.kind)?;
                Some(format!("{object} cannot be decoded, and may need it"))
            });
        }
        (outcome, trail)
    }

    /// For a look-up by what only a decoded object can tell.
    fn partly_indexed<T: View>(&self) -> &'a Table {
        let table = self.table::<T>();
        let mut trail = self.trail.borrow_mut();
        if let Some(object) = table.unreadable().next()
            && !trail.excused.contains(&TypeId::of::<T>())
        {
            trail.unjudged.insert(TypeId::of::<T>(), (T::kind(), describe::<T>(object)));
        }
        table
    }

    fn live_object<T: DeserializeOwned>(
        &self,
        query: Query,
        kind: Kind,
        namespace: &str,
        name: &str,
    ) -> Result<Option<T>, Halt> {
        // No object has such a name, and the path would mean something else.
        if matches!(name, "" | "." | "..") {
            return Ok(None);
        }
        let namespace = if kind.namespaced { namespace } else { "" };
        match self.answer(Question::Object(
            query,
            Subject { kind, namespace: namespace.into(), name: name.into() },
        ))? {
            Err(error) if error.is_not_found() => Ok(None),
            answer => Ok(Some(answer?)),
        }
    }

    pub(super) fn answer<T: DeserializeOwned>(
        &self,
        question: Question,
    ) -> Result<Result<T, ApiError>, Halt> {
        let Some(answer) = self.context.answers.get(&question) else {
            self.trail.borrow_mut().asked.insert(question);
            return Err(Halt::Asked);
        };
        Ok(answer.clone().and_then(|json| from_json(&json).map_err(ApiError::unreadable)))
    }

    fn table<T: View>(&self) -> &'a Table {
        match self.views.iter().find(|view| view.source.view == TypeId::of::<T>()) {
            Some(view) => self.table_of(view),
            None => panic!("the controller reads {} without declaring it", std::any::type_name::<T>()),
        }
    }

    pub(crate) fn table_of(&self, view: &Arc<CachedView>) -> &'a Table {
        self.trail.borrow_mut().read.entry(view.id).or_insert_with(|| view.clone());
        self.unrecorded_table_of(view)
    }

    pub(crate) fn unrecorded_table_of(&self, view: &CachedView) -> &'a Table {
        static EMPTY: LazyLock<Table> = LazyLock::new(Table::default);
        let tables = if view.space().is_some() { self.local } else { self.shared };
        tables.get(&view.id).map_or(&EMPTY, Box::as_ref)
    }

    fn decoded<T: View>(&self, objects: impl IntoIterator<Item = &'a Stored>) -> Vec<&'a T> {
        let view = |object: &'a Stored| {
            object.view().or_else(|| {
                let mut trail = self.trail.borrow_mut();
                if !trail.excused.contains(&TypeId::of::<T>()) {
                    trail.met = Some(describe::<T>(object));
                }
                None
            })
        };
        objects.into_iter().filter_map(view).collect()
    }
}

fn describe<T: View>(object: &Stored) -> String {
    format!("{} {}", T::kind().name, object.metadata().name)
}
