//! The flags of the cloud controllers, and the provider that they have led to.

use std::sync::Arc;
use std::time::Duration;

use bulkhead_provider::{Cloud, Provider, ProviderChoice, ProviderFlags};
use bulkhead_support::flags;

use super::provider::Nothing;

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Cloud")]
pub struct CloudFlags {
    #[command(flatten)]
    pub provider: ProviderFlags,
    /// Give each pod CIDR a route, if --cluster-cidr is set and the provider has routes
    #[arg(long, value_name = "BOOL", value_parser = flags::boolean, action = clap::ArgAction::Set)]
    #[arg(num_args = 0..=1, require_equals = true, default_value = "true", default_missing_value = "true")]
    pub(super) configure_cloud_routes: bool,
    /// How often the provider's routes are compared with the nodes, beside when a node changes
    #[arg(long, value_name = "DURATION", value_parser = flags::positive_duration, default_value = "10s")]
    pub(super) route_reconciliation_period: Duration,
    /// How often each node's addresses are read from the provider
    #[arg(long, value_name = "DURATION", value_parser = flags::positive_duration, default_value = "5m")]
    pub(super) node_status_update_frequency: Duration,
    #[arg(skip)]
    pub connected: Option<Cloud>,
}

impl CloudFlags {
    pub fn is_on(&self) -> bool {
        self.connected.is_some()
    }

    pub fn wants_routes(&self) -> bool {
        self.is_on() && self.provider.cloud_provider != ProviderChoice::Static && self.configure_cloud_routes
    }

    /// Controllers are also built without a cloud, for their rights to be listed.
    pub(super) fn provider(&self) -> Arc<dyn Provider> {
        self.connected.as_ref().map_or_else(|| Arc::new(Nothing) as _, |cloud| cloud.provider.clone())
    }
}
