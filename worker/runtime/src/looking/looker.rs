//! Rehearses a pass.

use std::sync::Arc;

use bulkhead_model::ranges::RangeSet;
use bulkhead_model::shard::{Shard, Space};
use futures::future::join_all;
use jiff::Timestamp;

use crate::dispatcher::{Dispatcher, Key, MOST_ROUNDS, Runner, to_timestamp};
use crate::home::Home;
use crate::plan::{Plan, Reason};
use crate::reconciler::{Context, Hints, Purpose};

const READS_AT_ONCE: usize = 8;

pub struct Looker {
    pub(super) dispatcher: Arc<Dispatcher>,
    pub(super) runners: Vec<Arc<Runner>>,
    /// One diff at a time leaves the other threads to tenants.
    pub(super) diffing: tokio::sync::Mutex<()>,
}

/// The shards that a worker is asked to speak for.
pub struct Territory(pub Vec<Shard>);

impl Territory {
    pub(super) fn ranges(&self, space: Space) -> RangeSet {
        self.0.iter().filter(|shard| shard.space() == space).map(Shard::range).collect()
    }

    pub(super) fn has(&self, home: &Home) -> bool {
        self.0.iter().any(|shard| home.is_in(shard))
    }
}

pub(super) struct Rehearsal {
    pub plan: Result<Plan, NoPlan>,
    pub reasons: Vec<Reason>,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum NoPlan {
    #[error("its caches are not filled yet")]
    Cold,
    #[error("its plans depend on calls to another system, which are not made")]
    CallsOut,
    #[error("it keeps too much between passes to be planned on the side")]
    Stateful,
    #[error("{0}")]
    Failed(String),
}

impl Looker {
    pub(crate) fn new(dispatcher: Arc<Dispatcher>, runners: Vec<Arc<Runner>>) -> Self {
        Self { dispatcher, runners, diffing: Default::default() }
    }

    /// Without the right to write, the plan is that of a worker which has just gained it.
    pub(super) async fn rehearse(&self, runner: &Runner, key: &Key, purpose: Purpose) -> Rehearsal {
        let (live, sender) = (&self.dispatcher.live, &self.dispatcher.writer.sender);
        let without_plan = |why| Rehearsal { plan: Err(why), reasons: Vec::new() };
        if !runner.controller.can_rehearse {
            return without_plan(NoPlan::Stateful);
        }
        let ticket = sender.ownership.ticket(&key.home, sender.history.era());
        let mut context = Context {
            owned_since: ticket.as_ref().map_or_else(Timestamp::now, |ticket| to_timestamp(ticket.since)),
            memory: ticket.as_ref().and_then(|_| runner.memory(key)),
            late_writes_until: ticket.and_then(|ticket| ticket.late_writes_until).map(to_timestamp),
            hints: Hints::vague(),
            purpose,
            ..Context::default()
        };
        let partition = live.cache.partition(Some(&key.home));
        for _ in 0..MOST_ROUNDS {
            // A tenant's pass may be waiting for this thread.
            tokio::task::yield_now().await;
            self.dispatcher.bring_up_to_date(&mut context, &key.home);
            let discovered = live.cache.discovered();
            let thought = runner.in_world(&live.cache, &partition, &discovered, &context, |world| {
                runner
                    .is_ready(&key.home, &discovered)
                    .then(|| runner.controller.reconcile(&key.name, &world))
            });
            let Some((outcome, trail)) = thought else { return without_plan(NoPlan::Cold) };
            if trail.asked.is_empty() {
                let plan = match outcome {
                    _ if !trail.calls.is_empty() => Err(NoPlan::CallsOut),
                    outcome => outcome.map_err(|halt| NoPlan::Failed(halt.to_string())),
                };
                return Rehearsal { plan, reasons: trail.reasons };
            }
            for questions in Vec::from_iter(trail.asked).chunks(READS_AT_ONCE) {
                let answers = join_all(questions.iter().map(|question| live.ask(question))).await;
                context.answers.extend(questions.iter().cloned().zip(answers));
            }
        }
        without_plan(NoPlan::Failed(format!("no plan after {MOST_ROUNDS} rounds of live reads")))
    }
}
