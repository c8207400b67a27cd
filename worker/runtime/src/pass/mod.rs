//! One pass over one key: plan, with live reads and fresh lists where they are needed, and then write.

mod bulk;
mod execute;
mod planning;

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;
use tracing::Instrument;

pub use planning::MOST_ROUNDS;

use crate::api::ApiError;
use crate::controller::Scope;
use crate::core::{Core, Runner};
use crate::object::Name;
use crate::ownership::{Term, Ticket};
use crate::plan::{Memory, Plan};
use crate::queue::{Job, Then};
use crate::writer::LONGEST_HOLD;

/// A key whose reconcile takes this long, such as a Job with thousands of pods, is not run back to back.
const COSTLY: Duration = Duration::from_millis(2);
const SPACING_PER_COST: u32 = 8;
const LONGEST_SPACING: Duration = Duration::from_millis(500);

/// What is kept for a key between passes, within one term.
#[derive(Default)]
pub struct Notes {
    term: Option<(Term, Instant)>,
    memory: Option<Memory>,
    sources_of_memory: Vec<Arc<crate::cache::Feed>>,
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
    Refused(ApiError),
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
        End::Refused(refusal) => {
            tracing::warn!(controller, namespace, key, error = refusal.message, "reconcile failed; retrying");
            ("failed", Then::Refused(refusal))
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
}

/// A wake-up further off is brought forward, which is harmless, and bounds the effect of a step in the wall clock.
const LONGEST_SLEEP: Duration = Duration::from_secs(600);

fn to_instant(time: Timestamp) -> Instant {
    let wait = Duration::try_from(time.duration_since(Timestamp::now())).unwrap_or_default();
    // A time that has passed must not make a busy loop.
    Instant::now() + wait.clamp(Duration::from_millis(10), LONGEST_SLEEP)
}
