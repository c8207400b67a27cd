//! The seam between the controllers and a cloud. `provider.proto` has the meaning of each call and message.

use std::fmt::Debug;
use std::sync::Arc;

use async_trait::async_trait;
use bulkhead_proto::provider::{
    Capabilities, Ingress, InstanceMetadata, InstanceState, LoadBalancerId, LoadBalancerSpec, Node, Route,
};
use bulkhead_runtime::Grant;

use crate::pools::Pools;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ProviderError {
    /// It is not among the provider's capabilities.
    #[error("the provider does not offer this")]
    Unsupported,
    #[error("{0}")]
    NotFound(String),
    /// The provider has heard from a later caller.
    #[error("{0}")]
    Superseded(String),
    /// The call may have taken effect, or may yet.
    #[error("{0}")]
    Failed(String),
}

pub type Reply<T> = Result<T, ProviderError>;

/// A provider implements the calls of the capabilities that it offers.
#[async_trait]
pub trait Provider: Debug + Send + Sync {
    async fn capabilities(&self, grant: &Grant) -> Reply<Capabilities>;

    async fn instance_state(&self, _: &Grant, _: Node) -> Reply<InstanceState> {
        Err(ProviderError::Unsupported)
    }

    async fn instance_metadata(&self, _: &Grant, _: Node) -> Reply<InstanceMetadata> {
        Err(ProviderError::Unsupported)
    }

    async fn load_balancer(&self, _: &Grant, _: LoadBalancerId) -> Reply<Vec<Ingress>> {
        Err(ProviderError::Unsupported)
    }

    async fn ensure_load_balancer(
        &self,
        _: &Grant,
        _: LoadBalancerId,
        _: LoadBalancerSpec,
        _: Vec<Node>,
    ) -> Reply<Vec<Ingress>> {
        Err(ProviderError::Unsupported)
    }

    async fn update_load_balancer(
        &self,
        _: &Grant,
        _: LoadBalancerId,
        _: LoadBalancerSpec,
        _: Vec<Node>,
    ) -> Reply<()> {
        Err(ProviderError::Unsupported)
    }

    async fn delete_load_balancer(&self, _: &Grant, _: LoadBalancerId) -> Reply<()> {
        Err(ProviderError::Unsupported)
    }

    async fn routes(&self, _: &Grant) -> Reply<Vec<Route>> {
        Err(ProviderError::Unsupported)
    }

    async fn create_route(&self, _: &Grant, _destination: String, _: Node) -> Reply<()> {
        Err(ProviderError::Unsupported)
    }

    async fn delete_route(&self, _: &Grant, _: Route) -> Reply<()> {
        Err(ProviderError::Unsupported)
    }
}

/// What `--cloud-provider` leads to.
#[derive(Clone, Debug)]
pub struct Cloud {
    pub provider: Arc<dyn Provider>,
    /// Set if load balancers are only addresses, which the controller hands out itself.
    pub pools: Option<Pools>,
}
