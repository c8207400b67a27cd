//! What an autoscaler's metrics ask for together.

use bulkhead_runtime::{Feature, Halt, World};
use bulkhead_views::Pod;

use super::conditions::SCALING_ACTIVE;
use super::evaluation::Evaluation;
use super::proposal::{Proposal, Unreadable};
use super::report::Report;
use super::telemetry::{self, Fault};
use super::views::Metric;
use super::{AutoscalerFlags, rivals};
use crate::common::scale::Scale;
use crate::common::selector_text;

/// The largest proposal, and the metric that made it. If there is none to act on, the report says why.
pub fn recommend(
    world: &World<'_>,
    flags: &AutoscalerFlags,
    scale: &Scale,
    report: &mut Report<'_>,
) -> Result<Option<(i32, String)>, Halt> {
    let Some(pods) = governed_pods(&scale.status.selector, world, report) else { return Ok(None) };
    let behavior =
        report.autoscaler.spec.behavior.as_ref().filter(|_| world.has(Feature::AutoscalerTolerance));
    let (evaluation, metrics) =
        (Evaluation { world, flags, behavior, scale, pods: &pods }, &report.autoscaler.spec.metrics);
    // All metrics are asked for before the first is waited on.
    let answers: Vec<_> = metrics.iter().map(|metric| evaluation.propose(metric)).collect();
    let (mut largest, mut failures) = (None::<Proposal>, Vec::new());
    for (metric, answer) in metrics.iter().zip(answers) {
        let answer = answer?;
        let verdict = answer.as_ref().map(|proposal| proposal.replicas.cmp(&scale.spec.replicas));
        let verdict = verdict.map_err(|failure| Fault::of(failure.reason));
        telemetry::count_proposal(&metric.source_type, verdict, &mut report.plan);
        match answer {
            Ok(proposal) => {
                report.status.current_metrics.push(metric.reading(proposal.current));
                largest = largest.filter(|largest| largest.replicas >= proposal.replicas).or(Some(proposal));
            }
            Err(failure) => {
                report.status.current_metrics.push(Metric::default());
                report.warn(failure.reason, &failure.cause);
                failures.push(failure);
            }
        }
    }
    // A metric that cannot be read might be the one that needs the present size.
    if let Some(Proposal { replicas, basis, .. }) =
        largest.filter(|largest| failures.is_empty() || largest.replicas >= scale.spec.replicas)
    {
        let message = format!("the HPA was able to successfully calculate a replica count from {basis}");
        report.set(SCALING_ACTIVE, true, "ValidMetricFound", message);
        return Ok(Some((replicas.max(0), basis)));
    }
    if let Some(Unreadable { reason, subject, cause }) = failures.first() {
        report.set(
            SCALING_ACTIVE,
            false,
            reason,
            format!("the HPA was unable to compute the replica count: {cause}"),
        );
        let (bad, all) = (failures.len(), metrics.len());
        let summary = format!(
            "invalid metrics ({bad} invalid out of {all}), first error is: failed to get {subject} value: {cause}"
        );
        report.warn("FailedComputeMetricsReplicas", summary);
    }
    Ok(None)
}

fn governed_pods<'a>(selector: &str, world: &World<'a>, report: &mut Report<'_>) -> Option<Vec<&'a Pod>> {
    let (reason, cause) = match selector_text::parse(selector) {
        _ if selector.is_empty() => ("SelectorRequired", "selector is required".to_owned()),
        Err(cause) => (
            "InvalidSelector",
            format!("couldn't convert selector into a corresponding internal selector object: {cause}"),
        ),
        Ok(parsed) => {
            let pods = world.selected(&parsed);
            let names = rivals::governing(report.autoscaler, &pods, world);
            if names.len() == 1 {
                return Some(pods);
            }
            let names: Vec<_> = names.iter().map(|name| format!("{}/{name}", world.namespace())).collect();
            (
                "AmbiguousSelector",
                format!("pods by selector {selector} are controlled by multiple HPAs: [{}]", names.join(" ")),
            )
        }
    };
    match selector {
        "" => report.set(
            SCALING_ACTIVE,
            false,
            "InvalidSelector",
            "the HPA target's scale is missing a selector",
        ),
        _ => report.set(SCALING_ACTIVE, false, reason, &cause),
    }
    report.warn(reason, &cause);
    report.warn("FailedComputeMetricsReplicas", cause);
    None
}
