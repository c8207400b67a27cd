//! What the controllers would write, less the work that somebody is doing anyway.
//!
//! Every key is planned once. Those with writes are planned again every few seconds, until a round changes nothing. So work
//! that the manager in charge has queued is waited for as long as that queue is seen to move.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use bulkhead_feeds::Version;
use bulkhead_model::ranges::RangeSet;
use bulkhead_model::shard::{HashRange, Space, hash_name};
use bulkhead_proto::insight::{Diff, PlannedWrite};
use futures::{StreamExt, stream};
use tokio::time::{Instant, sleep, timeout_at};

use super::looker::{Looker, NoPlan, Territory};
use super::planned::summarise;
use crate::dispatcher::{Key, Mapping, Runner};
use crate::reconciler::Purpose;

const BETWEEN_ROUNDS: Duration = Duration::from_secs(3);
const LONGEST: Duration = Duration::from_secs(25);
/// Only those that wait for live reads overlap.
const KEYS_AT_ONCE: usize = 8;

type Writes = Vec<(PlannedWrite, Version)>;

/// One controller's part of a diff.
struct Audit<'a> {
    looker: &'a Looker,
    runner: &'a Runner,
    namespace: Option<&'a str>,
    /// The keys that have had writes in every round.
    open: BTreeMap<Key, Writes>,
    /// Whether the last round differed from the one before.
    is_moving: bool,
    unjudged: Option<String>,
    /// Its caches were not filled, so having no writes means nothing.
    is_cold: bool,
}

impl Looker {
    pub async fn diff(
        &self,
        territory: &Territory,
        namespace: Option<&str>,
        controller: Option<&str>,
    ) -> Diff {
        let deadline = Instant::now() + LONGEST;
        let runners =
            self.runners.iter().filter(|it| controller.is_none_or(|only| it.controller.name == only));
        let mut audits: Vec<_> = runners.map(|runner| Audit::new(self, runner, namespace)).collect();
        let mut planned = 0;
        let first_round = async {
            let _alone = self.diffing.lock().await;
            for audit in &mut audits {
                audit.plan_all(territory).await;
                planned += 1;
            }
        };
        if timeout_at(deadline, first_round).await.is_err() {
            let names: BTreeSet<_> = audits.drain(planned..).map(|it| it.runner.controller.name).collect();
            let problem = format!("there was no time to plan {}", Vec::from_iter(names).join(", "));
            return Diff { problems: vec![problem], ..Diff::default() };
        }
        let later_rounds = async {
            while audits.iter().any(|audit| audit.is_moving) {
                sleep(BETWEEN_ROUNDS).await;
                for audit in audits.iter_mut().filter(|audit| audit.is_moving) {
                    audit.plan_again().await;
                }
            }
        };
        let _ = timeout_at(deadline, later_rounds).await;

        let mut diff = Diff::default();
        // Where a kind cannot be read, that is the better explanation, and waiting will not help.
        let cold = audits.iter().filter(|audit| audit.is_cold && audit.unjudged.is_none());
        let cold = Vec::from_iter(cold.map(|it| it.runner.controller.name).collect::<BTreeSet<_>>());
        if !cold.is_empty() {
            diff.problems.push(format!("the caches of {} are not filled yet", cold.join(", ")));
        }
        for Audit { runner, open, is_moving, unjudged, .. } in audits {
            let busy = is_moving.then(|| format!("work on {} of its keys is still in flight", open.len()));
            diff.unjudged.extend(busy.or(unjudged).map(|why| (runner.controller.name.to_owned(), why)));
            diff.writes.extend(open.into_values().flatten().map(|(write, _)| write).filter(|_| !is_moving));
        }
        diff.arrange();
        diff
    }
}

impl<'a> Audit<'a> {
    fn new(looker: &'a Looker, runner: &'a Runner, namespace: Option<&'a str>) -> Self {
        Self {
            looker,
            runner,
            namespace,
            open: BTreeMap::new(),
            is_moving: false,
            unjudged: None,
            is_cold: false,
        }
    }

    async fn plan_all(&mut self, territory: &Territory) {
        let (cache, runner) = (&self.looker.dispatcher.live.cache, self.runner);
        let (space, discovered) = (runner.controller.scope.space(), &cache.discovered());
        let only = self.namespace.map(hash_name).and_then(|hash| HashRange::new(hash, hash));
        let only = only.filter(|_| space == Space::Namespace).unwrap_or(HashRange::ALL);
        let ranges = territory.ranges(space).intersection(&RangeSet::from_iter([only]));
        let duty = runner.controller.scope.sole_home();
        if ranges.is_empty() || duty.is_some_and(|duty| !ranges.contains(duty.hash)) {
            return;
        }
        // An older apiserver lacks some kinds, and their controllers have nothing to do.
        let mut troubles =
            runner.views.iter().filter_map(|view| Some((view.kind(), view.trouble.lock().clone()?)));
        self.unjudged = troubles
            .find(|(_, trouble)| trouble.code != Some(404))
            .map(|(kind, trouble)| format!("{kind} cannot be read: {trouble}"));
        self.is_cold = runner.controller.uses_discovery && discovered.catalog.is_none();
        let mut keys = BTreeSet::new();
        for found in (Mapping { cache, runner, discovered }).seeds(&ranges, None) {
            keys.extend(found.into_iter().map(|(key, _)| key));
            tokio::task::yield_now().await;
        }
        self.open = self.plan(keys).await;
        self.is_moving = !self.open.is_empty();
    }

    async fn plan_again(&mut self) {
        let next = self.plan(self.open.keys().cloned().collect()).await;
        self.is_moving = !next.is_empty() && next != self.open;
        self.open = next;
    }

    /// The keys that have writes.
    async fn plan(&mut self, keys: BTreeSet<Key>) -> BTreeMap<Key, Writes> {
        let (looker, runner, mut open) = (self.looker, self.runner, BTreeMap::new());
        let rehearse =
            |key: Key| async move { (looker.rehearse(runner, &key, Purpose::Diff).await.plan, key) };
        let mut plans = stream::iter(keys).map(rehearse).buffer_unordered(KEYS_AT_ONCE);
        while let Some((plan, key)) = plans.next().await {
            let plan = match plan {
                Ok(plan) => plan,
                Err(NoPlan::Cold) => {
                    self.is_cold = true;
                    continue;
                }
                Err(why) => {
                    let place = matches!(why, NoPlan::Failed(_))
                        .then(|| format!("{} in {}: ", key.name, key.home.name));
                    self.unjudged.get_or_insert_with(|| format!("{}{why}", place.unwrap_or_default()));
                    continue;
                }
            };
            let wanted =
                plan.writes().filter(|write| self.namespace.is_none_or(|only| write.target.tenant() == only));
            let writes = summarise(runner.controller.name, wanted, &looker.dispatcher.writer.sender.braking);
            if !writes.is_empty() {
                open.insert(key, writes);
            }
        }
        open
    }
}
