//! Object metadata, without the parts that no controller reads.

use std::fmt;

use bulkhead_feeds::{Name, Version};
use jiff::Timestamp;
use serde::{Deserialize, Deserializer, Serialize};

use super::labels::Labels;
use super::lenient::{any_time, null_as_default};
use super::shared::Shared;

/// A whole second copy of the object, and for a Secret a copy of its data.
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Uid(Box<str>);

impl Uid {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl From<&str> for Uid {
    fn from(uid: &str) -> Self {
        Self(uid.into())
    }
}

impl fmt::Display for Uid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Meta {
    pub name: Name,
    /// Empty for a cluster-scoped object.
    pub namespace: Name,
    pub uid: Uid,
    #[serde(rename = "resourceVersion")]
    pub version: Version,
    pub generation: i64,
    #[serde(rename = "creationTimestamp", deserialize_with = "null_as_default")]
    pub created: Timestamp,
    /// When the grace period ends, once deletion has been asked for.
    #[serde(rename = "deletionTimestamp", deserialize_with = "any_time")]
    pub deleted: Option<Timestamp>,
    pub deletion_grace_period_seconds: Option<i64>,
    #[serde(deserialize_with = "Labels::shared")]
    pub labels: Labels,
    /// Never holds kubectl's last applied configuration.
    #[serde(deserialize_with = "without_last_applied")]
    pub annotations: Labels,
    #[serde(rename = "ownerReferences")]
    pub owners: Shared<OwnerRef>,
    #[serde(deserialize_with = "null_as_default")]
    pub finalizers: Box<[Name]>,
}

fn without_last_applied<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Labels, D::Error> {
    let mut annotations = Labels::deserialize(deserializer)?;
    annotations.remove(LAST_APPLIED);
    Ok(annotations)
}

/// The key of a namespaced object in a view that reaches across namespaces.
pub fn qualified(namespace: &str, name: &str) -> Name {
    compact_str::format_compact!("{namespace}/{name}")
}

impl Meta {
    /// The finalizer of an object whose dependents are to outlive it.
    pub const ORPHAN: &str = "orphan";
    /// The finalizer of an object whose dependents are to go before it.
    pub const FOREGROUND: &str = "foregroundDeletion";

    pub fn is_deleting(&self) -> bool {
        self.deleted.is_some()
    }

    pub fn has_finalizer(&self, finalizer: &str) -> bool {
        self.finalizers.iter().any(|held| held == finalizer)
    }

    /// It is being deleted, and stays until the garbage collector has dealt with its dependents.
    pub fn waits_for_dependents(&self) -> bool {
        self.is_deleting() && (self.has_finalizer(Self::ORPHAN) || self.has_finalizer(Self::FOREGROUND))
    }

    /// The one owner that manages the object.
    pub fn controller(&self) -> Option<&OwnerRef> {
        self.owners.iter().find(|owner| owner.controller == Some(true))
    }

    pub fn is_controlled_by(&self, owner: &Meta) -> bool {
        self.controller().is_some_and(|controller| controller.uid == owner.uid)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct OwnerRef {
    pub api_version: Name,
    pub kind: Name,
    pub name: Name,
    pub uid: Uid,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub controller: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub block_owner_deletion: Option<bool>,
}

impl OwnerRef {
    pub fn group(&self) -> &str {
        self.api_version.split_once('/').map_or("", |(group, _)| group)
    }
}
