//! The mock provider's gRPC server, and its faults.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use bulkhead_proto::provider as api;
use bulkhead_proto::provider::provider_server::{Provider, ProviderServer};
use parking_lot::{Mutex, MutexGuard};
use rand::seq::IndexedRandom;
use tokio::sync::oneshot;
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Server, ServerTlsConfig};
use tonic::{Request, Response, Status};

use super::Cloud;
use crate::Link;

type Reply<T> = Result<Response<T>, Status>;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Trouble {
    #[default]
    None,
    /// The call takes effect this late, even if the caller has given up.
    Slow(Duration),
    Failing,
    /// The call takes effect, and then fails.
    LosingReplies,
}

#[derive(Clone, Default)]
struct Service {
    cloud: Arc<Mutex<Cloud>>,
    troubles: Arc<Mutex<Vec<Trouble>>>,
    late_calls: Arc<Mutex<JoinSet<()>>>,
}

/// Offers everything. Dropping it stops it.
pub struct MockProvider {
    service: Service,
    link: Link,
    _server: AbortOnDropHandle<Result<(), tonic::transport::Error>>,
}

impl MockProvider {
    pub fn start(tls: Option<ServerTlsConfig>) -> Result<Self> {
        let (service, incoming) = (Service::default(), TcpIncoming::bind((Ipv4Addr::LOCALHOST, 0).into())?);
        let link = Link::to(incoming.local_addr()?)?;
        let mut server = tls.into_iter().try_fold(Server::builder(), Server::tls_config)?;
        let serving = server
            .add_service(ProviderServer::new(service.clone()))
            .serve_with_incoming(incoming.with_nodelay(Some(true)));
        Ok(Self { service, link, _server: AbortOnDropHandle::new(tokio::spawn(serving)) })
    }

    pub fn address(&self) -> std::net::SocketAddr {
        self.link.address()
    }

    pub fn cloud(&self) -> MutexGuard<'_, Cloud> {
        self.service.cloud.lock()
    }

    /// Each call meets one of these, at random.
    pub fn set_troubles(&self, troubles: &[Trouble]) {
        *self.service.troubles.lock() = troubles.to_vec();
    }

    /// How many slow calls have yet to take effect.
    pub fn late_calls(&self) -> usize {
        let mut calls = self.service.late_calls.lock();
        while calls.try_join_next().is_some() {}
        calls.len()
    }

    /// Drops connections and unfinished calls, and forgets who has called. What was built stays.
    pub fn restart(&self) {
        self.link.cut();
        self.service.late_calls.lock().abort_all();
        self.cloud().marks.clear();
        self.link.restore();
    }
}

impl Service {
    async fn serve<M: Send + 'static, T: Send + 'static>(
        &self,
        request: Request<M>,
        effect: fn(&mut Cloud, M) -> Result<T, Status>,
    ) -> Reply<T> {
        if !request.metadata().contains_key("grpc-timeout") {
            return Err(Status::invalid_argument("the call has no deadline"));
        }
        let trouble = self.troubles.lock().choose(&mut rand::rng()).copied().unwrap_or_default();
        let cloud = self.cloud.clone();
        let act = move || effect(&mut cloud.lock(), request.into_inner()).map(Response::new);
        match trouble {
            Trouble::None => act(),
            Trouble::Failing => Err(Status::internal("the cloud is down")),
            Trouble::LosingReplies => act().and(Err(Status::unavailable("the reply was lost"))),
            Trouble::Slow(delay) => {
                let (sender, reply) = oneshot::channel();
                self.late_calls.lock().spawn(async move {
                    tokio::time::sleep(delay).await;
                    let _ = sender.send(act());
                });
                reply.await.unwrap_or_else(|_| Err(Status::unavailable("the provider has restarted")))
            }
        }
    }
}

#[tonic::async_trait]
impl Provider for Service {
    async fn get_capabilities(
        &self,
        request: Request<api::GetCapabilitiesRequest>,
    ) -> Reply<api::Capabilities> {
        self.serve(request, |_, _| {
            Ok(api::Capabilities { instances: true, load_balancers: true, routes: true })
        })
        .await
    }

    async fn get_instance_state(&self, request: Request<api::InstanceRequest>) -> Reply<api::InstanceStatus> {
        self.serve(request, |cloud, request| {
            let instance = cloud.instances.get(&request.node.unwrap_or_default().name);
            Ok(api::InstanceStatus { state: instance.map(|(state, _)| *state).unwrap_or_default().into() })
        })
        .await
    }

    async fn get_instance_metadata(
        &self,
        request: Request<api::InstanceRequest>,
    ) -> Reply<api::InstanceMetadata> {
        self.serve(request, |cloud, request| {
            cloud.last_caller = request.caller.unwrap_or_default();
            let instance = cloud.instances.get(&request.node.unwrap_or_default().name);
            instance.map(|(_, metadata)| metadata.clone()).ok_or_else(|| Status::not_found("no such machine"))
        })
        .await
    }

    async fn get_load_balancer(
        &self,
        request: Request<api::LoadBalancerRequest>,
    ) -> Reply<api::LoadBalancerStatus> {
        self.serve(request, |cloud, request| cloud.status(&request.id.unwrap_or_default().uid)).await
    }

    async fn ensure_load_balancer(
        &self,
        request: Request<api::EnsureLoadBalancerRequest>,
    ) -> Reply<api::LoadBalancerStatus> {
        self.serve(request, Cloud::ensure).await
    }

    async fn update_load_balancer(
        &self,
        request: Request<api::EnsureLoadBalancerRequest>,
    ) -> Reply<api::Done> {
        self.serve(request, Cloud::update).await
    }

    async fn delete_load_balancer(&self, request: Request<api::LoadBalancerRequest>) -> Reply<api::Done> {
        self.serve(request, Cloud::delete).await
    }

    async fn list_routes(&self, request: Request<api::ListRoutesRequest>) -> Reply<api::RouteList> {
        self.serve(request, |cloud, _| {
            Ok(api::RouteList { routes: cloud.routes.values().cloned().collect() })
        })
        .await
    }

    async fn create_route(&self, request: Request<api::CreateRouteRequest>) -> Reply<api::Done> {
        self.serve(request, Cloud::create_route).await
    }

    async fn delete_route(&self, request: Request<api::DeleteRouteRequest>) -> Reply<api::Done> {
        self.serve(request, Cloud::delete_route).await
    }
}
