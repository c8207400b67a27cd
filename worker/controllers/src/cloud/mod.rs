//! The controllers that talk to the infrastructure. They reach it through [`Provider`] alone.

mod flags;
mod instances;
mod load_balancers;
pub mod node;
mod provider;
mod retry;
mod routes;
pub mod set_up;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use bulkhead_runtime::Controller;

pub(crate) use flags::CloudFlags;
pub use flags::{ProviderChoice, ProviderFlags};
pub use load_balancers::Pools;
pub use provider::{Provider, ProviderError, Reply};

use crate::Settings;

const LEASE: &str = "cloud-controller-manager";
const NODE_ACCOUNT: &str = "node-controller";

/// What `--cloud-provider` leads to.
#[derive(Clone, Debug)]
pub struct Cloud {
    pub provider: Arc<dyn Provider>,
    /// Set if load balancers are only addresses, which the controller hands out itself.
    pub pools: Option<Pools>,
}

impl Settings {
    pub fn provider_flags(&self) -> &ProviderFlags {
        &self.cloud.provider
    }

    /// `--concurrent-service-syncs`.
    pub fn load_balancer_concurrency(&self) -> Option<std::num::NonZeroUsize> {
        self.concurrency.0.get(load_balancers::NAME).copied()
    }

    /// Turns the cloud controllers on.
    pub fn set_cloud(&mut self, cloud: Cloud) {
        self.cloud.connected = Some(cloud);
    }

    /// Controllers are also built without a cloud, for their rights to be listed.
    fn provider(&self) -> Arc<dyn Provider> {
        self.cloud
            .connected
            .as_ref()
            .map_or_else(|| Arc::new(provider::Nothing) as _, |cloud| cloud.provider.clone())
    }
}

pub(crate) fn is_on(settings: &Settings) -> bool {
    settings.cloud.connected.is_some()
}

pub(crate) fn wants_routes(settings: &Settings) -> bool {
    is_on(settings)
        && settings.cloud.provider.cloud_provider != ProviderChoice::Static
        && settings.cloud.configure_cloud_routes
        && !settings.cidrs.cluster_cidr.is_empty()
}

pub(crate) fn load_balancers(settings: &Settings) -> Vec<Controller> {
    let parts = match settings.cloud.connected.as_ref().and_then(|cloud| cloud.pools.clone()) {
        Some(pools) => load_balancers::from_pools(pools),
        None => vec![load_balancers::from_provider(settings.provider())],
    };
    parts.into_iter().map(|part| part.behind_lease(LEASE)).collect()
}

pub(crate) fn routes(settings: &Settings) -> Controller {
    let (ranges, period) = (settings.cidrs.cluster_cidr.clone(), settings.cloud.route_reconciliation_period);
    routes::controller(settings.provider(), ranges, period).behind_lease(LEASE)
}

pub(crate) fn node_set_up(settings: &Settings) -> Controller {
    instances::set_up(settings.provider(), settings.cloud.node_status_update_frequency)
        .account(NODE_ACCOUNT)
        .behind_lease(LEASE)
}

pub(crate) fn node_life_cycle(settings: &Settings) -> Controller {
    instances::life_cycle(settings.provider(), settings.nodes.node_monitor_period)
        .account(NODE_ACCOUNT)
        .behind_lease(LEASE)
}
