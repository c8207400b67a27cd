//! The side of the cloud controllers that does input and output: the providers, their contract, and the node agent.

pub mod agent;
pub mod contract;
mod error;
mod remote;
mod static_provider;

use std::num::NonZeroUsize;
use std::sync::Arc;

use bulkhead_provider::{Cloud, ProviderChoice, ProviderFlags};

pub use error::SetupError;
use remote::RemoteProvider;

/// What `--cloud-provider` asks for, if anything. Nothing is sent yet.
pub fn open(
    flags: &ProviderFlags,
    insecure: bool,
    load_balancer_calls: Option<NonZeroUsize>,
) -> Result<Option<Cloud>, SetupError> {
    match &flags.cloud_provider {
        ProviderChoice::None => Ok(None),
        ProviderChoice::Static => static_provider::open(flags).map(Some),
        ProviderChoice::Url(url) => {
            let provider = RemoteProvider::new(url, flags, insecure, load_balancer_calls)?;
            Ok(Some(Cloud { provider: Arc::new(provider), pools: None }))
        }
    }
}
