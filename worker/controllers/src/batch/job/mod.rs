//! Runs a Job's pods until enough have succeeded or too many have failed.

mod accounting;
mod backoff;
mod census;
mod drafts;
mod metrics;
mod report;
mod staffing;
#[cfg(test)]
mod tests;
mod tracking;
mod verdict;

use bulkhead_runtime::{
    Change, Controller, Event, Feature, Keys, Memory, Outcome, Plan, Reason, Scope, Uid, View, World,
};
use bulkhead_views::{Namespace, Pod};
use jiff::Timestamp;

use super::view::{CompletionMode, Job};
use crate::common::adoption::{Claim, wake_claimants};
use crate::common::unknown;
use backoff::Streak;
use census::Census;
use report::Report;
use staffing::DELETED;
use verdict::Verdict;

struct Earlier {
    streak: Streak,
    /// The finished pods that still had their finalizer.
    finished: Box<[Uid]>,
}

pub fn controller() -> Controller {
    Controller::with_memory("job-controller", Scope::Namespace, reconcile)
        .measures(&metrics::ALL)
        .reconciles::<Job>()
        .explains(explain)
        .seeded_by::<Pod>(wake_for_pod)
        .watches::<Namespace>(|change, world, keys| {
            if change.new.is_some_and(|namespace| namespace.meta.is_deleting()) {
                keys.add_all(world.all::<Job>());
            }
        })
        .may(&["create", "delete", "patch"], Pod::KIND)
        .may_on(&["patch"], Job::KIND, "status")
        .may_on(&["update"], Job::KIND, "finalizers")
}

fn wake_for_pod(change: &Change<'_, Pod>, world: &World<'_>, keys: &mut Keys) {
    // A pass reads all of a Job's pods, so it is not spent on one being scheduled or getting its address.
    let matters = change.alters(|pod| {
        let (meta, statuses) =
            (&pod.meta, [&pod.status.container_statuses, &pod.status.init_container_statuses]);
        let restarts: i64 =
            statuses.into_iter().flatten().map(|status| i64::from(status.restart_count)).sum();
        let state = (pod.is_ready(), meta.is_deleting(), restarts, pod.is_finished().then_some(meta.version));
        (&meta.uid, &meta.labels, &meta.annotations, &meta.owners, &meta.finalizers, state)
    });
    if matters {
        wake_claimants::<Job, Pod>(change, world, keys);
        if change.new.is_some_and(|pod| tracking::is_tracked(pod) && pod.meta.controller().is_none()) {
            keys.add("");
        }
    }
}

fn reconcile(name: &str, world: &World<'_>, memory: &mut Memory<Earlier>) -> Outcome {
    let leftovers = tracking::free_leftovers(name, world)?;
    let mut plan = match world.get::<Job>(name) {
        Some(job) if !job.is_finished() && !job.is_managed_elsewhere() => run(job, world, memory)?,
        _ => Plan::new(),
    };
    plan.regardless();
    plan.in_parallel(leftovers);
    Ok(plan)
}

fn explain(job: &Job, world: &World<'_>) {
    let mut unstarted = world.owned_by::<Pod>(&job.meta.uid);
    unstarted.retain(|pod| !pod.is_finished() && (pod.meta.is_deleting() || !pod.is_ready()));
    let progress = format!(
        "has {} pods succeeded, {} failed and {} active",
        job.status.succeeded, job.status.failed, job.status.active
    );
    world.explain(|| match job.ending() {
        Some(ending) => {
            Reason::note(job, "Finished", format!("has ended as {} ({})", ending.name, ending.reason))
        }
        None if job.is_managed_elsewhere() => {
            Reason::note(job, "ManagedBy", "is left to the controller in its managedBy")
        }
        None if job.spec.suspend => Reason::cause(job, "Suspended", "is suspended"),
        None if unstarted.is_empty() => Reason::note(job, "Running", progress),
        None => Reason::symptom(job, "Running", progress).awaiting(unstarted),
    });
}

fn run(job: &Job, world: &World<'_>, memory: &mut Memory<Earlier>) -> Outcome {
    let (mut plan, now) = (Plan::new(), world.now());
    if job.spec.completion_mode == CompletionMode::Unknown {
        let message = "Skipped Job sync because completion mode is unknown";
        plan.event(Event::warning(job, "UnknownCompletionMode", message).once());
        return Ok(plan);
    }
    if let Some(field) = job.unknown_field() {
        return Ok(unknown::leave_alone(job, field));
    }
    let claim = Claim::new(world, job, |_: &Pod| true)?;
    tracking::settle(&claim, job, &mut plan);
    // A namespace's pods must be gone before its Jobs are deleted, so none may wait for a replacement.
    let is_going = job.meta.is_deleting()
        || world.get::<Namespace>(world.namespace()).is_some_and(|namespace| namespace.meta.is_deleting());
    let forgets_start = world.has(Feature::JobsForgetTheirStart);
    let census = Census { forgets_start, ..Census::new(job, claim.owned, is_going) };
    let earlier = memory.last();
    let streak = Streak::new(&census, earlier.as_ref().map(|it| &it.streak));
    let finished = metrics::count_tracked(&census, earlier.as_ref().map(|it| &*it.finished), &mut plan);
    world.explain(|| staffing::back_off(&census, &streak, now));
    if !plan.has_writes() {
        advance(&census, &streak, now, &mut plan);
    }
    memory.keep(Earlier { streak, finished });
    Ok(plan)
}

fn advance(census: &Census<'_>, streak: &Streak, now: Timestamp, plan: &mut Plan) {
    let deadline = report::deadline(census.job, now);
    let verdict = Verdict::reach(census, deadline, now);
    let action = match &verdict {
        Some(verdict) if verdict.is_stored => {
            staffing::wind_down(census, verdict, plan);
            plan.has_writes().then_some(DELETED)
        }
        None if !census.is_going => {
            plan.wake_at(deadline);
            staffing::adjust(census, streak, now, plan)
        }
        _ => None,
    };
    metrics::count_sync(census.job, action.unwrap_or("tracking"), plan);

    // A refused pod must not stop the accounting: the quota that it needs may be held by one that waits for that.
    plan.regardless();
    let report = Report::new(census, verdict.as_ref(), now);
    report.add_to(plan);
    // The evidence for a new verdict goes with the pods. All else that they have to tell is stored already.
    if verdict.as_ref().is_none_or(|verdict| verdict.is_stored) {
        plan.regardless();
    }
    plan.in_parallel(accounting::free(census, verdict.as_ref()));
    if let Some(report) = report.for_older_apiserver() {
        plan.on_failure(move |error| {
            let mut instead = Plan::new();
            if error.code == Some(422) {
                report.add_to(&mut instead);
            }
            instead
        });
    }
}
