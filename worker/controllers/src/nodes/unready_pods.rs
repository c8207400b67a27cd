//! Takes the Ready condition from the pods of an unreachable node, so that Services stop sending to them.
//!
//! A kubelet that reports its node as not ready is alive, and speaks for its pods itself. They may well be serving,
//! as they are while the container runtime restarts.

use std::collections::BTreeSet;

use bulkhead_runtime::{
    Change, Controller, Event, Keys, Memory, Name, Outcome, Plan, Scope, Uid, View, World, Write,
};
use bulkhead_views::conditions::Truth;
use bulkhead_views::{Node, Pod};
use jiff::Timestamp;
use serde_json::json;

use super::residents::{readable_pods_on, wake_if_pods_here};

/// The node is read live again after this many, so that marking stops soon after it is back.
const PER_PASS: usize = 8;

/// One spell of a node's being unreachable, by when it began.
#[derive(Clone, Copy, PartialEq)]
struct Spell(Option<Timestamp>);

struct Progress {
    spell: Spell,
    /// The pods that were seen unready. If one is Ready again, its kubelet is alive and has the last word.
    marked: BTreeSet<Uid>,
    /// The next pass begins behind this pod, so that those that cannot be marked do not take every turn.
    last_tried: Name,
}

pub fn controller(name: &'static str) -> Controller {
    Controller::with_memory(name, Scope::Namespace, reconcile)
        .seeded_by::<Pod>(wake_node_of_pod)
        .watches_if::<Node>(
            |change| change.new.and_then(spell).is_some() && change.alters(spell),
            wake_if_pods_here,
        )
        .may_on(&["patch"], Pod::KIND, "status")
}

fn spell(node: &Node) -> Option<Spell> {
    let ready = node.ready_condition().filter(|ready| ready.status == Some(Truth::Unknown))?;
    Some(Spell(ready.last_transition_time))
}

fn wake_node_of_pod(change: &Change<'_, Pod>, world: &World<'_>, keys: &mut Keys) {
    keys.add_all(
        change.new.and_then(|pod| world.get::<Node>(pod.node()?)).filter(|node| spell(node).is_some()),
    );
}

fn reconcile(node: &str, world: &World<'_>, memory: &mut Memory<Progress>) -> Outcome {
    let Some(current) = world.get::<Node>(node).and_then(spell) else { return Ok(Plan::new()) };
    let before = memory.last().filter(|before| before.spell == current);
    let was_marked = |pod: &Pod| before.as_ref().is_some_and(|before| before.marked.contains(&pod.meta.uid));
    let (marked, mut due): (Vec<_>, Vec<_>) =
        readable_pods_on(node, world).into_iter().partition(|pod| !pod.is_ready() || was_marked(pod));
    due.sort_by_key(|pod| before.as_ref().is_some_and(|before| pod.meta.name <= before.last_tried));
    due.truncate(PER_PASS);

    let mut plan = Plan::new();
    memory.keep(Progress {
        spell: current,
        marked: marked.iter().map(|pod| pod.meta.uid.clone()).collect(),
        last_tried: due.last().map(|pod| pod.meta.name.clone()).unwrap_or_default(),
    });
    if !due.is_empty() && world.live::<Node>(node)?.as_ref().and_then(spell).is_some() {
        plan.in_parallel(due.into_iter().map(|pod| mark_unready(pod, world.now())));
    }
    Ok(plan)
}

fn mark_unready(pod: &Pod, now: Timestamp) -> Write {
    let unready = json!({"type": "Ready", "status": "False", "lastTransitionTime": now});
    Write::strategic_patch(pod, json!({"status": {"conditions": [unready]}}))
        .subresource("status")
        .announce(Event::warning(pod, "NodeNotReady", "Node is not ready"))
}

#[cfg(test)]
mod tests {
    use bulkhead_runtime::testing::{Fixture, NOW};
    use bulkhead_views::testing::{Edit, readiness, ready_pod};

    use super::*;
    use crate::nodes::test_nodes::node;

    fn fixture(ready: &str) -> Fixture {
        let mut fixture = Fixture::new(controller("test"));
        fixture.add::<Node>(node("node-1", ready, 60)).add::<Pod>(ready_pod("a", "web"));
        fixture
    }

    #[test]
    fn pods_of_an_unreachable_node_lose_only_their_ready_condition() {
        for reported in ["True", "False", "true"] {
            fixture(reported).reconcile("node-1").assert_does_nothing();
        }
        let planned = fixture("Unknown").reconcile("node-1");
        let unready = json!({"type": "Ready", "status": "False", "lastTransitionTime": NOW});
        assert_eq!(planned.body("patch pods/status a"), &json!({"status": {"conditions": [unready]}}));
        assert_eq!(planned.events, ["Warning NodeNotReady Node is not ready"]);
    }

    #[test]
    fn a_node_that_is_back_is_noticed_before_the_cache_shows_it() {
        fixture("Unknown")
            .set_live(Node::KIND, node("node-1", "True", 0))
            .reconcile("node-1")
            .assert_does_nothing();
    }

    #[test]
    fn a_live_kubelet_is_not_fought_until_it_falls_silent_again() {
        let mut fixture = fixture("Unknown");
        fixture
            .add::<Pod>(ready_pod("a", "web").with(readiness(false, 0)))
            .reconcile("node-1")
            .assert_does_nothing();
        fixture.add::<Pod>(ready_pod("a", "web")).reconcile("node-1").assert_does_nothing();
        let planned = fixture.add::<Node>(node("node-1", "Unknown", 0)).reconcile("node-1");
        assert_eq!(planned.actions(), ["patch pods/status a"]);
    }

    #[test]
    fn pods_that_cannot_be_marked_do_not_take_every_turn() {
        let mut fixture = fixture("Unknown");
        (1..=PER_PASS).for_each(|index| _ = fixture.add::<Pod>(ready_pod(&format!("b{index}"), "web")));
        assert!(!fixture.reconcile("node-1").actions().contains(&"patch pods/status b8"));
        assert_eq!(fixture.reconcile("node-1").actions()[0], "patch pods/status b8");
    }
}
