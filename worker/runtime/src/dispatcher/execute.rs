//! Carries out a plan's steps.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bulkhead_feeds::{ApiError, Name, Version};
use futures::future::join_all;
use jiff::{SignedDuration, Timestamp};
use rand::seq::IndexedRandom;
use tokio::time::Instant;
use tracing::Instrument;

use super::queue::Key;
use super::setting::{End, Pass, to_instant};
use crate::home::Scope;
use crate::object::Uid;
use crate::plan::{Action, Errand, Fate, Plan, Step, Write};
use crate::reconciler::Hints;
use crate::writer::Sent;

/// A plan looks up between batches, to give way or to notice a failure.
const LARGEST_BATCH: usize = 64;

/// A plan that has run this long gives way if another home waits for its place.
const FAIR_SHARE: Duration = Duration::from_millis(250);

/// In a namespace that is being deleted, a plan that would create objects is left alone for this long.
const NAMESPACE_PATIENCE: SignedDuration = SignedDuration::from_secs(15);

/// Why the remaining steps are dropped. Where a batch gives several reasons, the last in this order counts.
enum Stop {
    Paused(ApiError),
    Yielded,
    Limited,
    Stale,
    Refused(ApiError),
    Lost,
}

/// The versions that the plan's own writes have left.
type Versions = HashMap<Uid, Version>;

impl Pass<'_> {
    pub(super) async fn execute(&mut self, plan: Plan) -> End {
        let mut versions = Versions::new();
        let held_before = self.notes.held_since.take();
        match self.steps(plan.steps, &mut versions, held_before).await {
            Ok(()) => plan.unfinished.map_or(End::Done, End::Failed),
            Err(stop) => {
                self.notes.held_since = self.notes.held_since.or(held_before);
                if let (Stop::Refused(error) | Stop::Paused(error), Some(fallback)) = (&stop, plan.fallback) {
                    let instead = catch_unwind(AssertUnwindSafe(|| fallback(error))).unwrap_or_default();
                    // Its own failure adds nothing: the key is tried again either way.
                    let _ = self.steps(instead.steps, &mut versions, None).await;
                }
                match stop {
                    Stop::Paused(_) => End::Paused,
                    Stop::Yielded => End::Yielded,
                    Stop::Limited => End::Limited,
                    Stop::Stale => End::Stale,
                    Stop::Refused(error) => End::Refused(error),
                    Stop::Lost => End::Skipped,
                }
            }
        }
    }

    async fn steps(
        &mut self,
        steps: Vec<Step>,
        versions: &mut Versions,
        held_before: Option<Instant>,
    ) -> Result<(), Stop> {
        let (mut steps, mut failure) = (steps.into_iter(), None);
        while steps.len() > 0 {
            let strand = steps.by_ref().take_while(|step| !matches!(step, Step::Regardless)).collect();
            match self.strand(strand, versions, held_before).await {
                Ok(()) => {}
                Err(stop @ (Stop::Yielded | Stop::Lost)) => return Err(stop.or(failure)),
                Err(stop) => failure = Some(stop.or(failure)),
            }
        }
        failure.map_or(Ok(()), Err)
    }

    /// Steps of which each rests on those before it.
    async fn strand(
        &mut self,
        steps: Vec<Step>,
        versions: &mut Versions,
        held_before: Option<Instant>,
    ) -> Result<(), Stop> {
        for step in steps {
            match step {
                Step::Event(event) => self.dispatcher.writer.record(&self.runner.author, &self.ticket, event),
                Step::Errand(errand) => self.dispatch(errand),
                Step::Regardless => {}
                Step::Writes { mut writes, slow_start } => {
                    if slow_start
                        && self.runner.controller.scope == Scope::Namespace
                        && let Some(since) =
                            self.dispatcher.live.cache.namespace_going_since(&self.ticket.home.name)
                    {
                        // Mostly the owner is about to go too. If it stays, its status must tell the truth.
                        let due = since + NAMESPACE_PATIENCE;
                        let creates = writes.extract_if(.., |write| write.action == Action::Create).count();
                        if creates > 0 && Timestamp::now() < due {
                            self.wake_by(to_instant(due));
                            return Ok(());
                        }
                    }
                    if writes.iter().any(|write| write.may_wait) && self.holds_progress(held_before) {
                        writes.retain(|write| !write.may_wait);
                    }
                    self.in_batches(writes, slow_start, versions).await?;
                }
            }
        }
        Ok(())
    }

    fn wake_by(&mut self, time: Instant) {
        self.wake = self.wake.into_iter().chain([time]).min();
    }

    fn dispatch(&self, errand: Arc<Errand>) {
        let (writer, runner, ticket) =
            (self.dispatcher.writer.clone(), self.runner.clone(), self.ticket.clone());
        let key = Key { home: ticket.home.clone(), name: self.key.into() };
        let activity = self.dispatcher.activity.clone();
        let work = async move {
            for write in &errand.writes {
                let sent = writer.write(&runner.author, &ticket, write).await;
                activity.count_write(&runner.author, &key.name, &write.target, &sent);
                errand.end(match sent {
                    Sent::Applied(_) => continue,
                    Sent::Stale => Fate::Stale,
                    Sent::Refused(error) | Sent::Paused(error) => Fate::Refused(error),
                    Sent::Limited => {
                        Fate::Refused(ApiError::new(429, "Limited", "its namespace is over its write limit"))
                    }
                    Sent::Lost => Fate::Unsent,
                });
                break;
            }
            errand.end(Fate::Done);
            runner.queue.add(key, Hints::default());
        };
        tokio::spawn(work.in_current_span());
    }

    /// Whether reports of progress are left out for now. If so, the key wakes when they are due.
    fn holds_progress(&mut self, held_before: Option<Instant>) -> bool {
        let Some(last_write) = self.notes.last_write else { return false };
        // Counting from the first time that one was left out keeps a busy key's reports from starving.
        let due = held_before.map_or(last_write, |held| held.min(last_write)) + self.dispatcher.writer.hold();
        let holds = Instant::now() < due;
        if holds {
            self.notes.held_since = held_before.or(Some(Instant::now()));
            self.wake_by(due);
        }
        holds
    }

    async fn in_batches(
        &mut self,
        writes: Vec<Write>,
        slow_start: bool,
        versions: &mut Versions,
    ) -> Result<(), Stop> {
        let (mut writes, mut failure) = (writes.into_iter(), None);
        let mut size = if slow_start { 1 } else { LARGEST_BATCH };
        while writes.len() > 0 {
            let batch: Vec<_> =
                writes.by_ref().take(size).map(|write| self.complete(write, versions)).collect();
            match self.send(batch, versions).await {
                Err(stop @ (Stop::Refused(_) | Stop::Paused(_) | Stop::Limited)) if !slow_start => {
                    failure = Some(stop.or(failure))
                }
                sent => sent.map_err(|stop| stop.or(failure.take()))?,
            }
            size = LARGEST_BATCH.min(size * 2);
            if writes.len() > 0
                && self.started.elapsed() > FAIR_SHARE
                && self.runner.queue.others_wait(&self.ticket.home)
            {
                return Err(Stop::Yielded.or(failure));
            }
        }
        failure.map_or(Ok(()), Err)
    }

    /// Gives a write its name, or the version that an earlier step left.
    fn complete(&mut self, mut write: Write, versions: &Versions) -> Write {
        if let Some(prefix) = &write.name_prefix.take() {
            let (kind, namespace, doubtful) =
                (write.target.kind, &write.target.namespace, &mut self.notes.doubtful_names);
            doubtful.retain(|name| self.dispatcher.live.cache.newest(kind, namespace, name).is_none());
            let reusable = doubtful.iter().position(|name| is_generated_from(prefix, name));
            write.target.name = reusable.map_or_else(|| generate_name(prefix), |at| doubtful.swap_remove(at));
            write.on_success = write.on_success.map(|event| event.ending_in(&write.target.name).into());
            write.name_was_chosen = true;
        } else if let Some(version) = versions.get(&write.target.uid) {
            write.target.version = *version;
        }
        write
    }

    async fn send(&mut self, batch: Vec<Write>, versions: &mut Versions) -> Result<(), Stop> {
        let sends: Vec<_> = batch
            .iter()
            .map(|write| self.dispatcher.writer.write(&self.runner.author, &self.ticket, write))
            .collect();
        let mut sends = pin!(join_all(sends));
        let (queue, home) = (&self.runner.queue, &self.ticket.home);
        let results = match self.runner.controller.scope {
            // A duty's keys share one home, whoever's they are, so one that hangs gives up its place.
            Scope::Duty(_) => match tokio::time::timeout(FAIR_SHARE, &mut sends).await {
                Ok(results) => results,
                Err(_) => queue.step_aside(home, sends).await,
            },
            Scope::Namespace | Scope::Node => queue.during(home, sends).await,
        };
        let mut stop = None;
        for (write, sent) in batch.iter().zip(results) {
            self.dispatcher.activity.count_write(&self.runner.author, self.key, &write.target, &sent);
            let reason = match sent {
                Sent::Applied(version) => {
                    self.notes.last_write = Some(Instant::now());
                    versions.extend(
                        version
                            .filter(|_| write.action.carries_version())
                            .map(|version| (write.target.uid.clone(), version)),
                    );
                    continue;
                }
                Sent::Stale => Stop::Stale,
                Sent::Paused(error) => Stop::Paused(error),
                Sent::Limited => Stop::Limited,
                Sent::Lost => Stop::Lost,
                Sent::Refused(error) => {
                    if write.name_was_chosen && error.outcome_is_unknown() {
                        self.notes.doubtful_names.push(write.target.name.clone());
                    }
                    Stop::Refused(error)
                }
            };
            stop = Some(reason.or(stop));
        }
        stop.map_or(Ok(()), Err)
    }
}

impl Stop {
    /// The weightier of the two, or else the earlier.
    fn or(self, earlier: Option<Self>) -> Self {
        earlier.filter(|earlier| earlier.rank() >= self.rank()).unwrap_or(self)
    }

    fn rank(&self) -> u8 {
        match self {
            Self::Paused(_) => 0,
            Self::Yielded => 1,
            Self::Limited => 2,
            Self::Stale => 3,
            Self::Refused(_) => 4,
            Self::Lost => 5,
        }
    }
}

const SUFFIX_LENGTH: usize = 5;

/// Generated names fit in a DNS label, as the apiserver's do.
fn stem(prefix: &str) -> &str {
    &prefix[..prefix.floor_char_boundary(63 - SUFFIX_LENGTH)]
}

fn generate_name(prefix: &str) -> Name {
    // Kubernetes' alphabet for suffixes: without vowels and look-alike digits, it spells no words.
    const ALPHABET: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";
    let suffix =
        (0..SUFFIX_LENGTH).filter_map(|_| ALPHABET.choose(&mut rand::rng()).copied().map(char::from));
    stem(prefix).chars().chain(suffix).collect()
}

fn is_generated_from(prefix: &str, name: &str) -> bool {
    name.strip_prefix(stem(prefix)).is_some_and(|suffix| suffix.len() == SUFFIX_LENGTH)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn generated_names_fit_in_a_dns_label() {
        for length in [0, 4, 58, 59, 253] {
            let prefix = "x".repeat(length);
            let name = generate_name(&prefix);
            assert_eq!(name.len(), length.min(58) + 5);
            assert!(is_generated_from(&prefix, &name));
        }
        assert!(!is_generated_from("job-1-", &generate_name("job-1-2-")));
    }
}
