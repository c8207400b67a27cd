//! Deletes the pods that do not tolerate their node's NoExecute taints, or no longer do.

use std::collections::BTreeSet;
use std::time::Duration;

use bulkhead_runtime::{Change, Controller, Event, Keys, Outcome, Plan, Scope, Uid, View, World, Write};
use jiff::Timestamp;
use serde_json::json;

use super::taint_times::{self, FIRST_SEEN, FirstSeen};
use super::{after, go_on_with, wake_if_pods_here};
use crate::common::conditions::{DISRUPTION_TARGET, Truth, disruption_target};
use crate::common::taints::{NO_EXECUTE, Taint};
use crate::views::{Node, Pod};

const REASON: &str = "DeletionByTaintManager";

/// The pods whose time is running, so that a reprieve can be announced.
struct Doomed(BTreeSet<Uid>);

pub fn controller(name: &'static str) -> Controller {
    Controller::new(name, Scope::Namespace, reconcile)
        .seeded_by::<Pod>(wake_node_of_pod)
        .watches_if::<Node>(alters_evictions, wake_if_pods_here)
        .may(&["delete"], Pod::KIND)
        .may_on(&["patch"], Pod::KIND, "status")
}

fn evicting_taints(node: &Node) -> Vec<&Taint> {
    node.spec.taints.iter().filter(|taint| taint.effect == NO_EXECUTE).collect()
}

fn alters_evictions(change: &Change<'_, Node>) -> bool {
    change.sides().any(|node| !evicting_taints(node).is_empty())
        && change.alters(|node| (evicting_taints(node), node.meta.annotations.get(FIRST_SEEN)))
}

fn wake_node_of_pod(change: &Change<'_, Pod>, world: &World<'_>, keys: &mut Keys) {
    keys.add_all(
        change
            .new
            .and_then(|pod| world.get::<Node>(pod.node()?))
            .filter(|node| !evicting_taints(node).is_empty()),
    );
}

fn reconcile(name: &str, world: &World<'_>) -> Outcome {
    let now = world.now();
    let mut pods = world.indexed::<Pod>(Pod::on_node(name));
    pods.retain(|pod| !pod.meta.is_deleting());
    let mut times = deadlines(&pods, world.get::<Node>(name));
    if times.iter().flatten().any(|time| *time <= now) {
        times = deadlines(&pods, world.live::<Node>(name)?.as_ref());
    }

    let before = world.memory::<Doomed>();
    let (mut plan, mut doomed, mut due) = (Plan::new(), BTreeSet::new(), Vec::new());
    for (pod, time) in pods.into_iter().zip(times) {
        match time {
            Some(time) if time <= now => due.push(pod),
            Some(time) => {
                plan.wake_at(time);
                doomed.insert(pod.meta.uid.clone());
            }
            None if before.as_ref().is_some_and(|before| before.0.contains(&pod.meta.uid)) => {
                plan.event(notice(pod, "Cancelling deletion of"))
            }
            None => {}
        }
    }
    if !doomed.is_empty() {
        plan.remember(Doomed(doomed));
    }
    plan.in_parallel(due.iter().filter_map(|pod| mark(pod, now)));
    // The version guards against a toleration that was added a moment ago.
    let delete = |pod: &&Pod| Write::delete_if_unchanged(*pod).announce(notice(pod, "Marking for deletion"));
    plan.in_parallel(due.iter().map(delete));
    go_on_with(due.iter().filter(|pod| is_marked(pod)).map(delete).collect(), due.len(), &mut plan);
    Ok(plan)
}

fn deadlines(pods: &[&Pod], node: Option<&Node>) -> Vec<Option<Timestamp>> {
    let (taints, first_seen) =
        node.map(|node| (evicting_taints(node), taint_times::stored(node))).unwrap_or_default();
    pods.iter().map(|pod| taints.iter().filter_map(|taint| deadline(pod, taint, &first_seen)).min()).collect()
}

/// When a pod stops tolerating a taint. `None` if it never does, or the taint's time is not stored yet.
fn deadline(pod: &Pod, taint: &Taint, first_seen: &FirstSeen) -> Option<Timestamp> {
    let Some(toleration) = pod.spec.tolerations.iter().find(|toleration| toleration.tolerates(taint)) else {
        return Some(Timestamp::MIN);
    };
    let Ok(seconds @ 1..) = u64::try_from(toleration.toleration_seconds?) else {
        return Some(Timestamp::MIN);
    };
    let bound = pod
        .condition("PodScheduled")
        .and_then(|scheduled| scheduled.last_transition_time)
        .unwrap_or(pod.meta.created);
    // Stored times are cut to the second, and no pod is to get less than it asked for.
    let start = after(bound, Duration::from_secs(1))?.max(*first_seen.get(&taint.key)?);
    after(start, Duration::from_secs(seconds))
}

fn is_marked(pod: &Pod) -> bool {
    pod.condition(DISRUPTION_TARGET).is_some_and(|marked| marked.status == Truth::True)
}

fn mark(pod: &Pod, now: Timestamp) -> Option<Write> {
    let condition =
        disruption_target(&pod.meta, REASON, "Taint manager: deleting due to NoExecute taint", now);
    (!is_marked(pod)).then(|| {
        Write::strategic_patch(pod, json!({"status": {"conditions": [condition]}})).subresource("status")
    })
}

fn notice(pod: &Pod, what: &str) -> Event {
    Event::normal(pod, "TaintManagerEviction", format!("{what} Pod {}/{}", pod.meta.namespace, pod.meta.name))
}

#[cfg(test)]
mod tests {
    use bulkhead_runtime::testing::{Fixture, ago};
    use serde_json::Value;

    use super::*;
    use crate::common::test_objects::{Edit, ready_pod};
    use crate::nodes::test_nodes::{no_execute, node};

    const EVICT: [&str; 2] = ["patch pods/status a", "delete pods a"];

    fn tolerating(seconds: Option<i64>) -> Value {
        let toleration = json!({"key": "drain", "operator": "Exists", "tolerationSeconds": seconds});
        ready_pod("a", "web").with(json!({"spec": {"tolerations": [toleration]}}))
    }

    /// The taint was first seen a minute ago.
    fn fixture(pod: Value) -> Fixture {
        let mut fixture = Fixture::new(controller("test"));
        fixture.add::<Node>(node("node-1", "True", 0).with(no_execute("drain", ago(60)))).add::<Pod>(pod);
        fixture
    }

    #[test]
    fn a_pod_is_marked_and_deleted_once_its_toleration_is_over() {
        for pod in [ready_pod("a", "web"), tolerating(Some(-1)), tolerating(Some(60))] {
            let planned = fixture(pod).reconcile("node-1");
            assert_eq!(planned.actions(), EVICT);
            assert_eq!(planned.writes[0].body["status"]["conditions"][0]["reason"], REASON);
            assert_eq!(planned.events, ["Normal TaintManagerEviction Marking for deletion Pod shop/a"]);
        }
    }

    #[test]
    fn a_toleration_counts_from_the_taint_or_the_binding_whichever_is_later() {
        let newcomer = tolerating(Some(90)).with(json!({"metadata": {"creationTimestamp": ago(11)}}));
        let cases = [
            (tolerating(Some(90)), Some(ago(-30))),
            (newcomer, Some(ago(-80))),
            (tolerating(None), None),
            (tolerating(Some(i64::MAX)), None),
        ];
        for (pod, wake_at) in cases {
            let planned = fixture(pod).reconcile("node-1");
            planned.assert_does_nothing();
            assert_eq!(planned.wake_at, wake_at);
        }
    }

    #[test]
    fn a_taint_that_is_gone_evicts_nobody() {
        fixture(tolerating(Some(1)))
            .set_live(Node::KIND, node("node-1", "True", 0))
            .reconcile("node-1")
            .assert_does_nothing();

        let mut fixture = fixture(tolerating(Some(90)));
        fixture.reconcile("node-1").assert_does_nothing();
        let planned = fixture.add::<Node>(node("node-1", "True", 0)).reconcile("node-1");
        assert_eq!(planned.events, ["Normal TaintManagerEviction Cancelling deletion of Pod shop/a"]);
    }

    #[test]
    fn a_pod_that_cannot_be_marked_keeps_no_other_on_the_node() {
        let marked = json!({"status": {"conditions": [{"type": "DisruptionTarget", "status": "True"}]}});
        let mut fixture = fixture(ready_pod("a", "web"));
        let planned = fixture.add::<Pod>(ready_pod("b", "web").with(marked)).reconcile("node-1");
        let refusal = bulkhead_runtime::ApiError::new(403, "Forbidden", "");
        assert_eq!(fixture.after_failure(&planned, &refusal).actions(), ["delete pods b"]);
    }
}
