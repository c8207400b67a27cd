//! Services of type LoadBalancer, served by a provider or from the static provider's pools.

mod addresses;
mod backends;
pub(super) mod claims;
mod provided;
pub(super) mod service;
mod steps;

use std::sync::Arc;

use bulkhead_provider::node::CloudNode;
use bulkhead_provider::{Pools, Provider};
use bulkhead_runtime::{Controller, Scope, View};

use claims::Claim;
use service::Service;

pub const NAME: &str = "service-lb-controller";
const ACCOUNT: &str = "service-controller";

pub fn from_provider(provider: Arc<dyn Provider>) -> Controller {
    for_services(Controller::with_memory(NAME, Scope::Namespace, move |name, world, memory| {
        provided::reconcile(name, world, &provider, memory)
    }))
    .watches_if::<CloudNode>(backends::matters, backends::wake)
}

pub fn from_pools(pools: Pools) -> Vec<Controller> {
    let assigner = for_services(Controller::new(NAME, Scope::Namespace, move |name, world| {
        addresses::reconcile(name, world, &pools)
    }));
    vec![assigner.watches_if::<Claim>(claims::matters, claims::wake), claims::sweeper(NAME).account(ACCOUNT)]
}

/// Has the rights of either kind, so that changing the provider needs no new RBAC.
fn for_services(controller: Controller) -> Controller {
    controller
        .account(ACCOUNT)
        .event_source(ACCOUNT)
        .reconciles::<Service>()
        .may_on(&["patch"], Service::KIND, "status")
        .may(&["create", "patch", "delete"], Claim::KIND)
}
