use super::*;

const BACKOFF_LIMIT: &str = "FailureTarget BackoffLimitExceeded: Job has reached the specified backoff limit";

#[test]
fn failed_pods_must_exceed_the_limit() {
    let judge = |limit| {
        let job = job(json!({"backoffLimit": limit})).with(status(json!({"failed": 1})));
        new_condition(&plan(job, [exited("a", 1)]))
    };
    assert_eq!((judge(1).as_deref(), judge(2)), (Some(BACKOFF_LIMIT), None));
}

#[test]
fn restarts_in_place_need_only_reach_it() {
    for (policy, limit, restarts, fails) in [
        ("OnFailure", 2, 2, true),
        ("OnFailure", 2, 1, false),
        ("OnFailure", 0, 0, false),
        ("Never", 2, 2, false),
    ] {
        let job = job(json!({"backoffLimit": limit, "template": {"spec": {"restartPolicy": policy}}}));
        let pod = running("a").with(status(json!({"containerStatuses": [{"restartCount": restarts}]})));
        assert_eq!(new_condition(&plan(job, [pod])).as_deref(), fails.then_some(BACKOFF_LIMIT));
    }
}

#[test]
fn a_failure_is_stored_before_pods_are_deleted_and_is_final_once_they_have_stopped() {
    let late = job(json!({"activeDeadlineSeconds": 60}));
    let planned = plan(late.clone(), [running("a")]);
    assert_eq!(planned.actions(), [STATUS]);
    assert_eq!(changes(&planned)["uncountedTerminatedPods"], json!({"failed": ["a-uid"]}));

    let failing = late.with(planned.body(STATUS).clone());
    assert_eq!(plan(failing.clone(), [running("a")]).actions(), ["delete pods a"]);
    assert_eq!(new_condition(&plan(failing.clone(), [running("a").with(deleted()).with(untracked())])), None);
    let planned = plan(failing, []);
    assert_eq!(
        (&changes(&planned)["failed"], &changes(&planned)["completionTime"]),
        (&json!(1), &Value::Null)
    );
    assert_eq!(planned.events, ["Warning DeadlineExceeded Job was active longer than specified deadline"]);
}

#[test]
fn a_deadline_beyond_the_calendar_never_comes() {
    assert_eq!(new_condition(&plan(job(json!({"activeDeadlineSeconds": i64::MAX})), [])), None);
}

#[test]
fn a_job_never_ends_before_a_start_from_a_clock_that_is_ahead() {
    let job =
        job(json!({})).with(holding("SuccessCriteriaMet", "So")).with(status(json!({"startTime": ago(-5)})));
    assert_eq!(changes(&plan(job, []))["completionTime"], json!(ago(-5)));
}

fn with_rules() -> Value {
    job(json!({"backoffLimit": 0, "podFailurePolicy": {"rules": [
        {"action": "FromTheFuture", "onExitCodes": {"operator": "In", "values": [42]}},
        {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]},
        {"action": "Ignore", "onExitCodes": {"containerName": "other", "operator": "In", "values": [42]}},
        {"action": "FailJob", "onExitCodes": {"operator": "NotIn", "values": [1]}},
        {"action": "FailJob", "onPodConditions": [{"type": "Broken", "status": "True"}]},
    ]}}))
}

#[test]
fn the_first_matching_failure_rule_decides() {
    let having = |name| status(json!({"conditions": [{"type": name, "status": "True"}]}));
    for (pod, finding) in [
        (
            exited("a", 42),
            "Container main for pod shop/a failed with exit code 42 matching FailJob rule at index 3",
        ),
        (
            exited("a", 1).with(having("Broken")),
            "Pod shop/a has condition Broken matching FailJob rule at index 4",
        ),
    ] {
        let expected = format!("FailureTarget PodFailurePolicy: {finding}");
        assert_eq!(new_condition(&plan(with_rules(), [pod])), Some(expected));
    }
    assert_eq!(new_condition(&plan(with_rules(), [exited("a", 1)])).as_deref(), Some(BACKOFF_LIMIT));
    assert_eq!(
        plan(with_rules(), [exited("a", 42).with(having("DisruptionTarget"))]).actions(),
        ["patch pods a"]
    );
}

#[test]
fn an_unknown_completion_mode_only_draws_a_warning() {
    let planned = plan(job(json!({"completionMode": "Sharded"})), []);
    assert_eq!((planned.writes.len(), planned.events.len()), (0, 1));
}
