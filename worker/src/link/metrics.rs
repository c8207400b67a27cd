//! The link's metrics.

use bulkhead_protocol::{Report, Stage};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

#[derive(Default)]
pub struct Metrics {
    pub incarnations: Counter,
    pub failed_calls: Counter,
    owned: Gauge,
    standby: Gauge,
    unhealthy: Gauge,
}

impl Metrics {
    pub fn new(registry: &mut Registry) -> Self {
        let this = Self::default();
        let registry = registry.sub_registry_with_prefix("bulkhead_link");
        registry.register("incarnations", "Registrations of this worker", this.incarnations.clone());
        registry.register("failed_calls", "Failed registrations and heartbeats", this.failed_calls.clone());
        registry.register("owned_shards", "Shards in which this worker may write", this.owned.clone());
        registry.register("standby_shards", "Shards that this worker only caches", this.standby.clone());
        registry.register(
            "unhealthy",
            "Whether this worker says that it cannot work",
            this.unhealthy.clone(),
        );
        this
    }

    pub fn observe(&self, report: Option<&Report>) {
        let shards = || report.into_iter().flat_map(|report| report.shards.values());
        let owned = shards().filter(|shard| matches!(shard.stage, Stage::Writing(_))).count();
        self.owned.set(owned as i64);
        self.unhealthy.set(report.is_some_and(|report| report.vitals.health.problem().is_some()).into());
        self.standby.set((shards().count() - owned) as i64);
    }
}
