//! Calls the reconciler until it has all that it asks for: live reads, fresh lists and the results of outside calls.

use std::collections::{BTreeMap, BTreeSet};
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use bulkhead_feeds::ApiError;
use bulkhead_model::shard::Space;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use tokio::time::Instant;
use tracing::Instrument;

use super::queue::Key;
use super::setting::{End, Pass, to_timestamp};
use crate::cache::{CachedView, Partition, Question, ViewId};
use crate::home::Scope;
use crate::plan::{Outcome, Plan};
use crate::reconciler::{Call, Context, Grant, Hints, Trail};

/// How often a reconcile may come back with more questions.
pub const MOST_ROUNDS: usize = 16;
const READS_AT_ONCE: usize = 8;

/// A table that a plan rests on, and that was not listed recently enough for that.
struct Unconfirmed {
    view: Arc<CachedView>,
    partition: Arc<Partition>,
    since: Instant,
}

impl Pass<'_> {
    pub(super) async fn plan(&mut self) -> Result<Plan, End> {
        let partition = self.dispatcher.live.cache.partition(Some(&self.ticket.home));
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
            self.dispatcher.bring_up_to_date(&mut context, &self.ticket.home);
            context.hints.merge(self.runner.queue.take_hints(&key));
            let began = Instant::now();
            let think = || self.think(&partition, &context, &confirmed);
            let thought = self.dispatcher.calls.during(self.runner.controller.name, &key, think);
            let Thought { outcome, asked, calls, calls_to_delete, unconfirmed, read } =
                thought.ok_or(End::Skipped)?;
            self.cost = began.elapsed();
            self.notes.sources_of_memory = read;
            if !asked.is_empty() {
                self.fetch(asked, &mut context).await;
            } else if !unconfirmed.is_empty() {
                confirmed.extend(unconfirmed.iter().map(|table| table.view.id));
                let unlistable = self.confirm(unconfirmed).await;
                context.unlistable.extend(unlistable.map_err(|error| End::Failed(error.to_string()))?);
            } else if calls.is_empty() {
                return outcome.map_err(|halt| End::Failed(halt.to_string()));
            } else if self.is_paused(calls_to_delete) {
                return Err(End::Paused);
            } else {
                self.call_out(calls, &mut context).await?;
            }
        }
        Err(End::Failed(format!("no plan after {MOST_ROUNDS} rounds of live reads")))
    }

    pub(super) fn is_paused(&self, is_disruptive: bool) -> bool {
        let braking = &self.dispatcher.writer.sender.braking;
        braking.pause_of(self.runner.controller.name, self.ticket.home.namespace(), is_disruptive).is_some()
    }

    /// Calls the reconciler, under the cache's locks.
    fn think(
        &self,
        partition: &Arc<Partition>,
        context: &Context,
        confirmed: &BTreeSet<ViewId>,
    ) -> Option<Thought> {
        let (cache, discovered, controller) =
            (&self.dispatcher.live.cache, self.dispatcher.live.cache.discovered(), &self.runner.controller);
        self.runner.in_world(cache, partition, &discovered, context, |world| {
            if !self.runner.is_ready(&self.ticket.home, &discovered) {
                return None;
            }
            let (outcome, Trail { mut read, wants_fresh, asked, calls, calls_to_delete, .. }) =
                controller.reconcile(self.key, &world);
            // A plan also rests on what earlier passes have put into its memory.
            let earlier = self.notes.sources_of_memory.iter().filter(|_| context.memory.is_some());
            read.extend(earlier.map(|view| (view.id, view.clone())));
            let declared =
                self.runner.views.iter().filter(|view| read.contains_key(&view.id)).cloned().collect();
            let since = if wants_fresh { self.started } else { self.ticket.since };
            // Else the first write in a gained node shard would wait for a list of all nodes.
            let guarded = self.runner.author.subject.filter(|kind| {
                let plan = outcome.as_ref().ok().filter(|_| calls.is_empty() && !wants_fresh);
                controller.scope == Scope::Node && plan.is_some_and(|plan| plan.only_updates(*kind, self.key))
            });
            let unconfirmed = |view: Arc<CachedView>| {
                let (tables, partition) = match view.space() {
                    _ if view.is_unserved() => return None,
                    None if guarded == Some(view.kind()) => return None,
                    // No controller writes what reaches by node.
                    Some(Space::Node) => return None,
                    Some(_) => (world.local, partition),
                    // A namespace's plan rests on no write to cluster-scoped objects, and they are many.
                    None if controller.scope == Scope::Namespace => return None,
                    None => (world.shared, &cache.shared),
                };
                let is_confirmed = confirmed.contains(&view.id)
                    || tables.get(&view.id).is_some_and(|table| table.is_confirmed(since));
                (!is_confirmed).then(|| Unconfirmed { view, partition: partition.clone(), since })
            };
            let acts = outcome.as_ref().is_ok_and(Plan::has_writes) || !calls.is_empty();
            let unconfirmed = read.into_values().filter(|_| acts).filter_map(unconfirmed).collect();
            Some(Thought { outcome, asked, calls, calls_to_delete, read: declared, unconfirmed })
        })
    }

    async fn fetch(&self, asked: BTreeSet<Question>, context: &mut Context) {
        let may_be_slow = asked.iter().any(|question| !matches!(question, Question::Object(..)));
        let fetch_one = async |question: Question| {
            self.runner.author.limiter.admit().await;
            let answer = self.dispatcher.live.ask(&question).await;
            (question, answer)
        };
        let fetches: Vec<_> = asked.into_iter().map(fetch_one).collect();
        let answers = stream::iter(fetches).buffer_unordered(READS_AT_ONCE).collect::<Vec<_>>();
        context.answers.extend(match may_be_slow {
            true => self.runner.queue.step_aside(&self.ticket.home, answers).await,
            false => answers.await,
        });
    }

    async fn call_out(&self, calls: BTreeMap<String, Call>, context: &mut Context) -> Result<(), End> {
        let call_one = async |(key, call): (String, Call)| {
            let sender = &self.dispatcher.writer.sender;
            let lease_ended =
                sender.admit_change(&self.runner.author, &self.ticket).await?.lease_ended.clone();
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
            let (key, result) = result.ok_or(End::Skipped)?;
            context.results.insert(key, result.map_err(|_| End::Failed("the call panicked".to_owned()))?);
        }
        Ok(())
    }

    /// Returns the discovered kinds that could not be listed.
    async fn confirm(&self, tables: Vec<Unconfirmed>) -> Result<Vec<ViewId>, ApiError> {
        let confirm_one = async |Unconfirmed { view, partition, since }| {
            match self.dispatcher.live.confirm(&view, &partition, since, &self.runner.author.limiter).await {
                Ok(()) => Ok(None),
                Err(error) if self.runner.views.iter().any(|declared| declared.id == view.id) => Err(error),
                // A discovered kind may be broken for good, and must not stop work on the others.
                Err(error) => {
                    tracing::debug!(kind = %view.kind(), %error, "planning without a kind");
                    Ok(Some(view.id))
                }
            }
        };
        let lists: Vec<_> = tables.into_iter().map(confirm_one).collect();
        stream::iter(lists)
            .buffer_unordered(READS_AT_ONCE)
            .try_filter_map(async |id| Ok(id))
            .try_collect()
            .await
    }
}

/// What one call of the reconciler came to.
struct Thought {
    outcome: Outcome,
    asked: BTreeSet<Question>,
    calls: BTreeMap<String, Call>,
    calls_to_delete: bool,
    unconfirmed: Vec<Unconfirmed>,
    /// Of the declared views.
    read: Vec<Arc<CachedView>>,
}
