//! The side of the cloud controllers that does input and output: the providers, their contract, and the node agent.

pub mod agent;
pub mod contract;
mod error;
mod remote;
mod static_provider;

use std::num::NonZeroUsize;
use std::sync::Arc;

use bulkhead_controllers::Settings;
use bulkhead_controllers::cloud::{Cloud, ProviderChoice, ProviderFlags};

pub use error::SetupError;
use remote::RemoteProvider;

/// Turns the cloud controllers on, if `--cloud-provider` asks for them. Nothing is sent yet.
pub fn attach(settings: &mut Settings, insecure: bool) -> Result<(), SetupError> {
    if let Some(cloud) = open(settings.provider_flags(), insecure, settings.load_balancer_concurrency())? {
        settings.set_cloud(cloud);
    }
    Ok(())
}

fn open(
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
