use std::collections::BTreeMap;

use bulkhead_runtime::Kind;
use bulkhead_runtime::testing::{Fixture, NOW, Planned, ago};
use bulkhead_views::node_affinity::pin;
use bulkhead_views::testing::{Edit, controlled_by, pod_template, readiness, ready_pod};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use super::*;
use crate::common::revisions::tests::{earlier_template, revision};
use crate::common::revisions::{REVISION_LABEL, Revision};

const STATUS: &str = "patch daemonsets/status web";
const CREATE: &str = "create pods web-*";

fn template() -> Value {
    pod_template("web").with(json!({"spec": {"nodeSelector": {"role": "edge"}}}))
}

/// A set that is settled on `nodes` nodes, at the revision `web-new`.
fn set(nodes: i32) -> Value {
    json!({
        "metadata": {"name": "web", "annotations": {"deprecated.daemonset.template.generation": "2"}},
        "spec": {"selector": {"matchLabels": {"app": "web"}}, "template": template()},
        "status": {
            "observedGeneration": 1, "desiredNumberScheduled": nodes, "currentNumberScheduled": nodes,
            "updatedNumberScheduled": nodes, "numberReady": nodes, "numberAvailable": nodes,
        },
    })
}

fn rolling(limits: Value) -> Value {
    set(0).with(json!({"spec": {"updateStrategy": {"rollingUpdate": limits}}}))
}

fn surging() -> Value {
    rolling(json!({"maxSurge": 1}))
}

fn node(number: i32) -> Value {
    json!({"metadata": {"name": format!("n{number}"), "labels": {"role": "edge"}}})
}

fn unsuited(number: i32) -> Value {
    node(number).with(json!({"metadata": {"labels": null}}))
}

fn tainted(number: i32, key: &str, effect: &str) -> Value {
    node(number).with(json!({"spec": {"taints": [{"key": key, "effect": effect}]}}))
}

/// Called `<hash>-<node>`.
fn pod_at(hash: &str, node: i32) -> Value {
    ready_pod(&format!("{hash}-{node}"), "web").with(controlled_by::<DaemonSet>("web")).with(
        json!({"metadata": {"labels": {REVISION_LABEL: hash}}, "spec": {"nodeName": format!("n{node}")}}),
    )
}

fn new(node: i32) -> Value {
    pod_at("new", node)
}

fn old(node: i32) -> Value {
    pod_at("old", node)
}

fn down(pod: Value) -> Value {
    pod.with(readiness(false, 10))
}

fn failed(pod: Value) -> Value {
    down(pod).with(json!({"status": {"phase": "Failed"}}))
}

fn terminating(object: Value) -> Value {
    object.with(json!({"metadata": {"deletionTimestamp": NOW}}))
}

fn unscheduled(node: i32) -> Value {
    let mut pod = down(new(node)).with(json!({"spec": {"nodeName": null}}));
    pin(&mut pod["spec"], &format!("n{node}"));
    pod
}

/// With the nodes `n1` to `n<nodes>`.
fn fixture(set: Value, nodes: i32, pods: impl IntoIterator<Item = Value>) -> Fixture {
    let mut fixture = Fixture::new(controller());
    fixture.add::<Revision>(revision::<DaemonSet>("old", 1, earlier_template()));
    fixture.add::<Revision>(revision::<DaemonSet>("new", 2, set["spec"]["template"].clone()));
    fixture.add::<DaemonSet>(set);
    (1..=nodes).for_each(|number| _ = fixture.add::<Node>(node(number)));
    pods.into_iter().for_each(|pod| _ = fixture.add::<Pod>(pod));
    fixture
}

/// The writes beside the status, with the node in place of a new pod's name.
fn steps(planned: &Planned) -> Vec<String> {
    let pinned = "/spec/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution\
                  /nodeSelectorTerms/0/matchFields/0/values/0";
    let writes = planned.writes.iter().filter(|write| write.action != STATUS);
    writes
        .map(|write| match write.body.pointer(pinned).and_then(Value::as_str) {
            Some(node) => format!("create on {node}"),
            None => write.action.replace(" pods", ""),
        })
        .collect()
}

#[track_caller]
fn assert_steps(fixture: &mut Fixture, expected: &[&str]) {
    assert_eq!(steps(&fixture.reconcile("web")), expected);
}

#[test]
fn a_settled_missing_or_deleted_set_gets_no_writes() {
    let mut settled = fixture(set(1), 1, [new(1)]);
    settled.add::<Node>(unsuited(2)).reconcile("web").assert_does_nothing();
    settled.reconcile("gone").assert_does_nothing();
    fixture(terminating(set(0)), 1, []).reconcile("web").assert_does_nothing();
}

#[test]
fn a_pod_is_pinned_to_its_node_and_tolerates_its_troubles_for_ever() {
    let tolerate = |name, effect| json!({"key": format!("node.kubernetes.io/{name}"), "operator": "Exists", "effect": effect});
    let brief = tolerate("unreachable", "NoExecute").with(json!({"tolerationSeconds": 5}));
    let template =
        template().with(json!({"spec": {"hostNetwork": true, "tolerations": [brief], "future": 1}}));
    let planned = fixture(set(0).with(json!({"spec": {"template": template}})), 1, []).reconcile("web");

    let mut tolerations = ["unreachable", "not-ready"].map(|name| tolerate(name, "NoExecute")).to_vec();
    let limits = ["disk-pressure", "memory-pressure", "pid-pressure", "unschedulable", "network-unavailable"];
    tolerations.extend(limits.map(|name| tolerate(name, "NoSchedule")));
    let mut expected = template.with(controlled_by::<DaemonSet>("web")).with(json!({
        "metadata": {"generateName": "web-", "labels": {REVISION_LABEL: "new", "pod-template-generation": "2"}},
        "spec": {"tolerations": tolerations},
    }));
    pin(&mut expected["spec"], "n1");
    assert_eq!(planned.body(CREATE), &expected);
    assert_eq!(planned.body(STATUS)["status"], json!({"desiredNumberScheduled": 1, "numberUnavailable": 1}));
}

#[test]
fn no_schedule_keeps_new_pods_away_and_no_execute_removes_them() {
    let mut fixture = fixture(set(1), 0, [new(1), new(2), new(3)]);
    fixture.add::<Node>(tainted(1, "mine", "NoSchedule")).add::<Node>(tainted(2, "mine", "NoExecute"));
    fixture.add::<Node>(unsuited(3)).add::<Node>(tainted(4, "mine", "NoSchedule"));
    let planned =
        fixture.add::<Node>(tainted(5, "node.kubernetes.io/unschedulable", "NoSchedule")).reconcile("web");
    assert_eq!(steps(&planned), ["create on n5", "delete new-2", "delete new-3"]);
    assert_eq!(planned.body(STATUS)["status"]["numberMisscheduled"], 3);
    assert!(planned.actions_despite(CREATE).ends_with(&["delete pods new-2", "delete pods new-3", STATUS]));
}

#[test]
fn a_missing_pod_stops_the_rollout_but_not_the_pruning() {
    let mut fixture =
        fixture(set(2).with(json!({"spec": {"revisionHistoryLimit": 0}})), 2, [pod_at("older", 1)]);
    let planned = fixture.reconcile("web");
    assert_eq!(steps(&planned), ["create on n2", "delete controllerrevisions web-old"]);
    for failed in [CREATE, STATUS] {
        assert!(planned.actions_despite(failed).contains(&"delete controllerrevisions web-old"));
    }
}

#[test]
fn a_node_that_cannot_be_read_keeps_its_pod_and_stops_no_other() {
    let unreadable = unsuited(1).with(json!({"spec": {"taints": "many"}}));
    let mut fixture = fixture(set(1), 2, [failed(old(1))]);
    assert_steps(fixture.add::<Node>(unreadable), &["create on n2"]);
    assert_steps(fixture.add::<Pod>(new(2)), &[]);
}

#[test]
fn a_pod_wakes_its_set_however_the_reference_is_spelt() {
    let mut pod = new(1);
    pod["metadata"]["ownerReferences"][0]["apiVersion"] = json!("extensions/v1beta1");
    assert_eq!(fixture(set(1), 1, []).woken_by(Pod::KIND, Some(pod), None), ["web"]);
}

#[test]
fn each_try_starts_at_another_node_so_that_one_refusal_does_not_block_the_rest() {
    let mut fixture = fixture(set(0), 3, []);
    assert_steps(&mut fixture, &["create on n1", "create on n2", "create on n3"]);
    fixture.now += jiff::SignedDuration::from_micros(1);
    assert_steps(&mut fixture, &["create on n2", "create on n3", "create on n1"]);
}

#[test]
fn a_pod_is_deleted_for_its_nodes_sake_only_if_the_apiserver_agrees() {
    assert_steps(&mut fixture(set(0), 0, [unscheduled(1), new(2)]), &["delete new-1"]);
    assert_steps(fixture(set(0), 0, [unscheduled(1)]).set_live(Node::KIND, node(1)), &[]);
    assert_steps(fixture(set(0), 0, [new(1)]).add::<Node>(unsuited(1)).set_live(Node::KIND, node(1)), &[]);
}

#[test]
fn a_node_keeps_its_oldest_scheduled_pod_and_gets_no_other_until_that_has_stopped() {
    let named =
        |pod: Value, name, age| pod.with(json!({"metadata": {"name": name, "creationTimestamp": ago(age)}}));
    let pods = [named(new(1), "a", 10), named(new(1), "b", 20), named(unscheduled(1), "c", 30)];
    assert_steps(&mut fixture(set(1), 1, pods), &["delete a", "delete c"]);
    let pods = [unscheduled(1), terminating(new(2)), terminating(failed(new(3)))];
    assert_steps(&mut fixture(set(3), 3, pods), &["create on n3"]);
}

#[test]
fn orphans_are_adopted_and_strays_released_after_the_first_pass_too() {
    let mut fixture = fixture(set(1), 1, [new(1)]);
    assert_steps(&mut fixture, &[]);
    for edit in [json!({"ownerReferences": null}), json!({"labels": {"app": "other"}})] {
        assert_steps(fixture.add::<Pod>(new(1).with(json!({"metadata": edit}))), &["patch new-1"]);
        assert_steps(fixture.add::<Pod>(new(1)), &[]);
    }
}

#[test]
fn failed_pods_are_removed_at_once_and_then_ever_more_slowly() {
    let mut fixture = fixture(set(1), 1, [new(1)]);
    assert_steps(&mut fixture, &[]);
    let failure = |round: i64| failed(new(1)).with(json!({"metadata": {"uid": round.to_string()}}));
    let planned = fixture.add::<Pod>(failure(0)).reconcile("web");
    let found = "Warning FailedDaemonPod Found failed daemon pod shop/new-1 on node n1, will try to kill it";
    assert_eq!(planned.events, ["Normal SuccessfulDelete Deleted pod: new-1", found]);
    assert_steps(&mut fixture, &["delete new-1"]);
    for due in [1, 3, 7] {
        let planned = fixture.add::<Pod>(failure(due)).reconcile("web");
        assert_eq!((steps(&planned).len(), planned.wake_at), (0, Some(ago(-due))));
        fixture.now = ago(-due);
        assert_steps(&mut fixture, &["delete new-1"]);
    }
    let edited = set(1).with(json!({"metadata": {"generation": 2}}));
    assert_steps(fixture.add::<Pod>(failure(9)).add::<DaemonSet>(edited), &["delete new-1"]);
}

#[test]
fn a_new_owner_holds_a_failed_pod_at_least_as_long_as_the_last_one_could_have() {
    let made = |object: Value, age| object.with(json!({"metadata": {"creationTimestamp": ago(age)}}));
    let mut young = fixture(set(1), 0, [made(failed(new(1)), 3)]);
    let planned = young.add::<Node>(made(node(1), 10)).reconcile("web");
    assert_eq!((steps(&planned).len(), planned.wake_at), (0, Some(ago(-6))));
    assert_eq!(fixture(set(1), 1, [made(failed(new(1)), 0)]).reconcile("web").wake_at, Some(ago(-900)));
    assert_steps(&mut fixture(set(1), 1, [made(failed(new(1)), 900)]), &["delete new-1"]);
    assert_steps(&mut fixture(set(1), 1, [made(failed(old(1)), 0)]), &["delete old-1"]);
}

#[test]
fn a_rollout_stays_within_max_unavailable_but_replaces_what_is_down_anyway() {
    let half = || rolling(json!({"maxUnavailable": "50%"}));
    assert_steps(&mut fixture(half(), 3, [old(1), old(2), old(3)]), &["delete old-1", "delete old-2"]);
    assert_steps(&mut fixture(half(), 3, [down(new(1)), old(2), old(3)]), &["delete old-2"]);
    assert_steps(&mut fixture(set(3), 3, [terminating(old(1)), old(2), down(old(3))]), &["delete old-3"]);
    let mut slow = fixture(set(2).with(json!({"spec": {"minReadySeconds": 5}})), 2, [old(2)]);
    assert_eq!(slow.add::<Pod>(new(1).with(readiness(true, 2))).reconcile("web").wake_at, Some(ago(-3)));
    assert_steps(&mut slow, &[]);
    slow.now = ago(-3);
    assert_steps(&mut slow, &["delete old-2"]);
}

#[test]
fn a_surge_adds_the_new_pod_before_it_removes_the_old() {
    assert_steps(&mut fixture(surging(), 2, [old(1), old(2)]), &["create on n1"]);
    assert_steps(&mut fixture(surging(), 3, [old(1), down(new(1)), old(2), down(old(3))]), &["create on n3"]);
    assert_steps(&mut fixture(surging(), 2, [old(1), new(1), old(2)]), &["delete old-1"]);
    assert_steps(&mut fixture(surging(), 1, [down(old(1)), down(new(1))]), &["delete old-1"]);
    assert_steps(&mut fixture(surging(), 1, [terminating(new(1))]), &["create on n1"]);
}

#[test]
fn a_surge_leaves_a_closed_node_only_when_the_others_serve() {
    let mut fixture = fixture(surging(), 1, [down(new(1)), old(2)]);
    assert_steps(fixture.add::<Node>(tainted(2, "mine", "NoSchedule")), &[]);
    assert_steps(fixture.add::<Pod>(new(1)), &["delete old-2"]);
}

#[test]
fn on_delete_and_the_current_generation_label_both_spare_a_pod() {
    let on_delete = set(1).with(json!({"spec": {"updateStrategy": {"type": "OnDelete"}}}));
    assert_steps(&mut fixture(on_delete, 1, [down(old(1))]), &[]);
    let labelled = old(1).with(json!({"metadata": {"labels": {"pod-template-generation": "2"}}}));
    fixture(set(1), 1, [labelled]).reconcile("web").assert_does_nothing();
}

#[test]
fn a_revision_beyond_the_limit_goes_with_its_last_pod() {
    let mut fixture =
        fixture(set(1).with(json!({"spec": {"revisionHistoryLimit": 0}})), 1, [terminating(old(1))]);
    assert_steps(&mut fixture, &[]);
    assert_steps(
        fixture.remove(Pod::KIND, "old-1").add::<Pod>(new(1)),
        &["delete controllerrevisions web-old"],
    );
}

#[test]
fn a_copy_of_the_latest_revision_takes_over_its_pods_after_a_moment() {
    let copy =
        revision::<DaemonSet>("copy", 3, template()).with(json!({"metadata": {"creationTimestamp": NOW}}));
    let mut fixture = fixture(set(1), 1, [new(1)]);
    let planned = fixture.add::<Revision>(copy).reconcile("web");
    planned.assert_does_nothing();
    fixture.now = planned.wake_at.unwrap();
    let planned = fixture.reconcile("web");
    assert_eq!(steps(&planned), ["patch new-1", "delete controllerrevisions web-new"]);
    assert_eq!(planned.writes[0].body, json!({"metadata": {"labels": {REVISION_LABEL: "copy"}}}));
}

#[test]
fn heartbeats_wake_nothing() {
    let mut fixture = fixture(set(1), 1, []);
    let beat = node(1).with(json!({"status": {"conditions": [{"type": "Ready", "status": "False"}]}}));
    assert!(fixture.woken_by(Node::KIND, Some(node(1)), Some(beat)).is_empty());
    assert_eq!(fixture.woken_by(Node::KIND, Some(node(1)), Some(unsuited(1))), ["web"]);
}

#[test]
fn a_change_to_one_node_or_pod_surveys_no_other_node() {
    let mut fixture = fixture(set(1), 1, [new(1)]);
    assert_steps(&mut fixture, &[]);
    // Only a survey of n1 could notice this: its pod is not available yet at so early a time.
    let slow = set(1).with(json!({"spec": {"minReadySeconds": 1}}));
    fixture.add::<DaemonSet>(slow).now = ago(7200);
    let planned = fixture.add::<Node>(node(2)).add::<Pod>(down(new(2))).reconcile("web");
    assert_eq!(planned.body(STATUS)["status"].get("numberAvailable"), None);
    let planned = fixture.add::<Pod>(new(1)).reconcile("web");
    assert_eq!(planned.body(STATUS)["status"]["numberAvailable"], 0);
}

#[test]
fn the_ledger_always_leads_to_the_plan_of_a_full_survey() {
    for seed in 0..6 {
        let mut rng = StdRng::seed_from_u64(seed);
        let set = if seed % 2 == 0 { surging() } else { rolling(json!({"maxUnavailable": 3})) };
        let set = set.with(json!({"spec": {"minReadySeconds": 3}}));
        let mut remembering = fixture(set.clone(), 0, []);
        let mut stored = BTreeMap::<(Kind, String), Value>::new();
        for second in 0..50 {
            let at = rng.random_range(1..5);
            let pod = if rng.random_bool(0.5) { new(at) } else { old(at) };
            let (kind, object) = match rng.random_range(0..10) {
                0..3 => (Node::KIND, node(at)),
                3 => (Node::KIND, unsuited(at)),
                4 => (Node::KIND, tainted(at, "mine", "NoSchedule")),
                5 => (Pod::KIND, unscheduled(at)),
                6 => (Pod::KIND, terminating(pod)),
                7 => (Pod::KIND, down(pod)),
                _ => (Pod::KIND, pod.with(readiness(true, -second))),
            };
            let object = object.with(json!({"metadata": {"uid": second.to_string()}}));
            let name = object["metadata"]["name"].as_str().unwrap().to_owned();
            if rng.random_bool(0.2) {
                remembering.remove(kind, &name);
                stored.remove(&(kind, name));
            } else {
                remembering.add_any(kind, object.clone());
                stored.insert((kind, name), object);
            }
            let mut fresh = fixture(set.clone(), 0, []);
            stored.iter().for_each(|((kind, _), object)| _ = fresh.add_any(*kind, object.clone()));
            let [actual, expected] = [&mut remembering, &mut fresh].map(|fixture| {
                fixture.now = ago(-second);
                let planned = fixture.reconcile("web");
                (planned.writes, planned.wake_at)
            });
            assert_eq!(actual, expected, "seed {seed}, second {second}");
        }
    }
}
