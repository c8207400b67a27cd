//! The runtime as a worker process sees it: start it, and tell it which shards to hold.

#[cfg(test)]
mod fake_apiserver;
mod load;
#[cfg(test)]
mod tests;

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use bulkhead_model::ids::IncarnationId;
use bulkhead_model::shard::{HashRange, Shard, Space};
use bulkhead_support::health::{Check, Readiness};
use bulkhead_support::host::{Holding, KeyLoad, Released, Role, ShardHost};
use prometheus_client::registry::Registry;
use tokio::sync::watch;
use tokio::task::{JoinError, JoinSet};
use tokio::time::Instant;

use crate::api::{Api, Query, RateLimit};
use crate::cache::{Cache, Feed};
use crate::controller::Controller;
use crate::core::{Core, Runner};
use crate::feeder::Feeder;
use crate::held::Held;
use crate::metrics::Metrics;
use crate::{discovery, pass};

const SWEEP_PERIOD: Duration = Duration::from_secs(10);

/// How long a release waits for Events that have yet to be sent. The shard is paused meanwhile.
const EVENT_GRACE: Duration = Duration::from_millis(100);

#[derive(Clone, Debug)]
pub struct Options {
    /// For traces.
    pub worker: String,
    /// For each controller.
    pub writes_in_flight: NonZeroUsize,
    pub rate_limit: Option<RateLimit>,
    /// Whether lists and watches may be protobuf.
    pub protobuf: bool,
    /// Only those count whose kinds some controller caches.
    pub gates: &'static [crate::Gate],
}

pub struct Runtime {
    core: Arc<Core>,
    scales: load::Scales,
    apiserver: Check,
    caches: Check,
}

impl Runtime {
    /// Nothing happens until [`Runtime::run`].
    pub fn new(
        client: kube::Client,
        controllers: Vec<Controller>,
        options: &Options,
        readiness: &Readiness,
        registry: &mut Registry,
    ) -> Self {
        let (cache, metrics) = (Cache::default(), Metrics::new(registry));
        let runners = controllers
            .into_iter()
            .map(|controller| Arc::new(Runner::new(controller, &cache, options, &metrics)))
            .collect();
        let core = Core {
            worker: options.worker.clone(),
            gates: options.gates,
            causes: Default::default(),
            api: Api::new(client, metrics.clone(), options.protobuf),
            declared_feeds: cache.feeds(),
            cache,
            runners,
            metrics,
            ownership: Default::default(),
            writer: Default::default(),
            discovery: Default::default(),
            contact: Default::default(),
            api_changed: Default::default(),
            held: Default::default(),
            warmth: Default::default(),
            largest_kind: Default::default(),
        };
        Self {
            core: core.into(),
            scales: Default::default(),
            apiserver: readiness.check("apiserver"),
            caches: readiness.check("caches"),
        }
    }

    /// Works until it is dropped. It returns only if one of its own tasks has died, which is a bug; the process
    /// should then exit, so that its shards go to a worker that is whole.
    pub async fn run(&self) -> JoinError {
        let mut tasks = JoinSet::new();
        for feed in &self.core.declared_feeds {
            tasks.spawn(Feeder::new(self.core.clone(), feed.clone()).run());
        }
        for runner in &self.core.runners {
            tasks.spawn(dispatch(self.core.clone(), runner.clone()));
        }
        if self.core.runners.iter().any(|runner| runner.controller.uses_discovery) {
            tasks.spawn(discovery::run(self.core.clone()));
        }
        let core = self.core.clone();
        tasks.spawn(async move { core.ownership.enforce_deadline().await });
        tasks.spawn(sweep(self.core.clone()));
        tasks.spawn(check_apiserver(self.core.clone(), self.apiserver.clone()));
        tasks.spawn(check_caches(self.core.clone(), self.caches.clone()));
        loop {
            if let Some(Err(death)) = tasks.join_next().await {
                return death;
            }
        }
    }

    fn forget_lost_keys(&self) {
        self.core.metrics.readings.retain(|home| self.core.ownership.owns(home));
        for runner in &self.core.runners {
            runner.queue.retain(|key, _, _| self.core.ownership.owns(&key.home));
        }
    }
}

impl ShardHost for Runtime {
    fn renew(&self, incarnation: &IncarnationId, deadline: Instant) -> bool {
        self.core.ownership.renew(incarnation, deadline)
    }

    fn permit(&self, lease: &str, deadline: Instant, late_writes_until: Instant) {
        for runner in self.core.runners.iter().filter(|runner| runner.controller.lease() == Some(lease)) {
            if runner.permit.extend(deadline, late_writes_until) {
                let (core, runner) = (self.core.clone(), runner.clone());
                tokio::task::spawn_blocking(move || core.seed(&runner, HashRange::ALL, None));
            }
        }
    }

    fn revoke(&self) {
        self.core.ownership.revoke();
        self.forget_lost_keys();
    }

    fn hold(&self, holdings: &[Holding]) {
        let gained = self.core.ownership.hold(holdings);
        let held = Held::new(holdings);
        self.core.held.send_if_modified(|before| std::mem::replace(before, held) != *before);
        self.forget_lost_keys();
        let core = self.core.clone();
        // Seeding a large shard takes a while, and the caller has heartbeats to send.
        tokio::task::spawn_blocking(move || {
            gained.into_iter().for_each(|(space, range)| core.seed_after_gain(space, range))
        });
    }

    async fn release(&self, shard: &Shard) -> Released {
        self.core.ownership.quiet(shard).await;
        let _ = tokio::time::timeout(EVENT_GRACE, self.core.writer.events.flush(shard)).await;
        self.core.ownership.close(shard).await
    }

    fn is_warm(&self, shard: &Shard) -> bool {
        let held = Held::new(&[Holding { shard: shard.clone(), role: Role::Standby }]);
        // A kind that the apiserver refuses to list would otherwise hold up every move for ever.
        let is_refused = |feed: &Feed| {
            feed.problem
                .lock()
                .as_ref()
                .is_some_and(|problem| problem.code.is_some() && !problem.is_throttled())
        };
        self.core.declared_feeds.iter().all(|feed| has_all(feed, &held) || is_refused(feed))
    }

    fn warmth_changes(&self) -> watch::Receiver<()> {
        self.core.warmth.subscribe()
    }

    fn loads(&self, shard: &Shard) -> Vec<KeyLoad> {
        self.scales.loads(&self.core, shard)
    }
}

fn has_all(feed: &Feed, held: &Held) -> bool {
    let (wanted, synced) = (held.wanted_by(feed), feed.synced.read());
    wanted.iter().all(|range| synced.covers(range))
}

/// Starts a task for each key that the queue lets out.
async fn dispatch(core: Arc<Core>, runner: Arc<Runner>) {
    let mut passes = JoinSet::new();
    loop {
        tokio::select! {
            job = runner.queue.next() => drop(passes.spawn(pass::run(core.clone(), runner.clone(), job))),
            Some(ended) = passes.join_next() => {
                // Reconcilers' panics are caught inside the pass, so this one is the runtime's own.
                if let Err(death) = ended {
                    std::panic::resume_unwind(Box::new(death));
                }
            }
        }
    }
}

async fn sweep(core: Arc<Core>) {
    loop {
        tokio::time::sleep(SWEEP_PERIOD).await;
        core.cache.sweep();
        core.causes.sweep();
        core.ownership.sweep();
        core.writer.events.sweep();
        for runner in &core.runners {
            runner.queue.retain(|key, notes, has_timer| {
                core.ownership.owns(&key.home) && (has_timer || notes.are_worth_keeping())
            });
        }
        let homes = [Space::Namespace, Space::Node, Space::Cluster]
            .map(|space| core.cache.partitions(space, HashRange::ALL));
        let objects: usize = homes
            .iter()
            .flatten()
            .chain([&core.cache.shared])
            .map(|partition| partition.object_count())
            .sum();
        core.metrics.cached_objects.set(objects as i64);
    }
}

/// Watches can stay silent for a minute, so they show a lost apiserver too late.
async fn check_apiserver(core: Arc<Core>, check: Check) {
    loop {
        let reached = core.api.query(&Query::get("/version")).await;
        match &reached {
            Ok(_) => {
                core.contact.confirm();
                check.pass();
            }
            Err(error) => {
                core.contact.lose();
                check.fail(error);
            }
        }
        tokio::time::sleep(Duration::from_secs(if reached.is_ok() { 5 } else { 1 })).await;
    }
}

/// Ready once the first shards are listed. Later gains are not waited for: they pause no other shard.
async fn check_caches(core: Arc<Core>, check: Check) {
    let mut changes = core.warmth.subscribe();
    loop {
        let problem = core.declared_feeds.iter().find_map(|feed| {
            let is_unlisted = feed.synced.read().is_empty() && !core.held.borrow().wanted_by(feed).is_empty();
            let problem = feed.problem.lock().clone();
            // An older apiserver lacks some kinds. Their controllers have nothing to do, and wait.
            let is_served = problem.as_ref().is_none_or(|problem| problem.code != Some(404));
            let problem = problem.map(|problem| problem.to_string());
            (is_unlisted && is_served)
                .then(|| format!("{}: {}", feed.kind(), problem.as_deref().unwrap_or("not listed yet")))
        });
        problem.map_or_else(|| check.pass(), |problem| check.fail(problem));
        let _ = changes.changed().await;
    }
}
