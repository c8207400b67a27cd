//! The gRPC server.

mod admin;
mod fleet;

use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use bulkhead_proto::admin::admin_server::{self, AdminServer};
use bulkhead_proto::worker::fleet_server::{self, FleetServer};
use bulkhead_serve::tls::{self, Reloading, Role, ServerConfig};
use futures::{FutureExt, Stream, StreamExt};
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;
use tonic::{Response, Status};
use tonic_health::ServingStatus;
use tonic_health::server::HealthReporter;

use self::admin::AdminService;
pub use self::fleet::FleetService;
use crate::Error;
use crate::replica::Replica;
use crate::store::StoreError;

pub async fn serve(
    listener: TcpListener,
    tls: Option<Reloading<ServerConfig>>,
    replica: Arc<Replica>,
    fleet: Arc<FleetService>,
) -> Result<(), Error> {
    let (reporter, health) = tonic_health::server::health_reporter();
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(bulkhead_proto::DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    let is_open = tls.is_none();
    let only = |role: Role| move |request| if is_open { Ok(request) } else { role.admit(request) };
    let router = Server::builder()
        // Ends the streams of workers that have vanished.
        .http2_keepalive_interval(Some(Duration::from_secs(30)))
        .add_service(health)
        .add_service(reflection().build_v1()?)
        .add_service(reflection().build_v1alpha()?)
        .add_service(InterceptedService::new(FleetServer::from_arc(fleet), only(Role::Worker)))
        .add_service(InterceptedService::new(
            AdminServer::new(AdminService::new(replica.clone())),
            only(Role::Admin),
        ));
    let server = match tls {
        Some(config) => {
            router.serve_with_incoming(tls::accept(listener, config).map(Ok::<_, std::io::Error>)).boxed()
        }
        None => router.serve_with_incoming(TcpIncoming::from(listener).with_nodelay(Some(true))).boxed(),
    };
    tokio::select! {
        biased;
        () = report_health(&replica, reporter) => Ok(()),
        outcome = server => Ok(outcome?),
    }
}

/// A replica can serve for as long as it reaches etcd.
async fn report_health(replica: &Replica, reporter: HealthReporter) {
    let mut mirror = replica.mirror.clone();
    loop {
        let is_serving = mirror.borrow().is_some();
        let status = if is_serving { ServingStatus::Serving } else { ServingStatus::NotServing };
        for service in ["", fleet_server::SERVICE_NAME, admin_server::SERVICE_NAME] {
            reporter.set_service_status(service, status).await;
        }
        if mirror.wait_for(|state| state.is_some() != is_serving).await.is_err() {
            return;
        }
    }
}

impl From<StoreError> for Status {
    fn from(error: StoreError) -> Self {
        Self::unavailable(error.to_string())
    }
}

type Replies<T> = Pin<Box<dyn Stream<Item = Result<T, Status>> + Send>>;

/// The sending end of a streamed reply.
struct Outbox<T>(mpsc::Sender<Result<T, Status>>);

impl<T> Outbox<T> {
    async fn send(&self, message: T) {
        // If the caller has hung up, `stream` ends the task.
        let _ = self.0.send(Ok(message)).await;
    }
}

/// Streams what `produce` sends and then its error, if any. It is dropped when the caller hangs up.
fn stream<T, F>(produce: impl FnOnce(Outbox<T>) -> F) -> Response<Replies<T>>
where
    T: Send + 'static,
    F: Future<Output = Result<(), Status>> + Send + 'static,
{
    let (sender, receiver) = mpsc::channel(1);
    let producing = produce(Outbox(sender.clone()));
    tokio::spawn(async move {
        tokio::select! {
            () = sender.closed() => {}
            outcome = producing => {
                if let Err(status) = outcome {
                    let _ = sender.send(Err(status)).await;
                }
            }
        }
    });
    Response::new(Box::pin(ReceiverStream::new(receiver)))
}
