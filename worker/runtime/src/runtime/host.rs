//! The runtime as a worker process sees it: start it, and tell it which shards to hold.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use bulkhead_feeds::{Api, ApiError, Feeds, History, Query, Relays, Upstream};
use bulkhead_model::features::Features;
use bulkhead_model::ids::IncarnationId;
use bulkhead_model::ranges::RangeSet;
use bulkhead_model::shard::Shard;
use bulkhead_support::health::{Check, Readiness};
use bulkhead_support::host::{Holding, KeyLoad, Released, Role, ShardHost};
use bulkhead_support::vitals::{NewestVersions, Vitals};
use prometheus_client::registry::Registry;
use tokio::sync::watch;
use tokio::task::{JoinError, JoinSet};
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::checks::check_caches;
use super::load::Scales;
use super::takeover::seed_gains;
use crate::cache::{
    Cache, CachedView, HeldRanges, Live, Subject, Views, follow_discovery, subscribe_to_known_views,
};
use crate::dispatcher::{Activity, Calls, Dispatcher, Router, Runner, dispatch};
use crate::health::{Monitor, Stuck};
use crate::limits::RateLimit;
use crate::looking::{Gauges, Looker};
use crate::metrics::Metrics;
use crate::reconciler::{Controller, Gate};
use crate::writer::{Braking, Ownership, Sender, Writer};

const SWEEP_PERIOD: Duration = Duration::from_secs(10);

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
    pub gates: &'static [Gate],
    /// An object that changes every few seconds. Reading it shows whether the feeds keep up in a cluster that is quiet.
    pub pulse: Option<Subject>,
    /// The name of the ConfigMap with the pauses and limits.
    pub brakes: Option<String>,
}

/// Why a runtime has ended. Either is a bug.
#[derive(Debug, thiserror::Error)]
pub enum Death {
    #[error("a task of the runtime died")]
    Task(#[from] JoinError),
    #[error("the runtime is stuck")]
    Stuck(#[from] Stuck),
}

pub struct Runtime {
    feeds: Arc<dyn Feeds>,
    cache: Arc<Cache>,
    router: Arc<Router>,
    dispatcher: Arc<Dispatcher>,
    ownership: Arc<Ownership>,
    scales: Scales,
    monitor: Arc<Monitor>,
    looker: Arc<Looker>,
    caches_check: Check,
    brakes_check: Check,
    small_read: Query,
}

impl Runtime {
    /// Nothing happens until [`Runtime::run`].
    pub fn new(
        client: kube::Client,
        controllers: Vec<Controller>,
        options: &Options,
        relays: Option<Arc<dyn Relays>>,
        readiness: &Readiness,
        registry: &mut Registry,
    ) -> Self {
        let (api, metrics) = (Api::new(client, options.protobuf, registry), Metrics::new(registry));
        let (mut views, ownership) = (Views::default(), Arc::<Ownership>::default());
        let history = views.history.clone();
        let runner = |controller| {
            Runner::new(controller, &mut views, options.writes_in_flight, options.rate_limit, &metrics)
        };
        let runners = controllers.into_iter().map(runner).map(Arc::new).collect();

        let feeds = Arc::new(Upstream { api: api.clone(), history: history.clone(), relays });
        let router = Arc::new(Router { runners, gates: options.gates, ownership: ownership.clone() });
        let cache = Arc::new(Cache::new(views, router.clone()));
        let live = Live { api: api.clone(), cache: cache.clone() };
        let braking = Braking::new(options.brakes.clone()).into();
        let sender = Sender { api, ownership: ownership.clone(), history, distress: Arc::default(), braking };
        let writer = Writer::new(sender, live.clone(), metrics.clone()).into();
        let (worker, contact, calls) = (options.worker.clone(), Arc::default(), Calls::default());
        let activity = Activity::default();
        let dispatcher = Arc::new(Dispatcher { worker, live, writer, contact, calls, activity, metrics });
        let looker = Arc::new(Looker::new(dispatcher.clone(), router.runners.clone()));
        registry.register_collector(Box::new(Gauges(looker.clone())));
        Self {
            feeds,
            cache,
            scales: Scales::new(&router.runners),
            router,
            dispatcher,
            looker,
            ownership,
            monitor: Monitor::new(options.pulse.clone(), readiness.check("apiserver")).into(),
            small_read: match &options.pulse {
                Some(Subject { kind, namespace, name }) => Query::metadata(*kind, namespace, name),
                None => Query::get("/version"),
            },
            caches_check: readiness.check("caches"),
            brakes_check: readiness.check("brakes"),
        }
    }

    /// Works until it is dropped. If it returns, the process should exit, so that its shards go to a worker that is
    /// whole.
    pub async fn run(&self) -> Death {
        let (mut tasks, api) = (JoinSet::new(), &self.dispatcher.live.api);
        let controllers = || self.router.runners.iter().map(|runner| &runner.controller);
        let caches_every_kind = controllers().any(Controller::watches_all_kinds);
        for subscription in subscribe_to_known_views(&self.cache, &*self.feeds, caches_every_kind) {
            tasks.spawn(subscription);
        }
        if controllers().any(|controller| controller.uses_discovery) {
            tasks.spawn(follow_discovery(
                self.cache.clone(),
                api.clone(),
                self.feeds.clone(),
                caches_every_kind,
            ));
        }
        for runner in &self.router.runners {
            tasks.spawn(dispatch(self.dispatcher.clone(), runner.clone()));
        }
        let ownership = self.ownership.clone();
        tasks.spawn(async move { ownership.enforce_deadline().await });
        let (writer, api, read) = (self.dispatcher.writer.clone(), api.clone(), self.small_read.clone());
        tasks.spawn(async move { writer.window.follow_latency(&api, &read).await });
        let (sender, check) = (self.dispatcher.writer.sender.clone(), self.brakes_check.clone());
        tasks.spawn(async move { sender.braking.follow(&sender.api, check).await });
        tasks.spawn(sweep(self.router.clone(), self.dispatcher.clone()));
        tasks.spawn(check_caches(self.cache.clone(), self.caches_check.clone()));
        let (monitor, dispatcher, router) =
            (self.monitor.clone(), self.dispatcher.clone(), self.router.clone());
        let mut monitoring =
            AbortOnDropHandle::new(tokio::spawn(
                async move { monitor.run(&dispatcher, &router.runners).await },
            ));
        loop {
            tokio::select! {
                Some(ended) = tasks.join_next() => if let Err(death) = ended { return death.into() },
                ended = &mut monitoring => return ended.map_or_else(Death::from, Death::from),
            }
        }
    }

    pub fn set_features(&self, features: Features) {
        if std::mem::replace(&mut *self.cache.features.write(), features) != features {
            tracing::info!(gates = ?Vec::from_iter(features.gates()), "behaving as Kubernetes 1.{}", features.minor);
            self.seed_aside(|router, cache| {
                router
                    .runners
                    .iter()
                    .for_each(|runner| router.seed(cache, runner, &RangeSet::everything(), None))
            });
        }
    }

    pub fn looker(&self) -> &Looker {
        &self.looker
    }

    /// Once this returns, no write starts that the stored pauses forbid.
    pub async fn read_brakes(&self) -> Result<(), ApiError> {
        let sender = &self.dispatcher.writer.sender;
        sender.braking.read(&sender.api).await
    }

    #[cfg(test)]
    pub(super) fn braking(&self) -> &Braking {
        &self.dispatcher.writer.sender.braking
    }

    /// For whoever learns that a relay's watches have broken.
    pub fn history(&self) -> &History {
        &self.dispatcher.writer.sender.history
    }

    fn forget_what_is_lost(&self) {
        self.dispatcher.metrics.readings.retain(|home| self.ownership.owns(home));
        self.router.forget_lost_keys();
    }

    /// Seeding a large shard takes a while, and the caller has heartbeats to send.
    fn seed_aside(&self, seed: impl FnOnce(&Router, &Cache) + Send + 'static) {
        let (router, cache) = (self.router.clone(), self.cache.clone());
        tokio::task::spawn_blocking(move || seed(&router, &cache));
    }
}

impl ShardHost for Runtime {
    fn renew(&self, incarnation: &IncarnationId, deadline: Instant) -> bool {
        self.ownership.renew(incarnation, deadline)
    }

    fn permit(&self, lease: &str, deadline: Instant, late_writes_until: Instant) {
        for runner in self.router.runners.iter().filter(|runner| runner.controller.lease() == Some(lease)) {
            if runner.author.permit.extend(deadline, late_writes_until) {
                let runner = runner.clone();
                self.seed_aside(move |router, cache| {
                    router.seed(cache, &runner, &RangeSet::everything(), None)
                });
            }
        }
    }

    fn revoke(&self) {
        self.ownership.revoke();
        self.forget_what_is_lost();
    }

    fn hold(&self, holdings: &[Holding]) {
        let gained = self.ownership.hold(holdings);
        self.cache.hold(HeldRanges::new(holdings));
        self.forget_what_is_lost();
        if !gained.is_empty() {
            tokio::spawn(seed_gains(self.router.clone(), self.cache.clone(), gained));
        }
    }

    async fn release(&self, shard: &Shard) -> Released {
        self.dispatcher.writer.release(shard).await
    }

    fn is_warm(&self, shard: &Shard) -> bool {
        let held = HeldRanges::new(&[Holding { shard: shard.clone(), role: Role::Standby }]);
        let is_filled =
            |view: &CachedView| held.wanted_by(view).iter().all(|range| view.synced().covers(range));
        // A kind that the apiserver refuses to list would otherwise hold up every move for ever.
        self.cache.declared_views().iter().all(|view| is_filled(view) || view.is_refused())
    }

    fn warmth_changes(&self) -> watch::Receiver<()> {
        self.cache.warmth()
    }

    fn loads(&self, shard: &Shard) -> Vec<KeyLoad> {
        self.scales.loads(&self.cache, shard)
    }

    fn take_vitals(&self) -> Vitals {
        self.monitor.take_vitals()
    }

    fn expect(&self, newest: NewestVersions) {
        self.monitor.expect(newest);
    }
}

async fn sweep(router: Arc<Router>, dispatcher: Arc<Dispatcher>) {
    loop {
        tokio::time::sleep(SWEEP_PERIOD).await;
        dispatcher.live.cache.sweep();
        dispatcher.writer.sweep();
        dispatcher.activity.sweep();
        router.sweep();
        dispatcher.metrics.cached_objects.set(dispatcher.live.cache.object_count() as i64);
    }
}
