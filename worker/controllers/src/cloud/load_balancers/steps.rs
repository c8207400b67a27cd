//! The writes and Events that every kind of load balancer needs.

use bulkhead_runtime::{Event, Plan, View, Write};

use super::service::{FINALIZER, Ingress, Service};
use crate::common::finalizers;

/// Finalizers are patched through the status, as stock's role allows, which needs no right to edit Services.
pub(super) fn hold(service: &Service) -> Option<Write> {
    finalizers::add(Service::KIND, &service.meta, FINALIZER).map(|write| write.subresource("status"))
}

pub(super) fn let_go(service: &Service) -> Option<Write> {
    let deleted = Event::normal(service, "DeletedLoadBalancer", "Deleted load balancer");
    finalizers::remove(Service::KIND, &service.meta, FINALIZER)
        .map(|write| write.subresource("status").announce(deleted))
}

pub(super) fn ensuring(service: &Service) -> Event {
    Event::normal(service, "EnsuringLoadBalancer", "Ensuring load balancer")
}

pub(super) fn ensured(service: &Service) -> Event {
    Event::normal(service, "EnsuredLoadBalancer", "Ensured load balancer")
}

pub(super) fn deleting(service: &Service) -> Event {
    Event::normal(service, "DeletingLoadBalancer", "Deleting load balancer")
}

pub(super) fn sync_failed(service: &Service, step: &str, cause: impl std::fmt::Display) -> Event {
    Event::warning(
        service,
        "SyncLoadBalancerFailed",
        format!("Error syncing load balancer: failed to {step} load balancer: {cause}"),
    )
    .once()
}

/// Returns whether the status had to change.
pub(super) fn publish(plan: &mut Plan, service: &Service, ingress: &[Ingress]) -> bool {
    let write = service
        .set_ingress(ingress)
        .map(|write| write.announce(ensured(service)).complain(sync_failed(service, "publish", "")));
    let has_changed = write.is_some();
    plan.write(write);
    has_changed
}
