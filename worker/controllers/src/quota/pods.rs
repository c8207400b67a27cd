//! What a pod is charged, and which scopes it is within.

use bulkhead_runtime::Requirement;
use bulkhead_views::Pod;
use bulkhead_views::pod::{Container, ContainerStatus, RestartPolicy};
use bulkhead_views::quantity::Quantity;
use bulkhead_views::resources::{self, InitDemand, Resources};
use jiff::{SignedDuration, Timestamp};

use super::meter::PodMeter;

pub fn is_within(scope: &Requirement, pod: &Pod) -> bool {
    match scope.key.as_str() {
        "Terminating" => pod.spec.active_deadline_seconds.is_some(),
        "NotTerminating" => pod.spec.active_deadline_seconds.is_none(),
        "BestEffort" => is_best_effort(pod),
        "NotBestEffort" => !is_best_effort(pod),
        "PriorityClass" => {
            scope.admits(pod.spec.priority_class_name.as_deref().filter(|class| !class.is_empty()))
        }
        "CrossNamespacePodAffinity" => pod.spec.affinity.crosses_namespaces,
        _ => false,
    }
}

fn is_best_effort(pod: &Pod) -> bool {
    let containers = pod.spec.containers.iter().chain(&pod.spec.init_containers);
    let all = containers.map(|container| &container.resources).chain(pod.spec.resources.as_deref());
    all.flat_map(|resources| resources.requests.iter().chain(resources.limits.iter()))
        .all(|(name, amount)| !matches!(name, "cpu" | "memory") || amount == Quantity::default())
}

/// A pod that is stuck on a lost node must not block its replacement, so the charge lapses a second grace period
/// after the first.
pub fn charged_until(pod: &Pod) -> Option<Timestamp> {
    pod.meta.deleted?.checked_add(SignedDuration::from_secs(pod.meta.deletion_grace_period_seconds?)).ok()
}

pub fn charge(meter: PodMeter<'_>, pod: &Pod, now: Timestamp) -> Quantity {
    let overhead = |resource| pod.spec.overhead.get(resource).unwrap_or_default();
    match meter {
        PodMeter::Stored => Quantity::from_units(1),
        _ if pod.is_finished() || charged_until(pod).is_some_and(|end| end <= now) => Quantity::default(),
        PodMeter::Charged => Quantity::from_units(1),
        PodMeter::Requests(resource) => total(pod, |it| it.requests.get(resource)) + overhead(resource),
        PodMeter::Limits(resource) => match total(pod, |it| it.limits.get(resource)) {
            unlimited if unlimited == Quantity::default() => unlimited,
            limit => limit + overhead(resource),
        },
    }
}

/// The most that the pod needs at any one time, unless it states an amount of its own.
fn total(pod: &Pod, pick: impl Fn(&Resources) -> Option<Quantity>) -> Quantity {
    if let Some(own) = pod.spec.resources.as_deref().and_then(&pick) {
        return own;
    }
    let held = |container: &Container, statuses: &[ContainerStatus]| {
        let granted = statuses
            .iter()
            .find(|status| status.name == container.name)
            .and_then(|it| it.resources.as_deref());
        resources::held(pick(&container.resources), granted.map(&pick), pod.is_resize_infeasible())
            .unwrap_or_default()
    };
    let init = pod.spec.init_containers.iter().map(|container| match container.restart_policy {
        Some(RestartPolicy::Always) => {
            InitDemand::Sidecar(held(container, &pod.status.init_container_statuses))
        }
        _ => InitDemand::Once(held(container, &[])),
    });
    resources::peak(
        init,
        pod.spec.containers.iter().map(|container| held(container, &pod.status.container_statuses)),
    )
}

/// All that a pod's charge depends on and that can change, apart from its end.
pub fn changeable(pod: &Pod) -> impl PartialEq {
    let containers = pod.spec.containers.iter().chain(&pod.spec.init_containers);
    let statuses = pod.status.container_statuses.iter().chain(&pod.status.init_container_statuses);
    let wanted: Vec<_> = containers.clone().map(|container| &container.resources).collect();
    let is_as_asked = |status: &&ContainerStatus| {
        containers
            .clone()
            .any(|it| it.name == status.name && Some(&it.resources) == status.resources.as_deref())
    };
    let granted: Vec<_> =
        statuses.filter(|it| !is_as_asked(it)).filter_map(|it| it.resources.as_deref()).collect();
    (wanted, granted, pod.spec.active_deadline_seconds.is_some(), pod.is_resize_infeasible())
}
