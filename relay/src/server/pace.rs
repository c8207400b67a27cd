//! Whether the relay keeps up. Silence alone shows nothing, since most kinds are quiet. But kube-controller-manager's Lease
//! is renewed every two seconds, and what a read of it shows must soon come through a watch.

use std::time::Duration;

use bulkhead_feeds::{Collection, Detail, Glance, Kind, Query, Topic, Version, from_json};
use bulkhead_support::health::Check;
use tokio::time::{sleep, timeout};

use super::topics::Topics;
use crate::wire::PULSE_PERIOD;

const LEASE: Kind = Kind::namespaced("coordination.k8s.io", "v1", "Lease", "leases");
const TOPIC: Topic = Topic::of(Collection {
    kind: LEASE,
    field_selector: Some("metadata.namespace=kube-system,metadata.name=kube-controller-manager"),
    detail: Detail::Metadata,
});

/// With the two seconds between renewals, workers have left a relay less than 5 s after it began to lag.
const LONGEST_LAG: Duration = Duration::from_millis(1500);
const LONGEST_READ: Duration = Duration::from_secs(3);

/// Never returns.
pub async fn keep_judging(topics: &Topics, check: Check) {
    loop {
        let problem = look(topics).await;
        let had_problem = topics.problem.borrow().as_ref().is_some_and(Option::is_some);
        match &problem {
            Some(problem) if !had_problem => tracing::warn!("this relay does not keep up: {problem}"),
            None if had_problem => tracing::info!("this relay keeps up again"),
            _ => {}
        }
        problem.as_ref().map_or_else(|| check.pass(), |problem| check.fail(problem));
        topics.metrics.keeping_up.set(problem.is_none().into());
        topics.problem.send_if_modified(|last| last.replace(problem.clone()) != Some(problem));
        sleep(PULSE_PERIOD).await;
    }
}

async fn look(topics: &Topics) -> Option<String> {
    let (api, history) = (&topics.upstream.api, &topics.upstream.history);
    let read = async {
        let answer = api.query(&Query::metadata(LEASE, "kube-system", "kube-controller-manager")).await;
        if answer.is_ok() {
            history.verified(api).await;
        }
        answer
    };
    let problem = match timeout(LONGEST_READ, read).await {
        Ok(Ok(json)) => {
            return lag(topics, from_json::<Glance>(&json).unwrap_or_default().metadata.version).await;
        }
        // Other fleets may not read Leases, and a cluster need not have this one.
        Ok(Err(error)) if matches!(error.code, Some(403 | 404)) => return None,
        Ok(Err(error)) if error.is_throttled() => return topics.problem.borrow().clone().flatten(),
        Ok(Err(error)) => error.to_string(),
        Err(_) => "no answer from the apiserver in time".to_owned(),
    };
    // The watches may be just as dead, and the cluster restored by the time that they find out.
    history.note_break();
    Some(problem)
}

async fn lag(topics: &Topics, due: Version) -> Option<String> {
    let mut mirror = topics.want(TOPIC)?;
    let has_come =
        timeout(LONGEST_LAG, mirror.wait_for(|(_, mirror)| mirror.position() >= Some(due))).await.is_ok();
    (!has_come).then(|| "its watches are behind the apiserver".to_owned())
}
