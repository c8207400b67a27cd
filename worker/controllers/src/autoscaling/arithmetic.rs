//! An autoscaler's sums, in words.

use bulkhead_runtime::Reason;

use super::conditions::{ABLE_TO_SCALE, SCALING_LIMITED};
use super::views::{Amount, Autoscaler, Metric, Source, Status};

/// `status` is the one that this pass has worked out.
pub fn of_decision(autoscaler: &Autoscaler, status: &Status, recommended: i32, desired: i32) -> Reason {
    let current = status.current_replicas;
    let sum = format!("has {current} replicas, and {} asks for {recommended}", readings(autoscaler, status));
    let obstacle = match status.conditions.get(SCALING_LIMITED).filter(|limited| limited.is_true()) {
        _ if desired == recommended => None,
        None => status.conditions.get(ABLE_TO_SCALE),
        limited => limited,
    };
    let (least, most) = (autoscaler.spec.min_replicas, autoscaler.spec.max_replicas);
    match obstacle {
        Some(obstacle) => {
            let text =
                format!("{sum}, but it settles on {desired} of {least} to {most}: {}", obstacle.message);
            // An idle workload at its minimum waits for nothing.
            let is_idle = current == least && desired == least;
            let reason = if is_idle { Reason::note } else { Reason::cause };
            reason(autoscaler, "ScalingLimited", text)
        }
        None if desired == current => Reason::note(autoscaler, "Steady", sum),
        None => Reason::cause(autoscaler, "Scaling", sum),
    }
}

pub fn of_last_step(autoscaler: &Autoscaler) -> Reason {
    let status @ Status { current_replicas: from, desired_replicas: to, .. } = &autoscaler.status;
    let text = format!(
        "has just gone from {from} to {to} replicas, with {}, and rests",
        readings(autoscaler, status)
    );
    Reason::cause(autoscaler, "Rescaled", text)
}

/// Such as `cpu at 200% against a target of 50%`.
fn readings(autoscaler: &Autoscaler, status: &Status) -> String {
    let reading = |(wanted, read): (&Metric, &Metric)| {
        let (Source { resource, metric, target, .. }, Source { current, .. }) =
            (source(wanted)?, source(read)?);
        let percent = |amount: &Amount| Some(format!("{}%", amount.average_utilization?));
        let quantity = |amount: &Amount| Some(amount.average_value.or(amount.value)?.to_string());
        let (now, goal) =
            percent(current).zip(percent(target)).or_else(|| quantity(current).zip(quantity(target)))?;
        Some(format!("{resource}{} at {now} against a target of {goal}", metric.name))
    };
    let readings: Vec<_> =
        autoscaler.spec.metrics.iter().zip(&status.current_metrics).filter_map(reading).collect();
    if readings.is_empty() { "its range".to_owned() } else { readings.join(" and ") }
}

fn source(Metric { resource, container_resource, pods, object, external, .. }: &Metric) -> Option<&Source> {
    [resource, container_resource, pods, object, external].into_iter().find_map(Option::as_deref)
}
