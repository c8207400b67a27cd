//! A Job's next status, and the Events that go with it.

use bulkhead_runtime::{Event, Plan, Write};
use bulkhead_views::conditions::Condition;
use jiff::Timestamp;

use super::census::Census;
use super::verdict::{FAILURE_TARGET, SUCCESS_CRITERIA_MET, Verdict};
use super::{accounting, metrics};
use crate::batch::seconds_after;
use crate::batch::view::{COMPLETE, FAILED, Job, Status};
use crate::common::count;

const SUSPENDED: &str = "Suspended";

/// When the Job runs out of time. The clock does not run while it is suspended, and starts again from zero.
pub fn deadline(job: &Job, now: Timestamp) -> Option<Timestamp> {
    let seconds = job.spec.active_deadline_seconds.filter(|_| !job.spec.suspend)?;
    let start = job.status.start_time.filter(|_| !job.status.conditions.is_true(SUSPENDED));
    // Later than the start only where the apiserver would not let that be moved.
    let resumed = job.status.conditions.get(SUSPENDED).and_then(|condition| condition.last_transition_time);
    Some(seconds_after(start.map_or(now, |start| start.max(resumed.unwrap_or(start))), seconds))
}

pub struct Report {
    write: Option<Write>,
    /// The same without the new start, for a Job that is resumed. Older apiservers refuse to move it.
    with_old_start: Option<Write>,
    events: Vec<Event>,
    /// It changes a condition, or accounting waits for it.
    is_urgent: bool,
    is_first: bool,
}

impl Report {
    pub fn new(census: &Census<'_>, verdict: Option<&Verdict>, now: Timestamp) -> Self {
        let (job, stored) = (census.job, &census.job.status);
        let mut status = Status {
            active: count(&census.active),
            ready: Some(count(census.active.iter().filter(|pod| pod.is_ready()))),
            terminating: Some(count(&census.terminating)),
            start_time: stored.start_time.or((!job.spec.suspend || verdict.is_some()).then_some(now)),
            ..stored.clone()
        };
        let is_backed_up = accounting::record(census, verdict, &mut status);
        let events = match verdict {
            Some(verdict) => conclude(census, verdict, &mut status, now),
            None => follow_suspension(census, &mut status, now).into_iter().collect(),
        };
        let is_urgent = is_backed_up
            || status.conditions != stored.conditions
            || (verdict.is_some() && status.uncounted != stored.uncounted);
        let has_ended = status.conditions.is_true(COMPLETE) || status.conditions.is_true(FAILED);
        let counted = metrics::of_status(job, &status, verdict, has_ended);
        let write = |status: &Status| Some(Write::status(job, stored, status)?.count(counted.clone()));
        Self {
            write: write(&status),
            with_old_start: stored
                .start_time
                .filter(|start| Some(*start) != status.start_time)
                .and_then(|start| write(&Status { start_time: Some(start), ..status })),
            events,
            is_urgent,
            is_first: stored.ready.is_none(),
        }
    }

    /// What to report once a write has been refused as invalid, if that is something else.
    pub fn for_older_apiserver(&self) -> Option<Self> {
        let write = self.with_old_start.clone()?;
        Some(Self { write: Some(write), with_old_start: None, events: self.events.clone(), ..*self })
    }

    /// If the plan has already changed pods, their numbers are out of date, and the next pass has better ones.
    pub fn add_to(&self, plan: &mut Plan) {
        let may_wait = !self.is_urgent && (plan.has_writes() || !self.is_first);
        plan.write(self.write.clone().map(|write| write.coalesce_if(may_wait)));
        self.events.iter().for_each(|event| plan.event(event.clone()));
    }
}

fn conclude(census: &Census<'_>, verdict: &Verdict, status: &mut Status, now: Timestamp) -> Vec<Event> {
    let (job, Verdict { is_success, reason, message, is_stored }) = (census.job, verdict);
    let (interim, last) =
        if *is_success { (SUCCESS_CRITERIA_MET, COMPLETE) } else { (FAILURE_TARGET, FAILED) };
    if !is_stored {
        status.conditions.set(condition(interim, true, reason, message, now));
        return Vec::new();
    }
    if [&census.active, &census.terminating, &census.listed, &census.unlisted]
        .iter()
        .any(|pods| !pods.is_empty())
    {
        return Vec::new();
    }
    status.conditions.set(condition(last, true, reason, message, now));
    if !is_success {
        return vec![Event::warning(job, verdict.event_reason(), message)];
    }
    // The start may come from a clock that is ahead, and the apiserver refuses an end before it.
    status.completion_time = status.start_time.max(Some(now));
    let excess = job.spec.completions.filter(|wanted| status.succeeded > *wanted).map(|_| {
        Event::warning(
            job,
            "TooManySucceededPods",
            "Too many succeeded pods running after completion count reached",
        )
    });
    excess.into_iter().chain([Event::normal(job, "Completed", "Job completed")]).collect()
}

fn follow_suspension(census: &Census<'_>, status: &mut Status, now: Timestamp) -> Option<Event> {
    let job = census.job;
    let (event, reason, message) = match (status.conditions.is_true(SUSPENDED), job.spec.suspend) {
        _ if census.is_going => return None,
        (false, true) if census.active.is_empty() => {
            status.start_time.take_if(|_| census.forgets_start);
            ("Suspended", "JobSuspended", "Job suspended")
        }
        (true, false) => {
            status.start_time = Some(now);
            ("Resumed", "JobResumed", "Job resumed")
        }
        _ => return None,
    };
    status.conditions.set(condition(SUSPENDED, job.spec.suspend, reason, message, now));
    Some(Event::normal(job, event, message))
}

fn condition(name: &str, holds: bool, reason: &str, message: &str, now: Timestamp) -> Condition {
    Condition { last_probe_time: Some(now), ..Condition::new(name, holds, reason, message, now) }
}
