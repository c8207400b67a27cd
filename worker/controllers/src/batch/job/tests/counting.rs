use bulkhead_views::testing::controller_ref;

use super::*;

#[test]
fn settled_finished_foreign_and_missing_jobs_get_no_writes() {
    let settled = job(json!({})).with(status(json!({"active": 1, "ready": 1})));
    plan(settled, [running("a")]).assert_does_nothing();
    plan(job(json!({})).with(holding("Failed", "So")), []).assert_does_nothing();
    plan(job(json!({"managedBy": "example.com/queue"})), [exited("a", 0)]).assert_does_nothing();
    Fixture::new(controller()).reconcile("work").assert_does_nothing();
}

#[test]
fn a_pod_is_listed_then_freed_then_counted() {
    let planned = plan(job(json!({})), [exited("a", 0)]);
    assert_eq!(planned.actions(), [STATUS]);
    assert_eq!(changes(&planned)["uncountedTerminatedPods"], json!({"succeeded": ["a-uid"]}));

    let listed = job(json!({})).with(planned.body(STATUS).clone());
    let planned = plan(listed.clone(), [exited("a", 0)]);
    assert_eq!(planned.actions(), ["patch pods a"]);
    assert_eq!(planned.writes[0].body, untracked());

    let planned = plan(listed, [exited("a", 0).with(untracked())]);
    assert_eq!(
        (&changes(&planned)["succeeded"], &changes(&planned)["completionTime"]),
        (&json!(1), &json!(NOW))
    );
    assert_eq!(
        new_condition(&planned).unwrap(),
        "Complete CompletionsReached: Reached expected number of succeeded pods"
    );
    assert_eq!(planned.events, ["Normal Completed Job completed"]);
}

#[test]
fn one_write_ends_a_batch_and_begins_the_next_and_replacements_do_not_wait_for_it() {
    let stored = status(json!({"uncountedTerminatedPods": {"succeeded": ["gone-uid"]}}));
    let planned = plan(job(json!({"completions": 9})).with(stored), [exited("a", 0)]);
    assert_eq!(planned.actions(), [CREATE, STATUS]);
    assert_eq!(
        changes(&planned),
        &json!({"succeeded": 1, "uncountedTerminatedPods": {"succeeded": ["a-uid"]}})
    );
    assert!(planned.writes[1].may_wait);
}

#[test]
fn at_most_500_pods_are_listed_and_a_backlog_does_not_wait() {
    let pods = (0..501).map(|at| exited(&format!("p{at}"), 0));
    let planned = plan(job(json!({"completions": 999})), pods);
    assert_eq!(changes(&planned)["uncountedTerminatedPods"]["succeeded"].as_array().unwrap().len(), 500);
    assert!(!planned.writes[1].may_wait);
}

#[test]
fn a_refused_pod_stops_neither_the_clock_nor_the_accounting() {
    let stored = status(json!({"startTime": null, "uncountedTerminatedPods": {"succeeded": ["a-uid"]}}));
    let mut fixture = fixture(job(json!({"completions": 2})).with(stored), [exited("a", 0)]);
    let planned = fixture.reconcile("work");
    assert!(planned.actions_despite(CREATE).ends_with(&[STATUS, "patch pods a"]));
    assert!(planned.actions_despite(STATUS).contains(&"patch pods a"));
    assert_eq!(changes(&planned), &json!({"startTime": NOW}));
}

#[test]
fn a_refused_pod_does_not_keep_a_namesakes_leftovers() {
    let mut leftover = running("a");
    leftover["metadata"]["ownerReferences"][0]["uid"] = json!("earlier");
    assert!(plan(job(json!({})), [leftover]).actions_despite(CREATE).contains(&"patch pods a"));
}

#[test]
fn a_pod_whose_reference_is_spelt_otherwise_keeps_its_finalizer() {
    for (field, spelling) in [("apiVersion", "batch/v2alpha1"), ("kind", "job")] {
        let mut pod = running("a");
        pod["metadata"]["ownerReferences"][0][field] = json!(spelling);
        Fixture::new(controller()).add::<Pod>(pod).reconcile("work").assert_does_nothing();
    }
}

#[test]
fn a_time_beyond_the_calendar_leaves_a_job_readable() {
    let late = status(json!({"startTime": "9999-12-31T23:59:59Z"}));
    assert_eq!(plan(job(json!({"activeDeadlineSeconds": i64::MAX})).with(late), []).actions(), [CREATE]);
}

#[test]
fn the_finalizer_comes_with_adoption_and_goes_with_release() {
    let stray = running("stray").with(json!({"metadata": {"labels": {"app": "other"}}}));
    let planned = plan(job(json!({})), [ready_pod("orphan", "work"), stray]);
    assert_eq!(planned.actions(), ["patch pods orphan", "patch pods stray"]);
    let adopted = json!({"ownerReferences": [controller_ref::<Job>("work")], "finalizers": [JOB_TRACKING]});
    assert_eq!(planned.writes[0].body["metadata"], adopted);
    assert_eq!(planned.writes[1].body["metadata"], json!({"ownerReferences": [], "finalizers": []}));
}

#[test]
fn pods_are_freed_once_the_apiserver_says_that_their_job_is_gone_finished_or_another() {
    let mut fixture = Fixture::new(controller());
    fixture.add::<Pod>(running("a")).set_live(Job::KIND, job(json!({})));
    fixture.reconcile("work").assert_does_nothing();
    assert_eq!(fixture.remove_live(Job::KIND, "work").reconcile("work").actions(), ["patch pods a"]);

    let namesake = job(json!({"parallelism": 0})).with(json!({"metadata": {"uid": "another"}}));
    for job in [job(json!({})).with(holding("Complete", "So")), namesake] {
        let planned = plan(job, [running("a")]);
        assert_eq!((planned.actions(), planned.live_reads.len()), (vec!["patch pods a"], 1));
    }
}

#[test]
fn a_pod_without_a_controller_is_freed_and_one_with_another_kind_is_not() {
    let orphan = running("a").with(json!({"metadata": {"ownerReferences": null}}));
    let mut fixture = Fixture::new(controller());
    assert_eq!(fixture.woken_by(Pod::KIND, None, Some(orphan.clone())), [""]);
    fixture.add::<Pod>(orphan).add::<Pod>(running("b").with(controlled_by::<Pod>("work")));
    assert_eq!(fixture.reconcile("").actions(), ["patch pods a"]);
    fixture.reconcile("work").assert_does_nothing();
}

#[test]
fn deleting_the_job_or_its_namespace_frees_running_pods_and_starts_none() {
    let wide =
        job(json!({"completions": 2, "parallelism": 2})).with(status(json!({"active": 1, "ready": 1})));
    assert_eq!(plan(wide.clone().with(deleted()), [running("a")]).actions(), ["patch pods a"]);
    let mut fixture = fixture(wide, [running("a")]);
    fixture.add::<Namespace>(json!({"metadata": {"name": "shop"}}).with(deleted()));
    assert_eq!(fixture.reconcile("work").actions(), ["patch pods a"]);
}

#[test]
fn scheduling_a_pod_wakes_nothing_and_its_exit_wakes_the_job() {
    let mut fixture = fixture(job(json!({})), []);
    let unscheduled = running("a").with(json!({"spec": {"nodeName": null}}));
    assert!(fixture.woken_by(Pod::KIND, Some(unscheduled), Some(running("a"))).is_empty());
    assert_eq!(fixture.woken_by(Pod::KIND, Some(running("a")), Some(exited("a", 0))), ["work"]);
}
