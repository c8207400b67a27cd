//! The coordinator's metrics, and the log line that goes with unowned shards.

use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use tokio::time::{Instant, sleep};
use tracing::warn;

use crate::replica::Replica;
use crate::status::{self, ShardState};

const PACE: Duration = Duration::from_millis(100);
/// A shard is unowned for a moment in the normal course of things.
const FIRST_WARNING_AFTER: Duration = Duration::from_secs(2);
const WARN_EVERY: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Metrics {
    pub grants: Counter,
    pub lost_owners: Counter,
    shards: Gauge,
    unowned: Gauge,
    moving: Gauge,
    workers: Gauge,
    fence: Gauge,
    lease: Gauge,
    planner: Gauge,
}

impl Metrics {
    pub fn new(registry: &mut Registry, lease_name: &str) -> Self {
        let this = Self::default();
        let election = registry.sub_registry_with_label(("name".into(), lease_name.to_owned().into()));
        election.register(
            "leader_election_master_status",
            "Whether the fleet holds the Lease",
            this.lease.clone(),
        );
        let registry = registry.sub_registry_with_prefix("bulkhead");
        registry.register(
            "shard_grants",
            "Shards that this replica gave to a new owner",
            this.grants.clone(),
        );
        registry.register(
            "lost_owners",
            "Workers that stopped while they owned shards",
            this.lost_owners.clone(),
        );
        for (name, help, gauge) in [
            ("shards", "Shards in the table", &this.shards),
            (
                "unowned_shards",
                "Shards without a live owner; all of them while etcd is out of reach",
                &this.unowned,
            ),
            ("moving_shards", "Shards on their way to another owner", &this.moving),
            ("workers", "Workers whose lease is alive", &this.workers),
            ("fence_enforced", "Whether every worker's probe has shown the fence to work", &this.fence),
            (
                "lease_held",
                "Whether workers may write, as far as kube-controller-manager's Lease goes",
                &this.lease,
            ),
            ("planner", "Whether this replica is the planner", &this.planner),
        ] {
            registry.register(name, help, gauge.clone());
        }
        this
    }
}

/// Never returns.
pub async fn keep_current(replica: &Replica, metrics: &Metrics) {
    let (mut mirror, mut lease_statuses) = (replica.mirror.clone(), replica.lease_status.clone());
    let mut warn_at = None;
    loop {
        let now = Instant::now();
        let (state, lease_status) =
            (mirror.borrow_and_update().clone(), lease_statuses.borrow_and_update().clone());
        metrics.planner.set(replica.is_planner().into());
        metrics.lease.set(lease_status.is_working(now).into());
        let mut warning = None;
        if let Some(state) = &state
            && let Some(table) = &state.table
        {
            let members = &state.members;
            let count = |wanted| {
                table.rows.iter().filter(|row| ShardState::of(row, members) == wanted).count() as i64
            };
            metrics.shards.set(table.rows.len() as i64);
            metrics.unowned.set(count(ShardState::Unowned));
            metrics.moving.set(count(ShardState::Moving));
            metrics.workers.set(members.live().count() as i64);
            metrics.fence.set(status::is_fence_enforced(members).into());
            warning = status::unowned_warning(table, members, &lease_status);
        } else {
            metrics.unowned.set(metrics.shards.get());
        }
        warn_at = warning.map(|warning| match warn_at {
            Some(time) if time <= now => {
                warn!("{warning}");
                now + WARN_EVERY
            }
            _ => warn_at.unwrap_or(now + FIRST_WARNING_AFTER),
        });
        sleep(PACE).await;
        tokio::select! {
            Ok(()) = mirror.changed() => {}
            Ok(()) = lease_statuses.changed() => {}
            () = sleep(FIRST_WARNING_AFTER) => {}
        }
    }
}
