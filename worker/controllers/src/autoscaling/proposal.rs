//! The replica count that each metric asks for, before any limit.

use bulkhead_runtime::Halt;
use bulkhead_views::Pod;
use bulkhead_views::pod::Phase;
use bulkhead_views::quantity::Quantity;

use super::evaluation::Evaluation;
use super::metrics_api::{self, Explain, Reading, failure};
use super::per_pod::Goal;
use super::views::{Amount, Metric, Series, Source, TargetType};
use crate::common::selector_text::quote;

pub struct Proposal {
    pub replicas: i32,
    /// The metric, as Events and conditions name it.
    pub basis: String,
    pub current: Amount,
}

pub struct Unreadable {
    pub reason: &'static str,
    /// Such as `pods metric`.
    pub subject: String,
    pub cause: String,
}

impl Evaluation<'_> {
    pub fn propose(&self, metric: &Metric) -> Result<Result<Proposal, Unreadable>, Halt> {
        let Metric { resource, container_resource, pods, object, external, .. } = metric;
        let (reason, subject, proposal) = if let Some(source) = resource {
            (
                "FailedGetResourceMetric",
                format!("{} resource metric", source.resource),
                self.by_resource(source),
            )
        } else if let Some(source) = container_resource {
            (
                "FailedGetContainerResourceMetric",
                format!("{} container metric", source.container),
                self.by_resource(source),
            )
        } else if let Some(source) = pods {
            ("FailedGetPodsMetric", "pods metric".to_owned(), self.by_pods(source))
        } else if let Some(source) = object {
            ("FailedGetObjectMetric", "object metric".to_owned(), self.by_object(source))
        } else if let Some(source) = external {
            (
                "FailedGetExternalMetric",
                format!("{} external metric", source.metric.name),
                self.by_external(source),
            )
        } else {
            let unknown = format!("unknown metric source type {:?}", metric.source_type);
            ("InvalidMetricSourceType", "metric".to_owned(), failure(unknown))
        };
        match proposal {
            Ok(proposal) => Ok(Ok(proposal)),
            Err(Halt::Failed(cause)) => Ok(Err(Unreadable { reason, subject, cause })),
            Err(Halt::Asked) => Err(Halt::Asked),
        }
    }

    fn by_resource(&self, Source { resource, container, target, .. }: &Source) -> Reading<Proposal> {
        let (goal, aspect, basis) = match (target.average_value, target.average_utilization) {
            (Some(average), _) => (Goal::Average(average.millis()), "usage", format!("{resource} resource")),
            (None, Some(percent)) => {
                let scope = if container.is_empty() { "" } else { "container " };
                let basis = format!("{resource} {scope}resource utilization (percentage of request)");
                (Goal::PercentOfRequest { percent, resource, container }, "utilization", basis)
            }
            (None, None) => {
                return failure(
                    "invalid resource metric source: neither an average utilization target nor an average value (usage) target was set",
                );
            }
        };
        let estimate =
            metrics_api::resource_usage(self.world, resource, container, &self.scale.status.selector)
                .explain(format!("unable to get metrics for resource {resource}"))
                .and_then(|samples| self.per_pod(&samples, resource == "cpu", goal))
                .explain(format!("failed to get {resource} {aspect}"))?;
        let average = Quantity::from_millis(estimate.average);
        let average_value = Some(if resource == "memory" { average.in_binary() } else { average });
        let current =
            Amount { average_value, average_utilization: estimate.utilization, ..Amount::default() };
        Ok(Proposal { replicas: estimate.replicas, basis, current })
    }

    fn by_pods(&self, Source { metric, target, .. }: &Source) -> Reading<Proposal> {
        let Some(average) = target.average_value else { return untargeted("pods") };
        let samples = metrics_api::pod_values(self.world, metric, &self.scale.status.selector)
            .explain(format!("unable to get metric {}", metric.name))?;
        let estimate = self.per_pod(&samples, false, Goal::Average(average.millis()))?;
        let current =
            Amount { average_value: Some(Quantity::from_millis(estimate.average)), ..Amount::default() };
        Ok(Proposal { replicas: estimate.replicas, basis: format!("pods metric {}", metric.name), current })
    }

    fn by_object(
        &self,
        Source { metric, described_object: object, target, .. }: &Source,
    ) -> Reading<Proposal> {
        let (name, kind, namespace) = (&metric.name, &object.kind, self.world.namespace());
        let value = || {
            metrics_api::object_value(self.world, metric, object)
                .explain(format!("unable to get metric {name}: {kind} on {namespace} {}", object.name))
        };
        match (target.target_type, target.value, target.average_value) {
            (TargetType::Value, Some(goal), _) => {
                self.by_total(value()?, goal, format!("{kind} metric {name}"))
            }
            // Stock calls this one external, and the status must not change with the manager.
            (TargetType::AverageValue, _, Some(goal)) => {
                Ok(self.by_share(value()?, goal, as_external(metric)))
            }
            _ => untargeted("object"),
        }
    }

    fn by_external(&self, Source { metric, target, .. }: &Source) -> Reading<Proposal> {
        let (name, selector) = (&metric.name, quote(metric.selector.as_ref()));
        let value = || {
            metrics_api::external_value(self.world, metric).explain(format!(
                "unable to get external metric {}/{name}/{selector}",
                self.world.namespace()
            ))
        };
        let basis = as_external(metric);
        match (target.average_value, target.value) {
            (Some(goal), _) => Ok(self.by_share(value()?, goal, basis)),
            (None, Some(goal)) => self.by_total(value()?, goal, basis),
            (None, None) => untargeted("external"),
        }
    }

    /// For one value that is meant to fall as ready pods are added.
    fn by_total(&self, value: i64, goal: Quantity, basis: String) -> Reading<Proposal> {
        let ratio = value as f64 / goal.millis() as f64;
        let replicas = match self.scale.spec.replicas {
            0 => ratio.ceil() as i32,
            current if self.tolerates(ratio) => current,
            _ => {
                let pods = self.some_pods().explain("unable to calculate ready pods")?.iter();
                self.scaled(
                    ratio,
                    pods.filter(|pod| pod.status.phase == Phase::Running && pod.is_ready()).count(),
                )
            }
        };
        Ok(Proposal {
            replicas,
            basis,
            current: Amount { value: Some(Quantity::from_millis(value)), ..Amount::default() },
        })
    }

    /// For one value that the pods share. It is judged against the size that is asked for: the pods that exist are
    /// more during a rollout, which says nothing about the load.
    fn by_share(&self, value: i64, goal: Quantity, basis: String) -> Proposal {
        let (value, goal, existing) = (value as f64, goal.millis() as f64, self.scale.status.replicas);
        let current_size = self.scale.spec.replicas;
        let is_close = self.tolerates(value / (goal * f64::from(current_size)));
        let average = Quantity::from_millis((value / f64::from(existing.max(1))).ceil() as i64);
        let current = Amount { average_value: Some(average), ..Amount::default() };
        Proposal {
            replicas: if is_close { current_size } else { (value / goal).ceil() as i32 },
            basis,
            current,
        }
    }

    /// The replicas that bring `pods` at `ratio` times their target back to it.
    pub fn scaled(&self, ratio: f64, pods: usize) -> i32 {
        if self.tolerates(ratio) { self.scale.spec.replicas } else { (ratio * pods as f64).ceil() as i32 }
    }

    fn tolerates(&self, ratio: f64) -> bool {
        let own =
            self.behavior.and_then(|it| if ratio > 1.0 { &it.scale_up } else { &it.scale_down }.tolerance);
        let tolerance = own.map_or(self.flags.tolerance, |own| own.millis() as f64 / 1e3);
        (1.0 - tolerance..=1.0 + tolerance).contains(&ratio)
    }

    pub fn some_pods(&self) -> Reading<&[&Pod]> {
        match self.pods {
            [] => failure("no pods returned by selector while calculating replica count"),
            pods => Ok(pods),
        }
    }
}

fn as_external(series: &Series) -> String {
    format!("external metric {}({})", series.name, quote(series.selector.as_ref()))
}

fn untargeted(source: &str) -> Reading<Proposal> {
    failure(format!(
        "invalid {source} metric source: neither a value target nor an average value target was set"
    ))
}
