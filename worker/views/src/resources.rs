//! Amounts of resources by name: requests, limits and overhead.

use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};

use bulkhead_runtime::Name;
use serde::{Deserialize, Deserializer};

use crate::quantity::Quantity;

/// A sorted map, stored flat because each container has two.
#[derive(Clone, Debug, Default)]
pub struct ResourceList(Box<[(Name, Quantity)]>);

impl ResourceList {
    fn as_written(&self) -> impl Iterator<Item = (&str, impl Eq + Hash + use<>)> {
        self.iter().map(|(name, amount)| (name, amount.with_notation()))
    }

    pub fn get(&self, resource: &str) -> Option<Quantity> {
        let at = self.0.binary_search_by(|(name, _)| name.as_str().cmp(resource)).ok()?;
        Some(self.0[at].1)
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

/// What a container holds of a resource. `granted` is what its status says, if it says anything. During a resize the
/// larger amount is held, but one that the node can never grant is not.
pub fn held(
    asked: Option<Quantity>,
    granted: Option<Option<Quantity>>,
    is_resize_infeasible: bool,
) -> Option<Quantity> {
    match granted {
        Some(granted) if is_resize_infeasible => granted,
        granted => asked.max(granted.flatten()),
    }
}

/// Whether a device plugin or an operator defines it, and not Kubernetes.
pub fn is_extended(resource: &str) -> bool {
    resource.contains('/') && !resource.contains("kubernetes.io/")
}

pub enum InitDemand {
    /// Keeps running beside all that starts after it.
    Sidecar(Quantity),
    Once(Quantity),
}

/// The most that a pod's containers need at any one time.
pub fn peak(init: impl Iterator<Item = InitDemand>, containers: impl Iterator<Item = Quantity>) -> Quantity {
    let (mut running, mut starting) = (Quantity::default(), Quantity::default());
    for demand in init {
        match demand {
            InitDemand::Sidecar(amount) => running = running + amount,
            InitDemand::Once(amount) => starting = starting.max(running + amount),
        }
    }
    starting.max(containers.fold(running, |sum, amount| sum + amount))
}
