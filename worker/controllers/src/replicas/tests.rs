use bulkhead_runtime::testing::{Fixture, NOW, ago};
use bulkhead_runtime::{ApiError, Halt};
use bulkhead_views::testing::{Edit, controlled_by, controller_ref, pod_template, readiness, ready_pod};
use serde_json::{Value, json};

use super::*;

const STATUS: &str = "patch replicasets/status web";

/// A set that wants `replicas` and last saw `available` healthy pods.
fn set(replicas: i32, available: i32) -> Value {
    json!({
        "metadata": {"name": "web"},
        "spec": {"replicas": replicas, "selector": {"matchLabels": {"app": "web"}}, "template": pod_template("web")},
        "status": {
            "observedGeneration": 1,
            "replicas": available,
            "fullyLabeledReplicas": available,
            "readyReplicas": available,
            "availableReplicas": available,
        },
    })
}

fn pod(name: &str) -> Value {
    ready_pod(name, "web").with(controlled_by::<ReplicaSet>("web"))
}

fn fixture(set: Value, pods: impl IntoIterator<Item = Value>) -> Fixture {
    let mut fixture = Fixture::new(replica_sets());
    fixture.add::<ReplicaSet>(set);
    pods.into_iter().for_each(|pod| _ = fixture.add::<Pod>(pod));
    fixture
}

#[test]
fn a_settled_or_missing_set_gets_no_writes() {
    let mut fixture = fixture(set(1, 1), [pod("a"), ready_pod("other", "db")]);
    fixture.reconcile("web").assert_does_nothing();
    fixture.reconcile("gone").assert_does_nothing();
}

#[test]
fn missing_pods_are_made_from_the_template_with_its_unknown_fields() {
    let template =
        json!({"metadata": {"name": "ignored", "annotations": {"a": "b"}}, "spec": {"fromTheFuture": [1]}});
    let planned =
        fixture(set(3, 1).with(json!({"spec": {"template": template}})), [pod("a")]).reconcile("web");
    assert_eq!(planned.actions(), ["create pods web-*"; 2]);
    let expected = pod_template("web").with(json!({
        "metadata": {"generateName": "web-", "annotations": {"a": "b"}, "ownerReferences": [controller_ref::<ReplicaSet>("web")]},
        "spec": {"fromTheFuture": [1]},
    }));
    assert_eq!(planned.writes[0].body, expected);
    assert_eq!(planned.events, ["Normal SuccessfulCreate Created pod: "; 2]);
}

#[test]
fn finished_and_terminating_pods_are_replaced() {
    let failed = pod("a").with(json!({"status": {"phase": "Failed"}}));
    let terminating = pod("b").with(json!({"metadata": {"deletionTimestamp": NOW}}));
    assert_eq!(
        fixture(set(2, 0), [failed, terminating]).reconcile("web").actions(),
        ["create pods web-*"; 2]
    );
}

#[test]
fn one_pass_creates_at_most_500() {
    assert_eq!(fixture(set(i32::MAX, 0), []).reconcile("web").writes.len(), 500);
}

#[test]
fn a_set_that_is_being_deleted_only_reports() {
    let deleting = set(2, 1).with(json!({"metadata": {"deletionTimestamp": NOW}}));
    assert_eq!(fixture(deleting, [ready_pod("orphan", "web")]).reconcile("web").actions(), [STATUS]);
}

#[test]
fn the_least_valuable_pods_go_first() {
    let on = |node: &str| json!({"spec": {"nodeName": node}});
    let pods = [
        pod("unscheduled").with(on("")).with(json!({"status": {"phase": "Pending", "conditions": []}})),
        pod("pending").with(on("n1")).with(json!({"status": {"phase": "Pending", "conditions": []}})),
        pod("unready").with(on("crowded")).with(readiness(false, 10)),
        pod("cheap")
            .with(on("n2"))
            .with(json!({"metadata": {"annotations": {bulkhead_views::pod::DELETION_COST: "-1"}}})),
        pod("crowded").with(on("crowded")),
        pod("newly-ready").with(on("n3")).with(readiness(true, 10)),
        pod("restarted").with(on("n4")).with(json!({"status": {"containerStatuses": [{"restartCount": 3}]}})),
        pod("young").with(on("n5")).with(json!({"metadata": {"creationTimestamp": ago(100)}})),
        pod("best").with(on("n6")),
    ];
    let expected: Vec<_> = pods[..8]
        .iter()
        .map(|pod| format!("delete pods {}", pod["metadata"]["name"].as_str().unwrap()))
        .collect();
    let parent = json!({"metadata": {"ownerReferences": [{"uid": "parent", "controller": true}]}});
    let planned = fixture(set(1, 7).with(parent), pods).reconcile("web");
    assert_eq!(planned.actions()[..8], expected);
    assert_eq!(planned.actions()[8..], [STATUS]);
    assert_eq!(
        (&planned.body(STATUS)["status"]["availableReplicas"], planned.writes[8].may_wait),
        (&json!(1), false)
    );
}

#[test]
fn orphans_are_adopted_after_a_live_read_and_strays_are_released() {
    let stray = pod("stray").with(json!({"metadata": {"labels": {"app": "debug"}}}));
    let planned = fixture(set(1, 1), [ready_pod("orphan", "web"), stray]).reconcile("web");
    assert_eq!(planned.actions(), ["patch pods orphan", "patch pods stray"]);
    assert_eq!(planned.writes[0].body, controlled_by::<ReplicaSet>("web"));
    assert_eq!(planned.writes[1].body, json!({"metadata": {"ownerReferences": []}}));
    assert_eq!(planned.live_reads, ["/apis/apps/v1/namespaces/shop/replicasets/web"]);
}

#[test]
fn a_set_that_is_gone_or_replaced_adopts_nothing() {
    let mut fixture = fixture(set(1, 1), [ready_pod("orphan", "web")]);
    fixture.remove_live(ReplicaSet::KIND, "web");
    assert!(matches!(fixture.try_reconcile("web"), Err(Halt::Failed(_))));
    fixture.set_live(ReplicaSet::KIND, set(1, 1).with(json!({"metadata": {"uid": "successor"}})));
    assert!(matches!(fixture.try_reconcile("web"), Err(Halt::Failed(_))));
}

#[test]
fn a_pod_becomes_available_after_min_ready_seconds() {
    let mut fixture = fixture(
        set(1, 0).with(json!({"spec": {"minReadySeconds": 10}})),
        [pod("a").with(readiness(true, 4))],
    );
    let planned = fixture.reconcile("web");
    assert_eq!(
        planned.body(STATUS),
        &json!({"status": {"replicas": 1, "fullyLabeledReplicas": 1, "readyReplicas": 1}})
    );
    assert_eq!((planned.wake_at, planned.writes[0].may_wait), (Some(ago(-6)), true));
    fixture.now = ago(-6);
    let planned = fixture.reconcile("web");
    assert_eq!(
        (&planned.body(STATUS)["status"]["availableReplicas"], planned.writes[0].may_wait),
        (&json!(1), false)
    );
}

#[test]
fn a_refused_create_sets_replica_failure_once_and_success_clears_it() {
    let refusal = ApiError::new(403, "Forbidden", "exceeded quota");
    let failure = json!({"status": {"conditions": [
        {"type": "ReplicaFailure", "status": "True", "reason": "FailedCreate", "message": "exceeded quota", "lastTransitionTime": NOW},
    ]}});
    let mut fixture = fixture(set(1, 0), []);
    let planned = fixture.reconcile("web");
    assert_eq!(fixture.after_failure(&planned, &refusal).body(STATUS), &failure);

    let planned = fixture.add::<ReplicaSet>(set(1, 0).with(failure.clone())).reconcile("web");
    fixture.after_failure(&planned, &ApiError::new(403, "Forbidden", "again")).assert_does_nothing();

    let planned = fixture.add::<ReplicaSet>(set(1, 1).with(failure)).add::<Pod>(pod("a")).reconcile("web");
    assert_eq!(planned.body(STATUS), &json!({"status": {"conditions": []}}));
}

#[test]
fn pods_that_keep_failing_are_replaced_ever_more_slowly() {
    let failed = |n| {
        pod(&format!("failed-{n}"))
            .with(json!({"metadata": {"creationTimestamp": NOW}, "status": {"phase": "Failed"}}))
    };
    assert_eq!(fixture(set(1, 0), (0..4).map(failed)).reconcile("web").actions(), ["create pods web-*"]);
    for (failures, delay) in [(5, 1), (7, 4), (90, 30)] {
        let planned = fixture(set(1, 0), (0..failures).map(failed)).reconcile("web");
        assert_eq!((planned.writes.len(), planned.wake_at), (0, Some(ago(-delay))));
    }
}

#[test]
fn a_pod_wakes_its_owner_and_an_orphan_wakes_every_set_that_selects_it() {
    let mut fixture = fixture(set(1, 1), []);
    assert_eq!(fixture.woken_by(Pod::KIND, Some(pod("a")), None), ["web"]);
    assert_eq!(fixture.woken_by(Pod::KIND, None, Some(ready_pod("a", "web"))), ["web"]);
    assert_eq!(fixture.woken_by(Pod::KIND, None, Some(ready_pod("a", "db"))), [""; 0]);
}

#[test]
fn a_pod_wakes_the_owner_with_its_uid_however_the_reference_is_spelt() {
    let mut fixture = fixture(set(1, 1), []);
    for (spelling, wakes) in [
        (json!({"apiVersion": "extensions/v1beta1"}), true),
        (json!({"kind": "replicaset"}), true),
        (json!({"kind": "Other", "uid": "other"}), false),
    ] {
        let owners = [controller_ref::<ReplicaSet>("web").with(spelling)];
        let pod = pod("a").with(json!({"metadata": {"ownerReferences": owners}}));
        assert_eq!(fixture.woken_by(Pod::KIND, Some(pod), None) == ["web"], wakes);
    }
}

#[test]
fn a_replication_controller_selects_by_a_plain_map() {
    let mut fixture = Fixture::new(replication_controllers());
    fixture.add::<ReplicationController>(
        set(1, 1).with(json!({"spec": {"selector": {"matchLabels": null, "app": "web"}}})),
    );
    let planned =
        fixture.add::<Pod>(ready_pod("orphan", "web")).add::<Pod>(ready_pod("other", "db")).reconcile("web");
    assert_eq!(planned.actions(), ["patch pods orphan"]);
    assert_eq!(planned.writes[0].body, controlled_by::<ReplicationController>("web"));
}

#[test]
fn terminating_pods_are_counted_only_where_the_cluster_has_the_field() {
    let going = pod("b").with(json!({"metadata": {"deletionTimestamp": NOW}}));
    let mut fixture = fixture(set(1, 1), [pod("a"), going]);
    fixture.reconcile("web").assert_does_nothing();
    let counted = json!({"status": {"terminatingReplicas": 1}});
    assert_eq!(fixture.on_release(35).reconcile("web").body(STATUS), &counted);
    fixture.add::<ReplicaSet>(set(1, 1).with(counted)).reconcile("web").assert_does_nothing();
    assert_eq!(
        fixture.on_release(34).reconcile("web").body(STATUS),
        &json!({"status": {"terminatingReplicas": null}})
    );
}
