//! Amounts of resources by name: requests, limits and overhead.

use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};

use bulkhead_runtime::Name;
use serde::{Deserialize, Deserializer};

use super::quantity::Quantity;

/// A sorted map, stored flat because each container has two.
#[derive(Clone, Debug, Default)]
pub struct ResourceList(Box<[(Name, Quantity)]>);

impl ResourceList {
    fn as_written(&self) -> impl Iterator<Item = (&str, impl Eq + Hash + use<>)> {
        self.iter().map(|(name, amount)| (name, amount.with_notation()))
    }

    pub fn get(&self, resource: &str) -> Option<Quantity> {
        self.iter().find(|(name, _)| *name == resource).map(|(_, amount)| amount)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, Quantity)> {
        self.0.iter().map(|(name, amount)| (name.as_str(), *amount))
    }
}

/// The notation counts, because pods share equal lists and a quota's status takes over its pods' notation.
impl PartialEq for ResourceList {
    fn eq(&self, other: &Self) -> bool {
        self.as_written().eq(other.as_written())
    }
}

impl Eq for ResourceList {}

impl Hash for ResourceList {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.as_written().for_each(|entry| entry.hash(state));
    }
}

impl<'de> Deserialize<'de> for ResourceList {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let amounts = Option::<BTreeMap<Name, Quantity>>::deserialize(deserializer)?;
        Ok(Self(amounts.into_iter().flatten().collect()))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub struct Resources {
    pub requests: ResourceList,
    pub limits: ResourceList,
}
