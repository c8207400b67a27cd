use bulkhead_views::testing::{controller_ref, readiness};

use super::*;

fn creates(planned: &Planned) -> usize {
    planned.actions().into_iter().filter(|action| *action == CREATE).count()
}

#[test]
fn pods_are_born_tracked_and_keep_unknown_fields() {
    let unknown = json!({"spec": {"fromTheFuture": 1}});
    let expected = pod_template("work").with(unknown.clone()).with(json!({
        "metadata": {"generateName": "work-", "finalizers": [JOB_TRACKING], "ownerReferences": [controller_ref::<Job>("work")]},
        "spec": {"restartPolicy": "Never"},
    }));
    assert_eq!(plan(job(json!({"template": unknown})), []).body(CREATE), &expected);
}

#[test]
fn no_more_run_than_parallelism_or_the_remaining_completions() {
    for (completions, succeeded, expected) in [(Some(9), 0, 3), (Some(9), 7, 1), (None, 0, 3), (None, 1, 0)] {
        let job = job(json!({"parallelism": 4, "completions": completions}));
        let planned = plan(job.with(status(json!({"succeeded": succeeded}))), [running("a")]);
        assert_eq!((creates(&planned), new_condition(&planned)), (expected, None));
    }
    assert_eq!(creates(&plan(job(json!({"parallelism": i32::MAX, "completions": null})), [])), 500);
}

#[test]
fn the_surplus_is_untracked_before_it_is_deleted_and_the_least_advanced_goes_first() {
    let pods = [running("a"), running("b").with(readiness(false, 5)), running("c").with(readiness(true, 5))];
    let planned = plan(job(json!({})), pods);
    assert_eq!(planned.actions(), ["patch pods b", "patch pods c", "delete pods b", "delete pods c", STATUS]);
}

#[test]
fn a_half_dismissed_pod_goes_first_or_is_tracked_again() {
    let half = running("a").with(untracked());
    let planned = plan(job(json!({})), [half.clone(), running("b").with(readiness(false, 5))]);
    assert_eq!(planned.actions(), ["delete pods a", STATUS]);
    assert_eq!(
        plan(job(json!({})), [half]).body("patch pods a"),
        &json!({"metadata": {"finalizers": [JOB_TRACKING]}})
    );
}

#[test]
fn replacements_wait_ten_seconds_doubling_up_to_ten_minutes() {
    for (failures, delay) in [(1, 10), (2, 20), (6, 320), (7, 600), (40, 600)] {
        let pods = (0..failures).map(|at| running(&format!("p{at}")).with(exit(1, 3 + at)).with(untracked()));
        let mut fixture = fixture(job(json!({})), pods);
        let planned = fixture.reconcile("work");
        assert_eq!((creates(&planned), planned.wake_at), (0, Some(ago(3 - delay))));
        fixture.now = ago(3 - delay);
        assert_eq!(creates(&fixture.reconcile("work")), 1);
    }
}

#[test]
fn a_later_success_ends_the_back_off_and_a_dismissed_pod_begins_none() {
    let failed = running("a").with(exit(1, 2));
    assert_eq!(creates(&plan(job(json!({"completions": 3})), [failed.clone(), exited("b", 0)])), 1);
    assert_eq!(creates(&plan(job(json!({})), [failed.with(untracked()).with(deleted())])), 1);
}

#[test]
fn a_deleted_pod_fails_and_delays_its_replacement_even_once_it_is_gone() {
    let mut fixture = fixture(job(json!({})), [running("a").with(deleted())]);
    let planned = fixture.reconcile("work");
    assert_eq!(
        changes(&planned),
        &json!({"terminating": 1, "uncountedTerminatedPods": {"failed": ["a-uid"]}})
    );
    let planned = fixture.remove(Pod::KIND, "a").reconcile("work");
    assert_eq!((creates(&planned), planned.wake_at), (0, Some(ago(-10))));
}

#[test]
fn under_the_failed_policy_a_terminating_pod_keeps_its_place() {
    let planned = plan(job(json!({"podReplacementPolicy": "Failed"})), [running("a").with(deleted())]);
    assert_eq!((planned.actions(), changes(&planned)), (vec![STATUS], &json!({"terminating": 1})));
    assert_eq!(planned.wake_at, None);
}

#[test]
fn suspending_stops_pods_and_the_clock_and_resuming_starts_both_anew() {
    let suspended = job(json!({"suspend": true, "activeDeadlineSeconds": 30}));
    assert_eq!(plan(suspended.clone(), [running("a")]).actions(), ["patch pods a", "delete pods a", STATUS]);
    let planned = plan(suspended.clone(), []);
    assert_eq!(new_condition(&planned).unwrap(), "Suspended JobSuspended: Job suspended");
    assert_eq!(planned.events, ["Normal Suspended Job suspended"]);

    let suspended = suspended.with(planned.body(STATUS).clone());
    plan(suspended.clone(), []).assert_does_nothing();
    let planned = plan(suspended.with(json!({"spec": {"suspend": false}})), []);
    assert_eq!(new_condition(&planned).unwrap(), "Suspended JobResumed: Job resumed");
    assert_eq!((creates(&planned), &changes(&planned)["startTime"]), (1, &json!(NOW)));
    assert_eq!(planned.wake_at, Some(ago(-30)));
}

#[test]
fn where_the_start_cannot_be_moved_the_clock_still_starts_anew() {
    let suspended = job(json!({"activeDeadlineSeconds": 30})).with(holding("Suspended", "JobSuspended"));
    let mut fixture = fixture(suspended.clone(), []);
    let planned = fixture.reconcile("work");
    let instead = fixture.after_failure(&planned, &bulkhead_runtime::ApiError::new(422, "Invalid", ""));
    assert_eq!(instead.actions(), [STATUS]);
    assert_eq!(new_condition(&instead).unwrap(), "Suspended JobResumed: Job resumed");
    assert!(changes(&instead).get("startTime").is_none());

    let resumed = plan(suspended.with(instead.body(STATUS).clone()), []);
    assert_eq!((creates(&resumed), resumed.wake_at), (1, Some(ago(-30))));
}

#[test]
fn a_back_off_is_explained_with_its_end() {
    let reasons = fixture(job(json!({})), [running("a").with(exit(1, 2))]).explain(Job::KIND, "work");
    let cause = "cause: is in back-off after 1 failed pods, and starts no other until +8s";
    assert!(reasons.contains(&cause.to_owned()), "{reasons:?}");
}

#[test]
fn a_suspension_clears_the_start_from_1_36_on() {
    for (minor, change) in [(35, None), (36, Some(&json!(null)))] {
        let planned = fixture(job(json!({"suspend": true})), []).on_release(minor).reconcile("work");
        assert_eq!(changes(&planned).get("startTime"), change);
    }
}
