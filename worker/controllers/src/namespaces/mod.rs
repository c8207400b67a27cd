//! Empties a namespace that is being deleted, pods first, and then lets it go.
//!
//! The cache only says when to wait. What is deleted, and that nothing is left, is decided from live lists.

mod reasons;
mod report;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::time::Duration;

use bulkhead_runtime::{
    ApiError, Change, Controller, Halt, Keys, Kind, Memory, Meta, Outcome, Plan, Query, Resource, Scope,
    Sieve, Target, View, World, Write,
};
use bulkhead_support::backoff::Backoff;
use bulkhead_support::flags;
use bulkhead_views::{Namespace, Pod};
use jiff::SignedDuration;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use report::Report;

const FINALIZER: &str = "kubernetes";

/// An apiserver that has not heard of the deletion yet still admits new objects. After this long, all have heard,
/// and all announce the kinds that were defined before it.
const ADMISSION_LAG: SignedDuration = SignedDuration::from_secs(5);

/// For what no watch announces: the end of an unwatched object, or the repair of a kind.
const POLLING: Backoff = Backoff::new(Duration::from_millis(50), Duration::from_secs(15));

#[derive(Clone, Debug, clap::Args)]
pub struct NamespaceFlags {
    /// The longest time between two looks at a namespace that is being deleted
    #[arg(long, value_name = "DURATION", value_parser = flags::duration, default_value = "5m")]
    namespace_sync_period: Duration,
}

struct Progress {
    /// The kinds that were found empty when nothing could be added any more.
    emptied: BTreeSet<Kind>,
    pauses: Backoff,
}

impl Default for Progress {
    fn default() -> Self {
        Self { emptied: BTreeSet::new(), pauses: POLLING }
    }
}

pub fn deletion(flags: &NamespaceFlags) -> Controller {
    let period = Some(flags.namespace_sync_period).filter(|period| !period.is_zero());
    Controller::with_memory("namespace-controller", Scope::Namespace, move |name, world, memory| {
        reconcile(name, period, world, memory)
    })
    .seeded_by::<Namespace>(|change, _, keys| keys.add_all(change.sides().filter(|it| it.meta.is_deleting())))
    .explains(reasons::explain)
    .watches_every_kind(
        |kind, change| {
            kind.namespaced && change.alters(|meta| (&meta.uid, &meta.finalizers, needs_deleting(meta)))
        },
        wake,
    )
    .may_by_name(&["delete", "deletecollection"], "*", "*")
    .may_on(&["patch"], Namespace::KIND, "status")
    .may_on(&["update"], Namespace::KIND, "finalize")
}

fn wake(kind: Kind, change: &Change<'_, Meta>, world: &World<'_>, keys: &mut Keys) {
    let Some(namespace) = world.get::<Namespace>(world.namespace()).filter(|it| it.meta.is_deleting()) else {
        return;
    };
    // While pods drain, only a new one or the end of the last is news.
    let is_draining = world.glimpse(Pod::KIND).is_some_and(|pods| pods.all().len() > 0);
    if !is_draining || (kind == Pod::KIND && change.new.is_some_and(needs_deleting)) {
        keys.add(&namespace.meta.name);
    }
}

fn reconcile(
    name: &str,
    period: Option<Duration>,
    world: &World<'_>,
    memory: &mut Memory<Progress>,
) -> Outcome {
    let namespace = world.get::<Namespace>(name).filter(|namespace| !namespace.spec.finalizers.is_empty());
    let Some((namespace, deleted)) = namespace.and_then(|it| Some((it, it.meta.deleted?))) else {
        return Ok(Plan::new());
    };
    let (now, sealed) = (world.now(), deleted + ADMISSION_LAG);
    let pods: Vec<&Meta> = world.glimpse(Pod::KIND).into_iter().flat_map(|pods| pods.all()).collect();
    let mut plan = if pods.is_empty() && now < sealed {
        let mut plan = Plan::new();
        plan.wake_at(sealed);
        plan
    } else if !pods.is_empty() && !pods.iter().any(|pod| needs_deleting(pod)) {
        Report::new(world.catalog()).write(namespace, now).into()
    } else {
        empty(namespace, now >= sealed && pods.is_empty(), world, memory)?
    };
    plan.wake_at(period.and_then(|period| now.checked_add(period).ok()));
    Ok(plan)
}

/// One round of listing and deleting: of pods, and if none is left and `may_finish`, of all else.
fn empty(
    namespace: &Namespace,
    may_finish: bool,
    world: &World<'_>,
    memory: &mut Memory<Progress>,
) -> Outcome {
    let before = memory.last().unwrap_or_default();
    let (mut emptied, mut pauses) = (before.emptied.clone(), before.pauses.clone());
    let is_known_empty = |kind| {
        before.emptied.contains(&kind) && world.glimpse(kind).is_none_or(|cached| cached.all().len() == 0)
    };
    let list = |kind| match is_known_empty(kind) {
        true => Ok(Ok(Vec::new())),
        false => world.live_list(kind, &namespace.meta.name, Sieve::All),
    };
    let (pods, catalog) = (list(Pod::KIND), world.live_catalog());
    let (pods, catalog) = (pods?, catalog?);
    let finishes = may_finish && pods.is_ok_and(|pods| pods.is_empty());
    let resources =
        catalog.resources.iter().filter(|it| is_content(it) && (finishes || it.kind == Pod::KIND));
    let lists: Vec<_> = resources.map(|resource| (resource, list(resource.kind))).collect();

    let (mut report, mut deletes) = (Report::new(&catalog), Vec::new());
    for (resource, objects) in lists {
        match objects? {
            Ok(objects) if objects.is_empty() => emptied.extend(finishes.then_some(resource.kind)),
            Ok(objects) => {
                emptied.remove(&resource.kind);
                deletes.extend(delete(resource, &objects, &namespace.meta.name));
                report
                    .count_remaining(resource.kind, objects.iter().filter(|it| finishes && it.is_deleting()));
            }
            Err(error) if is_unsupported(&error) => {}
            Err(error) => report.note_failure(&error),
        }
    }

    let mut plan = Plan::new();
    if emptied != before.emptied {
        pauses.reset();
    }
    if !deletes.is_empty() {
        // Deleting a collection has no precondition, and the name may by now be another namespace's.
        let Some(_) = live_copy(namespace, world)? else { return Ok(plan) };
        plan.in_parallel(deletes.into_iter().map(|delete| delete.propagation("Background")));
        report.write_on_failure(namespace, world.now(), &mut plan);
    } else {
        plan.write(report.write(namespace, world.now()));
        if finishes && report.is_clear() {
            let Some(whole) = live_copy(namespace, world)? else { return Ok(Plan::new()) };
            plan.write(finalize(namespace, whole));
            // These writes wake the key once more, which need not list everything again.
            memory.keep(Progress { emptied, pauses });
            return Ok(plan);
        }
    }
    plan.wake_at(world.now() + pauses.next_pause());
    memory.keep(Progress { emptied, pauses });
    Ok(plan)
}

/// Events are served by two groups, and one will do.
fn is_content(resource: &Resource) -> bool {
    let Kind { namespaced, group, plural, .. } = resource.kind;
    namespaced
        && resource.supports("list")
        && resource.supports("delete")
        && (group, plural) != ("events.k8s.io", "events")
}

/// The kind has just been taken away, or its server announces a verb that it lacks.
fn is_unsupported(error: &ApiError) -> bool {
    matches!(error.code, Some(404 | 405))
}

/// Deleting an object again, in the background, ends its wait for dependents that may in turn be waiting for it.
/// Within a grace period the apiserver ignores that.
fn needs_deleting(object: &Meta) -> bool {
    let is_in_grace = object.deletion_grace_period_seconds.is_some_and(|seconds| seconds > 0);
    !object.is_deleting() || (object.waits_for_dependents() && !is_in_grace)
}

fn delete(resource: &Resource, objects: &[Meta], namespace: &str) -> Vec<Write> {
    let mut due = objects.iter().filter(|object| needs_deleting(object));
    match resource.supports("deletecollection") {
        true => due.next().map(|_| Write::delete_all(resource.kind, namespace)).into_iter().collect(),
        false => due.map(|object| Write::delete(Target::new(resource.kind, object))).collect(),
    }
}

/// A Namespace with every field that has to be sent back.
#[derive(Serialize, Deserialize)]
struct Whole {
    metadata: WholeMetadata,
    #[serde(default)]
    spec: Map<String, Value>,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

#[derive(Serialize, Deserialize)]
struct WholeMetadata {
    /// Left out, they stay as the last write has made them. They can nest deeper than a `Value` can.
    #[serde(rename = "managedFields", default, skip_serializing)]
    _managed_fields: IgnoredAny,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

/// The whole object, provided that it is still the one that the cache shows.
fn live_copy(namespace: &Namespace, world: &World<'_>) -> Result<Option<Whole>, Halt> {
    let Meta { name, uid, .. } = &namespace.meta;
    match world.live::<Namespace>(name)? {
        Some(live) if live.meta.uid == *uid => Ok(world.ask(Query::object(Namespace::KIND, "", name))??),
        _ => Ok(None),
    }
}

/// The subresource takes no patch.
fn finalize(namespace: &Namespace, mut whole: Whole) -> Option<Write> {
    let (ours, others): (Vec<_>, Vec<_>) =
        namespace.spec.finalizers.iter().partition(|held| *held == FINALIZER);
    whole.spec.insert("finalizers".to_owned(), json!(others));
    (!ours.is_empty()).then(|| Write::put(namespace, "finalize", whole))
}
