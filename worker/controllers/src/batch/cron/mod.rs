//! Starts a CronJob's Jobs on time, and keeps their history short.

mod ledger;
mod schedule;
#[cfg(test)]
mod schedule_tests;
#[cfg(test)]
mod tests;
mod timing;
mod view;

use bulkhead_runtime::{
    Controller, Event, Metric, Name, NewName, Outcome, Plan, Reason, Scope, View, World, Write,
};
use jiff::tz::TimeZone;

use ledger::Ledger;
use timing::Start;
use view::{Concurrency, CronJob};

use super::view::{Job, SCHEDULED_AT};
use crate::common::adoption::wake_controller;
use crate::common::unknown;
use crate::common::waiting;

static SKEW: Metric = Metric::histogram(
    "cronjob_controller_job_creation_skew_duration_seconds",
    "How long after their time Jobs were created",
    &[],
    (1.0, 10),
);

/// Schedules that name no zone run in this machine's, as they do in stock.
pub fn controller() -> Controller {
    controller_in(TimeZone::system())
}

fn controller_in(local: TimeZone) -> Controller {
    Controller::new("cronjob-controller", Scope::Namespace, move |name, world| reconcile(name, world, &local))
        .measures(&[&SKEW])
        .reconciles::<CronJob>()
        .watches::<Job>(|change, world, keys| {
            if change.alters(|job| (&job.meta.uid, &job.meta.owners, job.is_finished())) {
                wake_controller::<CronJob, Job>(change, world, keys);
            }
        })
        .may(&["create", "delete"], Job::KIND)
        .may_on(&["patch"], CronJob::KIND, "status")
        .may_on(&["update"], CronJob::KIND, "finalizers")
}

fn reconcile(name: &str, world: &World<'_>, local: &TimeZone) -> Outcome {
    let mut plan = Plan::new();
    let Some(cron) = world.get::<CronJob>(name) else { return Ok(plan) };
    if cron.spec.concurrency_policy == Concurrency::Unknown {
        return Ok(unknown::leave_alone(cron, "spec.concurrencyPolicy"));
    }
    let mut ledger = Ledger::new(cron, world)?;
    let last = ledger.status.last_schedule_time.unwrap_or(cron.meta.created);
    if !cron.meta.is_deleting()
        && let Some(due) = timing::due(cron, last, local, world, &mut plan)
    {
        start(cron, due, &mut ledger, world, &mut plan);
    }
    ledger.closing()(&mut plan);
    // The quota that refuses a Job may be taken up by the history.
    plan.regardless();
    plan.in_parallel(ledger.prune());
    Ok(plan)
}

/// The new Job reaches the status on the next pass, in the same way as one whose status write was lost.
fn start(cron: &CronJob, due: Start, ledger: &mut Ledger<'_>, world: &World<'_>, plan: &mut Plan) {
    let name = cron.job_name(due.time);
    if let Some(job) = world.get::<Job>(&name) {
        if job.meta.is_controlled_by(&cron.meta) && ledger.running.iter().all(|running| running.name != name)
        {
            ledger.status.last_schedule_time = Some(due.time);
        }
        return;
    }
    let policy = cron.spec.concurrency_policy;
    if policy == Concurrency::Forbid && !ledger.running.is_empty() {
        let running = waiting::some_of(ledger.running.iter().map(|job| &job.name));
        let text = format!(
            "has skipped its start at {}, since its concurrencyPolicy is Forbid and {running} still runs",
            due.text
        );
        world.explain(|| Reason::cause(cron, "JobAlreadyActive", text).awaiting(ledger.running.iter()));
        let message = "Not starting job because prior execution is running and concurrency policy is Forbid";
        return plan.event(Event::normal(cron, "JobAlreadyActive", message).once());
    }
    // If the Jobs that are to be replaced stay, so do their entries in the status.
    let closing = ledger.closing();
    plan.on_failure(move |_| {
        let mut plan = Plan::new();
        closing(&mut plan);
        plan
    });
    if policy == Concurrency::Replace {
        plan.in_parallel(ledger.running.drain(..).map(|job| ledger::delete(cron, job)));
        ledger.status.active.clear();
    }
    let skew = SKEW.of(&[], world.now().duration_since(due.time).as_secs_f64());
    plan.write(create(cron, name, due).count([skew]));
}

fn create(cron: &CronJob, name: Name, due: Start) -> Write {
    let created = Event::normal(cron, "SuccessfulCreate", format!("Created job {name}"));
    let write = cron.spec.job_template.create_for(cron, Job::KIND, NewName::Fixed(name), move |job| {
        job.metadata.finalizers.clear();
        job.metadata.annotations.insert(SCHEDULED_AT, due.text.as_str());
    });
    write.announce(created).complain(Event::warning(cron, "FailedCreate", "Error creating job: "))
}
