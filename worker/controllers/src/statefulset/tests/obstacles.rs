//! What goes on, and what stops, when a set cannot have its way.

use super::*;

fn pending(pod: Value, status: Value) -> Value {
    pod.with(json!({"status": {"phase": "Pending", "conditions": []}})).with(json!({"status": status}))
}

fn stuck(pod: Value) -> Value {
    pending(pod, json!({"containerStatuses": [{"state": {"waiting": {}}, "lastState": {}}]}))
}

#[test]
fn no_pod_is_deleted_while_another_cannot_be_made() {
    let set = with_storage(parallel(2), "Retain", "Delete");
    for (kind, obstacle) in [
        (Claim::KIND, terminating(claim(0))),
        (Claim::KIND, claim(0).with(controlled_by::<Pod>("web-0"))),
        (Pod::KIND, ready_pod("web-0", "other")),
        (Pod::KIND, pod(0).with(json!({"spec": {"volumes": null}}))),
    ] {
        let mut fixture = fixture(set.clone(), [old(1), old(2)]);
        (0..3).for_each(|ordinal| _ = fixture.add::<Claim>(claim(ordinal)));
        assert_eq!(steps(&fixture.add_any(kind, obstacle).reconcile("web")), [""; 0]);
    }
}

#[test]
fn a_rollout_waits_for_a_failed_pods_successor() {
    let failed = old(0).with(json!({"metadata": {"creationTimestamp": NOW}, "status": {"phase": "Failed"}}));
    assert_steps(parallel(2), [failed.clone(), old(1)], &[]);
    assert_steps(parallel(2), [terminating(failed), old(1)], &[]);
}

#[test]
fn a_refused_pod_holds_up_neither_the_surplus_nor_the_status_nor_the_pruning() {
    let set = spec(parallel(2), json!({"revisionHistoryLimit": 0})).with(json!({"status": {"replicas": 3}}));
    let planned = fixture(set, [pod(1), pod(2)]).reconcile("web");
    for unrelated in ["delete pods web-2", STATUS, "delete controllerrevisions web-old"] {
        assert!(planned.actions_despite("create pods web-0").contains(&unrelated), "{unrelated}");
    }
    assert!(planned.actions_despite(STATUS).contains(&"delete controllerrevisions web-old"));
}

#[test]
fn the_last_healthy_pod_stays_until_the_wanted_ones_exist() {
    assert_steps(parallel(1), [pod(1), pod(2)], &["delete pods web-2", "create pods web-0"]);
    assert_steps(parallel(1), [unready(pod(0)), pod(1)], &["delete pods web-1"]);
}

#[test]
fn no_pod_is_made_until_the_status_names_its_revision() {
    let unreported = set(1).with(json!({"status": {"updateRevision": "web-old"}}));
    assert_eq!(fixture(unreported, []).reconcile("web").actions(), [STATUS]);
}

#[test]
fn an_outdated_pod_that_never_started_is_replaced_out_of_turn() {
    assert_steps(rolling(2), [stuck(old(0)), old(1)], &["delete pods web-0"]);
    assert_steps(rolling(2), [old(0), stuck(old(1))], &["delete pods web-1"]);
    assert_steps(rolling(2), [old(0), stuck(pod(1))], &[]);
    assert_steps(rolling(2), [old(0), terminating(stuck(old(1)))], &[]);
}

#[test]
fn a_pod_in_which_anything_has_run_is_waited_for() {
    assert_steps(rolling(1), [unready(old(0))], &[]);
    for sign in [
        json!({"state": {"running": {}}}),
        json!({"state": {"terminated": {}}}),
        json!({"lastState": {"terminated": {}}}),
        json!({"restartCount": 1}),
    ] {
        for list in ["containerStatuses", "initContainerStatuses", "ephemeralContainerStatuses"] {
            assert_steps(rolling(1), [pending(old(0), json!({list: [sign]}))], &[]);
        }
    }
}

#[test]
fn an_unstarted_pod_stays_if_the_strategy_would_not_update_it() {
    for strategy in [
        json!({"type": "OnDelete", "rollingUpdate": null}),
        json!({"rollingUpdate": {"partition": 1}}),
        json!({"rollingUpdate": null}),
    ] {
        assert_steps(spec(rolling(2), json!({"updateStrategy": strategy})), [stuck(old(0)), old(1)], &[]);
    }
}

#[test]
fn the_largest_numbers_cost_only_what_exists() {
    let last = spec(parallel(i32::MAX), json!({"ordinals": {"start": i32::MAX}}));
    let planned = fixture(last.clone(), []).reconcile("web");
    assert_eq!((steps(&planned).len(), steps(&planned)[1]), (500, "create pods web-2147483648"));
    let first_claim = "create persistentvolumeclaims data-web-2147483647";
    assert_steps(with_storage(last, "Delete", "Delete"), [], &[first_claim]);
}

#[test]
fn a_pod_with_too_large_an_ordinal_is_surplus_only_if_the_set_made_it() {
    let name = "web-3000000000";
    let adopted = ready_pod(name, "web").with(controlled_by::<StatefulSet>("web"));
    assert_steps(set(0), [adopted.clone()], &[]);
    let made = adopted.with(json!({"metadata": {"labels": {"statefulset.kubernetes.io/pod-name": name}}}));
    assert_steps(set(0), [made], &["delete pods web-3000000000"]);
}

#[test]
fn the_longest_name_fits_in_labels_and_host_names_with_our_revision_and_with_stocks() {
    let name = "x".repeat(63);
    let set = set(1).with(json!({"metadata": {"name": name}}));
    let mut fixture = Fixture::new(controller());
    let ours = fixture.add::<StatefulSet>(set.clone()).reconcile(&name).writes.remove(0).body;
    assert!(ours["metadata"]["name"].as_str().unwrap().len() <= 63);
    let stocks = ours.clone().with(json!({"metadata": {"name": format!("{name}-88b8c7b96")}}));
    for revision in [ours, stocks] {
        let stored = &revision["metadata"]["name"];
        let mut fixture = Fixture::new(controller());
        fixture.add::<StatefulSet>(
            set.clone().with(json!({"status": {"currentRevision": stored, "updateRevision": stored}})),
        );
        let pod = fixture.add::<Revision>(revision).reconcile(&name).writes.remove(0).body;
        assert_eq!(pod["metadata"]["name"], format!("{name}-0"));
        let labels = pod["metadata"]["labels"].as_object().unwrap().values();
        assert!(labels.chain([&pod["spec"]["hostname"]]).all(|text| text.as_str().unwrap().len() <= 63));
        fixture.add::<Pod>(pod.with(readiness(true, 60))).reconcile(&name).assert_does_nothing();
    }
}
