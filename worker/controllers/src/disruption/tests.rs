use bulkhead_runtime::testing::{Fixture, NOW, Planned, ago};
use bulkhead_runtime::{ApiError, Kind};
use bulkhead_views::testing::{Edit, controlled_by, pod_template, readiness, ready_pod};
use serde_json::{Value, json};

use super::*;

const STATUS: &str = "patch poddisruptionbudgets/status web";
const FLOCKS: Kind = Kind::namespaced("zoo.io", "v1", "Flock", "flocks");
const FLOCK_SCALE: &str = "/apis/zoo.io/v1/namespaces/shop/flocks/geese/scale";

fn budget(spec: Value) -> Value {
    json!({"metadata": {"name": "web"}, "spec": {"selector": {"matchLabels": {"app": "web"}}}})
        .with(json!({"spec": spec}))
}

/// Up to date for two healthy pods, of which one must stay.
fn settled() -> Value {
    let condition = json!({
        "type": "DisruptionAllowed", "status": "True", "reason": "SufficientPods",
        "observedGeneration": 1, "lastTransitionTime": ago(60),
    });
    budget(json!({"minAvailable": 1})).with(json!({"status": {
        "observedGeneration": 1, "expectedPods": 2, "desiredHealthy": 1, "currentHealthy": 2,
        "disruptionsAllowed": 1, "conditions": [condition],
    }}))
}

fn workload(name: &str, replicas: i32) -> Value {
    let spec = json!({"replicas": replicas, "selector": {}, "template": pod_template("web")});
    json!({"metadata": {"name": name}, "spec": spec})
}

fn fixture(budget: Value, pods: impl IntoIterator<Item = Value>) -> Fixture {
    let mut fixture = Fixture::new(disruption_budgets());
    fixture.add::<Budget>(budget);
    pods.into_iter().for_each(|pod| _ = fixture.add::<Pod>(pod));
    fixture
}

fn two_pods() -> [Value; 2] {
    ["a", "b"].map(|name| ready_pod(name, "web"))
}

/// Expected, desired, healthy and allowed, as first written.
fn counts(planned: &Planned) -> [i64; 4] {
    ["expectedPods", "desiredHealthy", "currentHealthy", "disruptionsAllowed"]
        .map(|field| planned.body(STATUS)["status"][field].as_i64().unwrap_or(0))
}

#[test]
fn a_settled_or_missing_budget_gets_no_writes() {
    let mut fixture = fixture(settled(), two_pods());
    fixture.reconcile("web").assert_does_nothing();
    fixture.reconcile("gone").assert_does_nothing();
}

#[test]
fn a_pod_that_turns_unready_closes_the_budget_at_once() {
    let [a, b] = two_pods();
    let planned = fixture(settled(), [a, b.with(readiness(false, 1))]).reconcile("web");
    let condition = json!({
        "type": "DisruptionAllowed", "status": "False", "reason": "InsufficientPods",
        "observedGeneration": 1, "lastTransitionTime": NOW,
    });
    let status = json!({"currentHealthy": 1, "disruptionsAllowed": 0, "conditions": [condition]});
    assert_eq!(planned.body(STATUS), &json!({"status": status}));
    assert!(!planned.writes[0].may_wait);
}

#[test]
fn an_absent_selector_matches_no_pod_and_an_empty_one_all() {
    let none = fixture(budget(json!({"minAvailable": 0, "selector": null})), two_pods()).reconcile("web");
    assert_eq!((counts(&none), &none.events[0][..]), ([0; 4], "Normal NoPods No matching pods found"));
    let mut all = fixture(budget(json!({"minAvailable": 0, "selector": {"matchLabels": null}})), two_pods());
    assert_eq!(counts(&all.reconcile("web")), [2, 0, 2, 2]);
    assert_eq!(all.woken_by(Pod::KIND, None, Some(ready_pod("c", "db"))), ["web"]);
}

#[test]
fn the_sets_of_a_deployment_count_as_one_even_if_the_cache_lacks_it() {
    let pods = [("a", "old"), ("b", "new"), ("c", "new"), ("d", "new")]
        .map(|(name, set)| ready_pod(name, "web").with(controlled_by::<ReplicaSet>(set)));
    let mut fixture = fixture(budget(json!({"maxUnavailable": "25%"})), pods);
    fixture.add::<ReplicaSet>(workload("old", 1).with(controlled_by::<Deployment>("app")));
    fixture.add::<ReplicaSet>(workload("new", 3).with(controlled_by::<Deployment>("app")));
    assert_eq!(counts(&fixture.reconcile("web")), [4, 3, 4, 1]);
    fixture.set_live(Deployment::KIND, workload("app", 5));
    assert_eq!(counts(&fixture.reconcile("web")), [5, 3, 4, 1]);
    assert_eq!(
        fixture.woken_by(Deployment::KIND, Some(workload("app", 5)), Some(workload("app", 9))),
        ["web"]
    );
}

#[test]
fn owners_add_up_and_unmanaged_pods_get_a_warning() {
    let [a, b] = two_pods();
    let pods =
        [a.with(controlled_by::<StatefulSet>("db")), b.with(controlled_by::<ReplicationController>("rc"))];
    let mut fixture = fixture(budget(json!({"minAvailable": "50%"})), pods);
    fixture.add::<StatefulSet>(workload("db", 2)).add::<ReplicationController>(workload("rc", 1));
    let planned = fixture.add::<Pod>(ready_pod("c", "web")).reconcile("web");
    assert_eq!(counts(&planned), [3, 2, 3, 1]);
    assert!(planned.events[0].starts_with("Warning UnmanagedPods "));
}

#[test]
fn a_custom_owner_counts_by_its_scale_and_any_trouble_closes_the_budget() {
    let owner =
        json!({"apiVersion": "zoo.io/v1", "kind": "Flock", "name": "geese", "uid": "u", "controller": true});
    let pods = two_pods().map(|pod| pod.with(json!({"metadata": {"ownerReferences": [owner]}})));
    let spec = json!({"spec": {"minAvailable": null, "maxUnavailable": 2}});
    let fixture = |subresources: &[&str], scale| {
        let mut fixture = fixture(settled().with(spec.clone()), pods.clone());
        fixture.serve(FLOCKS, subresources, true).answer(FLOCK_SCALE, scale).reconcile("web")
    };
    let scale = |uid| Ok(json!({"metadata": {"uid": uid}, "spec": {"replicas": 3}}));
    assert_eq!(fixture(&["scale"], scale("u")).body(STATUS), &json!({"status": {"expectedPods": 3}}));
    for (planned, cause, is_retried) in [
        (fixture(&[], scale("u")), "flocks.zoo.io does not implement the scale subresource", false),
        (fixture(&["scale"], scale("successor")), "found no controllers for pod \"a\"", false),
        (fixture(&["scale"], Err(ApiError::new(500, "", "down"))), "down", true),
    ] {
        let status = &planned.body(STATUS)["status"];
        assert_eq!(status["disruptionsAllowed"], 0);
        assert_eq!(
            [&status["conditions"][0]["reason"], &status["conditions"][0]["message"]],
            ["SyncFailed", cause]
        );
        assert_eq!(planned.failure.is_some(), is_retried);
        assert!(planned.events[0].starts_with("Warning CalculateExpectedPodCountFailed "));
    }
}

#[test]
fn a_refused_status_is_followed_by_one_that_allows_nothing() {
    let mut fixture = fixture(settled(), two_pods().into_iter().chain([ready_pod("c", "web")]));
    let planned = fixture.reconcile("web");
    let instead = fixture.after_failure(&planned, &ApiError::new(403, "", "no"));
    assert_eq!(instead.body(STATUS)["status"]["disruptionsAllowed"], 0);
}

#[test]
fn a_granted_eviction_counts_until_it_is_seen_or_lapses() {
    let granted = json!({"a": ago(30), "b": ago(121), "going": ago(1), "gone": ago(1), "reborn": ago(9)});
    let going = ready_pod("going", "web").with(json!({"metadata": {"deletionTimestamp": NOW}}));
    let reborn = ready_pod("reborn", "web").with(json!({"metadata": {"creationTimestamp": ago(5)}}));
    let budget = settled().with(json!({"status": {"disruptedPods": granted, "expectedPods": 4}}));
    let planned = fixture(budget, two_pods().into_iter().chain([going, reborn])).reconcile("web");
    let dropped = json!({"b": null, "going": null, "gone": null, "reborn": null});
    assert_eq!(planned.body(STATUS), &json!({"status": {"disruptedPods": dropped}}));
    assert_eq!(
        planned.events,
        ["Warning NotDeleted Pod was expected by PDB shop/web to be deleted but it wasn't"]
    );
    assert_eq!(planned.wake_at, Some(ago(-90)));
}

#[test]
fn a_stale_disruption_target_is_reset_unless_a_kubelet_set_it() {
    let reconcile = |reason, seconds| {
        let mark = json!({"type": "DisruptionTarget", "status": "True", "reason": reason, "lastTransitionTime": ago(seconds)});
        let pod = ready_pod("a", "db").with(json!({"status": {"conditions": [mark]}}));
        let mut fixture = fixture(settled(), [pod.clone()]);
        assert_eq!(fixture.woken_by(Pod::KIND, None, Some(pod)), ["targeted/a"]);
        fixture.reconcile("targeted/a")
    };
    let early = reconcile("EvictionByEvictionAPI", 100);
    assert_eq!((early.writes.len(), early.wake_at), (0, Some(ago(-20))));
    reconcile("TerminationByKubelet", 120).assert_does_nothing();
    let late = reconcile("EvictionByEvictionAPI", 120);
    assert_eq!(late.body("patch pods/status a")["status"]["conditions"][0]["status"], "False");
}

#[test]
fn a_pod_under_two_budgets_wakes_both_and_gets_a_warning() {
    let mut fixture = fixture(settled(), two_pods());
    fixture.add::<Budget>(settled().with(json!({"metadata": {"name": "also"}})));
    assert_eq!(fixture.woken_by(Pod::KIND, None, Some(ready_pod("a", "web"))), ["also", "shared/a", "web"]);
    assert!(fixture.reconcile("shared/a").events[0].starts_with("Warning MultiplePodDisruptionBudgets "));
}

fn owned(pod: &str, api_version: &str, kind: &str, owner: &str) -> Value {
    let owner = json!({
        "apiVersion": api_version, "kind": kind, "name": owner, "uid": format!("{owner}-uid"), "controller": true,
    });
    ready_pod(pod, "web").with(json!({"metadata": {"ownerReferences": [owner]}}))
}

#[test]
fn a_pod_that_is_stopping_after_its_owner_has_gone_does_not_close_the_budget() {
    let member = |name, set| owned(name, "apps/v1", "ReplicaSet", set);
    let stopping = member("a", "old").with(json!({"metadata": {"deletionTimestamp": NOW}}));
    let mut fixture =
        fixture(budget(json!({"maxUnavailable": 1})), [stopping, member("c", "new"), member("d", "new")]);
    assert_eq!(counts(&fixture.add::<ReplicaSet>(workload("new", 2)).reconcile("web")), [2, 1, 2, 1]);

    let planned = fixture.add::<Pod>(member("b", "old")).reconcile("web");
    assert_eq!(
        planned.body(STATUS)["status"]["conditions"][0]["message"],
        "found no controllers for pod \"b\""
    );
}

#[test]
fn an_owner_counts_under_the_spellings_that_stock_knows_and_no_others() {
    let expected = |api_version, kind| {
        let mut fixture =
            fixture(budget(json!({"maxUnavailable": 1})), [owned("a", api_version, kind, "set")]);
        let scale = json!({"metadata": {"uid": "set-uid"}, "spec": {"replicas": 3}});
        fixture.answer("/apis/apps/v1/namespaces/shop/replicasets/set/scale", Ok(scale));
        fixture.serve(ReplicaSet::KIND, &["scale"], true).add::<ReplicaSet>(workload("set", 3));
        counts(&fixture.reconcile("web"))[0]
    };
    assert_eq!(expected("extensions/v1beta1", "ReplicaSet"), 3);
    assert_eq!(expected("apps/v1beta2", "ReplicaSet"), 3);
    assert_eq!(expected("apps/v1", "replicaset"), 3);
    assert_eq!(expected("apps/v1beta2", "replicaset"), 0);
    assert_eq!(expected("apps/v1", "Replicaset"), 0);
}

#[test]
fn an_eviction_of_any_time_can_be_read() {
    let granted = json!({"a": "9999-12-31T23:59:59Z"});
    let planned =
        fixture(settled().with(json!({"status": {"disruptedPods": granted}})), two_pods()).reconcile("web");
    assert_eq!(planned.body(STATUS)["status"]["currentHealthy"], 1);
}

#[test]
fn an_unreadable_pod_or_owner_closes_its_own_budget_only() {
    let unreadable = json!({"spec": 7});
    let mut fixture = fixture(settled(), two_pods());
    fixture
        .add::<Pod>(ready_pod("other", "db").with(unreadable.clone()))
        .reconcile("web")
        .assert_does_nothing();
    let with_pod = fixture.add::<Pod>(ready_pod("c", "web").with(unreadable.clone())).reconcile("web");

    fixture
        .add::<Pod>(owned("c", "apps/v1", "StatefulSet", "db"))
        .add::<StatefulSet>(workload("db", 1).with(unreadable));
    let with_owner =
        fixture.add::<Budget>(settled().with(json!({"spec": {"minAvailable": "1%"}}))).reconcile("web");
    for planned in [with_pod, with_owner] {
        assert_eq!(planned.body(STATUS)["status"]["disruptionsAllowed"], 0);
        assert!(planned.failure.unwrap().ends_with("cannot be decoded"));
    }
}
