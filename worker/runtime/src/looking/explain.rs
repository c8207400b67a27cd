//! Why one object is as it is, as far as this worker's shards can tell.

use bulkhead_feeds::{ApiError, Kind, Query, from_json};
use bulkhead_proto::Severity;
use bulkhead_proto::insight::{Explained, ObjectRef, PlannedWrite};
use bulkhead_support::brakes::describe_limit;
use jiff::{SignedDuration, Timestamp};

use super::looker::{Looker, NoPlan, Rehearsal, Territory};
use super::objects::{is_same_kind, kind_of, reference};
use super::planned::summarise;
use super::voices::Voices;
use crate::catalog::Catalog;
use crate::dispatcher::{Key, Mapping, Runner, to_timestamp};
use crate::object::{Meta, MetaOnly};
use crate::plan::{Plan, Reason, Target, Write};
use crate::reconciler::Purpose;

/// Of each controller. A node may have pods in a hundred namespaces.
const MOST_KEYS: usize = 20;
const LONGEST_REASON: usize = 1500;

/// Reads reasons from a whole object, for a kind whose waiting is not a controller's doing.
#[derive(Clone, Copy, Debug)]
pub struct Describer {
    pub kind: Kind,
    pub describe: Describe,
}

/// From the object as JSON, each reason with who is waited for, such as `kubelet`.
type Describe = fn(&[u8]) -> serde_json::Result<Vec<(&'static str, Reason)>>;

#[derive(Debug, thiserror::Error)]
pub enum LookError {
    #[error("the cluster has no kind {0:?}")]
    NoSuchKind(String),
    #[error("{0} does not exist")]
    NoSuchObject(Box<ObjectRef>),
    #[error(transparent)]
    Api(#[from] ApiError),
}

impl Looker {
    /// Finds the kind by the name that a user typed. The object need not exist.
    pub async fn resolve(&self, kind: &str, namespace: &str, name: &str) -> Result<ObjectRef, LookError> {
        let find =
            |catalog: &Catalog| catalog.find_as_typed(kind).map(|it| reference(it.kind, namespace, name));
        if let Some(found) = self.dispatcher.live.cache.discovered().catalog.as_ref().and_then(find) {
            return Ok(found);
        }
        let [legacy, groups] = Catalog::queries().map(async |query| {
            from_json(&self.dispatcher.live.api.query(&query).await?).map_err(ApiError::unreadable)
        });
        find(&Catalog::new([legacy.await?, groups.await?]))
            .ok_or_else(|| LookError::NoSuchKind(kind.to_owned()))
    }

    /// What the object itself shows.
    pub async fn describe(
        &self,
        object: &ObjectRef,
        describers: &[Describer],
    ) -> Result<Vec<Explained>, LookError> {
        let (kind, ObjectRef { namespace, name, .. }) = (kind_of(object), object);
        let describer = describers.iter().find(|describer| is_same_kind(describer.kind, kind));
        // Nobody here has any business with a Secret's data.
        let query = if describer.is_some() { Query::object } else { Query::metadata }(kind, namespace, name);
        let json = match self.dispatcher.live.api.query(&query).await {
            Err(error) if error.code == Some(404) => {
                return Err(LookError::NoSuchObject(object.clone().into()));
            }
            answer => answer?,
        };
        let meta = from_json::<MetaOnly>(&json).map_err(ApiError::unreadable)?.meta;
        let mut entries =
            Vec::from_iter(held_by_finalizers(kind, &meta).map(|it| self.entry("apiserver", it)));
        let reasons = describer.map_or(Ok(Vec::new()), |describer| (describer.describe)(&json));
        let reasons = reasons.map_err(ApiError::unreadable)?.into_iter();
        entries.extend(reasons.map(|(source, reason)| self.entry(source, reason)));
        Ok(entries)
    }

    /// What the controllers say of it.
    pub async fn inspect(&self, territory: &Territory, object: &ObjectRef) -> Vec<Explained> {
        let meta =
            Meta { namespace: (&object.namespace).into(), name: (&object.name).into(), ..Meta::default() };
        let (about, cache) = (Target::new(kind_of(object), &meta), &self.dispatcher.live.cache);
        let mut entries = Vec::new();
        for runner in &self.runners {
            let mapping = Mapping { cache, runner, discovered: &cache.discovered() };
            let place = (about.kind, about.namespace.as_str(), about.name.as_str());
            let Voices { reasons: mut standing, own, others } =
                Voices::gather(mapping, place, Timestamp::now(), |home| territory.has(home));
            standing.retain(|reason| is_same_object(&reason.about, &about));
            for key in own.iter().chain(others.difference(&own)).take(MOST_KEYS) {
                let rehearsal = self.rehearse(runner, key, Purpose::Explain).await;
                let mut reasons = self.weigh(runner, key, own.contains(key), &about, rehearsal);
                reasons.append(&mut standing);
                if reasons.is_empty()
                    && runner.author.subject.is_some_and(|kind| is_same_kind(kind, about.kind))
                {
                    reasons.extend(
                        own.contains(key).then(|| Reason::note(&about, "Settled", "has nothing to do")),
                    );
                }
                entries.extend(reasons.into_iter().map(|reason| self.entry_of_key(runner, key, reason)));
            }
            entries.extend(standing.into_iter().map(|reason| self.entry(runner.controller.name, reason)));
        }
        entries
    }

    /// The reasons that one rehearsal gives, with those that the runtime knows first.
    fn weigh(
        &self,
        runner: &Runner,
        key: &Key,
        is_own: bool,
        about: &Target,
        rehearsal: Rehearsal,
    ) -> Vec<Reason> {
        let (Rehearsal { plan, mut reasons }, mut first) = (rehearsal, Vec::new());
        let last_trouble = runner.journal.last(key).and_then(|last| last.trouble).filter(|_| is_own);
        let failure = |text: &str| Reason::cause(about, "Failed", format!("cannot be reconciled: {text}"));
        match plan {
            Ok(plan) => {
                let is_its_key = is_own && key.name == about.name;
                let concerns = |write: &&Write| is_its_key || is_same_object(&write.target, about);
                first.extend(self.weigh_writes(runner, key, &plan, concerns, last_trouble.as_deref(), about));
                reasons.extend(plan.reasons());
                reasons.extend(plan.unfinished.as_deref().filter(|_| is_own).map(failure));
            }
            Err(NoPlan::Failed(text)) if is_own => first.push(failure(&text)),
            Err(why @ (NoPlan::Cold | NoPlan::CallsOut)) if is_own => first.push(match last_trouble {
                Some(trouble) => failure(&trouble),
                None => {
                    Reason::note(about, "Unjudged", format!("cannot be judged by this controller: {why}"))
                }
            }),
            Err(_) => {}
        }
        first.extend(reasons.into_iter().filter(|reason| is_same_object(&reason.about, about)));
        first
    }

    fn weigh_writes(
        &self,
        runner: &Runner,
        key: &Key,
        plan: &Plan,
        concerns: impl Fn(&&Write) -> bool,
        last_trouble: Option<&str>,
        about: &Target,
    ) -> Option<Reason> {
        let sender = &self.dispatcher.writer.sender;
        let writes = summarise(runner.controller.name, plan.writes().filter(concerns), &sender.braking);
        let (write, _) = writes.iter().find(|(write, _)| write.held_by.is_some()).or(writes.first())?;
        let PlannedWrite { verb, kind, name, count, resource, subresource, .. } = write;
        let action = match (count, subresource.as_str()) {
            (1, "") => format!("{verb} {kind} {name}"),
            (1, part) => format!("{verb} the {part} of {kind} {name}"),
            _ => format!("{verb} {count} {resource}"),
        };
        let cause = |code, why: &str| Some(Reason::cause(about, code, format!("cannot {action}: {why}")));
        if let Some(pause) = &write.held_by {
            return cause("Paused", pause);
        }
        if !sender.ownership.owns(&key.home) {
            let text = format!("would have Bulkhead {action}, but no worker may write here at present");
            return Some(Reason::symptom(about, "NotInCharge", text));
        }
        match (last_trouble, sender.braking.limit_of(about.tenant())) {
            (Some(trouble), _) => cause("Refused", trouble),
            (None, Some(limit)) => {
                let text = format!("waits to {action}: {}", describe_limit(about.tenant(), limit));
                Some(Reason::cause(about, "Limited", text))
            }
            (None, None) => Some(Reason::symptom(about, "Working", format!("is about to {action}"))),
        }
    }

    fn entry_of_key(&self, runner: &Runner, key: &Key, reason: Reason) -> Explained {
        let (last, time) = (runner.journal.last(key), |instant| format!("{:.0}", to_timestamp(instant)));
        Explained {
            last_outcome: last.as_ref().map(|last| last.outcome.to_owned()),
            last_attempt: last.as_ref().map(|last| time(last.at)),
            next_attempt: runner.next_pass(key).map(time),
            trace_id: last.and_then(|last| last.trace?.exported_id()),
            ..self.entry(runner.controller.name, reason)
        }
    }

    fn entry(
        &self,
        controller: &str,
        Reason { about, code, mut text, severity, until, awaited }: Reason,
    ) -> Explained {
        text.truncate(text.floor_char_boundary(LONGEST_REASON));
        if let Some(until) = until {
            let left = SignedDuration::from_secs(until.duration_since(Timestamp::now()).as_secs().max(0));
            text += &format!(" until {until:.0}, in {left:#}");
        }
        Explained {
            kind: about.kind.name.into(),
            namespace: about.namespace.into(),
            name: about.name.into(),
            controller: controller.into(),
            worker: self.dispatcher.worker.clone(),
            reason: text,
            code: code.into(),
            severity: Severity::name(severity).into(),
            waits_for: awaited
                .iter()
                .map(|(kind, namespace, name)| reference(*kind, namespace, name))
                .collect(),
            ..Explained::default()
        }
    }
}

fn is_same_object(a: &Target, b: &Target) -> bool {
    is_same_kind(a.kind, b.kind) && (&a.namespace, &a.name) == (&b.namespace, &b.name)
}

/// A symptom, since the controller behind a finalizer may know more.
fn held_by_finalizers(kind: Kind, meta: &Meta) -> Option<Reason> {
    let finalizers: Vec<_> = meta.finalizers.iter().map(|finalizer| finalizer.as_str()).collect();
    let text = match finalizers[..] {
        [] => return None,
        [one] => format!("is being deleted, and is kept by the finalizer {one}"),
        _ => format!("is being deleted, and is kept by the finalizers {}", finalizers.join(", ")),
    };
    meta.is_deleting().then(|| Reason::symptom(Target::new(kind, meta), "Finalizers", text))
}
