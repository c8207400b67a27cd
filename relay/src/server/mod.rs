//! The relay process.

mod announce;
mod args;
mod headway;
mod metrics;
mod mirror;
#[cfg(test)]
mod mirror_tests;
mod pace;
mod service;
mod shelf;
mod topics;

use std::sync::Arc;
use std::time::Duration;

use bulkhead_feeds::{Api, Upstream};
use bulkhead_proto::relay::relay_server::RelayServer;
use bulkhead_protocol::{BadWorkerName, check_worker_name};
use bulkhead_serve::tls::{Role, TlsError};
use bulkhead_serve::{cluster, grpc, http};
use bulkhead_support::health::Readiness;
use futures::future::LocalBoxFuture;
use prometheus_client::registry::Registry;
use tokio_util::sync::CancellationToken;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::Server;

use self::announce::{Announcer, Refused};
pub use self::args::Args;
use self::metrics::Metrics;
use self::service::Service;
use self::topics::{MOST_TOPICS, Topics};

const HTTP_PORT: u16 = 7073;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("bad --name")]
    Name(#[from] BadWorkerName),
    #[error(transparent)]
    Tls(#[from] TlsError),
    #[error(transparent)]
    Connect(#[from] cluster::ConnectError),
    #[error(transparent)]
    Listen(#[from] http::ListenError),
    #[error(transparent)]
    Refused(#[from] Refused),
    #[error("cannot serve gRPC")]
    Serve(#[from] tonic::transport::Error),
}

/// Runs a relay until `shutdown`. It has nothing to hand over.
///
/// The box has the future compiled here, and not with the less optimised program that awaits it.
pub fn run(args: Args, shutdown: CancellationToken) -> LocalBoxFuture<'static, Result<(), Error>> {
    Box::pin(run_relay(args, shutdown))
}

async fn run_relay(args: Args, shutdown: CancellationToken) -> Result<(), Error> {
    check_worker_name(&args.name)?;
    let (dialer, tls) = (args.grpc.dialer(&args.coordinator)?, args.grpc.server()?);
    let client = cluster::connect(args.kubeconfig.as_deref(), args.master.as_ref()).await?;
    let listener = http::listen(args.listen).await?;
    let http_server =
        http::Server::bind(&args.serving, HTTP_PORT, args.grpc.insecure, client.clone()).await?;
    let listening = listener.local_addr().unwrap_or(args.listen);
    let address = args.advertise.map_or_else(|| listening.to_string(), |given| given.uri().to_string());

    let (readiness, mut registry) = (Readiness::default(), Registry::default());
    registry.register_collector(Box::new(args.grpc.expiry()));
    let (api, metrics) = (Api::new(client, true, &mut registry), Metrics::new(&mut registry));
    let topics = Arc::new(Topics::new(Upstream { api, history: Arc::default(), relays: None }, metrics));
    let (name, coordinators, check) = (args.name, args.coordinator, readiness.check("coordinator"));
    let announcer = Announcer { name, address, coordinators, dialer, check };

    let is_open = tls.is_none();
    let only_workers = move |request| if is_open { Ok(request) } else { Role::Worker.admit(request) };
    let router = Server::builder()
        // Ends the streams of workers that have vanished.
        .http2_keepalive_interval(Some(Duration::from_secs(10)))
        // A worker that gains a shard ends all of its watches at once.
        .http2_max_pending_accept_reset_streams(Some(2 * MOST_TOPICS))
        .add_service(InterceptedService::new(RelayServer::new(Service::new(topics.clone())), only_workers));
    tracing::info!(address = %listening, "serving");
    tokio::select! {
        outcome = announcer.run(&topics, &shutdown) => Ok(outcome?),
        outcome = grpc::serve(router, listener, tls) => Ok(outcome?),
        () = pace::keep_judging(&topics, readiness.check("apiserver")) => Ok(()),
        () = topics.keep_tidy() => Ok(()),
        () = http_server.serve(readiness.clone(), registry, Default::default()) => Ok(()),
    }
}
