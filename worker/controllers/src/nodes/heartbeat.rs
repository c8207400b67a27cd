//! Declares a silent node unreachable, and keeps each node's NoSchedule taints in step with its conditions.

use std::sync::Arc;

use bulkhead_runtime::{
    Change, Controller, Event, Halt, Keys, Kind, Memory, Meta, Outcome, Plan, Reach, Reason, Scope, Seen,
    Uid, View, World, Write, qualified,
};
use bulkhead_views::Node;
use bulkhead_views::conditions::Truth;
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use serde_json::json;

use super::conditions;
use super::flags::{NodeFlags, after};
use crate::common::waiting::some_of;

const LEASE_NAMESPACE: &str = "kube-node-lease";

/// A node this young is announced. Stock announces every node at each start, which moves would turn into noise.
const NEW_NODE: SignedDuration = SignedDuration::from_mins(1);

/// A kubelet's heartbeat. It comes to a new holder of its node with its age, so a move does not restart the grace period,
/// unless the relay or watch that it comes from began after the last one.
#[derive(Deserialize)]
struct NodeLease {
    #[serde(rename = "metadata")]
    meta: Meta,
    #[serde(default)]
    seen: Seen,
}

impl View for NodeLease {
    const KIND: Kind = Kind::namespaced("coordination.k8s.io", "v1", "Lease", "leases");
    const REACH: Reach = Reach::Node;
    const METADATA_ONLY: bool = true;
    const FIELD_SELECTOR: Option<&'static str> = Some("metadata.namespace=kube-node-lease");

    fn meta(&self) -> &Meta {
        &self.meta
    }

    fn belongs(&self) -> bool {
        self.meta.namespace == LEASE_NAMESPACE
    }

    fn backdate(&mut self, seen: Seen) {
        self.seen = seen;
    }
}

/// The signs of life that the cache alone does not keep.
struct Heard {
    node: Uid,
    /// The heartbeat in the Node's status, and when it was first seen. Others' edits to the Node are no sign of life.
    reported: Option<Timestamp>,
    reported_seen: Seen,
    /// Since when the Lease has been missing. It may have been renewed until then.
    lease_lost: Option<Timestamp>,
}

impl Heard {
    fn now(node: &Node, has_lease: bool, last: Option<Arc<Self>>, world: &World<'_>) -> Self {
        let before = last.filter(|before| before.node == node.meta.uid);
        let reported = node.ready_condition().and_then(|ready| ready.last_heartbeat_time);
        let unchanged = before.as_ref().filter(|before| before.reported == reported);
        let lease_lost = match &before {
            Some(before) => before.lease_lost.unwrap_or(world.now()),
            // A node that has never reported is given no new start by a move.
            None if node.ready_condition().is_none() => node.meta.created,
            None => world.now(),
        };
        Self {
            node: node.meta.uid.clone(),
            reported,
            reported_seen: unchanged.map_or(node.seen, |before| before.reported_seen),
            lease_lost: (!has_lease).then_some(lease_lost),
        }
    }
}

pub fn controller(name: &'static str, flags: NodeFlags) -> Controller {
    Controller::with_memory(name, Scope::Node, move |node, world, memory| {
        reconcile(node, world, flags, memory)
    })
    .reconciles::<Node>()
    .explains(explain)
    .watches::<NodeLease>(wake_if_made_or_deleted)
    .may(&["patch"], Node::KIND)
    .may_on(&["patch"], Node::KIND, "status")
}

fn explain(node: &Node, world: &World<'_>) {
    world.explain(|| match node.status_of("Ready") {
        Some(Truth::True) => None,
        Some(Truth::False) => Some(Reason::symptom(node, "NotReady", "is not ready, as its kubelet reports")),
        _ => Some(Reason::symptom(node, "Unreachable", "is not ready, since its kubelet is silent")),
    });
    let taints = some_of(node.spec.taints.iter().map(|taint| format!("{}:{}", taint.key, taint.effect)));
    world.explain(|| {
        (!taints.is_empty()).then(|| Reason::note(node, "Tainted", format!("has the taints {taints}")))
    });
}

fn wake_if_made_or_deleted(change: &Change<'_, NodeLease>, _: &World<'_>, keys: &mut Keys) {
    if change.alters(|lease| &lease.meta.uid) {
        keys.add_all(change.sides().take(1));
    }
}

fn reconcile(name: &str, world: &World<'_>, flags: NodeFlags, memory: &mut Memory<Heard>) -> Outcome {
    let Some(node) = world.get::<Node>(name) else { return Ok(Plan::new()) };
    let (now, ready) = (world.now(), node.ready_condition());
    let lease = world.get::<NodeLease>(&qualified(LEASE_NAMESPACE, name));
    let heard = Arc::new(Heard::now(node, lease.is_some(), memory.last(), world));
    let mut plan = Plan::new();
    memory.keep(heard.clone());

    if node.status_of("Ready") != Some(Truth::Unknown) {
        let (status_heard, grace) = match ready {
            Some(_) => (world.time_of(heard.reported_seen), flags.node_monitor_grace_period),
            None => (node.meta.created, flags.node_startup_grace_period),
        };
        let lease_heard = lease.map(|lease| world.time_of(lease.seen)).or(heard.lease_lost);
        let silent_since = lease_heard.into_iter().fold(status_heard, Timestamp::max);
        match after(silent_since.max(world.in_touch_since()), grace) {
            Some(deadline) if deadline <= now && !has_changed(name, lease, world)? => {
                plan.write(declare_unreachable(node, now));
                return Ok(plan);
            }
            // The live read has put the change into the cache, or will have by the next pass.
            deadline => {
                plan.wake_at(deadline.map(|deadline| deadline.max(now + SignedDuration::from_millis(100))))
            }
        }
    }
    plan.write(conditions::legacy_labels(node));
    plan.regardless();
    plan.write(conditions::no_schedule_taints(node, now));
    if now < node.meta.created + NEW_NODE && !world.is_rehearsal() {
        let message = format!("Node {name} event: Registered Node {name} in Controller");
        plan.event(Event::normal(node, "RegisteredNode", message).once());
    }
    Ok(plan)
}

/// The silence may be our own watch's. The Node needs no such check, since the patch carries its version.
fn has_changed(name: &str, cached: Option<&NodeLease>, world: &World<'_>) -> Result<bool, Halt> {
    let live = world.live_in::<NodeLease>(LEASE_NAMESPACE, name)?;
    Ok(match (cached, live) {
        (Some(cached), Some(live)) => live.meta.version > cached.meta.version,
        (cached, live) => cached.is_some() != live.is_some(),
    })
}

fn declare_unreachable(node: &Node, now: Timestamp) -> Write {
    let unknown = |name| match node.has_condition(name) {
        true if node.status_of(name) == Some(Truth::Unknown) => None,
        true => Some(json!({
            "type": name,
            "status": "Unknown",
            "reason": "NodeStatusUnknown",
            "message": "Kubelet stopped posting node status.",
            "lastTransitionTime": now,
        })),
        false => Some(json!({
            "type": name,
            "status": "Unknown",
            "reason": "NodeStatusNeverUpdated",
            "message": "Kubelet never posted node status.",
            "lastHeartbeatTime": node.meta.created,
            "lastTransitionTime": now,
        })),
    };
    let conditions: Vec<_> =
        ["Ready", "MemoryPressure", "DiskPressure", "PIDPressure"].into_iter().filter_map(unknown).collect();
    let write =
        Write::strategic_patch(node, json!({"status": {"conditions": conditions}})).subresource("status");
    match node.is_ready() {
        true => write.announce(Event::normal(
            node,
            "NodeNotReady",
            format!("Node {} status is now: NodeNotReady", node.meta.name),
        )),
        false => write,
    }
}

#[cfg(test)]
mod tests {
    use bulkhead_runtime::testing::{Fixture, NOW, ago};
    use bulkhead_views::testing::Edit;
    use serde_json::Value;

    use super::*;
    use crate::nodes::test_nodes::{flags, node};

    const DECLARE: &str = "patch nodes/status n1";

    fn lease(seconds_ago: i64) -> Value {
        json!({"metadata": {"name": "n1", "namespace": LEASE_NAMESPACE}, "seen": ago(seconds_ago)})
    }

    fn fixture(node: Value, lease_age: i64) -> Fixture {
        let mut fixture = Fixture::new(controller("test", flags(&[])));
        fixture.add::<Node>(node).add::<NodeLease>(lease(lease_age));
        fixture
    }

    #[test]
    fn either_heartbeat_keeps_a_node_alive() {
        for (status_age, lease_age) in [(900, 20), (20, 900)] {
            let planned = fixture(node("n1", "True", status_age), lease_age).reconcile("n1");
            planned.assert_does_nothing();
            assert_eq!((planned.wake_at, planned.live_reads.len()), (Some(ago(-30)), 0));
        }
    }

    #[test]
    fn a_silent_node_turns_unknown_after_a_live_read_of_its_lease() {
        let planned = fixture(node("n1", "True", 900), 50).reconcile("n1");
        assert_eq!(planned.actions(), [DECLARE]);
        let conditions = &planned.body(DECLARE)["status"]["conditions"];
        let message = "Kubelet stopped posting node status.";
        let ready = json!({"type": "Ready", "status": "Unknown", "reason": "NodeStatusUnknown", "message": message, "lastTransitionTime": NOW});
        assert_eq!((&conditions[0], &conditions[3]["reason"]), (&ready, &json!("NodeStatusNeverUpdated")));
        assert_eq!(planned.events, ["Normal NodeNotReady Node n1 status is now: NodeNotReady"]);
        assert_eq!(planned.live_reads, ["/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/n1"]);
    }

    #[test]
    fn a_stalled_watch_or_an_outage_of_the_apiserver_kills_no_node() {
        let mut stalled = fixture(node("n1", "True", 900), 900);
        stalled.set_live(NodeLease::KIND, lease(0)).reconcile("n1").assert_does_nothing();

        let mut cut_off = fixture(node("n1", "True", 900), 900);
        cut_off.in_touch_since = ago(10);
        let planned = cut_off.reconcile("n1");
        assert_eq!((planned.writes.len(), planned.wake_at), (0, Some(ago(-40))));
    }

    #[test]
    fn edits_by_others_are_no_heartbeat() {
        let mut fixture = fixture(node("n1", "True", 40), 900);
        fixture.reconcile("n1").assert_does_nothing();
        fixture.now = ago(-10);
        fixture.add::<Node>(node("n1", "True", 40).with(json!({"seen": NOW})));
        assert_eq!(fixture.reconcile("n1").actions(), [DECLARE]);
    }

    #[test]
    fn a_node_that_never_reported_gets_the_start_up_grace() {
        let newborn = |age| json!({"metadata": {"name": "n1", "creationTimestamp": ago(age)}});
        let planned = fixture(newborn(55), 900).reconcile("n1");
        assert_eq!((planned.writes.len(), planned.wake_at), (0, Some(ago(-5))));
        assert_eq!(planned.events, ["Normal RegisteredNode Node n1 event: Registered Node n1 in Controller"]);
        assert_eq!(fixture(newborn(60), 900).reconcile("n1").actions(), [DECLARE]);
    }

    #[test]
    fn taints_and_legacy_labels_follow_the_node_and_leave_others_alone() {
        let theirs = json!({"key": "dedicated", "value": "db", "effect": "NoSchedule"});
        let node = node("n1", "Unknown", 900).with(json!({
            "metadata": {"labels": {"kubernetes.io/os": "linux"}},
            "spec": {"unschedulable": true, "taints": [{"key": crate::nodes::taint_times::NOT_READY, "effect": "NoSchedule"}, theirs]},
        }));
        let planned = fixture(node, 900).reconcile("n1");
        let added = |key| json!({"key": format!("node.kubernetes.io/{key}"), "effect": "NoSchedule", "timeAdded": NOW});
        assert_eq!(planned.actions(), ["patch nodes n1"; 2]);
        assert_eq!(
            planned.writes[0].body,
            json!({"metadata": {"labels": {"beta.kubernetes.io/os": "linux"}}})
        );
        assert_eq!(
            planned.writes[1].body,
            json!({"spec": {"taints": [theirs, added("unreachable"), added("unschedulable")]}})
        );
    }

    #[test]
    fn a_lease_that_is_deleted_may_have_been_renewed_until_then() {
        let without_lease = || {
            let mut fixture = Fixture::new(controller("test", flags(&[])));
            fixture.add::<Node>(node("n1", "True", 900));
            fixture
        };
        assert_eq!(without_lease().woken_by(NodeLease::KIND, Some(lease(9)), None), ["n1"]);
        assert_eq!(without_lease().woken_by(NodeLease::KIND, Some(lease(9)), Some(lease(0))), [""; 0]);

        let mut watching = fixture(node("n1", "True", 900), 40);
        watching.reconcile("n1").assert_does_nothing();
        watching.remove_in(NodeLease::KIND, LEASE_NAMESPACE, "n1");
        for mut fixture in [watching, without_lease()] {
            for seconds in [0, 49] {
                fixture.now = ago(-seconds);
                fixture.reconcile("n1").assert_does_nothing();
            }
            fixture.now = ago(-50);
            assert_eq!(fixture.reconcile("n1").actions(), [DECLARE]);
        }
    }

    #[test]
    fn a_deletion_that_the_watch_has_not_shown_is_no_silence() {
        let gone = Err(bulkhead_runtime::ApiError::new(404, "NotFound", ""));
        let mut stalled = fixture(node("n1", "True", 900), 900);
        stalled.answer(&NodeLease::KIND.object_path(LEASE_NAMESPACE, "n1"), gone);
        stalled.reconcile("n1").assert_does_nothing();
    }
}
