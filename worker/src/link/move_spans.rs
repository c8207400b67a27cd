//! This worker's part in the traces of moves.

use std::collections::BTreeMap;
use std::mem::discriminant;

use bulkhead_model::shard::Shard;
use bulkhead_protocol::{Assignment, Order, Report, Stage};
use bulkhead_support::trace::Trace;
use tracing::{Span, debug_span};

struct Step {
    trace: Trace,
    order: Order,
    /// Open from the order until the worker has carried it out.
    span: Option<Span>,
}

#[derive(Default)]
pub struct MoveSpans {
    version: u64,
    steps: BTreeMap<Shard, Step>,
}

impl MoveSpans {
    pub fn follow(&mut self, assignment: &Assignment, worker: &str) {
        if assignment.version <= self.version {
            return;
        }
        self.version = assignment.version;
        let mut earlier = std::mem::take(&mut self.steps);
        for (shard, order) in &assignment.orders {
            let Some(trace) =
                assignment.move_traces.get(&shard.to_string()).and_then(|text| Trace::parse(text))
            else {
                continue;
            };
            let before = earlier.remove(shard).filter(|step| step.trace == trace);
            let is_granted_now = matches!(order, Order::Own(tenure) if tenure.epoch.0 == assignment.version);
            let adopted = |span: Span| Some(span).inspect(|span| trace.adopt(span));
            let span = match (before, order) {
                (Some(step), _) if discriminant(&step.order) == discriminant(order) => step.span,
                (_, Order::Release(_)) => adopted(debug_span!(parent: None, "release", %shard, worker)),
                (before, Order::Own(_)) if before.is_some() || is_granted_now => {
                    adopted(debug_span!(parent: None, "acquire", %shard, worker))
                }
                _ => None,
            };
            self.steps.insert(shard.clone(), Step { trace, order: *order, span });
        }
    }

    pub fn close_finished(&mut self, report: Option<&Report>) {
        for (shard, step) in &mut self.steps {
            let stage = report.and_then(|report| report.shards.get(shard)).map(|shard| shard.stage);
            if matches!(
                (step.order, stage),
                (_, None)
                    | (Order::Release(_), Some(Stage::Released(_)))
                    | (Order::Own(_), Some(Stage::Writing(_)))
            ) {
                step.span = None;
            }
        }
    }
}
