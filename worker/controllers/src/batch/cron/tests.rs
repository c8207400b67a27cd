use bulkhead_runtime::ApiError;
use bulkhead_runtime::testing::{Fixture, NOW, Planned, ago};
use bulkhead_views::testing::{Edit, controlled_by, controller_ref};
use serde_json::{Value, json};

use super::*;

const STATUS: &str = "patch cronjobs/status tick";
const CREATE: &str = "create jobs tick-31557600";
const HOUR: i64 = 3600;

fn name(hours_ago: i64) -> String {
    format!("tick-{}", ago(hours_ago * HOUR).as_second() / 60)
}

/// Hourly, and due now.
fn cron(spec: Value) -> Value {
    json!({
        "metadata": {"name": "tick"},
        "spec": {"schedule": "@hourly", "jobTemplate": {"spec": {"fromTheFuture": 1}}},
        "status": {"lastScheduleTime": ago(HOUR)},
    })
    .with(json!({"spec": spec}))
}

fn last_run(seconds_ago: i64) -> Value {
    json!({"status": {"lastScheduleTime": ago(seconds_ago)}})
}

fn listing(hours_ago: i64) -> Value {
    json!({"status": {"active": [{"name": name(hours_ago), "uid": format!("{}-uid", name(hours_ago))}]}})
}

fn job(hours_ago: i64) -> Value {
    let time = ago(hours_ago * HOUR);
    json!({"metadata": {"name": name(hours_ago), "annotations": {SCHEDULED_AT: time}}, "status": {"startTime": time}})
        .with(controlled_by::<CronJob>("tick"))
}

fn ended(hours_ago: i64, ending: &str) -> Value {
    let conditions = json!([{"type": ending, "status": "True"}]);
    job(hours_ago)
        .with(json!({"status": {"conditions": conditions, "completionTime": ago(hours_ago * HOUR)}}))
}

fn fixture(cron: Value, jobs: impl IntoIterator<Item = Value>) -> Fixture {
    let mut fixture = Fixture::new(controller_in(TimeZone::UTC));
    fixture.add::<CronJob>(cron);
    jobs.into_iter().for_each(|job| _ = fixture.add::<Job>(job));
    fixture
}

fn plan(cron: Value, jobs: impl IntoIterator<Item = Value>) -> Planned {
    fixture(cron, jobs).reconcile("tick")
}

#[test]
fn nothing_starts_early_or_when_suspended_or_deleted() {
    let planned = plan(cron(json!({})).with(last_run(0)).with(listing(0)), [job(0)]);
    planned.assert_does_nothing();
    assert_eq!(planned.wake_at, Some(ago(-HOUR)));
    plan(cron(json!({"suspend": true})), []).assert_does_nothing();
    plan(cron(json!({})).with(json!({"metadata": {"deletionTimestamp": NOW}})), []).assert_does_nothing();
}

#[test]
fn a_job_is_named_and_stamped_after_its_time() {
    let metadata = json!({"name": "ignored", "labels": {"a": "b"}, "finalizers": ["example.com/ignored"]});
    for (zone, schedule, stamp) in [
        (None, "0 0 * * *", "2030-01-01T00:00:00Z"),
        (Some("Asia/Tokyo"), "0 9 * * *", "2030-01-01T09:00:00+09:00"),
    ] {
        let planned = plan(
            cron(json!({"timeZone": zone, "schedule": schedule, "jobTemplate": {"metadata": metadata}})),
            [],
        );
        let expected = json!({
            "metadata": {
                "name": "tick-31557600", "labels": {"a": "b"}, "annotations": {SCHEDULED_AT: stamp},
                "ownerReferences": [controller_ref::<CronJob>("tick")],
            },
            "spec": {"fromTheFuture": 1},
        });
        assert_eq!((planned.actions(), planned.body(CREATE)), (vec![CREATE], &expected));
        assert_eq!(planned.events, ["Normal SuccessfulCreate Created job tick-31557600"]);
    }
}

#[test]
fn a_job_that_the_status_lacks_is_added_and_forbids_the_next() {
    let planned = plan(cron(json!({"concurrencyPolicy": "Forbid"})).with(last_run(3 * HOUR)), [job(2)]);
    assert_eq!(planned.actions(), [STATUS]);
    let status = &planned.body(STATUS)["status"];
    assert_eq!(
        (&status["lastScheduleTime"], &status["active"][0]["name"]),
        (&json!(ago(2 * HOUR)), &json!(name(2)))
    );
    assert!(planned.events[0].starts_with("Normal JobAlreadyActive"));
}

#[test]
fn allow_overlaps_and_replace_deletes_first() {
    assert_eq!(plan(cron(json!({})).with(listing(1)), [job(1)]).actions(), [CREATE]);
    let planned = plan(cron(json!({"concurrencyPolicy": "Replace"})).with(listing(1)), [job(1)]);
    assert_eq!(planned.actions(), ["delete jobs tick-31557540", CREATE, STATUS]);
    assert_eq!(planned.body(STATUS), &json!({"status": {"active": []}}));
}

#[test]
fn a_job_made_by_hand_draws_a_warning_and_forbids_nothing() {
    let manual = job(1).with(json!({"metadata": {"name": "manual"}}));
    let planned = plan(cron(json!({"concurrencyPolicy": "Forbid"})), [manual]);
    assert_eq!(planned.actions(), [CREATE]);
    assert_eq!(
        planned.events[1],
        "Warning UnexpectedJob Saw a job that the controller did not create or forgot: manual"
    );
}

#[test]
fn a_name_that_another_has_taken_is_left_alone() {
    plan(cron(json!({})), [job(0).with(json!({"metadata": {"ownerReferences": null}}))])
        .assert_does_nothing();
}

#[test]
fn a_listed_job_is_missing_only_if_the_apiserver_says_so() {
    let mut fixture = fixture(cron(json!({"concurrencyPolicy": "Forbid"})).with(listing(1)), []);
    assert!(fixture.set_live(Job::KIND, job(1)).reconcile("tick").writes.is_empty());
    let planned = fixture.remove_live(Job::KIND, &name(1)).reconcile("tick");
    assert_eq!(planned.actions(), [CREATE, STATUS]);
    assert_eq!(planned.events[1], "Normal MissingJob Active job went missing: tick-31557540");
}

#[test]
fn a_finished_job_leaves_the_active_list() {
    let planned = plan(cron(json!({})).with(last_run(0)).with(listing(0)), [ended(0, "Complete")]);
    assert_eq!(planned.body(STATUS), &json!({"status": {"active": [], "lastSuccessfulTime": NOW}}));
    assert_eq!(
        planned.events,
        ["Normal SawCompletedJob Saw completed job: tick-31557600, condition: Complete"]
    );
}

#[test]
fn a_time_is_stored_before_its_job_leaves_the_history() {
    let planned = plan(cron(json!({"failedJobsHistoryLimit": 0})), [ended(0, "Failed")]);
    assert_eq!(planned.actions(), [STATUS, "delete jobs tick-31557600"]);
    assert_eq!(planned.body(STATUS), &last_run(0));
    assert!(!planned.actions_despite(STATUS).contains(&"delete jobs tick-31557600"));
}

#[test]
fn each_history_keeps_its_newest_even_if_the_new_job_is_refused() {
    let limits = json!({"successfulJobsHistoryLimit": 1, "failedJobsHistoryLimit": 1});
    let mut fixture = fixture(cron(limits), [ended(3, "Failed"), ended(2, "Complete"), ended(1, "Complete")]);
    let planned = fixture.reconcile("tick");
    assert_eq!(planned.actions(), [CREATE, STATUS, "delete jobs tick-31557480"]);
    let instead = fixture.after_failure(&planned, &ApiError::new(403, "Forbidden", "exceeded quota"));
    assert_eq!(instead.actions(), [STATUS]);
    for failed in [CREATE, STATUS] {
        assert!(planned.actions_despite(failed).contains(&"delete jobs tick-31557480"));
    }
}

#[test]
fn an_indexed_jobs_name_leaves_room_for_its_last_index() {
    let longest = "n".repeat(52);
    for (name, completions, is_plain) in
        [(longest.as_str(), 10, true), (&longest, 11, false), ("a.b", 1, false)]
    {
        let template = json!({"spec": {"completionMode": "Indexed", "completions": completions}});
        let mut fixture =
            fixture(cron(json!({"jobTemplate": template})).with(json!({"metadata": {"name": name}})), []);
        let job = fixture.reconcile(name).writes.remove(0).body;
        let made = job["metadata"]["name"].as_str().unwrap().to_owned();
        assert_eq!(made == format!("{name}-31557600"), is_plain);
        assert!(format!("{made}-{}", completions - 1).len() <= 63 && !made.contains('.'), "{made}");
        assert_eq!(
            fixture.add::<Job>(job).reconcile(name).writes[0].body["status"]["active"][0]["name"],
            made
        );
    }
}

#[test]
fn only_the_latest_of_many_missed_times_starts() {
    for (schedule, seconds, warns) in [
        ("@hourly", 100 * HOUR, false),
        ("@hourly", 101 * HOUR, true),
        ("* * * * *", NOW.as_second(), true),
        ("@every 1s", NOW.as_second(), true),
    ] {
        let planned = plan(cron(json!({"schedule": schedule})).with(last_run(seconds)), []);
        assert_eq!(planned.actions(), [CREATE]);
        assert_eq!(planned.events[0].starts_with("Warning TooManyMissedTimes"), warns);
    }
}

#[test]
fn a_start_past_its_deadline_is_dropped() {
    for (deadline, starts) in [(59, 0), (61, 1), (i64::MAX, 1)] {
        let mut fixture = fixture(cron(json!({"startingDeadlineSeconds": deadline})), []);
        fixture.now = ago(-60);
        let planned = fixture.reconcile("tick");
        assert_eq!((planned.writes.len(), planned.wake_at), (starts, Some(ago(-HOUR))));
    }
}

#[test]
fn an_unusable_schedule_draws_one_warning_and_no_retry() {
    for (spec, warning) in [
        (
            json!({"schedule": "soon"}),
            r#"UnparseableSchedule unparseable schedule: "soon" : expected exactly 5"#,
        ),
        (json!({"timeZone": "Mars"}), r#"UnknownTimeZone invalid timeZone: "Mars": unknown time zone Mars"#),
        (json!({"schedule": "0 0 30 2 *"}), "InvalidSchedule invalid schedule: 0 0 30 2 * : "),
        (json!({"schedule": ", * * * *"}), "InvalidSchedule"),
    ] {
        let planned = plan(cron(spec), []);
        assert_eq!(
            (planned.writes.len(), planned.events.len(), planned.wake_at, planned.failure),
            (0, 1, None, None)
        );
        assert!(planned.events[0].starts_with(&format!("Warning {warning}")), "{:?}", planned.events);
    }
}

#[test]
fn a_zone_in_the_schedule_works_but_draws_a_warning() {
    let planned = plan(cron(json!({"schedule": "TZ=Asia/Tokyo 0 9 * * *"})), []);
    assert_eq!(planned.actions(), [CREATE]);
    assert!(planned.events[0].starts_with("Warning UnsupportedSchedule"));
}

#[test]
fn a_skipped_start_is_explained() {
    let forbidding = cron(json!({"concurrencyPolicy": "Forbid"})).with(last_run(2 * HOUR)).with(listing(2));
    let (running, reasons) = (name(2), fixture(forbidding, [job(2)]).explain(CronJob::KIND, "tick"));
    let cause = format!("since its concurrencyPolicy is Forbid and {running} still runs -> Job {running}");
    assert_eq!(reasons[0], format!("cause: has skipped its start at {NOW}, {cause}"));

    let mut late = fixture(cron(json!({"startingDeadlineSeconds": 59})), []);
    late.now = ago(-60);
    let cause = "since its startingDeadlineSeconds of 59 had passed, and waits until +3540s";
    assert_eq!(
        late.explain(CronJob::KIND, "tick"),
        [format!("cause: has skipped its start at {NOW}, {cause}")]
    );

    let on_time = fixture(cron(json!({})).with(last_run(0)), []);
    assert_eq!(on_time.explain(CronJob::KIND, "tick"), ["note: starts no Job until +3600s"]);
}

#[test]
fn a_policy_from_a_newer_kubernetes_starts_nothing() {
    let planned = plan(cron(json!({"concurrencyPolicy": "Queue"})), []);
    assert!(planned.writes.is_empty() && planned.events[0].contains("spec.concurrencyPolicy"));
}
