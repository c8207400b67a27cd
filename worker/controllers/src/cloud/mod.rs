//! The controllers that talk to the infrastructure. They reach it through [`bulkhead_provider::Provider`] alone.

mod flags;
mod instances;
mod load_balancers;
mod provider;
mod retry;
mod routes;
#[cfg(test)]
mod tests;

use std::time::Duration;

use bulkhead_runtime::Controller;
use ipnet::IpNet;

pub use flags::CloudFlags;
pub use load_balancers::NAME as LOAD_BALANCERS;

const LEASE: &str = "cloud-controller-manager";
const NODE_ACCOUNT: &str = "node-controller";

pub fn load_balancers(flags: &CloudFlags) -> Vec<Controller> {
    let parts = match flags.connected.as_ref().and_then(|cloud| cloud.pools.clone()) {
        Some(pools) => load_balancers::from_pools(pools),
        None => vec![load_balancers::from_provider(flags.provider())],
    };
    parts.into_iter().map(|part| part.behind_lease(LEASE)).collect()
}

pub fn routes(flags: &CloudFlags, ranges: &[IpNet]) -> Controller {
    routes::controller(flags.provider(), ranges.to_vec(), flags.route_reconciliation_period)
        .behind_lease(LEASE)
}

pub fn node_set_up(flags: &CloudFlags) -> Controller {
    instances::set_up(flags.provider(), flags.node_status_update_frequency)
        .account(NODE_ACCOUNT)
        .behind_lease(LEASE)
}

pub fn node_life_cycle(flags: &CloudFlags, period: Duration) -> Controller {
    instances::life_cycle(flags.provider(), period).account(NODE_ACCOUNT).behind_lease(LEASE)
}
