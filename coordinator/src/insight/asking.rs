//! Who is asked about which shard.

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bulkhead_model::ranges::RangeSet;
use bulkhead_model::shard::{HashRange, Space};
use bulkhead_proto::worker::answer::Finding;
use bulkhead_proto::worker::question::About;
use futures::future::join_all;

use crate::jaeger::JaegerUrl;
use crate::lines::{Lines, NoAnswer};
use crate::members::Members;
use crate::replica::Replica;
use crate::store::State;
use crate::table::Row;

#[derive(Clone)]
pub struct Insight {
    pub replica: Arc<Replica>,
    pub lines: Arc<Lines>,
    pub jaeger: Option<JaegerUrl>,
}

#[derive(Debug, thiserror::Error)]
pub enum LookError {
    #[error("no worker holds a shard yet; `bulkhead status` says why")]
    NoWorkers,
    #[error("{0}")]
    BadRequest(String),
    #[error("you may not read {0}")]
    Forbidden(String),
    #[error(transparent)]
    NoAnswer(#[from] NoAnswer),
}

/// By worker.
type Ranges = BTreeMap<(String, Space), Vec<HashRange>>;

/// Each shard has one speaker: its owner, or while it has none, the worker that would get it.
#[derive(Default)]
pub(super) struct Speakers {
    /// By worker.
    pub shards: BTreeMap<String, Vec<String>>,
    /// How many shards nobody has listed.
    pub unheard: usize,
    /// The same as `shards`, in a form that outlasts splits and merges.
    ranges: Ranges,
}

fn note(ranges: &mut Ranges, worker: &str, row: &Row) {
    ranges.entry((worker.to_owned(), row.shard.space())).or_default().push(row.shard.range());
}

impl Speakers {
    pub fn of(state: &State, matters: impl Fn(&Row) -> bool) -> Self {
        let (members, mut speakers) = (&state.members, Self::default());
        for row in state.table.iter().flat_map(|table| &table.rows).filter(|row| matters(row)) {
            match members.name(row.holders().find(|id| members.is_warm(*id, &row.shard))) {
                Some(name) => {
                    speakers.shards.entry(name.to_owned()).or_default().push(row.shard.to_string());
                    note(&mut speakers.ranges, name, row);
                }
                None => speakers.unheard += 1,
            }
        }
        speakers
    }

    /// A worker drops its cache of a shard that it no longer holds, and would then find nothing amiss there.
    fn have_lost_shards(&self, rows: &[Row], members: &Members) -> bool {
        let mut held = Ranges::new();
        for row in rows {
            row.holders().filter_map(|id| members.name(Some(id))).for_each(|name| note(&mut held, name, row));
        }
        let set = |ranges: &Vec<HashRange>| RangeSet::from_iter(ranges.iter().copied());
        self.ranges
            .iter()
            .any(|(key, asked)| !set(asked).without(&held.get(key).map(set).unwrap_or_default()).is_empty())
    }

    pub fn problem(&self) -> Option<String> {
        (self.unheard > 0).then(|| format!("no worker has listed {} of the shards", self.unheard))
    }
}

impl Insight {
    /// Waits a moment for shards that have just been split, or whose worker has just started.
    pub(super) async fn speakers(
        &self,
        patience: Duration,
        matters: impl Fn(&Row) -> bool,
    ) -> Result<Speakers, LookError> {
        let are_all_heard =
            |state: &State| state.table.is_some() && Speakers::of(state, &matters).unheard == 0;
        let state = tokio::time::timeout(patience, self.replica.state_where(are_all_heard)).await.ok();
        let speakers = state.or_else(|| self.replica.state()).map(|state| Speakers::of(&state, &matters));
        speakers.filter(|speakers| !speakers.shards.is_empty()).ok_or(LookError::NoWorkers)
    }

    /// `about` is told each worker's place in the order of the answers.
    pub(super) async fn ask_all(
        &self,
        speakers: &Speakers,
        patience: Duration,
        about: impl Fn(usize) -> About,
    ) -> Vec<Result<Finding, NoAnswer>> {
        let asks = speakers.shards.iter().enumerate();
        let asks: Vec<_> = asks
            .map(|(place, (worker, shards))| self.lines.ask(worker, shards.clone(), about(place), patience))
            .collect();
        let (mut answers, is_upset) = (pin!(join_all(asks)), |state: &State| {
            state.table.as_ref().is_some_and(|table| speakers.have_lost_shards(&table.rows, &state.members))
        });
        tokio::select! {
            biased;
            _ = self.replica.state_where(is_upset) => answers.await.into_iter().chain([Err(NoAnswer::Moved)]).collect(),
            answers = &mut answers => answers,
        }
    }
}

#[cfg(test)]
mod tests {
    use bulkhead_model::shard::Shard;

    use super::*;
    use crate::members::tests::named;

    #[test]
    fn an_answer_stands_through_a_split_and_a_handover_but_not_once_its_worker_holds_a_part_no_more() {
        let members = named(&["a", "b"]);
        let [a, b] = ["a", "b"].map(|name| Some(members.by_name()[name].0));
        let row = |first, last, owner, standby| Row {
            owner,
            standby,
            ..Row::new(Shard::Namespaces(HashRange::new(first, last).unwrap()), false)
        };
        let mut speakers = Speakers::default();
        note(&mut speakers.ranges, "a", &row(0, 9, a, b));
        assert!(!speakers.have_lost_shards(&[row(0, 4, a, b), row(5, 9, b, a)], &members));
        assert!(speakers.have_lost_shards(&[row(0, 4, a, b), row(5, 9, b, None)], &members));
    }
}
