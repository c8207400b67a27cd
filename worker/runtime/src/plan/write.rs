//! One change to the cluster. The constructors make sure that updates carry a resourceVersion and deletes a UID.

use std::sync::Arc;

use bulkhead_feeds::{Kind, Name};
use serde::Serialize;
use serde_json::{Value, json};

use super::event::Event;
use super::patch::merge_patch;
use super::target::Target;
use crate::readings::Reading;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Action {
    Create,
    MergePatch,
    StrategicPatch,
    Put,
    Post,
    Delete { if_unchanged: bool },
    DeleteAll,
}

impl Action {
    /// As RBAC and audit logs name it.
    pub fn verb(self) -> &'static str {
        match self {
            Self::Create | Self::Post => "create",
            Self::MergePatch | Self::StrategicPatch => "patch",
            Self::Put => "update",
            Self::Delete { .. } => "delete",
            Self::DeleteAll => "deletecollection",
        }
    }

    pub fn carries_version(self) -> bool {
        matches!(
            self,
            Self::MergePatch | Self::StrategicPatch | Self::Put | Self::Delete { if_unchanged: true }
        )
    }
}

/// What an object that is yet to be built will be called.
pub enum NewName {
    Fixed(Name),
    /// The runtime adds a random suffix. The body should have the same `generateName`.
    Prefixed(Name),
}

#[derive(Clone)]
enum Body {
    Built(Arc<Value>),
    Lazy(Arc<dyn Fn() -> Value + Send + Sync>),
}

/// Clones share their body, so a batch of like pods costs one.
#[derive(Clone)]
#[must_use]
pub struct Write {
    pub(crate) action: Action,
    pub(crate) target: Target,
    pub(crate) subresource: Option<&'static str>,
    body: Body,
    /// Set until the runtime has chosen a name.
    pub(crate) name_prefix: Option<Name>,
    destroys: bool,
    disrupts: bool,
    pub(crate) on_success: Option<Arc<Event>>,
    pub(crate) on_refusal: Option<Arc<Event>>,
    pub(crate) counted: Vec<Reading>,
    pub(crate) may_wait: bool,
    pub(crate) name_was_chosen: bool,
}

impl Write {
    fn new(action: Action, target: Target, body: Value) -> Self {
        let destroys = match action {
            Action::Delete { .. } | Action::DeleteAll => true,
            Action::Create | Action::Post => false,
            Action::MergePatch | Action::StrategicPatch | Action::Put => {
                let edits = |field| body["metadata"].get(field).is_some();
                edits("finalizers") || edits("$deleteFromPrimitiveList/finalizers")
            }
        };
        Self {
            action,
            target,
            subresource: None,
            body: Body::Built(body.into()),
            name_prefix: None,
            destroys,
            disrupts: matches!(action, Action::Delete { .. } | Action::DeleteAll),
            on_success: None,
            on_refusal: None,
            counted: Vec::new(),
            may_wait: false,
            name_was_chosen: false,
        }
    }

    /// `object` needs no apiVersion, kind or namespace. Given a `generateName`, the runtime chooses the name, so
    /// that a create whose reply is lost is not made twice. If a fixed name is taken, the object that has it is
    /// read into the cache and the reconcile runs again.
    pub fn create(kind: Kind, namespace: &str, object: impl Serialize) -> Self {
        let body = json!(object);
        let [name, prefix] = ["name", "generateName"].map(|field| body["metadata"][field].as_str());
        let name = match (name.unwrap_or_default(), prefix) {
            ("", Some(prefix)) => NewName::Prefixed(prefix.into()),
            (name, _) => NewName::Fixed(name.into()),
        };
        Self::creating(kind, namespace, name, Body::Built(body.into()))
    }

    /// Like [`Write::create`], for a batch whose bodies differ. `build` runs when the write is sent, so memory
    /// follows what is in flight and not what is planned.
    pub fn create_lazily(
        kind: Kind,
        namespace: &str,
        name: NewName,
        build: impl Fn() -> Value + Send + Sync + 'static,
    ) -> Self {
        Self::creating(kind, namespace, name, Body::Lazy(Arc::new(build)))
    }

    fn creating(kind: Kind, namespace: &str, name: NewName, body: Body) -> Self {
        let (name, name_prefix) = match name {
            NewName::Fixed(name) => (name, None),
            NewName::Prefixed(prefix) => (Name::default(), Some(prefix)),
        };
        let target = Target::unborn(kind, namespace, &name);
        Self { body, name_prefix, ..Self::new(Action::Create, target, Value::Null) }
    }

    /// A JSON merge patch: maps merge, `null` removes, and lists are replaced.
    pub fn patch(target: impl Into<Target>, patch: impl Serialize) -> Self {
        Self::new(Action::MergePatch, target.into(), json!(patch))
    }

    /// A strategic merge patch, which can edit one item of a list. Built-in kinds only.
    pub fn strategic_patch(target: impl Into<Target>, patch: impl Serialize) -> Self {
        Self::new(Action::StrategicPatch, target.into(), json!(patch))
    }

    /// Patches the fields in which the two statuses differ, if any do.
    pub fn status<S: Serialize + PartialEq>(target: impl Into<Target>, old: &S, new: &S) -> Option<Self> {
        let changes = (old != new).then(|| merge_patch(old, new))??;
        Some(Self::patch(target, json!({"status": changes})).subresource("status"))
    }

    /// For a subresource that cannot be patched. `object` must be complete, as a live read returned it.
    pub fn put(target: impl Into<Target>, subresource: &'static str, object: impl Serialize) -> Self {
        Self::new(Action::Put, target.into(), json!(object)).subresource(subresource)
    }

    /// For a subresource that is created, such as a pod's binding. `body` should carry the object's UID.
    pub fn post(target: impl Into<Target>, subresource: &'static str, body: impl Serialize) -> Self {
        Self::new(Action::Post, target.into(), json!(body)).subresource(subresource)
    }

    /// Adds to counters and histograms if the write succeeds.
    pub fn count(mut self, readings: impl IntoIterator<Item = Reading>) -> Self {
        self.counted.extend(readings);
        self
    }

    /// An object that is already gone counts as deleted.
    pub fn delete(target: impl Into<Target>) -> Self {
        Self::new(Action::Delete { if_unchanged: false }, target.into(), json!({}))
    }

    /// For when the reason to delete lies in the object itself, and may have been edited away.
    pub fn delete_if_unchanged(target: impl Into<Target>) -> Self {
        Self::new(Action::Delete { if_unchanged: true }, target.into(), json!({}))
    }

    pub fn delete_all(kind: Kind, namespace: &str) -> Self {
        Self::new(Action::DeleteAll, Target::unborn(kind, namespace, ""), json!({}))
    }

    pub fn subresource(self, subresource: &'static str) -> Self {
        Self { subresource: Some(subresource), ..self }
    }

    /// For deletes: `Background`, `Foreground` or `Orphan`.
    pub fn propagation(self, policy: &'static str) -> Self {
        self.with_option("propagationPolicy", policy.into())
    }

    /// For deletes.
    pub fn grace_period(self, seconds: i64) -> Self {
        self.with_option("gracePeriodSeconds", seconds.into())
    }

    fn with_option(self, option: &str, value: Value) -> Self {
        let mut options = self.planned_body();
        options[option] = value;
        Self { body: Body::Built(options.into()), ..self }
    }

    /// Marks a write that cannot be undone, or that leads to such a one. It is withheld if the reconcile may have
    /// overlooked an unreadable object. Deletes, evictions and changes to finalizers need no mark.
    pub fn destructive(self) -> Self {
        Self { destroys: true, ..self.disruptive() }
    }

    /// Marks a step towards an eviction or a detach, so that a pause of deletes stops it too. Deletes and
    /// [destructive](Write::destructive) writes need no mark.
    pub fn disruptive(self) -> Self {
        Self { disrupts: true, ..self }
    }

    /// Records `event` if the write succeeds. A name that the runtime chose is appended to its message.
    pub fn announce(self, event: Event) -> Self {
        Self { on_success: Some(event.into()), ..self }
    }

    /// Records `event`, with the error appended to its message, if the write fails.
    pub fn complain(self, event: Event) -> Self {
        Self { on_refusal: Some(event.into()), ..self }
    }

    /// Marks a report of progress that a later one will soon replace. While the apiserver is slow, such a write
    /// is left out for up to a few seconds, and the plan goes on without it.
    pub fn coalesce_if(self, may_wait: bool) -> Self {
        Self { may_wait, ..self }
    }

    pub(crate) fn is_destructive(&self) -> bool {
        self.destroys || matches!(self.subresource, Some("eviction" | "finalize"))
    }

    /// Changes to finalizers are not: they only finish a deletion that was asked for, and Jobs count their pods by them.
    pub(crate) fn is_disruptive(&self) -> bool {
        self.disrupts || self.subresource == Some("eviction")
    }

    pub(crate) fn path(&self) -> String {
        let Target { kind, namespace, name, .. } = &self.target;
        match (self.action, self.subresource) {
            (Action::Create | Action::DeleteAll, _) => kind.collection_path(namespace),
            (_, None) => kind.object_path(namespace, name),
            (_, Some(subresource)) => format!("{}/{subresource}", kind.object_path(namespace, name)),
        }
    }

    /// The body as the controller gave it.
    pub(crate) fn planned_body(&self) -> Value {
        match &self.body {
            Body::Built(body) => Value::clone(body),
            Body::Lazy(build) => build(),
        }
    }

    /// The body with its name or preconditions.
    pub(crate) fn body(&self) -> Value {
        let Target { kind, name, uid, version, .. } = &self.target;
        let mut body = self.planned_body();
        match self.action {
            Action::Create => {
                body["apiVersion"] = kind.api_version().into();
                body["kind"] = kind.name.into();
                body["metadata"]["name"] = json!(name);
            }
            Action::MergePatch | Action::StrategicPatch | Action::Put => {
                body["metadata"]["resourceVersion"] = json!(version)
            }
            Action::Delete { if_unchanged: true } => {
                body["preconditions"] = json!({"uid": uid, "resourceVersion": version})
            }
            Action::Delete { if_unchanged: false } => body["preconditions"] = json!({"uid": uid}),
            Action::Post | Action::DeleteAll => {}
        }
        body
    }
}
