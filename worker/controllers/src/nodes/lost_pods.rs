//! Fails and removes the pods that no kubelet will ever finish: those of deleted and out-of-service nodes, and
//! terminating ones that were never scheduled.

use bulkhead_runtime::{Change, Controller, Keys, Memory, Outcome, Plan, Reason, Scope, View, World, Write};
use bulkhead_views::conditions::disruption_target;
use bulkhead_views::pod::NODE_MISSING_SINCE;
use bulkhead_views::{Node, Pod};
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::residents::{Removal, plan_removals, readable_pods_on, wake_if_pods_here};

/// A deleted Node may be registered again, and then its pods are still running.
const QUARANTINE: SignedDuration = SignedDuration::from_secs(40);

/// The mean of the wait that stock's 20 s period gives. The pod's owner gets to see it terminate.
const UNSCHEDULED_WAIT: SignedDuration = SignedDuration::from_secs(10);

/// Marks the key of an unscheduled pod. No node's name has a slash.
const POD_KEY: &str = "pod/";

struct MissingSince(Timestamp);

pub fn controller(name: &'static str) -> Controller {
    Controller::with_memory(name, Scope::Namespace, reconcile)
        .seeded_by::<Pod>(wake)
        .watches_if::<Node>(|change| change.alters(Node::is_out_of_service), wake_if_pods_here)
        .may(&["delete", "patch"], Pod::KIND)
        .may_on(&["patch"], Pod::KIND, "status")
}

fn wake(change: &Change<'_, Pod>, world: &World<'_>, keys: &mut Keys) {
    let Some(pod) = change.new else { return };
    match pod.node() {
        None if pod.meta.is_deleting() => keys.add(&format!("{POD_KEY}{}", pod.meta.name)),
        Some(node)
            if world.get::<Node>(node).is_none_or(Node::is_out_of_service) || stored_start(pod).is_some() =>
        {
            keys.add(node)
        }
        _ => {}
    }
}

fn reconcile(key: &str, world: &World<'_>, memory: &mut Memory<MissingSince>) -> Outcome {
    if let Some(name) = key.strip_prefix(POD_KEY) {
        return Ok(unscheduled(name, world));
    }
    let mut pods = readable_pods_on(key, world);
    let Some(node) = world.get::<Node>(key) else { return of_missing_node(key, pods, world, memory) };
    let mut plan = Plan::new();
    plan.in_parallel(pods.iter().filter(|pod| stored_start(pod).is_some()).map(|pod| store_start(pod, None)));
    plan.regardless();
    pods.retain(|pod| pod.meta.is_deleting() && needs_removal(pod));
    if node.is_out_of_service()
        && !pods.is_empty()
        && world.live::<Node>(key)?.is_some_and(|live| live.is_out_of_service())
    {
        remove(&pods, None, &mut plan);
    }
    Ok(plan)
}

fn unscheduled(name: &str, world: &World<'_>) -> Plan {
    let mut plan = Plan::new();
    let pod = world.get::<Pod>(name).filter(|pod| pod.node().is_none() && needs_removal(pod));
    match pod.and_then(|pod| Some((pod, pod.meta.deleted?.checked_add(UNSCHEDULED_WAIT).ok()?))) {
        Some((pod, due)) if due <= world.now() => remove(&[pod], None, &mut plan),
        waiting => plan.wake_at(waiting.map(|(_, due)| due)),
    }
    plan
}

fn of_missing_node(
    node: &str,
    mut pods: Vec<&Pod>,
    world: &World<'_>,
    memory: &mut Memory<MissingSince>,
) -> Outcome {
    pods.retain(|pod| needs_removal(pod));
    let Some(oldest) = pods.iter().min_by_key(|pod| pod.meta.created) else { return Ok(Plan::new()) };
    let (now, mut plan) = (world.now(), Plan::new());
    let stored = pods.iter().filter_map(|pod| stored_start(pod)).min();
    let since = stored.or(memory.last().map(|known| known.0)).unwrap_or(now).min(now);
    if now < since + QUARANTINE {
        // Memory is enough until a move has lost it once. From then on the start is stored, on one of the pods.
        let was_moved = oldest.meta.created < world.owned_since()
            && since < world.owned_since() + SignedDuration::from_secs(5);
        if stored.is_none() && was_moved && world.live::<Node>(node)?.is_none() {
            plan.write(store_start(oldest, Some(since)));
        }
        memory.keep(MissingSince(since));
        plan.wake_at(since + QUARANTINE);
        let text = || format!("is on the node {node}, which is gone, and is kept in case that comes back");
        pods.iter().for_each(|pod| {
            world.explain(|| Reason::cause(*pod, "NodeGone", text()).until(since + QUARANTINE))
        });
    } else if world.live::<Node>(node)?.is_none() {
        memory.keep(MissingSince(since));
        remove(&pods, Some(now), &mut plan);
    }
    Ok(plan)
}

/// A time from before the pod was made came with a copy of another pod.
fn stored_start(pod: &Pod) -> Option<Timestamp> {
    pod.meta.annotations.get(NODE_MISSING_SINCE)?.parse().ok().filter(|since| *since >= pod.meta.created)
}

fn store_start(pod: &Pod, since: Option<Timestamp>) -> Write {
    Write::patch(pod, json!({"metadata": {"annotations": {NODE_MISSING_SINCE: since}}}))
}

/// What remains after that is held by finalizers, and is their owners' business.
fn needs_removal(pod: &Pod) -> bool {
    !pod.is_finished() || pod.meta.deletion_grace_period_seconds != Some(0)
}

/// A Job counts a pod only once it has a final phase, so that is set first.
fn remove(pods: &[&Pod], node_went: Option<Timestamp>, plan: &mut Plan) {
    let fail = |pod: &Pod| {
        let mut status = json!({"phase": "Failed", "observedGeneration": pod.meta.generation});
        if let Some(now) = node_went {
            status["conditions"] =
                json!([disruption_target(&pod.meta, "DeletionByPodGC", "PodGC: node no longer exists", now)]);
        }
        Write::strategic_patch(pod, json!({"status": status})).subresource("status")
    };
    let removal = |&pod: &&Pod| Removal {
        mark: (!pod.is_finished()).then(|| fail(pod)),
        delete: (pod.meta.deletion_grace_period_seconds != Some(0))
            .then(|| Write::delete(pod).grace_period(0)),
    };
    plan_removals(pods.iter().map(removal), plan);
}

#[cfg(test)]
mod tests {
    use bulkhead_runtime::testing::{Fixture, NOW, ago};
    use bulkhead_views::testing::{Edit, ready_pod};
    use serde_json::Value;

    use super::*;
    use crate::nodes::test_nodes::{no_execute, node, unreadable};

    const REMOVE: [&str; 2] = ["patch pods/status a", "delete pods a"];

    fn fixture(edit: Value) -> Fixture {
        let mut fixture = Fixture::new(controller("test"));
        fixture.add::<Pod>(ready_pod("a", "web").with(edit));
        fixture
    }

    fn stamped(since: Option<Timestamp>) -> Value {
        json!({"metadata": {"annotations": {NODE_MISSING_SINCE: since}}})
    }

    fn terminating(grace: i64) -> Value {
        json!({"metadata": {"deletionTimestamp": ago(10), "deletionGracePeriodSeconds": grace}})
    }

    #[test]
    fn pods_of_a_missing_node_go_after_the_quarantine() {
        let mut fixture = fixture(json!({}));
        let planned = fixture.reconcile("node-1");
        assert_eq!((planned.writes.len(), planned.wake_at), (0, Some(ago(-40))));
        fixture.now = ago(-40);
        let planned = fixture.reconcile("node-1");
        assert_eq!(planned.actions(), REMOVE);
        let status = &planned.writes[0].body["status"];
        assert_eq!(
            (&status["phase"], &status["conditions"][0]["reason"]),
            (&json!("Failed"), &json!("DeletionByPodGC"))
        );
        assert_eq!(planned.writes[1].body, json!({"gracePeriodSeconds": 0}));
    }

    #[test]
    fn a_cache_miss_deletes_nothing() {
        fixture(stamped(Some(ago(900))))
            .set_live(Node::KIND, node("node-1", "True", 0))
            .reconcile("node-1")
            .assert_does_nothing();
    }

    #[test]
    fn after_a_move_the_start_is_stored_until_the_node_returns() {
        let mut moved = fixture(json!({}));
        moved.owned_since = NOW;
        assert_eq!(moved.reconcile("node-1").body("patch pods a"), &stamped(Some(NOW)));
        assert_eq!(fixture(stamped(Some(ago(40)))).reconcile("node-1").actions(), REMOVE);
        let planned =
            fixture(stamped(Some(ago(40)))).add::<Node>(node("node-1", "True", 0)).reconcile("node-1");
        assert_eq!((planned.writes.len(), planned.body("patch pods a")), (1, &stamped(None)));
    }

    #[test]
    fn only_terminating_pods_of_an_unready_out_of_service_node_are_forced_out() {
        let on = |ready, pod| {
            let node = node("node-1", ready, 60).with(no_execute("node.kubernetes.io/out-of-service", NOW));
            fixture(pod).add::<Node>(node).reconcile("node-1")
        };
        assert_eq!(on("Unknown", terminating(30)).actions(), REMOVE);
        on("Unknown", json!({})).assert_does_nothing();
        on("True", terminating(30)).assert_does_nothing();
    }

    #[test]
    fn an_unscheduled_pod_that_a_finalizer_holds_is_failed_once() {
        let held = terminating(0).with(json!({"spec": {"nodeName": ""}}));
        assert_eq!(fixture(held.clone()).reconcile("pod/a").actions(), ["patch pods/status a"]);
        fixture(held.with(json!({"status": {"phase": "Failed"}}))).reconcile("pod/a").assert_does_nothing();
    }

    #[test]
    fn a_start_that_was_copied_from_an_older_pod_does_not_shorten_the_quarantine() {
        let planned = fixture(stamped(Some(ago(9000)))).reconcile("node-1");
        assert_eq!((planned.writes.len(), planned.wake_at), (0, Some(ago(-40))));
    }

    #[test]
    fn a_pod_that_cannot_be_read_or_failed_is_kept_and_keeps_no_other() {
        let mut fixture = fixture(stamped(Some(ago(40))));
        fixture.add::<Pod>(ready_pod("odd", "web").with(unreadable()));
        fixture.add::<Pod>(ready_pod("done", "web").with(json!({"status": {"phase": "Failed"}})));
        assert_eq!(fixture.reconcile("node-1").actions_despite(REMOVE[0]), ["delete pods done"]);
    }
}
