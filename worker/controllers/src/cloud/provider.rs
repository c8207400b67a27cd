//! Calls to the provider from a reconcile.

use std::sync::Arc;

use async_trait::async_trait;
use bulkhead_proto::provider::Capabilities;
use bulkhead_provider::{Provider, Reply};
use bulkhead_runtime::{Grant, Halt, World};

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
