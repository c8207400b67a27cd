//! Who is asked about which shard.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bulkhead_proto::worker::answer::Finding;
use bulkhead_proto::worker::question::About;
use futures::future::join_all;

use crate::jaeger::JaegerUrl;
use crate::lines::{Lines, NoAnswer};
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

/// Each shard has one speaker: its owner, or while it has none, the worker that would get it.
#[derive(Default)]
pub(super) struct Speakers {
    /// By worker.
    pub shards: BTreeMap<String, Vec<String>>,
    /// How many shards nobody has listed.
    pub unheard: usize,
}

impl Speakers {
    pub fn of(state: &State, matters: impl Fn(&Row) -> bool) -> Self {
        let (members, mut speakers) = (&state.members, Self::default());
        for row in state.table.iter().flat_map(|table| &table.rows).filter(|row| matters(row)) {
            match members.name(row.holders().find(|id| members.is_warm(*id, &row.shard))) {
                Some(name) => speakers.shards.entry(name.to_owned()).or_default().push(row.shard.to_string()),
                None => speakers.unheard += 1,
            }
        }
        speakers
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
        join_all(asks).await
    }
}
