//! Services of type LoadBalancer, served by a provider or from the static provider's pools.

mod addresses;
mod backends;
pub(super) mod claims;
mod pools;
mod provided;
pub(super) mod service;

use std::sync::Arc;

use bulkhead_runtime::{Controller, Event, Outcome, Plan, Scope, View, World, Write};

pub use pools::Pools;
use service::{FINALIZER, Ingress, Service};

use super::Provider;
use super::node::CloudNode;
use crate::common::finalizers;
use claims::Claim;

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

/// Finalizers are patched through the status, as stock's role allows, which needs no right to edit Services.
fn hold(service: &Service) -> Option<Write> {
    finalizers::add(Service::KIND, &service.meta, FINALIZER).map(|write| write.subresource("status"))
}

fn let_go(service: &Service) -> Option<Write> {
    let deleted = Event::normal(service, "DeletedLoadBalancer", "Deleted load balancer");
    finalizers::remove(Service::KIND, &service.meta, FINALIZER)
        .map(|write| write.subresource("status").announce(deleted))
}

fn ensuring(service: &Service) -> Event {
    Event::normal(service, "EnsuringLoadBalancer", "Ensuring load balancer")
}

fn ensured(service: &Service) -> Event {
    Event::normal(service, "EnsuredLoadBalancer", "Ensured load balancer")
}

fn deleting(service: &Service) -> Event {
    Event::normal(service, "DeletingLoadBalancer", "Deleting load balancer")
}

fn sync_failed(service: &Service, step: &str, cause: impl std::fmt::Display) -> Event {
    Event::warning(
        service,
        "SyncLoadBalancerFailed",
        format!("Error syncing load balancer: failed to {step} load balancer: {cause}"),
    )
    .once()
}

/// Returns whether the status had to change.
fn publish(plan: &mut Plan, service: &Service, ingress: &[Ingress]) -> bool {
    let write = service
        .set_ingress(ingress)
        .map(|write| write.announce(ensured(service)).complain(sync_failed(service, "publish", "")));
    let has_changed = write.is_some();
    plan.write(write);
    has_changed
}
