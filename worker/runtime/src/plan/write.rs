//! One change to the cluster. The constructors make sure that updates carry a resourceVersion and deletes a UID.

use std::sync::Arc;

use serde::Serialize;
use serde_json::{Value, json};

use super::{Event, merge_patch};
use crate::object::{Kind, Meta, Name, Uid, Version, View};

/// An object as the reconcile saw it.
#[derive(Clone, Debug, PartialEq)]
pub struct Target {
    pub kind: Kind,
    pub namespace: Name,
    pub name: Name,
    pub uid: Uid,
    pub version: Version,
}

impl Target {
    pub fn new(kind: Kind, meta: &Meta) -> Self {
        Self {
            kind,
            namespace: meta.namespace.clone(),
            name: meta.name.clone(),
            uid: meta.uid.clone(),
            version: meta.version,
        }
    }

    fn unborn(kind: Kind, namespace: &str, name: &str) -> Self {
        Self::new(kind, &Meta { namespace: namespace.into(), name: name.into(), ..Meta::default() })
    }
}

impl<T: View> From<&T> for Target {
    fn from(view: &T) -> Self {
        Self::new(T::kind(), view.meta())
    }
}

impl From<&Target> for Target {
    fn from(target: &Target) -> Self {
        target.clone()
    }
}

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

/// Clones share their body, so a batch of like pods costs one.
#[derive(Clone)]
#[must_use]
pub struct Write {
    pub(crate) action: Action,
    pub(crate) target: Target,
    pub(crate) subresource: Option<&'static str>,
    body: Arc<Value>,
    pub(crate) on_success: Option<Arc<Event>>,
    pub(crate) on_refusal: Option<Arc<Event>>,
    pub(crate) counted: Option<Arc<crate::Reading>>,
    pub(crate) may_wait: bool,
    pub(crate) name_was_chosen: bool,
}

impl Write {
    fn new(action: Action, target: Target, body: Value) -> Self {
        Self {
            action,
            target,
            subresource: None,
            body: body.into(),
            on_success: None,
            on_refusal: None,
            counted: None,
            may_wait: false,
            name_was_chosen: false,
        }
    }

    /// `object` needs no apiVersion, kind or namespace. Given a `generateName`, the runtime chooses the name, so
    /// that a create whose reply is lost is not made twice. If a fixed name is taken, the object that has it is
    /// read into the cache and the reconcile runs again.
    pub fn create(kind: Kind, namespace: &str, object: impl Serialize) -> Self {
        let mut body = json!(object);
        body["apiVersion"] = kind.api_version().into();
        body["kind"] = kind.name.into();
        let target = Target::unborn(kind, namespace, body["metadata"]["name"].as_str().unwrap_or_default());
        Self::new(Action::Create, target, body)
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

    /// Adds `reading` to a counter if the write succeeds.
    pub fn count(self, reading: crate::Reading) -> Self {
        Self { counted: Some(reading.into()), ..self }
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
    pub fn propagation(mut self, policy: &'static str) -> Self {
        Arc::make_mut(&mut self.body)["propagationPolicy"] = policy.into();
        self
    }

    /// For deletes.
    pub fn grace_period(mut self, seconds: i64) -> Self {
        Arc::make_mut(&mut self.body)["gracePeriodSeconds"] = seconds.into();
        self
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

    /// The prefix of a name that is still to be chosen.
    pub(crate) fn name_prefix(&self) -> Option<&str> {
        let is_nameless = self.action == Action::Create && self.target.name.is_empty();
        self.body["metadata"]["generateName"].as_str().filter(|_| is_nameless)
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
    pub(crate) fn planned_body(&self) -> &Value {
        &self.body
    }

    /// The body with its name or preconditions.
    pub(crate) fn body(&self) -> Value {
        let Target { name, uid, version, .. } = &self.target;
        let mut body = Value::clone(&self.body);
        match self.action {
            Action::Create => body["metadata"]["name"] = json!(name),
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
