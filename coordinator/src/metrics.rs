//! The coordinator's metrics, and the log lines that go with lasting trouble.

use std::time::Duration;

use bulkhead_support::brakes::Brakes;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use tokio::time::{Instant, sleep};
use tracing::warn;

use crate::lease;
use crate::lease_status::Stance;
use crate::status::{self, Outlook, ShardState};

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
    relays: Gauge,
    fence: Gauge,
    lease: Gauge,
    planner: Gauge,
    impaired: Gauge,
    held_back: Gauge,
    suspects: Gauge,
    unhealthy_workers: Gauge,
    fence_stuck: Gauge,
    lease_let_go: Gauge,
    missing_controllers: Gauge,
    differing_settings: Gauge,
    pauses: Gauge,
    write_limits: Gauge,
    diff_writes: Gauge,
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
            ("relays", "Relays that say that they keep up", &this.relays),
            ("fence_enforced", "Whether every worker's probe has shown the fence to work", &this.fence),
            (
                "lease_held",
                "Whether workers may write, as far as kube-controller-manager's Lease goes",
                &this.lease,
            ),
            ("impaired_shards", "Shards whose owner says that it cannot work", &this.impaired),
            (
                "held_back_shards",
                "Shards that get no owner, because their holders kept dying",
                &this.held_back,
            ),
            ("suspect_shards", "Shards that several workers held when they died", &this.suspects),
            ("unhealthy_workers", "Workers that say that they cannot work", &this.unhealthy_workers),
            (
                "fence_stuck",
                "Whether the fence's role is out of date and cannot be written",
                &this.fence_stuck,
            ),
            (
                "lease_let_go",
                "Whether the Lease is left to a spare, because shards went unserved",
                &this.lease_let_go,
            ),
            (
                "missing_controllers",
                "Default controllers that some worker neither runs nor has turned off by name",
                &this.missing_controllers,
            ),
            (
                "differing_settings",
                "Flags that shape writes, and on which workers disagree",
                &this.differing_settings,
            ),
            ("pauses", "Pauses that are in force", &this.pauses),
            ("write_limits", "Namespaces whose writes are limited", &this.write_limits),
            ("diff_writes", "Writes that a takeover would make; -1 unless that is known", &this.diff_writes),
            ("planner", "Whether this replica is the planner", &this.planner),
        ] {
            registry.register(name, help, gauge.clone());
        }
        this
    }
}

/// Never returns.
pub async fn keep_current(outlook: &Outlook, metrics: &Metrics) {
    let (replica, mut brakes, mut diffs) =
        (&outlook.replica, outlook.brakes.known.subscribe(), outlook.last_diff.subscribe());
    let (mut mirror, mut lease_statuses) = (replica.mirror.clone(), replica.lease_status.clone());
    let mut warn_at = None;
    loop {
        let now = Instant::now();
        let (state, lease_status) =
            (mirror.borrow_and_update().clone(), lease_statuses.borrow_and_update().clone());
        metrics.planner.set(replica.is_planner().into());
        metrics.lease.set(lease_status.is_working(now).into());
        metrics.lease_let_go.set((lease_status.stance == Stance::LetGo).into());
        let Brakes { pauses, limits } = outlook.brakes().unwrap_or_default();
        metrics.pauses.set(pauses.len() as i64);
        metrics.write_limits.set(limits.len() as i64);
        metrics.diff_writes.set(diffs.borrow().as_ref().map_or(-1, |(_, diff)| diff.count() as i64));
        let mut warnings = Vec::new();
        if let Some(state) = &state
            && let Some(table) = &state.table
        {
            let members = &state.members;
            for (gauge, count) in [
                (&metrics.shards, table.rows.len()),
                (&metrics.unowned, ShardState::Unowned.count(table, members)),
                (&metrics.moving, ShardState::Moving.count(table, members)),
                (&metrics.impaired, ShardState::Impaired.count(table, members)),
                (&metrics.held_back, ShardState::HeldBack.count(table, members)),
                (&metrics.suspects, table.trouble.suspects.len()),
                (&metrics.workers, members.live().count()),
                (
                    &metrics.unhealthy_workers,
                    members.live().filter_map(|(_, member)| member.problem()).count(),
                ),
                (
                    &metrics.relays,
                    state.relays.values().filter(|it| it.problem.is_none() && !it.is_stopped).count(),
                ),
                (&metrics.fence, status::is_fence_enforced(members).into()),
                (&metrics.fence_stuck, state.fence_problem().is_some().into()),
                (&metrics.missing_controllers, lease::missing_controllers(members).len()),
                (&metrics.differing_settings, status::differing_settings(members).len()),
            ] {
                gauge.set(count as i64);
            }
            warnings = status::troubles(state, table, &lease_status);
        } else {
            metrics.unowned.set(metrics.shards.get());
        }
        warn_at = (!warnings.is_empty()).then(|| match warn_at {
            Some(time) if time <= now => {
                warnings.iter().for_each(|warning| warn!("{}", warning.replace(char::is_control, " ")));
                now + WARN_EVERY
            }
            _ => warn_at.unwrap_or(now + FIRST_WARNING_AFTER),
        });
        sleep(PACE).await;
        tokio::select! {
            Ok(()) = mirror.changed() => {}
            Ok(()) = lease_statuses.changed() => {}
            Ok(()) = brakes.changed() => {}
            Ok(()) = diffs.changed() => {}
            () = sleep(FIRST_WARNING_AFTER) => {}
        }
    }
}
