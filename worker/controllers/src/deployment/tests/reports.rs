//! Status and conditions.

use bulkhead_runtime::ApiError;

use super::*;

fn condition<'a>(deployment: &'a Value, name: &str) -> &'a Value {
    let conditions = deployment["status"]["conditions"].as_array().unwrap();
    conditions.iter().find(|condition| condition["type"] == name).unwrap_or(&Value::Null)
}

fn progress(deployment: &Value) -> &Value {
    &condition(deployment, "Progressing")["reason"]
}

#[test]
fn a_settled_or_missing_deployment_gets_no_writes() {
    let sets = [set(1, 0, 0), set(2, 10, 10)];
    let mut fixture = fixture(reported(deployment(2, 10), sets.clone()), sets);
    fixture.now = ago(-86_400);
    let planned = fixture.reconcile("web");
    planned.assert_does_nothing();
    assert_eq!(planned.wake_at, None);
    fixture.reconcile("gone").assert_does_nothing();
}

#[test]
fn the_first_report_carries_the_revision_and_starts_the_clock() {
    let web = deployment(1, 10).with(annotated(Value::Null));
    let set = plan(web.clone(), []).writes.remove(0).body;
    let created = format!("Created new replica set {}", set["metadata"]["name"]);
    let planned = plan(web, [set]);
    let times = json!({"lastTransitionTime": NOW, "lastUpdateTime": NOW});
    let conditions = [
        json!({"type": "Progressing", "status": "True", "reason": "NewReplicaSetCreated", "message": created}),
        json!({"type": "Available", "status": "False", "reason": "MinimumReplicasUnavailable",
            "message": "Deployment does not have minimum availability."}),
    ]
    .map(|condition| condition.with(times.clone()));
    let expected = json!({
        "metadata": {"annotations": {REVISION: "1"}},
        "status": {"observedGeneration": 1, "unavailableReplicas": 10, "conditions": conditions},
    });
    assert_eq!((planned.actions(), planned.body(STATUS)), (vec![STATUS], &expected));
    assert_eq!((planned.wake_at, planned.writes[0].may_wait), (Some(ago(-601)), false));
}

#[test]
fn only_counts_on_the_way_may_wait() {
    let may_wait = |before, after| {
        plan(reported(deployment(1, 10), [set(1, 10, before)]), [set(1, 10, after)]).writes[0].may_wait
    };
    assert_eq!([may_wait(0, 7), may_wait(7, 8), may_wait(8, 9), may_wait(9, 10)], [true, false, true, false]);
}

#[test]
fn the_deadline_counts_from_the_last_progress() {
    let web = reported(deployment(1, 10), [set(1, 10, 1)]);
    let at = |seconds: i64, available| {
        let mut fixture = fixture(web.clone(), [set(1, 10, available)]);
        fixture.now = ago(-seconds);
        fixture.reconcile("web")
    };
    at(600, 1).assert_does_nothing();
    assert_eq!(at(700, 2).wake_at, Some(ago(-1301)));
    let missed = at(601, 1);
    assert_eq!(
        condition(missed.body(STATUS), "Progressing")["message"],
        "ReplicaSet \"web-1\" has timed out progressing."
    );
    assert_eq!((missed.wake_at, missed.writes[0].may_wait), (None, false));
}

#[test]
fn losing_pods_after_a_finished_rollout_starts_no_deadline() {
    let web = reported(reported(deployment(1, 10), [set(1, 10, 10)]), [set(1, 10, 0)]);
    assert_eq!(progress(&web), "NewReplicaSetAvailable");
    assert_eq!(condition(&web, "Available")["status"], "False");
    assert_eq!(plan(web, [set(1, 10, 0)]).wake_at, None);
}

#[test]
fn a_pause_stops_the_clock_and_resuming_restarts_it() {
    let paused = reported(deployment(1, 10).with(spec(json!({"paused": true}))), [set(1, 10, 1)]);
    assert_eq!(progress(&paused), "DeploymentPaused");
    let mut fixture = fixture(paused.clone(), [set(1, 10, 1)]);
    fixture.now = ago(-5000);
    fixture.reconcile("web").assert_does_nothing();
    let resumed = fixture.add::<Deployment>(paused.with(spec(json!({"paused": false})))).reconcile("web");
    assert_eq!(
        (progress(resumed.body(STATUS)), resumed.wake_at),
        (&json!("DeploymentResumed"), Some(ago(-5601)))
    );
}

#[test]
fn without_a_deadline_there_is_no_progressing_condition() {
    let web = deployment(1, 10).with(spec(json!({"progressDeadlineSeconds": i32::MAX})));
    let web = reported(web, [set(1, 10, 1)]);
    assert_eq!(progress(&web), &Value::Null);
    plan(web, [set(1, 10, 1)]).assert_does_nothing();
}

#[test]
fn a_sets_failure_is_repeated_while_it_lasts() {
    let failure = json!({"type": "ReplicaFailure", "status": "True", "reason": "FailedCreate", "message": "no", "lastTransitionTime": ago(5)});
    let web = reported(deployment(1, 10), [set(1, 10, 0).with(json!({"status": {"conditions": [failure]}}))]);
    assert_eq!(condition(&web, "ReplicaFailure"), &failure.with(json!({"lastUpdateTime": ago(5)})));
    assert_eq!(condition(&reported(web, [set(1, 10, 0)]), "ReplicaFailure"), &Value::Null);
}

#[test]
fn a_refused_create_is_reported_once() {
    let refusal = ApiError::new(403, "Forbidden", "exceeded quota");
    let mut fixture = fixture(deployment(1, 10), []);
    let planned = fixture.reconcile("web");
    let report = fixture.after_failure(&planned, &refusal).body(STATUS).clone();
    assert_eq!(progress(&report), "ReplicaSetCreateError");
    let planned = fixture.add::<Deployment>(deployment(1, 10).with(report)).reconcile("web");
    fixture.after_failure(&planned, &refusal).assert_does_nothing();
}
