//! The worker's link to the coordinators. [`Session`] decides; this makes the calls and keeps the time.
//!
//! It has a thread of its own, so that no amount of work delays a heartbeat. A worker that is stuck says so instead.

mod calls;
mod metrics;
mod move_spans;
mod probe;

use std::sync::Arc;
use std::time::Duration;

use bulkhead_controllers::Digests;
use bulkhead_model::ids::IncarnationId;
use bulkhead_proto::worker::fleet_client::FleetClient;
use bulkhead_protocol::{self as protocol, BadWorkerName, Call, Profile, Session};
use bulkhead_serve::tls::Dialer;
use bulkhead_support::backoff::Backoff;
use bulkhead_support::error::one_line;
use bulkhead_support::health::{Check, Readiness};
use bulkhead_support::host::ShardHost;
use prometheus_client::registry::Registry;
use tokio::runtime::Handle;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use tonic::transport::Endpoint;
use tracing::{info, warn};

use self::calls::Event;
use self::metrics::Metrics;

pub struct LinkConfig {
    pub name: String,
    pub fleet: String,
    /// Tried in turn.
    pub coordinators: Vec<Endpoint>,
    pub dialer: Dialer,
    /// The cluster duties that this worker can do.
    pub duties: Vec<String>,
    /// The controllers that are on.
    pub controllers: Vec<String>,
    /// The items of `--controllers`, so that a refused takeover can say what to change them to.
    pub controllers_flag: Vec<String>,
    /// Stock's default controllers that this worker neither runs nor was told by name to turn off, each
    /// with the reason, such as "needs --allocate-node-cidrs".
    pub missing_controllers: Vec<(String, String)>,
    pub side_leases: Vec<String>,
    pub feature_gates: bulkhead_model::features::Gates,
    pub digests: Digests,
}

#[derive(Debug, thiserror::Error)]
pub enum LinkError {
    #[error("bad --name")]
    Name(#[from] BadWorkerName),

    #[error("--coordinator names no address")]
    NoAddress,
    #[error("the coordinator refuses this worker: {0}")]
    Refused(String),
    #[error("the link's thread has failed")]
    Thread(#[from] std::io::Error),
}

pub struct Link<H> {
    profile: Profile,
    digests: Digests,
    coordinators: Vec<Endpoint>,
    dialer: Dialer,
    host: Arc<H>,
    client: kube::Client,
    registered: Check,
    admitted: Check,
    metrics: Metrics,
    moves: move_spans::MoveSpans,
    relays: watch::Sender<Option<Vec<String>>>,

    /// What the last call to a coordinator failed with, to log each trouble once.
    trouble: Option<String>,
}

impl<H: ShardHost> Link<H> {
    pub fn new(
        config: LinkConfig,
        host: Arc<H>,
        client: kube::Client,
        readiness: &Readiness,
        registry: &mut Registry,
    ) -> Result<Self, LinkError> {
        protocol::check_worker_name(&config.name)?;
        let coordinators = config.coordinators;
        if coordinators.is_empty() {
            return Err(LinkError::NoAddress);
        }
        let profile = Profile {
            name: config.name,
            fleet: config.fleet,
            duties: config.duties.into_iter().collect(),
            controllers: config.controllers,
            controllers_flag: config.controllers_flag,
            missing_controllers: config.missing_controllers.into_iter().collect(),
            feature_gates: config.feature_gates,
            side_leases: config.side_leases.into_iter().collect(),
            ..Profile::default()
        };
        Ok(Self {
            profile,
            digests: config.digests,
            coordinators,
            dialer: config.dialer,
            host,
            client,
            registered: readiness.check("coordinator"),
            admitted: readiness.check("fence"),
            metrics: Metrics::new(registry),
            moves: Default::default(),
            relays: watch::Sender::default(),
            trouble: None,
        })
    }

    /// Their addresses, once a coordinator has named them.
    pub fn relays(&self) -> watch::Receiver<Option<Vec<String>>> {
        self.relays.subscribe()
    }

    /// Works for the coordinators until `shutdown`, then hands the shards over. That takes 28 s at most.
    pub async fn run(mut self, shutdown: CancellationToken) -> Result<(), LinkError> {
        if shutdown.run_until_cancelled(self.learn_identity()).await.is_none() {
            return Ok(());
        }
        let (workers, abandoned) = (Handle::current(), CancellationToken::new());
        let _with_this_future = abandoned.clone().drop_guard();
        let on_own_thread = move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
            let outcome = runtime.block_on(abandoned.run_until_cancelled(self.serve(&workers, &shutdown)));
            self.host.revoke();
            // A name lookup that hangs must not hold up the exit.
            runtime.shutdown_background();
            outcome.unwrap_or(Ok(()))
        };
        tokio::task::spawn_blocking(on_own_thread).await.map_err(std::io::Error::from)?
    }

    async fn learn_identity(&mut self) {
        let mut backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(2));
        loop {
            match probe::identity(&self.client).await {
                Ok(identity) => return (self.profile.user, self.profile.groups) = identity,
                Err(error) => {
                    let problem = format!("cannot reach the apiserver: {}", one_line(&error));
                    if backoff.failures() == 0 {
                        warn!("{problem}; retrying");
                    }
                    self.registered.fail("waiting for the apiserver");
                    self.admitted.fail(problem);
                }
            }
            backoff.wait().await;
        }
    }

    /// Whatever may wait for the apiserver or for a file is left to the `workers`.
    async fn serve(&mut self, workers: &Handle, shutdown: &CancellationToken) -> Result<(), LinkError> {
        let mut session = Session::new(self.host.clone(), Instant::now());
        let (events, mut inbox) = mpsc::unbounded_channel();
        let mut warmth = self.host.warmth_changes();
        // Dropping a set ends its tasks.
        let (mut tasks, mut watching, mut probing) = (JoinSet::new(), JoinSet::new(), JoinSet::new());
        let _settings = AbortOnDropHandle::new(
            workers.spawn(calls::follow_settings(self.digests.clone(), events.clone())),
        );
        let mut route = session.route();
        let mut fleet = self.connect(route);
        let mut incarnation: Option<IncarnationId> = None;
        let mut leaving = false;
        loop {
            let now = Instant::now();
            let calls = session.poll(now);
            if session.is_done() {
                return Ok(());
            }
            let rerouted = route != session.route();
            if rerouted {
                route = session.route();
                fleet = self.connect(route);
            }
            let reborn = incarnation.as_ref() != session.incarnation();
            if reborn {
                incarnation = session.incarnation().cloned();
                self.note_incarnation(incarnation.is_some());
                probing = JoinSet::new();
            }
            if rerouted || reborn {
                watching = JoinSet::new();
            }
            if let Some(id) = &incarnation {
                if watching.is_empty() {
                    watching.spawn(calls::watch(fleet.clone(), id.clone(), events.clone()));
                }
                if probing.is_empty() {
                    let check = self.admitted.clone();
                    probing.spawn_on(
                        probe::keep_probing(self.client.clone(), id.clone(), check, events.clone()),
                        workers,
                    );
                }
            }
            for call in calls {
                let fleet = fleet.clone();
                match call {
                    Call::Register => tasks.spawn(calls::register(fleet, self.profile.clone(), now)),
                    Call::Beat(beat) => tasks.spawn(calls::beat(fleet, beat, now)),
                    Call::Leave(id, farewell) => tasks.spawn(calls::leave(fleet, id, farewell)),
                    Call::Release(shard, epoch) => {
                        tasks.spawn(calls::release(self.host.clone(), shard, epoch))
                    }
                };
            }
            self.metrics.observe(session.report());
            self.moves.close_finished(session.report());

            tokio::select! {
                Some(Ok(event)) = tasks.join_next() => self.handle(event, &mut session)?,
                Some(event) = inbox.recv() => self.handle(event, &mut session)?,
                Ok(()) = warmth.changed() => session.on_warmth_change(),
                () = sleep_until(session.wake_at()) => {}
                () = shutdown.cancelled(), if !leaving => {
                    info!("handing shards over before exiting");
                    leaving = true;
                    session.leave(Instant::now());
                }
            }
        }
    }

    /// Always a new connection, so that one address in front of several replicas also fails over.
    fn connect(&self, route: usize) -> calls::Fleet {
        FleetClient::new(
            self.dialer
                .channel(self.coordinators[route % self.coordinators.len()].uri(), |endpoint| endpoint),
        )
    }

    fn note_incarnation(&self, is_registered: bool) {
        self.admitted.fail("the apiserver has not accepted a new incarnation yet");
        if is_registered {
            self.metrics.incarnations.inc();
            self.registered.pass();
        } else {
            self.registered.fail(self.trouble.as_deref().unwrap_or("not registered"));
        }
    }

    fn handle(&mut self, event: Event, session: &mut Session<H>) -> Result<(), LinkError> {
        let now = Instant::now();
        match event {
            Event::Registered { sent, registered } => session.on_registered(sent, registered, now),
            Event::Refused(why) => return Err(LinkError::Refused(why)),
            Event::Acked { incarnation, sent, ack, relays } => {
                self.relays.send_if_modified(|known| known.replace(relays) != *known);
                self.trouble = None;
                ack.assignment
                    .iter()
                    .for_each(|assignment| self.moves.follow(assignment, &self.profile.name));
                session.on_ack(&incarnation, sent, ack, now);
            }
            Event::Failed { sent, problem } => {
                self.metrics.failed_calls.inc();
                if session.incarnation().is_none() {
                    self.registered.fail(&problem);
                }
                if self.trouble.is_none() {
                    let address = self.coordinators[session.route() % self.coordinators.len()].uri();
                    warn!(%address, "{problem}; retrying");
                }
                self.trouble = Some(problem);
                session.on_failure(sent, now);
            }
            Event::Ended(incarnation) => session.on_ended(&incarnation, now),
            Event::Left(incarnation) => session.on_left(&incarnation),
            Event::NotLeft => {}
            Event::Assigned(incarnation, assignment) => {
                self.moves.follow(&assignment, &self.profile.name);
                session.on_assignment(&incarnation, assignment, now);
            }
            Event::StandDown(incarnation) => session.on_stand_down(&incarnation, now),
            Event::Admitted(incarnation, fence) => session.on_admitted(&incarnation, fence, now),
            Event::Settings(digests) => session.on_settings(digests),
            Event::Released(shard, epoch, released) => session.on_released(&shard, epoch, released, now),
        }
        Ok(())
    }
}
