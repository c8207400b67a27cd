//! What a write or an Event is about.

use bulkhead_feeds::{Kind, Name, Version};

use crate::object::{Meta, Uid, View};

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

    /// The namespace whose pauses and limits cover it; empty if none does. A Namespace counts as being in itself.
    pub(crate) fn tenant(&self) -> &str {
        if self.kind == Kind::NAMESPACE { &self.name } else { &self.namespace }
    }

    pub(super) fn unborn(kind: Kind, namespace: &str, name: &str) -> Self {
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
