//! Whatever fails, somebody serves every namespace before long: a worker, or else the spare.

use std::collections::HashMap;
use std::time::Duration;

use super::verdict::{Evidence, Struck, Verdict};
use crate::pulse::is_answer;

/// From a fault's beginning, although others strike meanwhile.
const BOUND: Duration = Duration::from_secs(90);

/// For each fault and namespace, the time until its next repair. `None` if there was none.
fn waits(evidence: &Evidence) -> Vec<(&Struck, &str, Option<Duration>)> {
    let mut answers = HashMap::<_, Vec<_>>::new();
    for write in evidence.audit.iter().filter(|write| is_answer(write)) {
        answers.entry(write.object.namespace.as_str()).or_default().push(write.received);
    }
    answers.values_mut().for_each(|times| times.sort());
    let pairs = evidence
        .faults
        .iter()
        .flat_map(|fault| evidence.namespaces.iter().map(move |name| (fault, name.as_str())));
    let wait = |fault: &Struck, namespace| {
        let times = answers.get(namespace)?;
        let next = times.get(times.partition_point(|time| *time <= fault.began))?;
        Some(next.duration_since(fault.began).unsigned_abs())
    };
    pairs.map(|(fault, namespace)| (fault, namespace, wait(fault, namespace))).collect()
}

pub fn longest_wait(evidence: &Evidence) -> Duration {
    waits(evidence).into_iter().filter_map(|(_, _, wait)| wait).max().unwrap_or_default()
}

pub fn every_namespace_is_served(evidence: &Evidence) -> Verdict {
    let cases = waits(evidence).into_iter().map(|(Struck { what, began, .. }, namespace, wait)| match wait {
        Some(wait) if wait <= BOUND => None,
        Some(wait) => Some(format!("{began}: {what}, and {namespace} waited {wait:.1?}")),
        None => Some(format!("{began}: {what}, and {namespace} was never served again")),
    });
    Verdict::of("every namespace is served within 90 s of each fault", cases)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::chaos::made_up::{at, write_with};

    #[test]
    fn a_namespace_that_is_served_late_or_never_again_is_caught() {
        let repair = |namespace, time| {
            write_with(
                "a",
                time,
                time,
                json!({"objectRef": {"resource": "configmaps", "namespace": namespace}}),
            )
        };
        let evidence = Evidence {
            audit: vec![
                repair("never", 900),
                repair("prompt", 5000),
                repair("late", 900),
                repair("late", 92_000),
            ],
            faults: vec![Struck { what: "a fault".into(), began: at(1000), fence_lags_until: None }],
            namespaces: ["prompt", "late", "never"].map(String::from).into(),
            ..Evidence::default()
        };
        let verdict = every_namespace_is_served(&evidence);
        assert_eq!((verdict.examined, verdict.violations.len()), (3, 2));
        assert_eq!(longest_wait(&evidence), Duration::from_secs(91));
    }
}
