//! The gauges that are worked out when they are scraped: `top` for a few namespaces, work in progress, and the release.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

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
        self.tenants(&mut encoder)?;
        self.work_in_progress(&mut encoder)?;
        self.release(&mut encoder)
    }
}

impl Gauges {
    fn work_in_progress(&self, encoder: &mut DescriptorEncoder) -> fmt::Result {
        let mut queues = BTreeMap::<_, Vec<_>>::new();
        for runner in &self.0.runners {
            queues.entry(runner.controller.queue).or_default().extend(runner.running());
        }
        let mut gauge = |name, help, of: fn(&[Duration]) -> Duration| {
            let mut family = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
            queues.iter().try_for_each(|(queue, ages)| {
                family.encode_family(&[("name", *queue)])?.encode_gauge(&of(ages).as_secs_f64())
            })
        };
        gauge("workqueue_unfinished_work_seconds", "The ages of the running reconciles, summed", |ages| {
            ages.iter().sum()
        })?;
        gauge(
            "workqueue_longest_running_processor_seconds",
            "The age of the oldest running reconcile",
            |ages| ages.iter().max().copied().unwrap_or_default(),
        )
    }

    /// Alerts compare `git_version` across the control plane, so it starts with the release that is stood in for.
    fn release(&self, encoder: &mut DescriptorEncoder) -> fmt::Result {
        let minor = self.0.dispatcher.live.cache.features.read().minor.to_string();
        let version = format!("v1.{minor}.0+bulkhead.{}", env!("CARGO_PKG_VERSION"));
        let labels = [("major", "1"), ("minor", &minor), ("git_version", &version), ("compiler", "rustc")];
        let help = "The release of Kubernetes that the controllers follow";
        let mut family = encoder.encode_descriptor("kubernetes_build_info", help, None, MetricType::Gauge)?;
        family.encode_family(&labels)?.encode_gauge(&1i64)
    }

    fn tenants(&self, encoder: &mut DescriptorEncoder) -> fmt::Result {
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
