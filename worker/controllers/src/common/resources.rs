//! Amounts of resources by name: requests, limits and overhead.

use std::collections::BTreeMap;

use bulkhead_runtime::Name;
use serde::{Deserialize, Deserializer};

use super::quantity::Quantity;

/// A sorted map, stored flat because each container has two.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ResourceList(Box<[(Name, Quantity)]>);

impl ResourceList {
    pub fn get(&self, resource: &str) -> Option<Quantity> {
        self.iter().find(|(name, _)| *name == resource).map(|(_, amount)| amount)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, Quantity)> {
        self.0.iter().map(|(name, amount)| (name.as_str(), *amount))
    }
}

impl<'de> Deserialize<'de> for ResourceList {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let amounts = Option::<BTreeMap<Name, Quantity>>::deserialize(deserializer)?;
        Ok(Self(amounts.into_iter().flatten().collect()))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Resources {
    pub requests: ResourceList,
    pub limits: ResourceList,
}
