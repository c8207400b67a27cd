mod obstacles;
mod retention;

use bulkhead_runtime::testing::{Fixture, NOW, Planned, ago};
use bulkhead_views::testing::{Edit, controlled_by, controller_ref, pod_template, readiness, ready_pod};
use serde_json::{Value, json};

use super::*;
use crate::common::revisions::REVISION_LABEL;
use crate::common::revisions::tests::{earlier_template, revision};

const STATUS: &str = "patch statefulsets/status web";

/// A set that is settled at the revision `web-new`.
fn set(replicas: i32) -> Value {
    json!({
        "metadata": {"name": "web"},
        "spec": {
            "replicas": replicas, "serviceName": "front", "selector": {"matchLabels": {"app": "web"}},
            "template": pod_template("web"), "updateStrategy": {"rollingUpdate": {}},
        },
        "status": {
            "observedGeneration": 1, "collisionCount": 0, "currentRevision": "web-new", "updateRevision": "web-new",
            "replicas": replicas, "readyReplicas": replicas, "availableReplicas": replicas,
            "currentReplicas": replicas, "updatedReplicas": replicas,
        },
    })
}

fn spec(set: Value, patch: Value) -> Value {
    set.with(json!({"spec": patch}))
}

fn parallel(replicas: i32) -> Value {
    spec(set(replicas), json!({"podManagementPolicy": "Parallel"}))
}

/// A set on its way from `web-old` to `web-new`.
fn rolling(replicas: i32) -> Value {
    set(replicas).with(json!({"status": {"currentRevision": "web-old"}}))
}

fn with_storage(set: Value, when_deleted: &str, when_scaled: &str) -> Value {
    let template = json!({"metadata": {"name": "data", "labels": {"tier": "fast"}}, "spec": {"future": 1}});
    let retention = json!({"whenDeleted": when_deleted, "whenScaled": when_scaled});
    spec(set, json!({"volumeClaimTemplates": [template], "persistentVolumeClaimRetentionPolicy": retention}))
}

fn pod(ordinal: i32) -> Value {
    let name = format!("web-{ordinal}");
    let volume = json!({"name": "data", "persistentVolumeClaim": {"claimName": format!("data-{name}")}});
    ready_pod(&name, "web").with(controlled_by::<StatefulSet>("web")).with(json!({
        "metadata": {"labels": {REVISION_LABEL: "web-new", "statefulset.kubernetes.io/pod-name": name}},
        "spec": {"volumes": [volume]},
    }))
}

fn old(ordinal: i32) -> Value {
    pod(ordinal).with(json!({"metadata": {"labels": {REVISION_LABEL: "web-old"}}}))
}

fn unready(pod: Value) -> Value {
    pod.with(readiness(false, 10))
}

fn terminating(object: Value) -> Value {
    object.with(json!({"metadata": {"deletionTimestamp": NOW}}))
}

fn claim(ordinal: i32) -> Value {
    json!({"metadata": {"name": format!("data-web-{ordinal}")}})
}

fn fixture(set: Value, pods: impl IntoIterator<Item = Value>) -> Fixture {
    let mut fixture = Fixture::new(controller());
    fixture.add::<StatefulSet>(set);
    fixture.add::<Revision>(revision::<StatefulSet>("old", 1, earlier_template()));
    fixture.add::<Revision>(revision::<StatefulSet>("new", 2, pod_template("web")));
    pods.into_iter().for_each(|pod| _ = fixture.add::<Pod>(pod));
    fixture
}

/// The writes beside the status.
fn steps(planned: &Planned) -> Vec<&str> {
    planned.actions().into_iter().filter(|action| *action != STATUS).collect()
}

#[track_caller]
fn assert_steps(set: Value, pods: impl IntoIterator<Item = Value>, expected: &[&str]) {
    assert_eq!(steps(&fixture(set, pods).reconcile("web")), expected);
}

#[test]
fn a_settled_or_missing_set_gets_no_writes() {
    let mut fixture = fixture(with_storage(set(1), "Retain", "Retain"), [pod(0)]);
    fixture.add::<Claim>(claim(0)).reconcile("web").assert_does_nothing();
    fixture.reconcile("gone").assert_does_nothing();
}

#[test]
fn claims_come_first_and_then_the_pod_with_its_identity() {
    let set = spec(with_storage(set(2), "Retain", "Retain"), json!({"ordinals": {"start": 5}}));
    let volumes = json!([{"name": "tmp", "emptyDir": {}}, {"name": "data", "emptyDir": {}}]);
    let template = pod_template("web").with(json!({"spec": {"volumes": volumes, "future": 1}}));
    let mut fixture = fixture(spec(set, json!({"template": template})), []);
    let planned =
        fixture.add::<Revision>(revision::<StatefulSet>("new", 2, template.clone())).reconcile("web");
    assert_eq!(steps(&planned), ["create persistentvolumeclaims data-web-5"]);
    let labelled = json!({"metadata": {"labels": {"app": "web", "tier": "fast"}}, "spec": {"future": 1}});
    assert_eq!(planned.writes[0].body, claim(5).with(labelled));
    assert_eq!(
        planned.events,
        ["Normal SuccessfulCreate create Claim data-web-5 Pod web-5 in StatefulSet web success"]
    );

    let planned = fixture.add::<Claim>(claim(5)).reconcile("web");
    let labels = json!({
        REVISION_LABEL: "web-new", "statefulset.kubernetes.io/pod-name": "web-5", "apps.kubernetes.io/pod-index": "5",
    });
    let expected = template.with(controlled_by::<StatefulSet>("web")).with(json!({
        "metadata": {"name": "web-5", "generateName": "web-", "labels": labels},
        "spec": {"hostname": "web-5", "subdomain": "front", "volumes": [pod(5)["spec"]["volumes"][0], volumes[0]]},
    }));
    assert_eq!(planned.body("create pods web-5"), &expected);
    assert_eq!(planned.events, ["Normal SuccessfulCreate create Pod web-5 in StatefulSet web successful"]);
}

#[test]
fn an_ordered_set_waits_for_each_pod_to_be_available() {
    assert_steps(set(3), [pod(0)], &["create pods web-1"]);
    assert_steps(set(3), [unready(pod(0))], &[]);
    assert_steps(set(3), [terminating(pod(0))], &[]);
    let slow = spec(set(2), json!({"minReadySeconds": 10}));
    let planned = fixture(slow, [pod(0).with(readiness(true, 4))]).reconcile("web");
    assert_eq!((steps(&planned), planned.wake_at), (vec![], Some(ago(-6))));
}

#[test]
fn an_ordered_set_shrinks_from_the_top_and_pauses_for_unhealthy_pods() {
    assert_steps(set(1), [pod(0), pod(2), pod(10)], &["delete pods web-10"]);
    assert_steps(set(1), [pod(0), pod(1), unready(pod(2))], &["delete pods web-2"]);
    assert_steps(set(1), [pod(0), unready(pod(1)), pod(2)], &["delete pods web-2"]);
    assert_steps(set(1), [pod(0), unready(pod(1)), unready(pod(2))], &[]);
    assert_steps(set(1), [pod(0), pod(1), terminating(pod(2))], &[]);
    assert_steps(set(1), [unready(pod(0)), pod(1)], &[]);
}

#[test]
fn a_parallel_set_does_not_wait_but_paces_its_claims() {
    let expected = ["delete pods web-4", "delete pods web-3", "create pods web-1", "create pods web-2"];
    assert_steps(parallel(3), [unready(pod(0)), unready(pod(3)), unready(pod(4))], &expected);
    assert_eq!(steps(&fixture(parallel(i32::MAX), []).reconcile("web")).len(), 500);
    assert_steps(
        with_storage(parallel(9), "Retain", "Retain"),
        [],
        &["create persistentvolumeclaims data-web-0"],
    );
}

#[test]
fn a_finished_pod_is_deleted_but_not_in_its_first_second() {
    let failed = pod(0).with(json!({"status": {"phase": "Failed"}}));
    assert_steps(set(1), [failed.clone()], &["delete pods web-0"]);
    let planned =
        fixture(set(1), [failed.with(json!({"metadata": {"creationTimestamp": NOW}}))]).reconcile("web");
    assert_eq!((steps(&planned), planned.wake_at), (vec![], Some(ago(-1))));
}

#[test]
fn a_rollout_replaces_one_pod_at_a_time_from_the_top() {
    assert_steps(rolling(3), [old(0), old(1), pod(2)], &["delete pods web-1"]);
    assert_steps(rolling(3), [old(0), old(1), unready(pod(2))], &[]);
    assert_steps(rolling(2), [old(0), old(1), old(2)], &["delete pods web-2"]);
    assert_steps(parallel(2), [old(0), unready(pod(1))], &[]);
    assert_steps(parallel(2), [unready(old(0)), unready(old(1))], &["delete pods web-1"]);
}

#[test]
fn the_current_revision_moves_on_once_every_pod_is_updated_and_ready() {
    let planned = fixture(rolling(1), [pod(0)]).reconcile("web");
    assert_eq!(planned.body(STATUS), &json!({"status": {"currentRevision": "web-new"}}));
    assert!(!planned.writes[0].may_wait);
    let planned = fixture(rolling(1), [unready(pod(0))]).reconcile("web");
    let status = json!({"readyReplicas": 0, "availableReplicas": 0, "currentReplicas": 0});
    assert_eq!(planned.body(STATUS)["status"], status);
}

#[test]
fn pods_below_the_partition_stay_and_return_at_the_current_revision() {
    let strategy = json!({"updateStrategy": {"rollingUpdate": {"partition": 1}}, "ordinals": {"start": 3}});
    let set = spec(rolling(2), strategy);
    assert_steps(set.clone(), [old(3), pod(4)], &[]);
    for (left, made, revision, image) in
        [(pod(4), "web-3", "web-old", "app:0"), (old(3), "web-4", "web-new", "app:1")]
    {
        let planned = fixture(set.clone(), [left]).reconcile("web");
        let body = planned.body(&format!("create pods {made}"));
        assert_eq!(body["metadata"]["labels"][REVISION_LABEL], revision);
        assert_eq!(body["spec"]["containers"][0]["image"], image);
    }
}

#[test]
fn on_delete_updates_only_the_pods_that_are_gone() {
    let set = spec(rolling(2), json!({"updateStrategy": {"type": "OnDelete", "rollingUpdate": null}}));
    assert_steps(set.clone(), [old(0), old(1)], &[]);
    let planned = fixture(set, [old(1)]).reconcile("web");
    assert_eq!(planned.body("create pods web-0")["metadata"]["labels"][REVISION_LABEL], "web-new");
}

#[test]
fn on_delete_moves_the_current_revision_on_when_the_last_pod_is_replaced_and_ready() {
    let set = spec(rolling(2), json!({"updateStrategy": {"type": "OnDelete", "rollingUpdate": null}}));
    let current =
        |pods| fixture(set.clone(), pods).reconcile("web").body(STATUS)["status"]["currentRevision"].clone();
    assert_eq!(current(vec![pod(0), pod(1)]), "web-new");
    for pods in
        [vec![old(0), pod(1)], vec![pod(1)], vec![unready(pod(0)), pod(1)], vec![pod(0), pod(1), old(2)]]
    {
        assert_eq!(current(pods), Value::Null);
    }
}

#[test]
fn only_unused_revisions_beyond_the_limit_are_deleted() {
    let limit = |set, limit: i32| spec(set, json!({"revisionHistoryLimit": limit}));
    assert_steps(limit(set(1), 0), [pod(0)], &["delete controllerrevisions web-old"]);
    assert_steps(limit(set(1), 1), [pod(0)], &[]);
    assert_steps(limit(set(1), -1), [pod(0)], &[]);
    assert_steps(limit(set(1), 0), [terminating(old(0))], &[]);
    assert_steps(limit(rolling(1), 0), [unready(pod(0))], &[]);
}

#[test]
fn only_pods_with_its_names_are_adopted_and_a_taken_name_is_waited_for() {
    assert_steps(set(1), [ready_pod("web-0", "web"), ready_pod("web-x", "web")], &["patch pods web-0"]);
    let stranger = ready_pod("web-0", "other");
    assert_steps(set(1), [stranger.clone()], &[]);
    assert_eq!(fixture(set(1), []).woken_by(Pod::KIND, Some(stranger), None), ["web"]);
    let unlabelled =
        pod(0).with(json!({"metadata": {"labels": {"statefulset.kubernetes.io/pod-name": null}}}));
    let planned = fixture(set(1), [unlabelled]).reconcile("web");
    assert_eq!(planned.body("patch pods web-0")["metadata"]["labels"]["apps.kubernetes.io/pod-index"], "0");
}

#[test]
fn a_set_that_is_being_deleted_only_reports() {
    let mut fixture = fixture(terminating(set(2)), [pod(0)]);
    assert_eq!(fixture.remove(Revision::KIND, "web-new").reconcile("web").actions(), [STATUS]);
}

#[test]
fn the_retention_policy_chooses_each_claims_owner_before_a_pod_is_deleted() {
    let (of_set, of_pod) =
        (json!([controller_ref::<StatefulSet>("web")]), json!([controller_ref::<Pod>("web-1")]));
    for (when_deleted, when_scaled, kept, surplus) in [
        ("Delete", "Retain", &of_set, &of_set),
        ("Retain", "Delete", &Value::Null, &of_pod),
        ("Delete", "Delete", &of_set, &of_pod),
    ] {
        let mut fixture = fixture(with_storage(set(1), when_deleted, when_scaled), [pod(0), pod(1)]);
        let planned = fixture.add::<Claim>(claim(0)).add::<Claim>(claim(1)).reconcile("web");
        let owners = |ordinal| {
            let patch =
                planned.writes.iter().find(|write| write.action.ends_with(&format!("data-web-{ordinal}")));
            patch.map_or(&Value::Null, |write| &write.body["metadata"]["ownerReferences"])
        };
        assert_eq!([owners(0), owners(1)], [kept, surplus]);
        assert_eq!(steps(&planned).last(), Some(&"delete pods web-1"));
    }
}

#[test]
fn retaining_again_takes_the_owner_off_and_other_controllers_claims_are_left_alone() {
    let mut retaining = fixture(with_storage(set(1), "Retain", "Retain"), [pod(0)]);
    let planned = retaining.add::<Claim>(claim(0).with(controlled_by::<StatefulSet>("web"))).reconcile("web");
    assert_eq!(
        planned.body("patch persistentvolumeclaims data-web-0")["metadata"]["ownerReferences"],
        json!([])
    );

    let mut deleting = fixture(with_storage(set(1), "Delete", "Delete"), [pod(0)]);
    let predecessor = controller_ref::<StatefulSet>("web").with(json!({"uid": "earlier"}));
    for owner in [controller_ref::<Pod>("operator"), predecessor] {
        deleting.add::<Claim>(claim(0).with(json!({"metadata": {"ownerReferences": [owner]}})));
        deleting.reconcile("web").assert_does_nothing();
    }
}

#[test]
fn a_claim_is_not_given_to_a_set_that_is_orphaning_it() {
    let set = with_storage(set(1), "Delete", "Retain");
    let mut fixture = fixture(set.clone(), [pod(0)]);
    fixture.add::<Claim>(claim(0)).set_live(StatefulSet::KIND, terminating(set));
    assert!(fixture.try_reconcile("web").is_err());
}

#[test]
fn no_pod_is_made_on_a_claim_that_is_on_its_way_out() {
    let mut fixture = fixture(with_storage(set(1), "Retain", "Delete"), []);
    let planned = fixture.add::<Claim>(claim(0).with(controlled_by::<Pod>("web-0"))).reconcile("web");
    assert_eq!((planned.actions(), planned.events.len()), (vec![STATUS], 0));
    let planned = fixture.add::<Claim>(terminating(claim(0))).reconcile("web");
    let event = "Warning FailedCreate create Pod web-0 in StatefulSet web failed error: pvc data-web-0 is being deleted";
    assert_eq!((planned.actions(), &planned.events), (vec![STATUS], &vec![event.to_owned()]));
    assert_eq!(fixture.woken_by(Claim::KIND, Some(claim(0)), None), ["web"]);
}

#[test]
fn a_pending_pod_gets_its_lost_claim_back_and_a_pod_without_the_volume_holds_the_set_up() {
    let set = with_storage(set(2), "Retain", "Retain");
    let pending = pod(0).with(json!({"status": {"phase": "Pending", "conditions": []}}));
    assert_steps(set.clone(), [pending], &["create persistentvolumeclaims data-web-0"]);
    let mut fixture = fixture(set, [pod(0).with(json!({"spec": {"volumes": null}}))]);
    let planned = fixture.add::<Claim>(claim(0)).reconcile("web");
    assert_eq!(planned.actions(), [STATUS]);
    assert!(planned.events[0].starts_with("Warning FailedUpdate update Pod web-0 in StatefulSet web failed"));
}

#[test]
fn max_unavailable_replaces_several_and_counts_those_that_are_down() {
    let strategy = json!({"updateStrategy": {"rollingUpdate": {"maxUnavailable": "59%"}}});
    let deleted = |minor, policy, first| {
        let set = spec(rolling(4), strategy.clone().with(json!({"podManagementPolicy": policy})));
        let planned = fixture(set, [first, old(1), old(2), old(3)]).on_release(minor).reconcile("web");
        steps(&planned).join(", ").replace("delete pods ", "")
    };
    assert_eq!(deleted(36, "OrderedReady", old(0)), "web-3");
    assert_eq!(deleted(37, "OrderedReady", old(0)), "web-3, web-2");
    assert_eq!(deleted(37, "OrderedReady", unready(old(0))), "");
    assert_eq!(deleted(37, "Parallel", unready(old(0))), "web-0, web-3");
    assert_eq!(deleted(37, "Parallel", terminating(old(0))), "web-3");
}

#[test]
fn a_strategy_from_a_newer_kubernetes_is_not_taken_for_a_rolling_update() {
    let planned =
        fixture(spec(rolling(1), json!({"updateStrategy": {"type": "Recreate"}})), [old(0)]).reconcile("web");
    let warning = "Warning UnknownValue Left alone: spec.updateStrategy.type has a value that this controller manager does not know";
    assert_eq!((planned.writes, planned.events), (vec![], vec![warning.to_owned()]));
}
