//! Keeps moving shards, to show that no controller depends on what it remembers.

use std::collections::{BTreeSet, VecDeque};
use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use futures::future::{join_all, try_join_all};
use parking_lot::Mutex;
use rand::seq::IndexedRandom;
use tokio_util::task::AbortOnDropHandle;

use super::admin::Admin;
use crate::wait::PATIENCE;

const PAUSE: Duration = Duration::from_secs(1);
const NAMESPACES_PER_ROUND: usize = 6;
/// One failure may be a race with the planner or a test's fault; this many rounds of nothing else are not.
const TOLERATED_FAILURES: usize = 10;

/// Each round moves the shards of a few namespaces in use, in turn, and one other shard.
/// It logs to `moves.log`. Dropping it stops it.
pub struct Mover {
    state: Arc<Mutex<State>>,
    _task: AbortOnDropHandle<()>,
}

#[derive(Default)]
struct State {
    /// Whose turn is next comes first.
    in_use: VecDeque<String>,
    moves: usize,
    failed_rounds: usize,
    last_error: String,
}

impl Mover {
    pub fn start(admin: Admin, logs: &Path) -> Result<Self> {
        let mut log = File::options().create(true).append(true).open(logs.join("moves.log"))?;
        let state = Arc::new(Mutex::new(State::default()));
        let shared = state.clone();
        let task = tokio::spawn(async move {
            loop {
                let round = tokio::time::timeout(PATIENCE, round(&admin, &shared)).await;
                let outcomes =
                    round.unwrap_or_else(|late| Err(late.into())).unwrap_or_else(|error| vec![Err(error)]);
                shared.lock().record(outcomes, &mut log);
                tokio::time::sleep(PAUSE).await;
            }
        });
        Ok(Self { state, _task: AbortOnDropHandle::new(task) })
    }

    pub fn follow(&self, namespace: &str) {
        self.state.lock().in_use.push_front(namespace.into());
    }

    pub fn forget(&self, namespace: &str) {
        self.state.lock().in_use.retain(|other| other != namespace);
    }

    /// How many moves have succeeded.
    pub fn moves(&self) -> usize {
        self.state.lock().moves
    }

    /// Forgets the failures so far, which a test's own faults have caused.
    pub fn forgive(&self) {
        self.state.lock().failed_rounds = 0;
    }

    /// Fails if shards have stopped moving, since tests would then pass without being tested.
    pub fn check(&self) -> Result<()> {
        let state = self.state.lock();
        if state.failed_rounds > TOLERATED_FAILURES {
            bail!("shards no longer move: {}", state.last_error);
        }
        Ok(())
    }
}

impl State {
    fn record(&mut self, outcomes: Vec<Result<String>>, log: &mut File) {
        let moved = outcomes.iter().filter(|outcome| outcome.is_ok()).count();
        self.moves += moved;
        self.failed_rounds = if moved > 0 { 0 } else { self.failed_rounds + 1 };
        for outcome in outcomes {
            let line = outcome.unwrap_or_else(|error| {
                self.last_error = format!("{error:#}");
                format!("failed: {error:#}")
            });
            let _ = writeln!(log, "{:.3} {line}", jiff::Timestamp::now());
        }
    }
}

async fn round(admin: &Admin, state: &Mutex<State>) -> Result<Vec<Result<String>>> {
    let namespaces: Vec<_> = {
        let in_use = &mut state.lock().in_use;
        let count = in_use.len().min(NAMESPACES_PER_ROUND);
        let due = in_use.iter().take(count).cloned().collect();
        in_use.rotate_left(count);
        due
    };
    let locations = try_join_all(namespaces.iter().map(|name| admin.locate("namespace", name))).await?;
    let status = &admin.status().await?;
    let mut shards: BTreeSet<_> = locations.iter().map(|location| &location.shard).collect();
    // Node and cluster shards serve every test, so they deserve the extra move more than an idle namespace.
    let others: Vec<_> = status.shards.iter().filter(|shard| shard.space != "namespace").collect();
    shards.extend(others.choose(&mut rand::rng()).map(|shard| &shard.id));

    let mut moves = Vec::new();
    for shard in shards {
        let held = namespaces.iter().zip(&locations).filter(|(_, location)| location.shard == *shard);
        let held: Vec<_> = held.map(|(name, _)| name).collect();
        moves.push(
            async move { Ok(format!("{shard} {held:?} -> {}", admin.move_away(shard, status).await?)) },
        );
    }
    Ok(join_all(moves).await)
}
