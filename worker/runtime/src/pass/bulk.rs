//! Plans that create many objects start a few at a time.
//!
//! If they all ran at once, each workload would grow slowly for the whole of a burst, and its statuses, endpoints and
//! Events would be written again and again on the way. Small plans never wait here.

use std::pin::pin;
use std::time::Duration;

use futures::FutureExt;
use tokio::time::{Instant, timeout};

use super::{End, Pass};
use crate::controller::Scope;
use crate::plan::{Plan, Step};

const BULK_FROM: usize = 10;
/// After this the next plan starts beside it, so that a huge or hanging one holds nobody up. It grows with
/// the time that writes take.
const HEAD_START: Duration = Duration::from_secs(1);

impl Pass<'_> {
    pub(super) fn is_bulk(&self, plan: &Plan) -> bool {
        let is_large = |step: &Step| matches!(step, Step::Writes { writes, slow_start: true } if writes.len() >= BULK_FROM);
        self.runner.controller.scope == Scope::Namespace && plan.steps.iter().any(is_large)
    }

    pub(super) async fn in_turn(&mut self, mut plan: Plan) -> End {
        let (runner, home) = (self.runner, self.ticket.home.clone());
        let mut wanted = pin!(runner.bulk_turns.take(&home));
        let turn = match wanted.as_mut().now_or_never() {
            Some(turn) => turn,
            None => {
                // It would be out of date by then, and the hints that it took go with it.
                drop(plan);
                self.notes.has_lost_hints = true;
                let turn = runner.queue.step_aside(&home, wanted).await;
                self.started = Instant::now();
                plan = match self.plan_or_end().await {
                    Ok(plan) => plan,
                    Err(end) => return end,
                };
                turn
            }
        };
        let head_start = HEAD_START.max(self.core.writer.hold());
        let mut work = pin!(self.carry_out(plan));
        let early = timeout(head_start, &mut work).await;
        drop(turn);
        match early {
            Ok(end) => end,
            Err(_) => work.await,
        }
    }
}
