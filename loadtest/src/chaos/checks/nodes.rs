//! Pod CIDRs are never shared, and only a node that went silent loses pods.

use std::collections::HashMap;
use std::ops::Range;
use std::time::Duration;

use ipnet::IpNet;
use jiff::Timestamp;

use super::verdict::{Evidence, Verdict, controller, describe};
use crate::chaos::cluster::{HEARTBEAT, NODE_GRACE};
use crate::chaos::history::{Change, Object};

/// The accounts that delete pods because of their node.
const EVICTORS: [&str; 2] = ["node-controller", "pod-garbage-collector"];
/// A node that is back keeps its taint, and so loses pods, until the taint's shard has a working owner.
const RECOVERY: Duration = Duration::from_secs(20);

pub fn no_cidr_on_two_nodes(evidence: &Evidence) -> Verdict {
    let (mut held, mut cases) = (HashMap::<&str, Vec<IpNet>>::new(), Vec::new());
    for Change { revision, is_deletion, object } in &evidence.history {
        let Object::Node(node) = object else { continue };
        let name = node.metadata.name.as_str();
        let ranges: Vec<IpNet> = node.spec.pod_cidrs.iter().filter_map(|range| range.parse().ok()).collect();
        let before = held.remove(name);
        if *is_deletion || ranges.is_empty() {
            continue;
        }
        if before.as_ref() != Some(&ranges) {
            let overlaps =
                |theirs: &IpNet| ranges.iter().any(|ours| ours.contains(theirs) || theirs.contains(ours));
            let clash = held.iter().find(|(_, theirs)| theirs.iter().any(overlaps));
            cases.push(clash.map(|(other, theirs)| {
                format!("revision {revision}: {name} got {ranges:?} while {other} had {theirs:?}")
            }));
        }
        held.insert(name, ranges);
    }
    Verdict::of("no CIDR on two nodes", cases)
}

/// Health is judged by the kubelets' own heartbeats, not by the conditions and taints that the fleet wrote.
pub fn no_pod_deleted_from_a_healthy_node(evidence: &Evidence) -> Verdict {
    let (silences, mut nodes) = (silences(&evidence.history), HashMap::<_, Vec<&str>>::new());
    for change in &evidence.history {
        if let Object::Pod(pod) = &change.object
            && !pod.spec.node_name.is_empty()
        {
            nodes.entry((&pod.metadata.namespace, &pod.metadata.name)).or_default().push(&pod.spec.node_name);
        }
    }
    let deletions = evidence.audit.iter().filter(|write| {
        write.was_accepted()
            && write.verb == "delete"
            && write.object.resource == "pods"
            && EVICTORS.contains(&controller(write))
    });
    let cases = deletions.filter_map(|write| {
        // A StatefulSet's pods share a name, so any node that had one may be meant.
        let nodes = nodes.get(&(&write.object.namespace, &write.object.name))?;
        let excuses = |(node, silence): &(&str, Range<Timestamp>)| {
            nodes.contains(node)
                && silence.start <= write.received
                && write.received - RECOVERY <= silence.end
        };
        Some(
            (!silences.iter().any(excuses))
                .then(|| format!("{}, on {}", describe(write), nodes.last().unwrap_or(&""))),
        )
    });
    Verdict::of("no pod deleted from a healthy node", cases)
}

/// When each node missed heartbeats for half the grace period. Time counts only while some node is heard,
/// since an outage of the apiserver makes no node unhealthy.
fn silences(history: &[Change]) -> Vec<(&str, Range<Timestamp>)> {
    let (mut now, mut clock) = (Timestamp::UNIX_EPOCH, Duration::ZERO);
    let (mut last_heard, mut silences) = (HashMap::new(), Vec::new());
    for change in history.iter().filter(|change| !change.is_deletion) {
        let Object::NodeLease(lease) = &change.object else { continue };
        let (node, time) = (lease.metadata.name.as_str(), lease.spec.renew_time.max(now));
        clock += time.duration_since(now).unsigned_abs().min(HEARTBEAT / 2);
        now = time;
        if let Some((then, reading)) = last_heard.insert(node, (now, clock))
            && clock - reading >= NODE_GRACE / 2
        {
            silences.push((node, then..now));
        }
    }
    let still_silent = last_heard.into_iter().filter(|(_, (_, reading))| clock - *reading >= NODE_GRACE / 2);
    silences.extend(still_silent.map(|(node, (then, _))| (node, then..Timestamp::MAX)));
    silences
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::chaos::made_up::{as_account, at, deleted, stored, write_with};

    fn with_cidr(range: &str) -> Value {
        json!({"spec": {"podCIDRs": [range]}})
    }

    #[test]
    fn a_range_may_be_used_again_only_once_its_node_is_gone() {
        let history = vec![
            stored("minions/a", with_cidr("10.0.0.0/24")),
            stored("minions/a", with_cidr("10.0.0.0/24")),
            deleted("minions/a", with_cidr("10.0.0.0/24")),
            stored("minions/b", with_cidr("10.0.0.0/24")),
            stored("minions/c", with_cidr("10.0.0.128/25")),
            deleted("minions/c", with_cidr("10.0.0.128/25")),
        ];
        let verdict = no_cidr_on_two_nodes(&Evidence { history, ..Evidence::default() });
        assert_eq!(verdict.examined, 3);
        assert_eq!(verdict.violations, ["revision 0: c got [10.0.0.128/25] while b had [10.0.0.0/24]"]);
    }

    /// Two nodes beat each second for a minute, but for those that are `down` from 10 s to 20 s. The pod is on `a`.
    fn is_violation(down: &[&str], account: &str, deleted_at: i64) -> bool {
        let mut history = vec![stored("pods/shop/web", json!({"spec": {"nodeName": "a"}}))];
        for (second, node) in (0..60).flat_map(|second| [(second, "a"), (second, "b")]) {
            if !(down.contains(&node) && (10..20).contains(&second)) {
                history.push(stored(
                    &format!("leases/kube-node-lease/{node}"),
                    json!({"spec": {"renewTime": at(second * 1000)}}),
                ));
            }
        }
        let fields = json!({"verb": "delete", "impersonatedUser": as_account(account, "w")});
        let audit = vec![write_with("w", deleted_at * 1000, deleted_at * 1000, fields)];
        !no_pod_deleted_from_a_healthy_node(&Evidence { audit, history, ..Evidence::default() })
            .violations
            .is_empty()
    }

    #[test]
    fn a_pod_may_be_evicted_only_during_its_own_nodes_silence_or_soon_after() {
        assert_eq!(
            [5, 18, 25, 55].map(|second| is_violation(&["a"], "node-controller", second)),
            [true, false, false, true]
        );
        assert!(is_violation(&["b"], "pod-garbage-collector", 18));
        assert!(!is_violation(&[], "replicaset-controller", 18));
    }

    #[test]
    fn an_outage_of_the_apiserver_excuses_no_eviction() {
        assert!(is_violation(&["a", "b"], "node-controller", 21));
    }
}
