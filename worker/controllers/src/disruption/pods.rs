//! What this controller does to single pods.

use bulkhead_runtime::{Event, Outcome, Plan, World, Write};
use bulkhead_views::Pod;
use bulkhead_views::conditions::{DISRUPTION_TARGET, Truth};
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::views::Budget;

const TARGET_TIMEOUT: SignedDuration = SignedDuration::from_mins(2);

/// When a pod that was marked for disruption, and lives on, stops counting as a target.
pub fn target_lapses_at(pod: &Pod) -> Option<Timestamp> {
    pod.condition(DISRUPTION_TARGET).filter(|mark| mark.status == Truth::True && pod.is_active())?;
    pod.status.conditions.disruption_changed.unwrap_or_default().checked_add(TARGET_TIMEOUT).ok()
}

pub fn reset_stale_target(name: &str, world: &World<'_>) -> Outcome {
    let mut plan = Plan::new();
    let Some(pod) = world.get::<Pod>(name) else { return Ok(plan) };
    let lapse = target_lapses_at(pod);
    if lapse.is_none_or(|time| time > world.now()) {
        plan.wake_at(lapse);
        return Ok(plan);
    }

    // A kubelet may take any time to end a pod that it has marked.
    if pod.condition(DISRUPTION_TARGET).is_some_and(|mark| mark.reason != "TerminationByKubelet") {
        let reset = json!({
            "type": DISRUPTION_TARGET,
            "status": "False",
            "reason": null,
            "message": null,
            "lastTransitionTime": world.now(),
            "observedGeneration": pod.meta.generation,
        });
        plan.write(
            Write::strategic_patch(pod, json!({"status": {"conditions": [reset]}})).subresource("status"),
        );
    }
    Ok(plan)
}

/// The apiserver refuses to evict a pod that several budgets select.
pub fn warn_of_overlap(name: &str, world: &World<'_>) -> Plan {
    let mut plan = Plan::new();
    if let Some(pod) = world.get::<Pod>(name)
        && let [first, _, ..] = world.selecting::<Budget>(&pod.meta.labels)[..]
    {
        let message = format!(
            "Pod {:?}/{name:?} matches multiple PodDisruptionBudgets.  Chose {:?} arbitrarily.",
            pod.meta.namespace, first.meta.name
        );
        plan.event(Event::warning(pod, "MultiplePodDisruptionBudgets", message).once());
    }
    plan
}
