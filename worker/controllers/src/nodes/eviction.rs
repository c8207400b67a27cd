//! Deletes the pods that do not tolerate their node's NoExecute taints, or no longer do.

use std::collections::BTreeMap;

use bulkhead_runtime::{
    Change, Controller, Event, Keys, Memory, Outcome, Plan, Reason, Scope, Target, Uid, View, World, Write,
};
use bulkhead_views::conditions::{DISRUPTION_TARGET, Truth, disruption_target};
use bulkhead_views::pod::EVICTION_COUNTDOWN;
use bulkhead_views::taints::{NO_EXECUTE, Taint};
use bulkhead_views::{Node, Pod};
use jiff::Timestamp;
use serde_json::json;

use super::countdown::{self, Countdown, Earlier, Verdict};
use super::residents::{Removal, plan_removals, readable_pods_on, wake_if_pods_here};
use super::taint_times::{FIRST_SEEN, NOT_READY, Record, UNREACHABLE};
use crate::common::waiting::some_of;

const REASON: &str = "DeletionByTaintManager";

/// Every pod that the last pass judged, with its countdown if one was running.
#[derive(Default)]
struct Judged(BTreeMap<Uid, Option<Countdown>>);

impl Judged {
    fn of(&self, pod: &Pod) -> Earlier {
        match self.0.get(&pod.meta.uid) {
            None => Earlier::Nothing,
            Some(None) => Earlier::NoLimit,
            Some(Some(countdown)) => Earlier::Running(*countdown),
        }
    }
}

pub fn controller(name: &'static str) -> Controller {
    Controller::with_memory(name, Scope::Namespace, reconcile)
        .seeded_by::<Pod>(wake_node_of_pod)
        .explained_by::<Node>(wake_if_pods_here)
        .watches_if::<Node>(alters_evictions, wake_if_pods_here)
        .may(&["delete"], Pod::KIND)
        .may_on(&["patch"], Pod::KIND, "status")
}

fn evicting_taints(node: &Node) -> Vec<&Taint> {
    node.spec.taints.iter().filter(|taint| taint.effect == NO_EXECUTE && !is_outlived(taint, node)).collect()
}

/// Whether the node has recovered from the trouble that the taint stands for. Another shard takes the taint off, and
/// that one may have no working owner.
fn is_outlived(taint: &Taint, node: &Node) -> bool {
    let ready_since = || node.ready_condition().filter(|_| node.is_ready())?.last_transition_time;
    [NOT_READY, UNREACHABLE].contains(&taint.key.as_str())
        && taint.time_added.is_some_and(|added| ready_since() >= Some(added))
}

fn alters_evictions(change: &Change<'_, Node>) -> bool {
    change.sides().any(|node| !evicting_taints(node).is_empty())
        && change.alters(|node| (evicting_taints(node), node.meta.annotations.get(FIRST_SEEN)))
}

fn wake_node_of_pod(change: &Change<'_, Pod>, world: &World<'_>, keys: &mut Keys) {
    let Some((pod, node)) = change.new.and_then(|pod| Some((pod, pod.node()?))) else { return };
    let is_tainted = world.get::<Node>(node).is_some_and(|node| !evicting_taints(node).is_empty());
    if is_tainted || pod.meta.annotations.has(EVICTION_COUNTDOWN) {
        keys.add(node);
    }
}

fn reconcile(name: &str, world: &World<'_>, memory: &mut Memory<Judged>) -> Outcome {
    let (now, node) = (world.now(), world.get::<Node>(name));
    let mut pods = readable_pods_on(name, world);
    pods.retain(|pod| !pod.meta.is_deleting());
    let before = memory.last().unwrap_or_default();
    let judge_all = |node: Option<&Node>| -> Vec<Verdict> {
        let (taints, record) = node.map(|node| (evicting_taints(node), Record::of(node))).unwrap_or_default();
        pods.iter().map(|pod| countdown::judge(pod, &taints, &record, before.of(pod), now)).collect()
    };
    let mut verdicts = judge_all(node);
    if verdicts.iter().any(|verdict| verdict.is_due(now)) {
        verdicts = judge_all(world.live::<Node>(name)?.as_ref());
    }

    if let Some(node) = node.filter(|_| world.is_rehearsal()) {
        explain(node, &pods, &verdicts, world);
    }
    let (mut plan, mut judged, mut due, mut notes) = (Plan::new(), Judged::default(), Vec::new(), Vec::new());
    for (pod, verdict) in pods.into_iter().zip(verdicts) {
        let running = match (verdict, before.of(pod)) {
            (Verdict::Limited { countdown, deadline }, _) => {
                plan.wake_at((deadline > now).then_some(deadline));
                Some(countdown)
            }
            (Verdict::Stays, Earlier::Running(_)) => {
                plan.event(notice(pod, "Cancelling deletion of"));
                None
            }
            _ => None,
        };
        judged.0.insert(pod.meta.uid.clone(), running);
        match verdict.is_due(now) {
            true => due.push(eviction(pod, now)),
            false => notes.extend(countdown::store(pod, running)),
        }
    }
    if node.is_some_and(|node| !evicting_taints(node).is_empty()) {
        memory.keep(judged);
        for pod in world.unreadable::<Pod>() {
            let message = "The pod cannot be decoded, so no NoExecute taint evicts it";
            plan.event(Event::warning(Target::new(Pod::KIND, pod), "EvictionWithheld", message).once());
        }
    }
    plan_removals(due.into_iter(), &mut plan);
    plan.regardless();
    plan.in_parallel(notes);
    Ok(plan)
}

fn explain(node: &Node, pods: &[&Pod], verdicts: &[Verdict], world: &World<'_>) {
    let deadline = |verdict: &Verdict| match verdict {
        Verdict::Stays => None,
        Verdict::Intolerant => Some(world.now()),
        Verdict::Limited { deadline, .. } => Some(*deadline),
    };
    let doomed: Vec<_> =
        pods.iter().zip(verdicts).filter_map(|(pod, it)| Some((*pod, deadline(it)?))).collect();
    let taints =
        some_of(evicting_taints(node).into_iter().map(|taint| format!("{}:{NO_EXECUTE}", taint.key)));
    for (pod, deadline) in &doomed {
        let text = format!("is to be evicted for the taint {taints} of {}, and may stay", node.meta.name);
        world.explain(|| Reason::cause(*pod, "Eviction", text).until(*deadline));
    }
    let text = format!(
        "has the taint {taints}, so {} pods in {} are to be evicted, and the first may stay",
        doomed.len(),
        world.namespace()
    );
    let first = doomed.iter().map(|(_, deadline)| *deadline).min();
    world.explain(|| first.map(|first| Reason::cause(node, "Eviction", text).until(first)));
}

fn eviction(pod: &Pod, now: Timestamp) -> Removal {
    // The version guards against a toleration that was added a moment ago.
    let delete = Write::delete_if_unchanged(pod).announce(notice(pod, "Marking for deletion"));
    Removal { mark: mark(pod, now), delete: Some(delete) }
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
    use bulkhead_runtime::testing::{Fixture, NOW, ago};
    use bulkhead_views::testing::{Edit, ready_pod};
    use serde_json::Value;

    use super::*;
    use crate::nodes::test_nodes::{first_seen, no_execute, node, swapped_in, unreadable};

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
    fn a_node_that_has_recovered_loses_no_pod_to_the_taint_that_it_still_has() {
        for key in [NOT_READY, UNREACHABLE] {
            let tainted = |ready, seconds| node("node-1", ready, seconds).with(no_execute(key, ago(60)));
            let on = |node: Value| fixture(ready_pod("a", "web")).add::<Node>(node).reconcile("node-1");
            on(tainted("True", 5)).assert_does_nothing();
            assert_eq!(on(tainted("False", 5)).actions(), EVICT);
            assert_eq!(on(tainted("True", 90)).actions(), EVICT, "somebody has tainted a ready node");
        }
    }

    #[test]
    fn a_pod_that_cannot_be_marked_keeps_no_other_on_the_node() {
        let marked = json!({"status": {"conditions": [{"type": "DisruptionTarget", "status": "True"}]}});
        let mut fixture = fixture(ready_pod("a", "web"));
        let planned = fixture.add::<Pod>(ready_pod("b", "web").with(marked)).reconcile("node-1");
        assert_eq!(planned.actions_despite("patch pods/status a"), ["delete pods b"]);
        assert_eq!(planned.actions_despite("delete pods b"), EVICT);
    }

    #[test]
    fn a_pod_that_cannot_be_read_is_kept_and_keeps_no_other() {
        let mut fixture = fixture(ready_pod("a", "web"));
        let planned = fixture.add::<Pod>(ready_pod("b", "web").with(unreadable())).reconcile("node-1");
        assert_eq!(planned.actions(), EVICT);
        assert!(planned.events[0].starts_with("Warning EvictionWithheld"));
    }

    /// When a pod with these tolerations goes from a node with this patch. `None` for now.
    fn deadline(tolerations: Value, tainted: Value) -> Option<Timestamp> {
        let mut fixture = fixture(ready_pod("a", "web").with(json!({"spec": {"tolerations": tolerations}})));
        fixture.add::<Node>(node("node-1", "False", 0).with(tainted)).reconcile("node-1").wake_at
    }

    fn any_value(key: &str, seconds: impl Into<Option<i64>>) -> Value {
        json!({"key": key, "operator": "Exists", "tolerationSeconds": seconds.into()})
    }

    #[test]
    fn time_under_the_twin_taint_counts_only_if_it_was_limited() {
        let after_the_swap = |unreachable: Option<i64>, not_ready: i64| {
            let tolerations = json!([any_value(UNREACHABLE, unreachable), any_value(NOT_READY, not_ready)]);
            deadline(tolerations, swapped_in(NOT_READY, ago(100), ago(5)))
        };
        assert_eq!(after_the_swap(None, 15), Some(ago(-10)));
        assert_eq!(after_the_swap(Some(300), 300), Some(ago(-200)));
        assert_eq!(after_the_swap(Some(300), 15), Some(ago(-200)));
    }

    #[test]
    fn time_under_another_value_counts_only_if_the_pod_cannot_tell_them_apart() {
        let hardened = |recorded: &str| {
            let taints = json!([{"key": "drain", "value": "hard", "effect": NO_EXECUTE}]);
            first_seen(json!({"drain": ago(100), recorded: ago(5)})).with(json!({"spec": {"taints": taints}}))
        };
        let picky = json!([{"key": "drain", "value": "soft"}, any_value("drain", 15)]);
        assert_eq!(deadline(picky.clone(), hardened("drain=hard")), Some(ago(-10)));
        assert_eq!(deadline(picky, hardened("drain=soft")), Some(ago(-15)));
        assert_eq!(deadline(json!([any_value("drain", 300)]), hardened("drain=hard")), Some(ago(-200)));
    }

    #[test]
    fn a_further_taint_that_is_tolerated_does_not_shorten_a_countdown() {
        let taints = ["old", "new"].map(|key| json!({"key": key, "effect": NO_EXECUTE}));
        let both =
            first_seen(json!({"old": ago(100), "new": ago(50)})).with(json!({"spec": {"taints": taints}}));
        assert_eq!(deadline(json!([any_value("old", 300), any_value("new", 0)]), both), Some(ago(-200)));
    }

    fn edited(seconds: Option<i64>, generation: i64) -> Value {
        tolerating(seconds).with(json!({"metadata": {"generation": generation}}))
    }

    #[test]
    fn a_limit_that_is_added_counts_from_then_also_across_a_move() {
        let mut watching = fixture(tolerating(None));
        watching.reconcile("node-1").assert_does_nothing();
        watching.add::<Pod>(edited(Some(15), 2));
        let note = |mut fixture: Fixture| {
            let planned = fixture.reconcile("node-1");
            assert_eq!((planned.actions(), planned.wake_at), (vec!["patch pods/status a"], Some(ago(-15))));
            planned.writes[0].body.clone()
        };
        let stored = note(watching);
        assert_eq!(note(fixture(edited(Some(15), 2))), stored);
        note(fixture(edited(Some(15), 0)));

        let moved_at = |now, generation| {
            let mut moved = fixture(edited(Some(15), generation).with(stored.clone()));
            moved.now = now;
            moved.reconcile("node-1")
        };
        moved_at(ago(-14), 2).assert_does_nothing();
        assert_eq!(moved_at(ago(-15), 2).actions(), EVICT);
        assert_eq!(moved_at(ago(-15), 4).wake_at, Some(ago(-30)));

        let lifted = fixture(edited(None, 3).with(stored)).reconcile("node-1");
        assert_eq!(lifted.writes[0].body, json!({"metadata": {"annotations": {EVICTION_COUNTDOWN: null}}}));
    }

    #[test]
    fn an_edit_can_prolong_a_running_countdown_but_not_shorten_it() {
        for (seconds, end) in [(15, 30), (90, 30), (120, 60)] {
            let mut fixture = fixture(tolerating(Some(90)));
            fixture.reconcile("node-1").assert_does_nothing();
            let planned = fixture.add::<Pod>(edited(Some(seconds), 2)).reconcile("node-1");
            assert_eq!(planned.wake_at, Some(ago(-end)));
        }
    }

    #[test]
    fn a_countdown_that_was_stored_for_an_earlier_taint_does_not_count() {
        let stale = json!({"since": ago(9000), "seconds": 15, "generation": 2}).to_string();
        let pod = edited(Some(15), 2).with(json!({"metadata": {"annotations": {EVICTION_COUNTDOWN: stale}}}));
        let mut fixture = fixture(pod);
        fixture.add::<Node>(node("node-1", "True", 0).with(no_execute("drain", NOW)));
        assert_eq!(fixture.reconcile("node-1").wake_at, Some(ago(-15)));
    }
}
