//! Replica counts from metrics that each pod has.

use std::collections::BTreeMap;

use bulkhead_views::Pod;
use bulkhead_views::conditions::Truth;
use bulkhead_views::pod::Phase;
use bulkhead_views::quantity::Quantity;
use jiff::Timestamp;

use super::evaluation::Evaluation;
use super::metrics_api::{Reading, Sample, Samples, failure, total};

/// What each pod should use.
#[derive(Clone, Copy)]
pub enum Goal<'a> {
    Average(i64),
    PercentOfRequest { percent: i32, resource: &'a str, container: &'a str },
}

pub struct Estimate {
    pub replicas: i32,
    pub average: i64,
    pub utilization: Option<i32>,
}

/// Values by pod name.
type Values<'a> = BTreeMap<&'a str, i64>;

impl Evaluation<'_> {
    pub fn per_pod(&self, samples: &Samples, is_cpu: bool, goal: Goal<'_>) -> Reading<Estimate> {
        let mut values: Values<'_> =
            samples.iter().map(|(name, sample)| (name.as_str(), sample.value)).collect();
        let (mut counted, mut unready, mut missing) = (0, Vec::new(), Vec::new());
        for pod in self.some_pods()? {
            let name = pod.meta.name.as_str();
            match samples.get(name) {
                _ if pod.meta.is_deleting() || pod.status.phase == Phase::Failed => {}
                _ if pod.status.phase == Phase::Pending => unready.push(name),
                None => missing.push(name),
                Some(sample) if is_cpu && self.is_warming_up(pod, sample) => unready.push(name),
                Some(_) => {
                    counted += 1;
                    continue;
                }
            }
            values.remove(name);
        }
        if values.is_empty() {
            return failure("did not receive metrics for targeted pods (pods might be unready)");
        }
        let requests = self.requests(goal)?;
        let (ratio, average, utilization) = measure(&values, &requests, goal)?;
        let estimate = |replicas| Ok(Estimate { replicas, average, utilization });
        if missing.is_empty() && (unready.is_empty() || ratio <= 1.0) {
            return estimate(self.scaled(ratio, counted));
        }

        // Pods without a usable sample are given the value that argues most against the change.
        if ratio > 1.0 {
            values.extend(missing.into_iter().chain(unready).map(|name| (name, 0)));
        } else if ratio < 1.0 {
            values.extend(missing.into_iter().map(|name| match goal {
                Goal::Average(target) => (name, target),
                Goal::PercentOfRequest { percent, .. } => {
                    (name, requests[name].saturating_mul(percent.max(100).into()) / 100)
                }
            }));
        }
        let (cautious, ..) = measure(&values, &requests, goal)?;
        let (replicas, current) = (self.scaled(cautious, values.len()), self.scale.spec.replicas);
        let turns_around = (ratio < 1.0 && (cautious > 1.0 || replicas > current))
            || (ratio > 1.0 && (cautious < 1.0 || replicas < current));
        estimate(if turns_around { current } else { replicas })
    }

    /// Starting up burns CPU that says nothing about the load.
    fn is_warming_up(&self, pod: &Pod, sample: &Sample) -> bool {
        let (Some(ready), Some(started)) = (pod.condition("Ready"), pod.status.start_time) else {
            return true;
        };
        let (is_unready, changed) =
            (ready.status == Truth::False, pod.status.conditions.ready_changed.unwrap_or_default());
        let after_start = |span| started.checked_add(span).unwrap_or(Timestamp::MAX);
        if self.world.now() < after_start(self.flags.cpu_initialization_period) {
            is_unready || sample.since < changed
        } else {
            is_unready && changed < after_start(self.flags.initial_readiness_delay)
        }
    }

    fn requests(&self, goal: Goal<'_>) -> Reading<Values<'_>> {
        let Goal::PercentOfRequest { resource, container, .. } = goal else { return Ok(Values::new()) };
        self.pods.iter().map(|pod| Ok((pod.meta.name.as_str(), request(pod, resource, container)?))).collect()
    }
}

/// The ratio to the goal, the average, and the percentage of the requests.
fn measure(values: &Values<'_>, requests: &Values<'_>, goal: Goal<'_>) -> Reading<(f64, i64, Option<i32>)> {
    let sum = |amounts: &[i64]| amounts.iter().copied().map(i128::from).sum::<i128>();
    let mean = |amounts: &[i64]| (sum(amounts) / amounts.len().max(1) as i128) as i64;
    match goal {
        Goal::Average(target) => {
            let average = mean(&values.values().copied().collect::<Vec<_>>());
            Ok((average as f64 / target as f64, average, None))
        }
        Goal::PercentOfRequest { percent, .. } => {
            let pairs = values.iter().filter_map(|(name, value)| Some((*value, *requests.get(name)?)));
            let (used, requested): (Vec<_>, Vec<_>) = pairs.unzip();
            let Some(share) = (sum(&used) * 100).checked_div(sum(&requested)) else {
                return failure("no metrics returned matched known pods");
            };
            let share = share.clamp(0, i32::MAX.into()) as i32;
            Ok((f64::from(share) / f64::from(percent), mean(&used), Some(share)))
        }
    }
}

fn request(pod: &Pod, resource: &str, container: &str) -> Reading<i64> {
    let name = &pod.meta.name;
    let parts = pod.spec.containers.iter().chain(pod.sidecars());
    let of_pod = pod.spec.resources.as_ref().map(|whole| &whole.requests);
    if let Some(of_pod) = of_pod.filter(|requests| container.is_empty() && requests.iter().next().is_some()) {
        let of_parts = || parts.filter_map(|part| part.resources.requests.get(resource)).reduce(|a, b| a + b);
        return match of_pod.get(resource).or_else(of_parts) {
            Some(amount) => Ok(total(pod.spec.overhead.get(resource).into_iter().chain([amount]))),
            None => failure(format!("missing pod-level request for {resource} in Pod {name}")),
        };
    }
    let mut amounts: Vec<Quantity> = Vec::new();
    for part in parts.filter(|part| container.is_empty() || part.name == container) {
        let Some(amount) = part.resources.requests.get(resource) else {
            return failure(format!(
                "missing request for {resource} in container {} of Pod {name}",
                part.name
            ));
        };
        amounts.push(amount);
    }
    if amounts.is_empty() {
        return failure(format!("container {container} not found in Pod {name}"));
    }
    Ok(total(amounts))
}
