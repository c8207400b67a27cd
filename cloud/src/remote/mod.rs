//! A provider in another process, reached over gRPC.

mod channel;

use std::fmt;
use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use bulkhead_proto::provider::provider_client::ProviderClient;
use bulkhead_proto::provider::{
    self as api, Capabilities, Ingress, InstanceMetadata, InstanceState, LoadBalancerId, LoadBalancerSpec,
    Node, Route,
};
use bulkhead_provider::{Provider, ProviderError, ProviderFlags, Reply};
use bulkhead_runtime::Grant;
use bulkhead_support::error::one_line;
use bulkhead_support::files;
use tokio::sync::{Mutex, Semaphore};
use tokio::time::{Instant, timeout};
use tonic::transport::Channel;
use tonic::{Code, Request, Response, Status};

use crate::SetupError;

type Client = ProviderClient<Channel>;

const CALLS_AT_ONCE: usize = 64;
/// With the longest deadline, this keeps a call within the time for which providers remember later ones.
const LONGEST_WAIT: Duration = Duration::from_secs(300);
const CAPABILITIES_LAST: Duration = Duration::from_secs(60);
const FAILURE_LASTS: Duration = Duration::from_millis(500);
/// Messages go into Events.
const LONGEST_MESSAGE: usize = 512;

pub struct RemoteProvider {
    client: Client,
    cluster_name: String,
    cloud_config: String,
    deadline: Duration,
    sequence: AtomicU64,
    /// With the time at which it lapses. Concurrent callers share one request.
    capabilities: Mutex<Option<(Reply<Capabilities>, Instant)>>,
    instances: Lane,
    load_balancers: Lane,
    routes: Lane,
}

/// The calls of one capability, so that slow load balancers hold up no node.
struct Lane {
    is_offered: fn(Capabilities) -> bool,
    places: Semaphore,
}

/// Leaves out the configuration, which may hold credentials.
impl fmt::Debug for RemoteProvider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RemoteProvider").finish_non_exhaustive()
    }
}

impl RemoteProvider {
    pub fn new(
        url: &str,
        flags: &ProviderFlags,
        insecure: bool,
        load_balancer_calls: Option<NonZeroUsize>,
    ) -> Result<Self, SetupError> {
        let read = |path: &str| {
            files::read_text(path).map_err(|source| SetupError::Config { path: path.into(), source })
        };
        let lane = |is_offered, places: usize| Lane {
            is_offered,
            places: Semaphore::new(places.min(Semaphore::MAX_PERMITS)),
        };
        Ok(Self {
            client: Client::new(channel::open(url, flags, insecure)?),
            cluster_name: flags.cluster_name.clone(),
            cloud_config: flags.config_file().map(read).transpose()?.unwrap_or_default(),
            deadline: flags.cloud_provider_timeout,
            sequence: AtomicU64::new(1),
            capabilities: Mutex::default(),
            instances: lane(|offered| offered.instances, CALLS_AT_ONCE),
            load_balancers: lane(
                |offered| offered.load_balancers,
                load_balancer_calls.map_or(CALLS_AT_ONCE, NonZeroUsize::get),
            ),
            routes: lane(|offered| offered.routes, CALLS_AT_ONCE),
        })
    }

    fn caller(&self, grant: &Grant) -> Option<api::Caller> {
        Some(api::Caller {
            cluster_name: self.cluster_name.clone(),
            cloud_config: self.cloud_config.clone(),
            shard: grant.shard.clone(),
            epoch: grant.epoch,
            sequence: self.sequence.fetch_add(1, Ordering::Relaxed),
        })
    }

    async fn call<M, T, F>(
        &self,
        lane: &Lane,
        grant: &Grant,
        message: M,
        rpc: impl FnOnce(Client, Request<M>) -> F,
    ) -> Reply<T>
    where
        F: Future<Output = Result<Response<T>, Status>>,
    {
        let admission = async {
            match (lane.is_offered)(self.capabilities(grant).await?) {
                true => Ok(lane.places.acquire().await),
                false => Err(ProviderError::Unsupported),
            }
        };
        let crowded = |_| ProviderError::Failed("too many calls are waiting for the provider".to_owned());
        let _place = timeout(LONGEST_WAIT, admission).await.map_err(crowded)??;
        self.send(message, rpc).await
    }

    async fn send<M, T, F>(&self, message: M, rpc: impl FnOnce(Client, Request<M>) -> F) -> Reply<T>
    where
        F: Future<Output = Result<Response<T>, Status>>,
    {
        let mut request = Request::new(message);
        request.set_timeout(self.deadline);
        let started = Instant::now();
        match timeout(self.deadline, rpc(self.client.clone(), request)).await {
            Ok(Ok(response)) => Ok(response.into_inner()),
            Ok(Err(status)) if started.elapsed() < self.deadline => Err(explain(&status)),
            _ => {
                Err(ProviderError::Failed(format!("the provider did not answer within {:?}", self.deadline)))
            }
        }
    }
}

fn explain(status: &Status) -> ProviderError {
    let mut message = match std::error::Error::source(status) {
        Some(cause) => format!("no answer from the provider: {}", one_line(cause)),
        None => format!("{} ({:?})", status.message().replace(char::is_control, " "), status.code()),
    };
    message.truncate(message.floor_char_boundary(LONGEST_MESSAGE));
    match status.code() {
        Code::NotFound => ProviderError::NotFound(message),
        Code::Aborted => ProviderError::Superseded(message),
        _ => ProviderError::Failed(message),
    }
}

#[async_trait]
impl Provider for RemoteProvider {
    async fn capabilities(&self, grant: &Grant) -> Reply<Capabilities> {
        let mut known = self.capabilities.lock().await;
        if let Some((reply, _)) = known.as_ref().filter(|(_, lapses)| Instant::now() < *lapses) {
            return reply.clone();
        }
        let request = api::GetCapabilitiesRequest { caller: self.caller(grant) };
        let reply = self
            .send(request, |mut client, request| async move { client.get_capabilities(request).await })
            .await;
        // It is handed on by other calls, for which "not found" would mean something.
        let reply = reply.map_err(|error| ProviderError::Failed(error.to_string()));
        *known = Some((
            reply.clone(),
            Instant::now() + if reply.is_ok() { CAPABILITIES_LAST } else { FAILURE_LASTS },
        ));
        reply
    }

    async fn instance_state(&self, grant: &Grant, node: Node) -> Reply<InstanceState> {
        let request = api::InstanceRequest { caller: self.caller(grant), node: Some(node) };
        self.call(&self.instances, grant, request, |mut client, request| async move {
            client.get_instance_state(request).await
        })
        .await
        .map(|status| status.state())
    }

    async fn instance_metadata(&self, grant: &Grant, node: Node) -> Reply<InstanceMetadata> {
        let request = api::InstanceRequest { caller: self.caller(grant), node: Some(node) };
        self.call(&self.instances, grant, request, |mut client, request| async move {
            client.get_instance_metadata(request).await
        })
        .await
    }

    async fn load_balancer(&self, grant: &Grant, id: LoadBalancerId) -> Reply<Vec<Ingress>> {
        let request = api::LoadBalancerRequest { caller: self.caller(grant), id: Some(id) };
        self.call(&self.load_balancers, grant, request, |mut client, request| async move {
            client.get_load_balancer(request).await
        })
        .await
        .map(|status| status.ingress)
    }

    async fn ensure_load_balancer(
        &self,
        grant: &Grant,
        id: LoadBalancerId,
        spec: LoadBalancerSpec,
        nodes: Vec<Node>,
    ) -> Reply<Vec<Ingress>> {
        let request = api::EnsureLoadBalancerRequest {
            caller: self.caller(grant),
            id: Some(id),
            spec: Some(spec),
            nodes,
        };
        self.call(&self.load_balancers, grant, request, |mut client, request| async move {
            client.ensure_load_balancer(request).await
        })
        .await
        .map(|status| status.ingress)
    }

    async fn update_load_balancer(
        &self,
        grant: &Grant,
        id: LoadBalancerId,
        spec: LoadBalancerSpec,
        nodes: Vec<Node>,
    ) -> Reply<()> {
        let request = api::EnsureLoadBalancerRequest {
            caller: self.caller(grant),
            id: Some(id),
            spec: Some(spec),
            nodes,
        };
        self.call(&self.load_balancers, grant, request, |mut client, request| async move {
            client.update_load_balancer(request).await
        })
        .await
        .map(drop)
    }

    async fn delete_load_balancer(&self, grant: &Grant, id: LoadBalancerId) -> Reply<()> {
        let request = api::LoadBalancerRequest { caller: self.caller(grant), id: Some(id) };
        self.call(&self.load_balancers, grant, request, |mut client, request| async move {
            client.delete_load_balancer(request).await
        })
        .await
        .map(drop)
    }

    async fn routes(&self, grant: &Grant) -> Reply<Vec<Route>> {
        let request = api::ListRoutesRequest { caller: self.caller(grant) };
        self.call(&self.routes, grant, request, |mut client, request| async move {
            client.list_routes(request).await
        })
        .await
        .map(|list| list.routes)
    }

    async fn create_route(&self, grant: &Grant, destination_cidr: String, target: Node) -> Reply<()> {
        let request =
            api::CreateRouteRequest { caller: self.caller(grant), destination_cidr, target: Some(target) };
        self.call(&self.routes, grant, request, |mut client, request| async move {
            client.create_route(request).await
        })
        .await
        .map(drop)
    }

    async fn delete_route(&self, grant: &Grant, route: Route) -> Reply<()> {
        let request = api::DeleteRouteRequest { caller: self.caller(grant), route: Some(route) };
        self.call(&self.routes, grant, request, |mut client, request| async move {
            client.delete_route(request).await
        })
        .await
        .map(drop)
    }
}
