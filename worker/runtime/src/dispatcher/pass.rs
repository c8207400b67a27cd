//! One pass over one key: plan (`planning.rs`), wait for a turn if the plan is large, and write (`execute.rs`).

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bulkhead_support::trace::Trace;
use futures::FutureExt;
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout};
use tracing::Instrument;

use super::journal::LastPass;
use super::queue::{Job, Then};
use super::runner::{Notes, Runner};
use super::setting::{Dispatcher, End, Pass, to_instant};
use crate::home::Scope;
use crate::plan::{Plan, Step};
use crate::readings::Ending;
use crate::reconciler::Hints;

/// A key whose reconcile takes this long is not run back to back.
const COSTLY: Duration = Duration::from_millis(2);
const SPACING_PER_COST: u32 = 8;
const LONGEST_SPACING: Duration = Duration::from_millis(500);

/// Plans that create this many objects start a few at a time. If they all ran at once, each workload would grow slowly
/// for the whole of a burst, and its statuses and Events would be written again and again on the way.
const BULK_FROM: usize = 10;

/// After this the next such plan starts beside it, so that a huge or hanging one holds nobody up. It grows with
/// the time that writes take.
const HEAD_START: Duration = Duration::from_secs(1);

/// Keys that a limit has stopped come back more slowly the more they are, so that they cannot keep a worker busy.
const RETRY_WHEN_LIMITED: Duration = Duration::from_secs(1);
const RETRY_PER_HELD_KEY: Duration = Duration::from_millis(20);

/// Starts a task for each key that the controller's queue lets out.
pub async fn dispatch(dispatcher: Arc<Dispatcher>, runner: Arc<Runner>) {
    let (mut passes, mut brakes) = (JoinSet::new(), dispatcher.writer.sender.braking.changes());
    loop {
        tokio::select! {
            Ok(()) = brakes.changed() => runner.queue.release_held(),
            job = runner.queue.next() => drop(passes.spawn(run(dispatcher.clone(), runner.clone(), job))),
            Some(ended) = passes.join_next() => {
                // Reconcilers' panics are caught inside the pass, so this one is the runtime's own.
                if let Err(death) = ended {
                    std::panic::resume_unwind(Box::new(death));
                }
            }
        }
    }
}

async fn run(dispatcher: Arc<Dispatcher>, runner: Arc<Runner>, mut job: Job<Notes>) {
    let sender = &dispatcher.writer.sender;
    let ticket = sender.ownership.ticket(&job.key.home, sender.history.era());
    let ticket = ticket.and_then(|ticket| runner.author.permit.narrow(&ticket));
    let right = ticket.as_ref().map(|ticket| (ticket.tenure, ticket.since));
    if job.notes.right != right {
        job.notes = Notes { right, ..Notes::default() };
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
        shard = %ticket.shard, worker = dispatcher.worker,
        queue_wait_ms = job.waited.as_secs_f64() * 1e3,
        outcome = tracing::field::Empty,
    );
    if let Some(kind) = runner.author.subject.filter(|_| !span.is_disabled()) {
        let cause = dispatcher.writer.causes.of(kind, namespace.unwrap_or_default(), key, job.waited);
        cause.inspect(|cause| cause.adopt(&span));
    }
    let (started, notes, cost) = (Instant::now(), &mut job.notes, Duration::ZERO);
    let mut pass =
        Pass { dispatcher: &dispatcher, runner: &runner, ticket, key, notes, started, wake: None, cost };
    let brakes = sender.braking.changes();
    let end = pass.run().instrument(span.clone()).await;
    let (mut wake, cost) = (pass.wake, pass.cost);
    let trouble = match &end {
        End::Failed(error) => Some(error.as_str().into()),
        End::Refused(refusal) => Some(refusal.message.as_str().into()),
        _ => None,
    };
    let was_stopped = matches!(end, End::Paused | End::Limited | End::Skipped);
    let failed = |error: &str| {
        tracing::warn!(controller, namespace, key, error, "reconcile failed; retrying");
        "failed"
    };
    let (outcome, then) = match end {
        End::Done => ("done", Then::Rest),
        End::Yielded => ("yielded", Then::Continue),
        End::Stale => ("stale", Then::BackOff),
        End::Skipped => ("skipped", Then::Rest),
        End::Paused => ("paused", Then::Hold),
        End::Limited => {
            let crowd = RETRY_PER_HELD_KEY.saturating_mul(runner.queue.held().try_into().unwrap_or(u32::MAX));
            let retry = Instant::now() + (RETRY_WHEN_LIMITED + crowd).mul_f64(rand::random_range(0.5..1.0));
            wake = Some(wake.map_or(retry, |wake| wake.min(retry)));
            ("limited", Then::Hold)
        }
        End::Failed(error) => (failed(&error), Then::BackOff),
        End::Refused(refusal) if refusal.rejects_object() => {
            let error = refusal.message.as_str();
            tracing::info!(controller, namespace, key, error, "the apiserver rejects an object; retrying");
            ("rejected", Then::Refused(refusal))
        }
        End::Refused(refusal) => (failed(&refusal.message), Then::Refused(refusal)),
    };
    span.record("outcome", outcome);
    tracing::debug!(parent: &span, "reconciled");
    let trace = if span.is_disabled() { None } else { span.in_scope(Trace::current) };
    drop(span);
    dispatcher.activity.count_pass(job.key.home.namespace(), job.waited, trouble.is_some());
    runner.journal.note(&job.key, LastPass { at: started, outcome, trouble, trace });
    dispatcher.metrics.count_reconcile(&runner.controller, outcome, job.waited, started.elapsed());
    // The changes that keep waking it are then taken in batches, and do not each cost a pass over all its objects.
    if cost >= COSTLY && runner.controller.is_spaced {
        let next = started + (cost * SPACING_PER_COST).min(LONGEST_SPACING);
        runner.queue.step_aside(&job.key.home, tokio::time::sleep_until(next)).await;
    }
    let stopped = was_stopped.then(|| job.key.clone());
    runner.queue.finish(job, then, wake);
    // What stopped it may have been lifted before the queue knew of it.
    if let Some(key) = stopped.filter(|_| brakes.has_changed().unwrap_or(false)) {
        runner.queue.add(key, Hints::default());
    }
}

impl Pass<'_> {
    async fn run(&mut self) -> End {
        if self.is_paused(false) {
            // As after a move, nothing from before the pause is relied on.
            *self.notes = Notes::default();
            return End::Paused;
        }
        match self.plan_or_end().await {
            Ok(plan) if self.is_bulk(&plan) => self.in_turn(plan).await,
            Ok(plan) => self.carry_out(plan).await,
            Err(end) => end,
        }
    }

    async fn plan_or_end(&mut self) -> Result<Plan, End> {
        let planned = self.plan().await;
        // Until a plan is carried out, the hints that this pass took have reached nothing that lasts.
        self.notes.has_lost_hints = true;
        planned
    }

    async fn carry_out(&mut self, mut plan: Plan) -> End {
        self.notes.memory = plan.memory.take();
        let (controller, readings) = (&self.runner.controller, &self.dispatcher.metrics.readings);
        if !controller.metrics.is_empty() {
            readings.replace(
                &self.ticket.home,
                controller.name,
                self.key,
                std::mem::take(&mut plan.readings),
            );
        }
        self.notes.has_lost_hints = false;
        self.wake = plan.wake_at.map(to_instant);
        let tallies = std::mem::take(&mut plan.tallies);
        let end = self.execute(plan).await;
        let has_failed = matches!(end, End::Failed(_) | End::Refused(_) | End::Stale);
        let ending = Ending { seconds: self.started.elapsed().as_secs_f64(), has_failed };
        // They are the reconciler's code, whose panics must not be the runtime's.
        let counted = AssertUnwindSafe(|| tallies.iter().flat_map(|tally| tally(ending)).collect::<Vec<_>>());
        readings.add(catch_unwind(counted).unwrap_or_default());
        end
    }

    fn is_bulk(&self, plan: &Plan) -> bool {
        let is_large = |step: &Step| matches!(step, Step::Writes { writes, slow_start: true } if writes.len() >= BULK_FROM);
        self.runner.controller.scope == Scope::Namespace && plan.steps.iter().any(is_large)
    }

    async fn in_turn(&mut self, mut plan: Plan) -> End {
        let (runner, home) = (self.runner, self.ticket.home.clone());
        let mut wanted = pin!(runner.bulk_turns.take(&home));
        let turn = match wanted.as_mut().now_or_never() {
            Some(turn) => turn,
            None => {
                // It would be out of date by then.
                drop(plan);
                let turn = runner.queue.step_aside(&home, wanted).await;
                self.started = Instant::now();
                plan = match self.plan_or_end().await {
                    Ok(plan) => plan,
                    Err(end) => return end,
                };
                turn
            }
        };
        let head_start = HEAD_START.max(self.dispatcher.writer.hold());
        let mut work = pin!(self.carry_out(plan));
        let early = timeout(head_start, &mut work).await;
        drop(turn);
        match early {
            Ok(end) => end,
            Err(_) => work.await,
        }
    }
}
