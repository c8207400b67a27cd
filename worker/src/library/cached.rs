//! Typed objects, as the runtime's cache holds them.

use std::any::TypeId;

use bulkhead_runtime::{Kind, Meta, Name, Reach, Target, Version, View};
use kube::core::NamespaceResourceScope;
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::object::Object;

/// The one duty of all controllers with [`Scope::Cluster`](super::Scope::Cluster).
pub const DUTY: &str = "own-controllers";

pub fn kind_of<K: Object>() -> Kind {
    let is_namespaced = TypeId::of::<K::Scope>() == TypeId::of::<NamespaceResourceScope>();
    Kind::discovered(&K::group(&()), &K::version(&()), &K::kind(&()), &K::plural(&()), is_namespaced)
}

pub fn target_of<K: Object>(object: &K) -> Target {
    let meta = object.meta();
    let text = |field: &Option<String>| Name::from(field.as_deref().unwrap_or_default());
    let version = Version(text(&meta.resource_version).parse().unwrap_or_default());
    Target {
        kind: kind_of::<K>(),
        namespace: text(&meta.namespace),
        name: text(&meta.name),
        uid: text(&meta.uid).as_str().into(),
        version,
    }
}

/// With `FOR_DUTY`, the copy that the duty's owner keeps of all namespaces.
pub struct Cached<K, const FOR_DUTY: bool> {
    meta: Meta,
    pub object: K,
}

impl<'de, K: Object, const FOR_DUTY: bool> Deserialize<'de> for Cached<K, FOR_DUTY> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let json = Value::deserialize(deserializer)?;
        let meta = Meta::deserialize(&json["metadata"]).map_err(D::Error::custom)?;
        Ok(Self { meta, object: K::deserialize(json).map_err(D::Error::custom)? })
    }
}

impl<K: Object, const FOR_DUTY: bool> View for Cached<K, FOR_DUTY> {
    /// Not used, since [`View::kind`] is given.
    const KIND: Kind = Kind::cluster_scoped("", "", "", "");

    fn kind() -> Kind {
        kind_of::<K>()
    }

    fn reach() -> Reach {
        match Self::kind() {
            _ if FOR_DUTY => Reach::Duty(DUTY),
            Kind { namespaced: true, .. } | Kind { group: "", plural: "namespaces", .. } => Reach::Namespace,
            _ => Reach::Everywhere,
        }
    }

    fn meta(&self) -> &Meta {
        &self.meta
    }

    fn trim(&mut self) {
        self.meta.annotations.retain(|_| false);
        self.object.meta_mut().managed_fields = None;
    }
}
