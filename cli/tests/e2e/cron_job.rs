//! CronJobs. Their Jobs are named by the minute, so times are made due by back-dating, and not by waiting.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::batch::v1::{CronJob, Job};

use crate::harness::*;

const HOURLY: &str = "@every 1h";
const SCHEDULED_AT: &str = "batch.kubernetes.io/cronjob-scheduled-timestamp";

pub fn scenarios() -> Vec<Scenario> {
    vec![
        scenario(starts_on_time_and_keeps_a_short_history),
        scenario(allow_overlaps_and_replace_swaps),
        scenario(forbid_waits_for_the_running_job),
        scenario(forbid_holds_while_the_status_cannot_be_written).ours(),
        scenario(only_the_latest_missed_time_starts_in_its_zone),
        scenario(suspended_late_and_impossible_schedules_start_nothing),
    ]
}

fn minutes_ago(minutes: i64) -> Timestamp {
    Timestamp::from_second(Timestamp::now().as_second() - minutes * 60).unwrap()
}

/// Makes an hourly CronJob owe a start from some minutes ago, and returns the name of that Job.
async fn owe(cx: &Cx, name: &str, minutes: i64) -> Result<String> {
    let time = minutes_ago(minutes);
    cx.patch_status::<CronJob>(name, json!({"lastScheduleTime": time - SignedDuration::from_hours(1)}))
        .await?;
    Ok(format!("{name}-{}", time.as_second() / 60))
}

async fn lists_as_active(cx: &Cx, name: &str, jobs: &[&String]) -> Result<CronJob> {
    cx.wait_for(name, &format!("lists {jobs:?}"), |cron: &CronJob| {
        let active = cron.status.iter().flat_map(|status| status.active.iter().flatten());
        active.flat_map(|job| &job.name).eq(jobs.iter().copied())
    })
    .await
}

async fn starts_on_time_and_keeps_a_short_history(cx: &Cx) -> Result<()> {
    let limit = json!({"successfulJobsHistoryLimit": 1});
    cx.create(cron_job("tick", HOURLY).spec(limit).steer(Steer::Exit(0))).await?;
    let first = owe(cx, "tick", 10).await?;
    let done = cx.wait_for_condition::<Job>(&first, "Complete", "True").await?;
    let finished = json!({"lastSuccessfulTime": field(&done, "/status/completionTime"), "active": null});
    cx.wait_for_status::<CronJob>("tick", finished).await?;

    let soon = minutes_ago(0) + SignedDuration::from_secs(3);
    cx.patch_status::<CronJob>("tick", json!({"lastScheduleTime": soon - SignedDuration::from_hours(1)}))
        .await?;
    cx.wait_until_gone::<Job>(&first).await?;
    let second: Job = cx.get(&format!("tick-{}", soon.as_second() / 60)).await?;
    ensure!(
        second.creation_timestamp().unwrap().0 >= soon
            && second.annotations()[SCHEDULED_AT] == soon.to_string()
    );
    let cron =
        cx.wait_for_status::<CronJob>("tick", json!({"lastScheduleTime": soon, "active": null})).await?;
    for reason in ["SuccessfulCreate", "SuccessfulDelete"] {
        cx.wait_for_event(&cron, reason).await?;
    }
    Ok(())
}

async fn allow_overlaps_and_replace_swaps(cx: &Cx) -> Result<()> {
    cx.create(cron_job("tick", HOURLY)).await?;
    let first = owe(cx, "tick", 30).await?;
    lists_as_active(cx, "tick", &[&first]).await?;
    // Stock never recovers from a conflict on the status, which an edit too soon after its own can cause.
    cx.settle().await?;
    let second = owe(cx, "tick", 20).await?;
    lists_as_active(cx, "tick", &[&first, &second]).await?;

    cx.patch::<CronJob>("tick", json!({"spec": {"concurrencyPolicy": "Replace"}})).await?;
    cx.settle().await?;
    let third = owe(cx, "tick", 10).await?;
    lists_as_active(cx, "tick", &[&third]).await?;
    ensure!(names(&cx.list::<Job>("").await?) == [third.as_str()]);

    cx.delete::<Job>(&third).await?;
    cx.wait_for_event(&lists_as_active(cx, "tick", &[]).await?, "MissingJob").await.map(drop)
}

async fn forbid_waits_for_the_running_job(cx: &Cx) -> Result<()> {
    let cron = cx.create(cron_job("tick", HOURLY).spec(json!({"concurrencyPolicy": "Forbid"}))).await?;
    let first = owe(cx, "tick", 20).await?;
    lists_as_active(cx, "tick", &[&first]).await?;
    cx.settle().await?;

    let second = owe(cx, "tick", 10).await?;
    cx.wait_for_event(&cron, "JobAlreadyActive").await?;
    ensure!(cx.count(Verb::Create, "jobs") == 1);
    cx.kubelets().finish(&cx.ready_pods("tick", 1).await?[0], 0).await?;
    lists_as_active(cx, "tick", &[&second]).await?;
    cx.wait_for_event(&cron, "SawCompletedJob").await.map(drop)
}

async fn forbid_holds_while_the_status_cannot_be_written(cx: &Cx) -> Result<()> {
    let cron = cx.create(cron_job("tick", HOURLY).spec(json!({"concurrencyPolicy": "Forbid"}))).await?;
    let fault = cx.inject(Calls::writes("cronjobs/status"), Effect::Fail(403))?;
    let first = owe(cx, "tick", 10).await?;
    fault.until_hit().await?;
    // Two further times have now passed.
    cx.patch::<CronJob>("tick", json!({"spec": {"schedule": "@every 4m"}})).await?;
    let seen = fault.hits();
    eventually("the new schedule has been acted on", async || {
        ensure!(fault.hits() > seen + 1);
        Ok(())
    })
    .await?;
    fault.lift();
    lists_as_active(cx, "tick", &[&first]).await?;
    cx.wait_for_event(&cron, "JobAlreadyActive").await?;
    ensure!(cx.count(Verb::Create, "jobs") == 1);
    Ok(())
}

async fn only_the_latest_missed_time_starts_in_its_zone(cx: &Cx) -> Result<()> {
    let zone = jiff::tz::TimeZone::get("Asia/Kathmandu")?;
    let time = minutes_ago(90).to_zoned(zone).round(jiff::Unit::Minute)?;
    let schedule = format!("{} {} ? * SUN-sat", time.minute(), time.hour());
    let cron = cx.create(cron_job("tick", &schedule).spec(json!({"timeZone": "Asia/Kathmandu"}))).await?;
    cx.patch_status::<CronJob>("tick", json!({"lastScheduleTime": "2001-01-01T00:00:00Z"})).await?;
    let name = format!("tick-{}", time.timestamp().as_second() / 60);
    lists_as_active(cx, "tick", &[&name]).await?;
    ensure!(
        cx.get::<Job>(&name).await?.annotations()[SCHEDULED_AT] == time.strftime("%FT%T+05:45").to_string()
    );
    cx.wait_for_event(&cron, "TooManyMissedTimes").await?;

    cx.kubectl("create job by-hand --from=cronjob/tick").await?;
    cx.wait_for_event(&cron, "UnexpectedJob").await?;
    lists_as_active(cx, "tick", &[&name]).await?;
    ensure!(cx.count(Verb::Create, "jobs") == 1);
    Ok(())
}

async fn suspended_late_and_impossible_schedules_start_nothing(cx: &Cx) -> Result<()> {
    let never = cx.create(cron_job("never", "0 0 30 2 *")).await?;
    cx.create(cron_job("paused", HOURLY).spec(json!({"suspend": true}))).await?;
    let held_back = owe(cx, "paused", 10).await?;
    let missed = minutes_ago(10).strftime("%M * * * *").to_string();
    cx.create(cron_job("late", &missed).spec(json!({"timeZone": "UTC", "startingDeadlineSeconds": 60})))
        .await?;
    owe(cx, "late", 0).await?;

    let event = cx.wait_for_event(&never, "InvalidSchedule").await?;
    let message =
        "invalid schedule: 0 0 30 2 * : time difference between two schedules is less than 1 second";
    ensure!(event.message.as_deref() == Some(message));
    cx.settle().await?;
    ensure!(
        cx.list::<Job>("").await?.is_empty()
            && cx.events(&cx.get::<CronJob>("late").await?).await?.is_empty()
    );

    cx.patch::<CronJob>("paused", json!({"spec": {"suspend": false}})).await?;
    lists_as_active(cx, "paused", &[&held_back]).await.map(drop)
}
