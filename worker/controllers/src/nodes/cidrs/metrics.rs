//! Stock's metrics of pod CIDRs.

use bulkhead_runtime::{Label, Metric, Plan, Reading};
use ipnet::IpNet;

use super::pool::Pool;

const POOL: &[Label] = &[("clusterCIDR", &[])];

static GIVEN: Metric = Metric::counter(
    "node_ipam_controller_cidrset_cidrs_allocations",
    "Ranges that were given to nodes",
    POOL,
);
static RELEASED: Metric = Metric::counter(
    "node_ipam_controller_cidrset_cidrs_releases",
    "Ranges that became free when their nodes went",
    POOL,
);
static USAGE: Metric =
    Metric::gauge("node_ipam_controller_cidrset_usage_cidrs", "The share of the ranges that are taken", POOL);
// The spelling is stock's.
static SIZE: Metric =
    Metric::gauge("node_ipam_controller_cirdset_max_cidrs", "The ranges that there are", POOL);

pub static ALL: [&Metric; 4] = [&GIVEN, &RELEASED, &USAGE, &SIZE];

pub fn show(pool: &Pool, taken: &[IpNet], released: &[IpNet], plan: &mut Plan) {
    let (name, size) = (pool.range.to_string(), pool.blocks_in(&pool.range));
    let used: f64 =
        taken.iter().filter(|range| pool.overlaps(range)).map(|range| pool.blocks_in(range)).sum();
    plan.show(SIZE.of(&[&name], size));
    plan.show(USAGE.of(&[&name], (used / size).min(1.0)));
    let released = released.iter().filter(|range| pool.overlaps(range)).count() as f64;
    plan.tally(move |_| vec![GIVEN.of(&[&name], 0.0), RELEASED.of(&[&name], released)]);
}

/// A node gets a range from each pool.
pub fn of_assignment(pools: &[Pool]) -> impl Iterator<Item = Reading> {
    pools.iter().map(|pool| GIVEN.of(&[&pool.range.to_string()], 1.0))
}
