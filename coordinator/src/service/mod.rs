//! The gRPC server.

mod admin;
mod audit;
mod fleet;
mod relays;
mod steering;

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::Request;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use axum::routing::post;
use bulkhead_proto::admin::admin_server::{self, AdminServer};
use bulkhead_proto::worker::fleet_server::{self, FleetServer};
use bulkhead_serve::tls::{Reloading, Role, ServerConfig};
use bulkhead_serve::{grpc, http};
use tokio::net::TcpListener;
use tonic::Status;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::Server;
use tonic_health::ServingStatus;
use tonic_health::server::HealthReporter;
use tower::ServiceExt;

pub use self::admin::AdminService;
pub use self::fleet::FleetService;
pub use self::steering::Steering;
use crate::replica::Replica;
use crate::store::StoreError;

#[derive(Debug, thiserror::Error)]
pub enum ServeError {
    #[error("cannot describe the gRPC services")]
    Reflection(#[from] tonic_reflection::server::Error),
    #[error("cannot serve gRPC")]
    Transport(#[from] tonic::transport::Error),
}

pub async fn serve(
    listener: TcpListener,
    tls: Option<Reloading<ServerConfig>>,
    replica: &Replica,
    fleet: Arc<FleetService>,
    admin: AdminService,
) -> Result<(), ServeError> {
    let (reporter, health) = tonic_health::server::health_reporter();
    let reflection = || {
        // The descriptors also have the services of relays and of cloud providers.
        let served = [
            admin_server::SERVICE_NAME,
            fleet_server::SERVICE_NAME,
            tonic_health::pb::health_server::SERVICE_NAME,
        ];
        let reflections = ["grpc.reflection.v1.ServerReflection", "grpc.reflection.v1alpha.ServerReflection"];
        let builder = tonic_reflection::server::Builder::configure();
        (served.into_iter().chain(reflections).fold(builder, |builder, name| builder.with_service_name(name)))
            .register_encoded_file_descriptor_set(tonic_reflection::pb::v1::FILE_DESCRIPTOR_SET)
            .register_encoded_file_descriptor_set(tonic_reflection::pb::v1alpha::FILE_DESCRIPTOR_SET)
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
        .add_service(InterceptedService::new(AdminServer::new(admin), only(Role::Admin)));
    tokio::select! {
        biased;
        () = report_health(replica, reporter) => Ok(()),
        outcome = grpc::serve(router, listener, tls) => Ok(outcome?),
    }
}

/// The admin calls for the HTTPS listener, where the cluster's RBAC decides who may post to each one's path.
pub fn admin_routes(admin: AdminService) -> Router {
    let server = AdminServer::new(admin);
    let call = async move |request: Request| match http::is_grpc(request.headers()) {
        true => server.oneshot(request).await.into_response(),
        // A browser sends its client certificate with any site's form, but cannot give that this type.
        false => StatusCode::UNSUPPORTED_MEDIA_TYPE.into_response(),
    };
    Router::new().route(&format!("/{}/{{call}}", admin_server::SERVICE_NAME), post(call))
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
