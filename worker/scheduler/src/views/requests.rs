//! What a pod's containers take from their node.

use std::collections::BTreeSet;

use bulkhead_runtime::Name;
use bulkhead_views::quantity::Quantity;
use bulkhead_views::resources::{self, InitDemand, ResourceList, Resources};
use serde::Deserialize;

use crate::amounts::{Amounts, CPU, MEMORY};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Container {
    name: Name,
    image: Name,
    restart_policy: Name,
    resources: Resources,
    ports: Vec<HostPort>,
}

impl Container {
    /// As nodes list it.
    pub fn tagged_image(&self) -> Name {
        let is_tagged = self.image.rfind(':') > self.image.rfind('/');
        self.image.clone() + if is_tagged { "" } else { ":latest" }
    }

    fn is_sidecar(&self) -> bool {
        self.restart_policy == "Always"
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ContainerStatus {
    name: Name,
    resources: Option<Resources>,
    /// What the kubelet has agreed to, and may not have applied yet.
    allocated_resources: ResourceList,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct HostPort {
    #[serde(rename = "hostPort")]
    port: i32,
    #[serde(rename = "hostIP")]
    address: Name,
    protocol: Name,
}

impl HostPort {
    pub fn collides_with(&self, other: &Self) -> bool {
        let is_any = |port: &Self| matches!(port.address.as_str(), "" | "0.0.0.0");
        (self.port, &self.protocol) == (other.port, &other.protocol)
            && (self.address == other.address || is_any(self) || is_any(other))
    }
}

pub struct Sizing<'a> {
    pub init_containers: &'a [Container],
    pub containers: &'a [Container],
    pub statuses: [&'a [ContainerStatus]; 2],
    /// The requests of the pod as a whole, which replace the containers' sum.
    pub own: &'a ResourceList,
    pub overhead: &'a ResourceList,
    pub is_resize_infeasible: bool,
}

impl Sizing<'_> {
    pub fn requests(&self) -> Amounts {
        let asked = self.init_containers.iter().chain(self.containers).map(|container| &container.resources);
        let granted = self.statuses.into_iter().flatten().filter_map(|status| status.resources.as_ref());
        let lists =
            asked.chain(granted).map(|resources| &resources.requests).chain([self.own, self.overhead]);
        let names: BTreeSet<_> = lists.flat_map(ResourceList::iter).map(|(name, _)| name).collect();
        names.into_iter().map(|name| (name, self.total(name, Quantity::default()))).collect()
    }

    pub fn padded_requests(&self) -> Amounts {
        let unstated = [(CPU, Quantity::from_millis(100)), (MEMORY, Quantity::from_units(200 << 20))];
        unstated.into_iter().map(|(name, unstated)| (name, self.total(name, unstated))).collect()
    }

    pub fn host_ports(&self) -> Box<[HostPort]> {
        let lasting =
            self.init_containers.iter().filter(|container| container.is_sidecar()).chain(self.containers);
        lasting.flat_map(|container| &container.ports).filter(|port| port.port > 0).cloned().collect()
    }

    fn total(&self, resource: &str, unstated: Quantity) -> Quantity {
        let asked = |container: &Container| container.resources.requests.get(resource);
        let held = |container: &Container| {
            let status = self.statuses.into_iter().flatten().find(|status| status.name == container.name);
            let granted = status.and_then(|status| {
                Some(
                    status
                        .resources
                        .as_ref()?
                        .requests
                        .get(resource)
                        .max(status.allocated_resources.get(resource)),
                )
            });
            resources::held(asked(container), granted, self.is_resize_infeasible).unwrap_or(unstated)
        };
        let init = self.init_containers.iter().map(|container| match container.is_sidecar() {
            true => InitDemand::Sidecar(held(container)),
            false => InitDemand::Once(asked(container).unwrap_or(unstated)),
        });
        let peak = resources::peak(init, self.containers.iter().map(held));
        self.own.get(resource).unwrap_or(peak) + self.overhead.get(resource).unwrap_or_default()
    }
}
