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
use bulkhead_runtime::{Controller, Outcome, Scope, View, World};

use claims::Claim;
use service::Service;

pub const NAME: &str = "service-lb-controller";
const ACCOUNT: &str = "service-controller";

pub fn from_provider(provider: Arc<dyn Provider>) -> Controller {
    controller(move |name, world| provided::reconcile(name, world, &provider))
        .watches_if::<CloudNode>(backends::matters, backends::wake)
}

pub fn from_pools(pools: Pools) -> Vec<Controller> {
    let assigner = controller(move |name, world| addresses::reconcile(name, world, &pools));
    vec![assigner.watches_if::<Claim>(claims::matters, claims::wake), claims::sweeper(NAME).account(ACCOUNT)]
}

/// Has the rights of either kind, so that changing the provider needs no new RBAC.
fn controller(reconcile: impl Fn(&str, &World<'_>) -> Outcome + Send + Sync + 'static) -> Controller {
    Controller::new(NAME, Scope::Namespace, reconcile)
        .account(ACCOUNT)
        .event_source(ACCOUNT)
        .reconciles::<Service>()
        .may_on(&["patch"], Service::KIND, "status")
        .may(&["create", "patch", "delete"], Claim::KIND)
}
