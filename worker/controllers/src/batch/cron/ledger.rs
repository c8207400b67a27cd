//! What has become of a CronJob's Jobs. It is read from the Jobs themselves, so a lost status write loses nothing.

use std::collections::HashSet;

use bulkhead_runtime::{Event, Halt, Plan, Target, World, Write};
use jiff::Timestamp;

use super::view::{CronJob, Status};
use crate::batch::view::{COMPLETE, FAILED, Job};

pub struct Ledger<'a> {
    cron: &'a CronJob,
    jobs: Vec<&'a Job>,
    pub status: Status,
    /// The Jobs in the status's active list.
    pub running: Vec<Target>,
    /// To be recorded once the status is stored.
    events: Vec<Event>,
}

impl<'a> Ledger<'a> {
    pub fn new(cron: &'a CronJob, world: &World<'a>) -> Result<Self, Halt> {
        let mut jobs = world.owned_by::<Job>(&cron.meta.uid);
        jobs.retain(|job| job.meta.is_controlled_by(&cron.meta));
        let successes = jobs.iter().filter(|job| job.status.conditions.is_true(COMPLETE));
        let last_success = successes.filter_map(|job| job.status.completion_time).max();
        let status = Status {
            active: Vec::new(),
            last_schedule_time: cron.status.last_schedule_time,
            last_successful_time: cron.status.last_successful_time.max(last_success),
        };
        let mut ledger = Self { cron, jobs, status, running: Vec::new(), events: Vec::new() };
        ledger.check_listed(world)?;
        ledger.add_unlisted();
        Ok(ledger)
    }

    fn check_listed(&mut self, world: &World<'_>) -> Result<(), Halt> {
        let (cron, listed) = (self.cron, &self.cron.status.active);
        // Taking a Job for gone would let the next one overlap it, so the apiserver is asked: about all at once.
        let lookups = listed.iter().map(|entry| {
            let cached = world.get::<Job>(&entry.name).filter(|job| job.meta.uid == entry.uid);
            (entry, cached, if cached.is_some() { Ok(None) } else { world.live::<Job>(&entry.name) })
        });
        for (entry, cached, live) in lookups.collect::<Vec<_>>() {
            let (name, live) = (&entry.name, live?.filter(|job| job.meta.uid == entry.uid));
            let Some(job) = cached.or(live.as_ref()) else {
                self.events.push(Event::normal(
                    cron,
                    "MissingJob",
                    format!("Active job went missing: {name}"),
                ));
                continue;
            };
            if let Some(ending) = job.ending() {
                let message = format!("Saw completed job: {name}, condition: {}", ending.name);
                self.events.push(Event::normal(cron, "SawCompletedJob", message));
            } else {
                self.status.active.push(entry.clone());
                self.running.push(job.into());
            }
        }
        Ok(())
    }

    fn add_unlisted(&mut self) {
        let cron = self.cron;
        let listed: HashSet<_> = cron.status.active.iter().map(|entry| &entry.uid).collect();
        for job in self.jobs.iter().copied() {
            if listed.contains(&job.meta.uid) || job.is_finished() || job.meta.is_deleting() {
                continue;
            }
            if let Some(time) = cron.time_of(job) {
                self.status.last_schedule_time = self.status.last_schedule_time.max(Some(time));
                self.status.active.push(job.into());
                self.running.push(job.into());
            } else {
                let message =
                    format!("Saw a job that the controller did not create or forgot: {}", job.meta.name);
                self.events.push(Event::warning(cron, "UnexpectedJob", message).once());
            }
        }
    }

    /// Stores the status, and then deletes the expired Jobs that had to wait for that.
    pub fn closing(&self) -> impl Fn(&mut Plan) + Send + Sync + use<> {
        let (cron, events) = (self.cron, self.events.clone());
        let status = Write::status(cron, &cron.status, &self.status);
        let waiting = self.expired().filter(|job| self.is_only_record(job));
        let deletes: Vec<_> = waiting.map(|job| delete(cron, job.into())).collect();
        move |plan| {
            plan.write(status.clone());
            events.iter().for_each(|event| plan.event(event.clone()));
            plan.in_parallel(deletes.clone());
        }
    }

    /// Deletes the other expired Jobs.
    pub fn prune(&self) -> impl Iterator<Item = Write> {
        self.expired().filter(|job| !self.is_only_record(job)).map(|job| delete(self.cron, job.into()))
    }

    /// Whether the status is about to take a time from this Job. Until its start is stored, only the Job itself
    /// keeps that time from being started again.
    fn is_only_record(&self, job: &Job) -> bool {
        let (stored, next) = (&self.cron.status, &self.status);
        let is_news = |own: Option<Timestamp>, stored, next| own == next && next != stored;
        is_news(self.cron.time_of(job), stored.last_schedule_time, next.last_schedule_time)
            || is_news(job.status.completion_time, stored.last_successful_time, next.last_successful_time)
    }

    fn expired(&self) -> impl Iterator<Item = &'a Job> {
        let spec = &self.cron.spec;
        let limits =
            [(COMPLETE, spec.successful_jobs_history_limit), (FAILED, spec.failed_jobs_history_limit)];
        limits.into_iter().flat_map(|(ending, limit)| self.beyond(ending, limit))
    }

    /// The oldest Jobs with this ending, for which the history has no room.
    fn beyond(&self, ending: &str, limit: Option<usize>) -> Vec<&'a Job> {
        let mut jobs = self.jobs.clone();
        jobs.retain(|job| job.status.conditions.is_true(ending));
        jobs.sort_by_key(|job| (job.status.start_time.is_none(), job.status.start_time));
        jobs.truncate(limit.map_or(0, |limit| jobs.len().saturating_sub(limit)));
        jobs.retain(|job| !job.meta.is_deleting());
        jobs
    }
}

pub fn delete(cron: &CronJob, job: Target) -> Write {
    Write::delete(&job)
        .propagation("Background")
        .announce(Event::normal(cron, "SuccessfulDelete", format!("Deleted job {}", job.name)))
        .complain(Event::warning(cron, "FailedDelete", "Deleted job: "))
}
