//! Stock's metrics of the autoscaler's own work.

use std::cmp::Ordering;

use bulkhead_runtime::{Ending, Label, Metric, Plan};

const ACTION: Label = ("action", &["none", "scale_up", "scale_down"]);
const ERROR: Label = ("error", &["none", "spec", "internal"]);
const TYPE: Label = ("metric_type", &["Resource", "ContainerResource", "Pods", "Object", "External"]);
const BUCKETS: (f64, u16) = (0.001, 15);

static PASSES: Metric = Metric::counter(
    "horizontal_pod_autoscaler_controller_reconciliations",
    "Evaluations of autoscalers",
    &[ACTION, ERROR],
);
static PASS_TIME: Metric = Metric::histogram(
    "horizontal_pod_autoscaler_controller_reconciliation_duration_seconds",
    "How long evaluations of autoscalers took",
    &[ACTION, ERROR],
    BUCKETS,
);
static PROPOSALS: Metric = Metric::counter(
    "horizontal_pod_autoscaler_controller_metric_computation",
    "Evaluations of single metrics",
    &[ACTION, ERROR, TYPE],
);
// Its 45 known series would have 18 lines each, on every worker.
static PROPOSAL_TIME: Metric = Metric::histogram(
    "horizontal_pod_autoscaler_controller_metric_computation_duration_seconds",
    "How long evaluations of metrics took. Those of one autoscaler run together, and share its time",
    &[ACTION, ERROR, (TYPE.0, &[])],
    BUCKETS,
);

pub static ALL: [&Metric; 4] = [&PASSES, &PASS_TIME, &PROPOSALS, &PROPOSAL_TIME];

/// Whose mistake kept something from being evaluated.
#[derive(Clone, Copy)]
pub enum Fault {
    Spec,
    Internal,
}

impl Fault {
    /// By the reason of its Event.
    pub fn of(reason: &str) -> Self {
        if reason == "InvalidMetricSourceType" { Self::Spec } else { Self::Internal }
    }
}

/// How the size that is asked for compares with the present one.
pub type Verdict = Result<Ordering, Fault>;

fn labels(verdict: Verdict) -> [&'static str; 2] {
    match verdict {
        Ok(Ordering::Greater) => ["scale_up", "none"],
        Ok(Ordering::Less) => ["scale_down", "none"],
        Ok(Ordering::Equal) => ["none", "none"],
        Err(Fault::Spec) => ["none", "spec"],
        Err(Fault::Internal) => ["none", "internal"],
    }
}

pub fn count_pass(step: Ordering, fault: Option<Fault>, plan: &mut Plan) {
    plan.tally(move |Ending { seconds, has_failed }| {
        let [action, none] = labels(Ok(if has_failed { Ordering::Equal } else { step }));
        let error = fault.or(has_failed.then_some(Fault::Internal)).map_or(none, |it| labels(Err(it))[1]);
        vec![PASSES.of(&[action, error], 1.0), PASS_TIME.of(&[action, error], seconds)]
    });
}

pub fn count_proposal(source_type: &str, verdict: Verdict, plan: &mut Plan) {
    let [action, error] = labels(verdict);
    let labels = [action, error, TYPE.1.iter().find(|known| **known == source_type).unwrap_or(&"")];
    plan.tally(move |ending| vec![PROPOSALS.of(&labels, 1.0), PROPOSAL_TIME.of(&labels, ending.seconds)]);
}
