//! One trace for each move.
//!
//! A move's workers may be served by different replicas. So every replica derives the same trace from the table, and
//! only the planner records its root.

use std::collections::BTreeMap;
use std::time::Duration;

use bulkhead_model::shard::Shard;
use bulkhead_support::trace::Trace;
use tokio::time::Instant;
use tracing::Span;

use crate::store::State;
use crate::table::Table;

/// How long after a move its new owner is told of the trace.
const LINGER: Duration = Duration::from_secs(10);

enum Progress {
    Open(Span),
    Ended(Instant),
}

#[derive(Default)]
pub struct MoveTraces(BTreeMap<Shard, (Trace, Progress)>);

impl MoveTraces {
    pub fn observe(&mut self, parent: &Table, table: &Table, state: &State, is_planner: bool) {
        self.0.retain(|shard, (_, progress)| match progress {
            Progress::Open(_) => table.row(shard).is_some(),
            Progress::Ended(time) => time.elapsed() < LINGER,
        });
        for (before, row) in table.rows.iter().filter_map(|row| Some((parent.row(&row.shard)?, row))) {
            let is_open = matches!(self.0.get(&row.shard), Some((_, Progress::Open(_))));
            if !is_open && before.owner.is_some() && (row.is_moving() || row.owner != before.owner) {
                let trace =
                    Trace::named(&format!("{} {} {}", state.fleet_id, row.shard, before.tenure.epoch));
                let (from, to) = (state.members.name(before.owner), tracing::field::Empty);
                let span = if is_planner {
                    trace.root(|| tracing::debug_span!(parent: None, "move", shard = %row.shard, from, to))
                } else {
                    Span::none()
                };
                self.0.insert(row.shard.clone(), (trace, Progress::Open(span)));
            }
            if let Some((_, progress)) = self.0.get_mut(&row.shard)
                && let Progress::Open(span) = progress
                && row.owner.is_some()
                && !row.is_moving()
            {
                span.record("to", state.members.name(row.owner));
                *progress = Progress::Ended(Instant::now());
            }
        }
    }

    pub fn traceparents(&self) -> BTreeMap<Shard, String> {
        self.0.iter().map(|(shard, (trace, _))| (shard.clone(), trace.traceparent())).collect()
    }
}
