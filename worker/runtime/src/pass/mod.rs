//! One pass over one key: plan, with live reads and fresh lists where they are needed, and then write.

mod bulk;
mod execute;

use std::collections::{BTreeMap, BTreeSet};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use tokio::time::Instant;
use tracing::Instrument;

use crate::api::{ApiError, Query};
use crate::cache::take_snapshot;
use crate::cache::{Feed, FeedId, Partition};
use crate::clock::Seen;
use crate::controller::Scope;
use crate::core::{Core, Runner};
use crate::object::Name;
use crate::outside::{Call, Grant};
use crate::ownership::{Purpose, Term, Ticket};
use crate::plan::{Halt, Memory, Outcome, Plan};
use crate::queue::{Hints, Job, Key, Then};
use crate::ranges::RangeSet;
use crate::world::{Context, Subject, Trail};
use crate::writer::LONGEST_HOLD;

/// How often a reconcile may come back with more questions.
const MOST_ROUNDS: usize = 16;
const READS_AT_ONCE: usize = 8;

/// A key whose reconcile takes this long, such as a Job with thousands of pods, is not run back to back.
const COSTLY: Duration = Duration::from_millis(2);
const SPACING_PER_COST: u32 = 8;
const LONGEST_SPACING: Duration = Duration::from_millis(500);

/// What is kept for a key between passes, within one term.
#[derive(Default)]
pub struct Notes {
    term: Option<(Term, Instant)>,
    memory: Option<Memory>,
    has_lost_hints: bool,
    last_write: Option<Instant>,
    /// Since when a report of progress has been left out.
    held_since: Option<Instant>,
    /// Names of creates whose outcome is unknown. They are used again, so a late landing makes no surplus.
    doubtful_names: Vec<Name>,
}

impl Notes {
    pub fn are_worth_keeping(&self) -> bool {
        self.memory.is_some() || self.last_write.is_some_and(|written| written.elapsed() < LONGEST_HOLD)
    }
}

/// How a pass ended.
enum End {
    Done,
    /// It gave way to other homes with work left.
    Yielded,
    /// It planned from an object that has changed since.
    Stale,
    Failed(String),
    /// The shard is not ours, or not listed yet. Gaining or listing it seeds the key again.
    Skipped,
}

struct Pass<'a> {
    core: &'a Arc<Core>,
    runner: &'a Arc<Runner>,
    ticket: Ticket,
    key: &'a str,
    notes: &'a mut Notes,
    started: Instant,
    wake: Option<Instant>,
    /// How long the last call of the reconciler took.
    cost: Duration,
}

pub async fn run(core: Arc<Core>, runner: Arc<Runner>, mut job: Job<Notes>) {
    let ticket = core.ownership.ticket(&job.key.home).and_then(|ticket| runner.permit.narrow(&ticket));
    let term = ticket.as_ref().map(|ticket| (ticket.term, ticket.since));
    if job.notes.term != term {
        job.notes = Notes { term, ..Notes::default() };
    }
    let Some(ticket) = ticket else { return runner.queue.finish(job, Then::Rest, None) };

    let controller = runner.controller.name;
    let namespace = (runner.controller.scope == Scope::Namespace).then_some(job.key.home.name.as_str());
    let key = job.key.name.as_str();
    let span = tracing::debug_span!(
        "reconcile",
        controller,
        k8s.namespace.name = namespace,
        object = key,
        shard = %ticket.shard, worker = core.worker,
        queue_wait_ms = job.waited.as_secs_f64() * 1e3,
        outcome = tracing::field::Empty,
    );
    if let Some(kind) = runner.controller.subject().filter(|_| !span.is_disabled()) {
        core.causes
            .of(kind, namespace.unwrap_or_default(), key, job.waited)
            .inspect(|cause| cause.adopt(&span));
    }
    let started = Instant::now();
    let (notes, cost) = (&mut job.notes, Duration::ZERO);
    let mut pass = Pass { core: &core, runner: &runner, ticket, key, notes, started, wake: None, cost };
    let end = pass.run().instrument(span.clone()).await;
    let (wake, cost) = (pass.wake, pass.cost);
    let (outcome, then) = match end {
        End::Done => ("done", Then::Rest),
        End::Yielded => ("yielded", Then::Continue),
        End::Stale => ("stale", Then::BackOff),
        End::Skipped => ("skipped", Then::Rest),
        End::Failed(error) => {
            tracing::warn!(controller, namespace, key, error, "reconcile failed; retrying");
            ("failed", Then::BackOff)
        }
    };
    span.record("outcome", outcome);
    tracing::debug!(parent: &span, "reconciled");
    drop(span);
    core.metrics.count_reconcile(controller, outcome, job.waited, started.elapsed());
    // The changes that keep waking it are then taken in batches, and do not each cost a pass over all its objects.
    if cost >= COSTLY && namespace.is_some() {
        let next = started + (cost * SPACING_PER_COST).min(LONGEST_SPACING);
        runner.queue.step_aside(&job.key.home, tokio::time::sleep_until(next)).await;
    }
    runner.queue.finish(job, then, wake);
}

/// A table that a plan rests on, and that was not listed recently enough for that.
struct Unconfirmed {
    feed: Arc<Feed>,
    partition: Arc<Partition>,
    since: Instant,
}

impl Pass<'_> {
    async fn run(&mut self) -> End {
        match self.plan_or_end().await {
            Ok(plan) if self.is_bulk(&plan) => self.in_turn(plan).await,
            Ok(plan) => self.carry_out(plan).await,
            Err(end) => end,
        }
    }

    async fn plan_or_end(&mut self) -> Result<Plan, End> {
        match self.plan().await {
            Ok(Some(plan)) => Ok(plan),
            Ok(None) => Err(self.end_unplanned(End::Skipped)),
            Err(halt) => Err(self.end_unplanned(End::Failed(halt.to_string()))),
        }
    }

    async fn carry_out(&mut self, mut plan: Plan) -> End {
        self.notes.memory = plan.memory.take();
        let readings = std::mem::take(&mut plan.readings);
        self.core.metrics.readings.replace(&self.ticket.home, self.runner.controller.name, readings);
        self.notes.has_lost_hints = false;
        self.wake = plan.wake_at.map(to_instant);
        self.execute(plan).await
    }

    /// The hints that this pass took have reached no plan.
    fn end_unplanned(&mut self, end: End) -> End {
        self.notes.has_lost_hints = true;
        end
    }

    async fn plan(&mut self) -> Result<Option<Plan>, Halt> {
        let partition = self.core.cache.partition(Some(&self.ticket.home));
        let mut context = Context {
            owned_since: to_timestamp(self.ticket.since),
            late_writes_until: self.ticket.late_writes_until.map(to_timestamp),
            memory: self.notes.memory.clone(),
            grant: Grant { shard: self.ticket.shard.to_string(), epoch: self.ticket.epoch.0 },
            hints: if self.notes.has_lost_hints { Hints::vague() } else { Hints::default() },
            ..Context::default()
        };
        let key = Key { home: self.ticket.home.clone(), name: self.key.into() };
        let mut confirmed = BTreeSet::new();
        for _ in 0..MOST_ROUNDS {
            context.now = Timestamp::now();
            context.clock_step = context.now.duration_since(Seen::default().0);
            context.in_touch_since = self.core.contact.since().0 + context.clock_step;
            context.hints.merge(self.runner.queue.take_hints(&key));
            let began = Instant::now();
            let Some(Thought { outcome, asked, calls, unconfirmed }) =
                self.think(&partition, &context, &confirmed)
            else {
                return Ok(None);
            };
            self.cost = began.elapsed();
            if !asked.is_empty() {
                self.fetch(asked, &mut context).await;
            } else if !unconfirmed.is_empty() {
                confirmed.extend(unconfirmed.iter().map(|table| table.feed.id));
                self.confirm(unconfirmed).await?;
            } else if calls.is_empty() {
                return outcome.map(Some);
            } else if !self.call_out(calls, &mut context).await? {
                return Ok(None);
            }
        }
        Err(Halt::Failed(format!("no plan after {MOST_ROUNDS} rounds of live reads")))
    }

    /// Calls the reconciler, under the cache's locks.
    fn think(
        &self,
        partition: &Arc<Partition>,
        context: &Context,
        confirmed: &BTreeSet<FeedId>,
    ) -> Option<Thought> {
        let (cache, discovered, controller) =
            (&self.core.cache, self.core.discovered(), &self.runner.controller);
        self.runner.in_world(cache, partition, &discovered, context, |world| {
            if !self.runner.is_ready(&self.ticket.home, &discovered) {
                return None;
            }
            let mut outcome = catch_unwind(AssertUnwindSafe(|| (controller.reconcile)(self.key, &world)))
                .unwrap_or_else(|_| Err(Halt::Failed("the reconcile panicked".to_owned())));
            let Trail { read, wants_fresh, asked, calls, undecodable } = world.trail.take();
            if let Some(object) = undecodable {
                outcome = Err(Halt::Failed(format!("{object} cannot be decoded")));
            }
            let since = if wants_fresh { self.started } else { self.ticket.since };
            let unconfirmed = |feed: Arc<Feed>| {
                let (tables, partition) = match feed.space() {
                    Some(_) => (world.local, partition),
                    // A namespace's plan rests on no write to cluster-scoped objects, and they are many.
                    None if controller.scope == Scope::Namespace => return None,
                    None => (world.shared, &cache.shared),
                };
                let is_confirmed = confirmed.contains(&feed.id)
                    || tables.get(&feed.id).is_some_and(|table| table.is_confirmed(since));
                (!is_confirmed).then(|| Unconfirmed { feed, partition: partition.clone(), since })
            };
            let acts = outcome.as_ref().is_ok_and(Plan::has_writes) || !calls.is_empty();
            Some(Thought {
                outcome,
                asked,
                calls,
                unconfirmed: read.into_values().filter(|_| acts).filter_map(unconfirmed).collect(),
            })
        })
    }

    async fn fetch(&self, asked: Questions, context: &mut Context) {
        let may_be_slow = asked.values().any(Option::is_none);
        let fetch_one = async |(query, subject): (Query, Option<Subject>)| {
            self.runner.limiter.admit().await;
            let answer = match &subject {
                Some(subject) => self.core.refresh(&query, subject).await,
                None => self.core.api.query(&query).await,
            };
            (query, answer)
        };
        let fetches: Vec<_> = asked.into_iter().map(fetch_one).collect();
        let answers = stream::iter(fetches).buffer_unordered(READS_AT_ONCE).collect::<Vec<_>>();
        context.answers.extend(match may_be_slow {
            true => self.runner.queue.step_aside(&self.ticket.home, answers).await,
            false => answers.await,
        });
    }

    /// Returns whether the shard was still ours.
    async fn call_out(&self, calls: BTreeMap<String, Call>, context: &mut Context) -> Result<bool, Halt> {
        let call_one = async |(key, call): (String, Call)| {
            let lease_ended = self
                .core
                .ownership
                .begin(&self.ticket, Purpose::Change)
                .filter(|_| self.runner.permit.allows(&self.ticket))?
                .lease_ended
                .clone();
            let call = AssertUnwindSafe(call).catch_unwind().instrument(tracing::debug_span!(
                "call",
                otel.kind = "client",
                key
            ));
            Some((key, lease_ended.run_until_cancelled(call).await?))
        };
        let calls: Vec<_> = calls.into_iter().map(call_one).collect();
        let results = stream::iter(calls).buffer_unordered(READS_AT_ONCE).collect::<Vec<_>>();
        // They count against the controller's concurrency, which is what protects the other side.
        for result in results.await {
            let Some((key, result)) = result else { return Ok(false) };
            context.results.insert(key, result.map_err(|_| Halt::Failed("the call panicked".to_owned()))?);
        }
        Ok(true)
    }

    async fn confirm(&self, tables: Vec<Unconfirmed>) -> Result<(), ApiError> {
        let confirm_one = async |Unconfirmed { feed, partition, since }| {
            // Concurrent passes share one list.
            let _turn = feed.listing.lock(partition.home.clone()).await;
            if partition.tables.read().get(&feed.id).is_some_and(|table| table.is_confirmed(since)) {
                return Ok(());
            }
            self.runner.limiter.admit().await;
            let subset = feed.subset_for(&self.ticket.home);
            match take_snapshot(&self.core.api, &feed, subset, &RangeSet::everything()).await {
                Ok(snapshot) => self.core.route(self.core.cache.confirm(&feed, &partition, snapshot)),
                Err(error) if self.runner.feeds.iter().any(|declared| declared.id == feed.id) => {
                    return Err(error);
                }
                // A discovered kind may be broken for good, and must not stop work on the others.
                Err(error) => {
                    tracing::debug!(kind = %feed.kind(), %error, "planning from the cache as it is")
                }
            }
            Ok(())
        };
        let lists: Vec<_> = tables.into_iter().map(confirm_one).collect();
        stream::iter(lists).buffer_unordered(READS_AT_ONCE).try_collect().await
    }
}

/// What one call of the reconciler came to.
struct Thought {
    outcome: Outcome,
    asked: Questions,
    calls: BTreeMap<String, Call>,
    unconfirmed: Vec<Unconfirmed>,
}

type Questions = BTreeMap<Query, Option<Subject>>;

/// A wake-up further off is brought forward, which is harmless, and bounds the effect of a step in the wall clock.
const LONGEST_SLEEP: Duration = Duration::from_secs(600);

fn to_instant(time: Timestamp) -> Instant {
    let wait = Duration::try_from(time.duration_since(Timestamp::now())).unwrap_or_default();
    // A time that has passed must not make a busy loop.
    Instant::now() + wait.clamp(Duration::from_millis(10), LONGEST_SLEEP)
}

fn to_timestamp(instant: Instant) -> Timestamp {
    let now = Instant::now();
    Timestamp::now() + instant.saturating_duration_since(now) - now.saturating_duration_since(instant)
}
