//! From a recommendation to a decision: stabilization first, then the policies and the autoscaler's range.

use std::time::Duration;

use jiff::Timestamp;

use super::AutoscalerFlags;
use super::history::{History, Horizon};
use super::views::{Rules, Spec};

/// A condition's reason and message.
pub type Verdict = (&'static str, &'static str);

pub const READY: Verdict = ("ReadyForNewScale", "recommended size matches current size");
const HELD_UP: Verdict = (
    "ScaleDownStabilized",
    "recent recommendations were higher than current one, applying the highest recent recommendation",
);
const HELD_DOWN: Verdict = (
    "ScaleUpStabilized",
    "recent recommendations were lower than current one, applying the lowest recent recommendation",
);

const IN_RANGE: Verdict = ("DesiredWithinRange", "the desired count is within the acceptable range");
const TOO_MANY: Verdict =
    ("TooManyReplicas", "the desired replica count is more than the maximum replica count");
const TOO_FEW: Verdict =
    ("TooFewReplicas", "the desired replica count is less than the minimum replica count");
const TOO_FAST_UP: Verdict =
    ("ScaleUpLimit", "the desired replica count is increasing faster than the maximum scale rate");
const TOO_FAST_DOWN: Verdict =
    ("ScaleDownLimit", "the desired replica count is decreasing faster than the maximum scale rate");

pub fn horizon(spec: &Spec, flags: &AutoscalerFlags) -> Horizon {
    let seconds = |seconds: u32| Duration::from_secs(seconds.into());
    let [up, down] =
        [spec.behavior.as_ref().map(|it| &it.scale_up), spec.behavior.as_ref().map(|it| &it.scale_down)];
    let window = |rules: Option<&Rules>| rules?.stabilization_window_seconds.map(seconds);
    let periods =
        up.into_iter().chain(down).flat_map(|rules| &rules.policies).map(|policy| policy.period_seconds);
    Horizon {
        up_window: window(up).unwrap_or_default(),
        down_window: window(down).unwrap_or(flags.downscale_stabilization),
        longest_policy: seconds(periods.max().unwrap_or(0)),
    }
}

/// `history` must end in `recommended`.
pub fn stabilize(spec: &Spec, history: &History, current: i32, recommended: i32) -> (i32, Verdict) {
    let (lowest, highest) = history.range();
    let stable = if spec.behavior.is_some() { current.max(lowest).min(highest) } else { highest };
    match stable {
        _ if stable == recommended => (stable, READY),
        _ if spec.behavior.is_some() && recommended >= current => (stable, HELD_DOWN),
        _ => (stable, HELD_UP),
    }
}

/// `current` must be within the autoscaler's range.
pub fn limit(spec: &Spec, history: &History, current: i32, wanted: i32, now: Timestamp) -> (i32, Verdict) {
    let (floor, ceiling) = match &spec.behavior {
        None => (0, current.saturating_mul(2).max(4)),
        Some(behavior) => {
            let reach = |rules, direction| furthest(rules, direction, history, current, now);
            (reach(&behavior.scale_down, -1), reach(&behavior.scale_up, 1))
        }
    };
    let least = if floor > spec.min_replicas { (floor, TOO_FAST_DOWN) } else { (spec.min_replicas, TOO_FEW) };
    let most =
        if ceiling < spec.max_replicas { (ceiling, TOO_FAST_UP) } else { (spec.max_replicas, TOO_MANY) };
    match wanted {
        _ if wanted < least.0 => least,
        _ if wanted > most.0 => most,
        _ => (wanted, IN_RANGE),
    }
}

/// How far the policies let the target go now: up if `direction` is 1, down if it is -1.
fn furthest(rules: &Rules, direction: i32, history: &History, current: i32, now: Timestamp) -> i32 {
    let steps = rules.policies.iter().map(|policy| {
        let start = history.size_before(Duration::from_secs(policy.period_seconds.into()), now);
        let by_percent = f64::from(start) * (1.0 + f64::from(direction * policy.value) / 100.0);
        let end = match policy.unit.as_str() {
            "Pods" => start.saturating_add(direction * policy.value),
            _ if direction > 0 => by_percent.ceil() as i32,
            _ => by_percent as i32,
        };
        end.saturating_sub(current).saturating_mul(direction).max(0)
    });
    let step = match rules.select_policy.as_str() {
        "Disabled" => None,
        "Min" => steps.min(),
        _ => steps.max(),
    };
    current.saturating_add(direction * step.unwrap_or(0))
}
