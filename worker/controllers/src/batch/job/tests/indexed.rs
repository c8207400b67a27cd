use bulkhead_views::pod::{INDEX_FAILURES, INDEX_IGNORED_FAILURES};

use super::*;

fn indexed(count: i32, spec: Value) -> Value {
    job(json!({"completionMode": "Indexed", "completions": count, "parallelism": count}).with(spec))
}

fn per_index(count: i32, spec: Value) -> Value {
    let rule = |action, code| json!({"action": action, "onExitCodes": {"operator": "In", "values": [code]}});
    let policy = json!({"rules": [rule("FailIndex", 42), rule("Ignore", 7)]});
    indexed(count, json!({"backoffLimitPerIndex": 1, "podFailurePolicy": policy}).with(spec))
        .with(status(json!({"failedIndexes": ""})))
}

fn retry() -> Value {
    json!({"metadata": {"annotations": {INDEX_FAILURES: "1"}}})
}

#[test]
fn the_lowest_open_indexes_start_and_each_pod_is_told_its_own() {
    let own = json!({"name": "own", "env": [{"name": "JOB_COMPLETION_INDEX", "value": "x"}]});
    let job = indexed(9, json!({"parallelism": 3, "template": {"spec": {"initContainers": [own]}}}))
        .with(status(json!({"completedIndexes": "0,3", "succeeded": 2})));
    let planned = plan(job, [running("a").with(at_index(1))]);
    assert_eq!(planned.actions(), ["create pods work-2-*", "create pods work-4-*", STATUS]);
    let (meta, spec) = (&planned.writes[0].body["metadata"], &planned.writes[0].body["spec"]);
    assert_eq!(
        (&meta["annotations"], &meta["labels"][COMPLETION_INDEX]),
        (&json!({COMPLETION_INDEX: "2"}), &json!("2"))
    );
    assert_eq!((&spec["hostname"], &spec["initContainers"][0]), (&json!("work-2"), &own));
    let source =
        json!({"fieldRef": {"fieldPath": "metadata.labels['batch.kubernetes.io/job-completion-index']"}});
    assert_eq!(spec["containers"][0]["env"], json!([{"name": "JOB_COMPLETION_INDEX", "valueFrom": source}]));
}

#[test]
fn a_long_name_is_cut_so_that_the_index_stays() {
    let name = "n".repeat(61);
    let planned =
        fixture(indexed(1, json!({})).with(json!({"metadata": {"name": name}})), []).reconcile(&name);
    assert_eq!(planned.writes[0].body["metadata"]["generateName"], format!("{}-0-", &name[..55]));
}

#[test]
fn a_success_is_freed_only_once_its_index_is_stored() {
    let pods = [exited("a", 0).with(at_index(0)), running("b").with(at_index(1))];
    let planned = plan(indexed(2, json!({})), pods.clone());
    assert_eq!(planned.actions(), [STATUS]);
    assert_eq!(changes(&planned), &json!({"active": 1, "ready": 1, "succeeded": 1, "completedIndexes": "0"}));
    assert_eq!(
        plan(indexed(2, json!({})).with(planned.body(STATUS).clone()), pods).actions(),
        ["patch pods a"]
    );
}

#[test]
fn shrinking_forgets_high_indexes_and_pods_without_an_index_of_their_own_go() {
    let job = indexed(3, json!({})).with(status(json!({"completedIndexes": "2-4", "succeeded": 3})));
    let twin = running("twin").with(at_index(0)).with(status(json!({"phase": "Pending"})));
    let planned =
        plan(job, [running("a").with(at_index(0)), twin, running("high").with(at_index(5)), running("none")]);
    let mut deleted: Vec<_> =
        planned.actions().into_iter().filter_map(|action| action.strip_prefix("delete pods ")).collect();
    deleted.sort();
    assert_eq!(deleted, ["high", "none", "twin"]);
    assert_eq!(
        (&changes(&planned)["completedIndexes"], &changes(&planned)["succeeded"]),
        (&json!("2"), &json!(1))
    );
}

#[test]
fn a_failed_pod_is_kept_until_its_replacement_carries_the_count() {
    let failed = |code, seconds| running("a").with(at_index(0)).with(exit(code, seconds));
    let planned = plan(per_index(2, json!({})), [failed(1, 4)]);
    assert_eq!((planned.actions(), planned.wake_at), (vec!["create pods work-1-*"], Some(ago(-6))));

    for (code, counts) in
        [(1, json!({INDEX_FAILURES: "1"})), (7, json!({INDEX_FAILURES: "0", INDEX_IGNORED_FAILURES: "1"}))]
    {
        let planned = plan(per_index(1, json!({})), [failed(code, 10)]);
        assert_eq!(planned.actions(), ["create pods work-0-*"]);
        assert_eq!(
            planned.writes[0].body["metadata"]["annotations"],
            counts.with(json!({COMPLETION_INDEX: "0"}))
        );
    }
    let planned =
        plan(per_index(1, json!({})), [failed(1, 10), running("b").with(at_index(0)).with(retry())]);
    assert_eq!(changes(&planned)["uncountedTerminatedPods"], json!({"failed": ["a-uid"]}));
}

#[test]
fn failed_indexes_fail_the_job_when_too_many_or_when_nothing_is_left() {
    let pods = [exited("a", 42).with(at_index(0)), exited("b", 1).with(at_index(1)).with(retry())];
    for (count, most, reason) in
        [(3, 2, None), (3, 1, Some("MaxFailedIndexesExceeded")), (2, 2, Some("FailedIndexes"))]
    {
        let planned = plan(per_index(count, json!({"maxFailedIndexes": most})), pods.clone());
        assert_eq!(changes(&planned)["failedIndexes"], "0,1");
        assert_eq!(changes(&planned)["conditions"][0]["reason"].as_str(), reason);
    }
}

#[test]
fn no_index_is_both_completed_and_failed() {
    let job = per_index(3, json!({})).with(status(json!({"failedIndexes": "0"})));
    let pods = [
        exited("a", 0).with(at_index(0)),
        exited("b", 0).with(at_index(1)),
        exited("c", 42).with(at_index(1)),
    ];
    let planned = plan(job, pods);
    assert_eq!(
        (&changes(&planned)["completedIndexes"], &changes(&planned)["failedIndexes"]),
        (&json!("1"), &Value::Null)
    );
}

#[test]
fn a_success_rule_counts_only_its_own_indexes() {
    let rules = json!([{"succeededIndexes": "0,2"}, {"succeededIndexes": "4-7", "succeededCount": 2}, {"succeededCount": 4}]);
    for (completed, rule) in [("0,1,4", None), ("0,2", Some(0)), ("5,7", Some(1)), ("1-4", Some(2))] {
        let job = indexed(9, json!({"successPolicy": {"rules": rules}}))
            .with(status(json!({"completedIndexes": completed})));
        let expected =
            rule.map(|rule| format!("SuccessCriteriaMet SuccessPolicy: Matched rules at index {rule}"));
        assert_eq!(new_condition(&plan(job, [])), expected);
    }
}

#[test]
fn pods_that_a_success_makes_needless_do_not_count_as_failed() {
    let job = indexed(2, json!({})).with(holding("SuccessCriteriaMet", "SuccessPolicy"));
    let planned = plan(job, [running("a").with(at_index(1))]);
    assert_eq!(planned.actions(), ["patch pods a", "delete pods a", STATUS]);
    assert_eq!(changes(&planned), &json!({"active": 1, "ready": 1}));
}

#[test]
fn the_largest_counts_cost_one_batch() {
    for mode in ["Indexed", "NonIndexed"] {
        assert_eq!(plan(indexed(i32::MAX, json!({"completionMode": mode})), []).writes.len(), 500);
    }
}

#[test]
fn a_host_name_still_fits_when_the_completions_have_grown() {
    let name = "n".repeat(61);
    let planned =
        fixture(indexed(11, json!({})).with(json!({"metadata": {"name": name}})), []).reconcile(&name);
    let hostname = |index: usize| planned.writes[index].body["spec"]["hostname"].as_str().unwrap();
    assert_eq!(hostname(9), format!("{name}-9"));
    assert!(hostname(10).len() <= 63 && hostname(10).ends_with("-10"));
}
