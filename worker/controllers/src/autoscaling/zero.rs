//! Scaling to zero and back. From Kubernetes 1.36 a condition tells that from a workload that was stopped by hand.

use bulkhead_runtime::{Feature, World};

use super::conditions::SCALED_TO_ZERO;
use super::report::Report;
use super::views::Autoscaler;

fn is_recorded(world: &World<'_>) -> bool {
    world.has(Feature::ScaleToZero) && world.is_at_least(36)
}

pub fn may_leave(autoscaler: &Autoscaler, world: &World<'_>) -> bool {
    match is_recorded(world) {
        true => autoscaler.status.conditions.is_true(SCALED_TO_ZERO),
        false => autoscaler.spec.min_replicas == 0,
    }
}

/// Call it ahead of the scaling. A workload that reached zero without the condition would stay there.
pub fn before_scaling(desired: i32, world: &World<'_>, report: &mut Report<'_>) {
    if desired == 0 && is_recorded(world) {
        report.set(SCALED_TO_ZERO, true, SCALED_TO_ZERO, "the HPA controller scaled the workload to zero");
        report.store_conditions_ahead();
    }
}

pub fn after_scaling(desired: i32, world: &World<'_>, report: &mut Report<'_>) {
    if !is_recorded(world) {
        report.status.conditions.remove(SCALED_TO_ZERO);
    } else if desired > 0 {
        report.set(
            SCALED_TO_ZERO,
            false,
            "NotScaledToZero",
            "the HPA controller did not scale the workload to zero",
        );
    }
}
