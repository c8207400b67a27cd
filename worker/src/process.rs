//! The life of a worker process.

use std::collections::BTreeSet;
use std::sync::Arc;

use bulkhead_controllers::{BadSettings, Digests, Selection};
use bulkhead_model::features::Features;
use bulkhead_model::fleet::FleetName;
use bulkhead_relay::Directory;
use bulkhead_runtime::{Controller, Death, Runtime, Scope};
use bulkhead_serve::cluster::{self, ConnectError};
use bulkhead_serve::http::{self, ListenError};
use bulkhead_serve::tls::TlsError;
use bulkhead_support::health::Readiness;
use futures::future::LocalBoxFuture;
use prometheus_client::registry::Registry;
use tokio_util::sync::CancellationToken;

use crate::args::{Args, ProcessFlags};
use crate::attending::Attendant;
use crate::link::{Link, LinkConfig, LinkError};
use crate::stock_flags::Unsupported;

const HTTP_PORT: u16 = 10257;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Settings(#[from] BadSettings),
    #[error(transparent)]
    StockFlag(#[from] Unsupported),
    #[error(transparent)]
    Cloud(#[from] bulkhead_cloud::SetupError),
    #[error(transparent)]
    Tls(#[from] TlsError),
    #[error(transparent)]
    Connect(#[from] ConnectError),
    #[error(transparent)]
    Listen(#[from] ListenError),
    #[error(transparent)]
    Link(#[from] LinkError),
    #[error(transparent)]
    Runtime(#[from] Death),
}

/// Runs stock's controllers until `shutdown`, and then hands its shards over.
///
/// The box has the future compiled here, and not with the less optimised program that awaits it.
pub fn run(args: Args, shutdown: CancellationToken) -> LocalBoxFuture<'static, Result<(), Error>> {
    Box::pin(run_with(args, Vec::new(), shutdown))
}

/// Like [`run`], with further controllers.
pub(crate) async fn run_with(
    Args { process, mut settings, inert }: Args,
    own: Vec<Controller>,
    shutdown: CancellationToken,
) -> Result<(), Error> {
    inert.check()?;
    settings.check()?;
    let (provider, calls) = (settings.provider_flags(), settings.load_balancer_concurrency());
    if let Some(cloud) = bulkhead_cloud::open(provider, process.grpc.insecure, calls)? {
        settings.set_cloud(cloud);
    }
    let is_in_pod = std::env::var_os("KUBERNETES_SERVICE_HOST").is_some();
    settings.set_own_root_ca(cluster::root_ca(process.kubeconfig.as_deref()), is_in_pod);
    let mut selection = settings.select();
    selection.controllers.extend(own);
    let job = Job {
        fleet: FleetName::default(),
        selection,
        choices: settings.choices(),
        digests: settings.digests(),
        warnings: inert.warnings().chain(settings.warning()).collect(),
    };
    work(process, job, shutdown).await
}

/// What a worker is to do.
pub(crate) struct Job {
    pub fleet: FleetName,
    pub selection: Selection,
    /// The items of `--controllers`.
    pub choices: Vec<String>,
    pub digests: Digests,
    /// Logged once nothing can stop the start, so that an error stands alone.
    pub warnings: Vec<String>,
}

pub(crate) async fn work(args: ProcessFlags, job: Job, shutdown: CancellationToken) -> Result<(), Error> {
    let dialer = args.grpc.dialer(&args.coordinator)?;
    let client = cluster::connect(args.kubeconfig.as_deref(), args.master.as_ref()).await?;
    let server = http::Server::bind(&args.serving, HTTP_PORT, args.grpc.insecure, client.clone()).await?;
    let Selection { controllers, missing, feature_gates } = job.selection;
    let duties = controllers.iter().filter_map(|controller| match controller.scope() {
        Scope::Duty(duty) => Some(duty.to_owned()),
        _ => None,
    });
    let names: BTreeSet<_> = controllers.iter().map(|controller| controller.name().to_owned()).collect();
    let config = LinkConfig {
        name: args.name.clone(),
        fleet: job.fleet.to_string(),
        coordinators: args.coordinator.clone(),
        dialer: dialer.clone(),
        duties: duties.collect(),
        controllers: names.into_iter().collect(),
        controllers_flag: job.choices,
        missing_controllers: missing,
        feature_gates: feature_gates.clone(),
        digests: job.digests,
        side_leases: controllers
            .iter()
            .filter_map(|controller| controller.lease())
            .map(str::to_owned)
            .collect(),
    };

    let (readiness, mut registry) = (Readiness::default(), Registry::default());
    registry.register_collector(Box::new(args.grpc.expiry()));
    let options = args.runtime_options(&job.fleet);
    let relays =
        Directory::new(args.name.clone(), args.grpc.relay_dialer()?, options.protobuf, &mut registry);
    let runtime = Arc::new(Runtime::new(
        client.clone(),
        controllers,
        &options,
        Some(relays.clone()),
        &readiness,
        &mut registry,
    ));
    runtime.set_features(Features::assumed(&feature_gates));
    let link = Link::new(config, runtime.clone(), client, &readiness, &mut registry)?;

    job.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    tracing::info!(name = args.name, "worker started");
    let relay_addresses = link.relays();
    let attendant = Attendant {
        name: args.name,
        coordinators: args.coordinator,
        dialer,
        runtime: runtime.clone(),
        feature_gates,
    };
    tokio::select! {
        outcome = link.run(shutdown) => Ok(outcome?),
        () = attendant.run() => Ok(()),
        death = runtime.run() => Err(death.into()),
        () = relays.run(relay_addresses, runtime.history()) => Ok(()),
        () = server.serve(readiness, registry, Default::default()) => Ok(()),
    }
}
