//! `top` as metrics, for a few namespaces.

use std::fmt;
use std::sync::Arc;

use bulkhead_model::shard::Space;
use bulkhead_proto::insight::Tenant;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;
use prometheus_client::metrics::MetricType;

use super::looker::Looker;

const MOST_NAMESPACES: usize = 10;

type Column = (&'static str, &'static str, fn(&Tenant) -> f64);

const COLUMNS: [Column; 5] = [
    ("bulkhead_namespace_writes_per_second", "Writes other than Events", |it| it.writes_per_second),
    ("bulkhead_namespace_reconciles_per_second", "Reconciles", |it| it.reconciles_per_second),
    ("bulkhead_namespace_errors_per_second", "Reconciles that failed", |it| it.errors_per_second),
    ("bulkhead_namespace_queue_wait_seconds", "The mean wait of a key", |it| it.queue_wait_seconds),
    ("bulkhead_namespace_cached_objects", "Objects in the owner's cache", |it| it.cached_objects as f64),
];

pub struct Gauges(pub Arc<Looker>);

impl fmt::Debug for Gauges {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Gauges")
    }
}

impl Collector for Gauges {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let owned = self.0.dispatcher.writer.sender.ownership.owned(Space::Namespace);
        let top = self.0.busiest(&owned, MOST_NAMESPACES);
        for (name, help, value) in COLUMNS {
            let help = format!("{help}, in this worker's {MOST_NAMESPACES} busiest namespaces");
            let mut family = encoder.encode_descriptor(name, &help, None, MetricType::Gauge)?;
            // Prometheus gives the label `namespace` to the pod that it scrapes.
            for tenant in &top.namespaces {
                family.encode_family(&[("tenant", tenant.name.as_str())])?.encode_gauge(&value(tenant))?;
            }
        }
        Ok(())
    }
}
