//! The seam between the controllers and a cloud. `provider.proto` has the meaning of each call and message.

use std::fmt::Debug;
use std::sync::Arc;

use async_trait::async_trait;
use bulkhead_proto::provider::{
    Capabilities, Ingress, InstanceMetadata, InstanceState, LoadBalancerId, LoadBalancerSpec, Node, Route,
};
use bulkhead_runtime::{Grant, Halt, World};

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

/// Offers nothing.
#[derive(Debug)]
pub(super) struct Nothing;

#[async_trait]
impl Provider for Nothing {
    async fn capabilities(&self, _: &Grant) -> Reply<Capabilities> {
        Ok(Capabilities::default())
    }
}

/// Makes `call` once per `key` and pass. The cache moves on meanwhile, so whatever the answer depends on must be
/// in the key, in the answer, or fixed for the pass.
pub(super) fn ask<T, F>(
    world: &World<'_>,
    provider: &Arc<dyn Provider>,
    key: &str,
    call: impl FnOnce(Arc<dyn Provider>, Grant) -> F + Send + 'static,
) -> Result<T, Halt>
where
    T: Clone + Send + Sync + 'static,
    F: Future<Output = T> + Send + 'static,
{
    let provider = provider.clone();
    world.call(key, move |grant| call(provider, grant))
}
