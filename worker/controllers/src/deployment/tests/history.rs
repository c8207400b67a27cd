//! Which set is the new one, and what becomes of the old ones.

use bulkhead_runtime::Labels;

use super::*;

/// The set that a first rollout creates.
fn created(deployment: &Value) -> Value {
    plan(deployment.clone(), []).writes.remove(0).body
}

fn with_resources(memory: &str) -> Value {
    let container = json!({"name": "main", "resources": {"limits": {"memory": memory}}});
    spec(json!({"template": {"spec": {"containers": [container]}}}))
}

#[test]
fn a_new_set_gets_the_template_with_its_unknown_fields_and_the_annotations() {
    let future = json!({"spec": {"fromTheFuture": {}}});
    let annotations =
        json!({"note": "kept", "kubectl.kubernetes.io/last-applied-configuration": "{}", MADE_FROM: "1"});
    let web = deployment(1, 10)
        .with(annotated(annotations))
        .with(spec(json!({"minReadySeconds": 5, "template": future})));
    let planned = plan(web, []);
    let hash = planned.writes[0].body["metadata"]["labels"][HASH_LABEL].as_str().unwrap();
    let labels = json!({"app": "web", HASH_LABEL: hash});
    let expected = json!({
        "metadata": {
            "name": format!("web-{hash}"),
            "labels": labels,
            "annotations": {"note": "kept", REVISION: "1", DESIRED_REPLICAS: "10", MAX_REPLICAS: "13"},
        },
        "spec": {
            "replicas": 10,
            "minReadySeconds": 5,
            "selector": {"matchLabels": labels},
            "template": template(1).with(future).with(json!({"metadata": {"labels": labels}})),
        },
    });
    assert_eq!(planned.actions(), [format!("create replicasets web-{hash}")]);
    assert_eq!(planned.writes[0].body, expected.with(controlled_by::<Deployment>("web")));
    assert_eq!(
        planned.events,
        [format!("Normal ScalingReplicaSet Scaled up replica set web-{hash} from 0 to 10")]
    );
}

#[test]
fn the_longest_name_leaves_room_for_the_hash() {
    let name = "x".repeat(253);
    let planned = fixture(deployment(1, 1).with(json!({"metadata": {"name": name}})), []).reconcile(&name);
    assert_eq!(planned.writes[0].body["metadata"]["name"].as_str().map(str::len), Some(253));
}

#[test]
fn templates_compare_by_meaning() {
    let web = deployment(1, 10).with(with_resources("1Gi"));
    let is_current = |set: Value| plan(web.clone(), [set]).actions() == [STATUS];
    let mut respelt = set(1, 10, 10).with(with_resources("1073741824"));
    respelt["spec"]["template"]["metadata"]["creationTimestamp"] = Value::Null;
    assert!(is_current(respelt.clone()));
    assert!(!is_current(respelt.clone().with(with_resources("1G"))));
    assert!(!is_current(respelt.with(spec(json!({"template": {"spec": {"fromTheFuture": {}}}})))));
}

#[test]
fn a_name_that_another_set_has_counts_as_a_collision() {
    let taken = created(&deployment(1, 10));
    let edited = taken.clone().with(json!({"metadata": {"generation": 2}})).with(with_resources("1Gi"));
    let foreign = taken.clone().with(controlled_by::<Deployment>("other"));
    let collision = json!({"status": {"collisionCount": 1}});
    for set in [edited, foreign] {
        let planned = plan(deployment(1, 10), [set]);
        assert_eq!((planned.actions(), planned.body(STATUS)), (vec![STATUS], &collision));
    }
    assert_ne!(created(&deployment(1, 10).with(collision))["metadata"]["name"], taken["metadata"]["name"]);
}

#[test]
fn a_set_that_admission_altered_is_used_with_a_warning() {
    let altered = created(&deployment(1, 10)).with(with_resources("1Gi"));
    let planned = plan(deployment(1, 10), [altered.clone()]);
    assert!(planned.events[0].starts_with("Warning TemplateAltered"));
    let accepted = altered.with(planned.writes[0].body.clone()).with(json!({"metadata": {"generation": 7}}));
    assert_eq!(plan(deployment(1, 10), [accepted.clone()]).actions(), [STATUS]);
    assert!(plan(deployment(2, 10), [accepted]).actions()[0].starts_with("create replicasets"));
}

#[test]
fn sets_that_are_altered_later_are_replaced_only_twice() {
    let after = |collisions: i32| deployment(1, 10).with(json!({"status": {"collisionCount": collisions}}));
    let altered =
        |n| created(&after(n)).with(with_resources("1Gi")).with(json!({"metadata": {"generation": 2}}));
    assert_eq!(plan(after(1), (0..2).map(altered)).body(STATUS), &json!({"status": {"collisionCount": 2}}));
    assert!(plan(after(2), (0..3).map(altered)).events[0].starts_with("Warning TemplateAltered"));
}

#[test]
fn an_orphaned_set_is_adopted_after_a_live_read() {
    let planned =
        plan(deployment(1, 10), [set(1, 10, 10).with(json!({"metadata": {"ownerReferences": null}}))]);
    assert_eq!((planned.writes.len(), planned.live_reads.len()), (1, 1));
    assert_eq!(planned.body("patch replicasets web-1"), &controlled_by::<Deployment>("web"));
}

#[test]
fn a_set_that_comes_back_gets_the_next_revision_and_remembers_its_last() {
    let web =
        deployment(1, 10).with(annotated(json!({"note": "new"}))).with(spec(json!({"minReadySeconds": 3})));
    let planned = plan(web, [set(1, 0, 0), set(2, 10, 10)]);
    assert_eq!(planned.actions(), ["patch replicasets web-1"; 2]);
    let annotations = annotated(json!({"note": "new", REVISION: "3", REVISION_HISTORY: "1"}));
    assert_eq!(planned.writes[0].body, annotations.with(spec(json!({"minReadySeconds": 3}))));
}

#[test]
fn a_revision_history_keeps_only_its_latest_entries() {
    let mut annotations = Labels::default();
    (1000..2000).for_each(|revision| set_revision(&mut annotations, revision));
    let history = annotations.get(REVISION_HISTORY).unwrap();
    assert_eq!((&history[..5], history.len()), ("1599,", 1999));
}

#[test]
fn only_a_complete_rollout_prunes_and_only_drained_sets_beyond_the_limit() {
    let web = deployment(5, 10).with(spec(json!({"revisionHistoryLimit": 1})));
    let unobserved = set(2, 0, 0).with(json!({"metadata": {"generation": 2}}));
    let reused = set(1, 0, 0).with(annotated(json!({REVISION: "4"})));
    let sets = |available| [reused.clone(), unobserved.clone(), set(3, 0, 0), set(5, 10, available)];
    assert_eq!(plan(web.clone(), sets(9)).actions(), [STATUS]);
    assert_eq!(plan(web, sets(10)).actions(), [STATUS, "delete replicasets web-3"]);
}

#[test]
fn the_rollback_annotation_restores_a_template_and_its_annotations() {
    let roll_back_to = |revision: &str| {
        let web = deployment(2, 10).with(annotated(json!({ROLLBACK_TO: revision, "added": "later"})));
        let first = set(1, 0, 0).with(annotated(json!({"cause": "first"})));
        let mut planned = plan(web, [first, set(2, 10, 10)]);
        (planned.body("patch deployments web").clone(), planned.events.remove(0))
    };
    let restored = json!({
        "metadata": {"annotations": {ROLLBACK_TO: null, "added": null, "cause": "first"}},
        "spec": {"template": {"spec": template(1)["spec"]}},
    });
    let done =
        (restored, "Normal DeploymentRollback Rolled back deployment \"web\" to revision 1".to_owned());
    assert_eq!([roll_back_to("0"), roll_back_to("1")], [done.clone(), done]);
    for (revision, reason) in [("2", "TemplateUnchanged"), ("9", "RevisionNotFound")] {
        let (patch, event) = roll_back_to(revision);
        assert_eq!(patch, annotated(json!({ROLLBACK_TO: null})));
        assert!(event.starts_with(&format!("Warning DeploymentRollback{reason}")), "{event}");
    }
}

#[test]
fn a_refused_write_does_not_skip_the_pruning() {
    let web = deployment(2, 10).with(spec(json!({"revisionHistoryLimit": 0})));
    let scaled_in_a_pause = web.clone().with(spec(json!({"paused": true, "replicas": 11})));
    for (web, failed) in [(web, STATUS), (scaled_in_a_pause, "patch replicasets web-2")] {
        let planned = plan(web, [set(1, 0, 0), set(2, 10, 10)]);
        assert!(planned.actions_despite(failed).contains(&"delete replicasets web-1"));
    }
}

#[test]
fn the_set_that_a_pause_brings_back_is_not_pruned() {
    let web = deployment(2, 10).with(spec(json!({"revisionHistoryLimit": 0, "paused": true})));
    assert_eq!(plan(web, [set(1, 0, 0)]).actions(), ["patch replicasets web-1"]);
}

#[test]
fn age_decides_what_is_pruned_if_a_revision_is_no_number() {
    let web = deployment(3, 10).with(spec(json!({"revisionHistoryLimit": 1})));
    let sets = [set(1, 0, 0), set(2, 0, 0).with(annotated(json!({REVISION: "two"}))), set(3, 10, 10)];
    assert_eq!(plan(web, sets).actions(), [STATUS, "delete replicasets web-1"]);
}

#[test]
fn odd_managed_fields_neither_start_a_rollout_nor_hide_one() {
    let fingerprint = |web: &str| fingerprint::of_deployment(&serde_json::from_str(web).unwrap());
    let odd = spec(json!({"template": {"metadata": {"managedFields": "ODD"}}}));
    for version in [1, 2] {
        for web in crate::common::template::tests::with_odd_fields(&deployment(version, 1).with(odd.clone()))
        {
            assert_eq!(fingerprint(&web), fingerprint(&deployment(version, 1).to_string()));
        }
    }
}
