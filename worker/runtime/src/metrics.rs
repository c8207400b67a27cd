//! The runtime's metrics. Labels name controllers, verbs and codes, never objects.

use std::sync::atomic::AtomicI64;
use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use crate::reconciler::Controller;

type Labels<const N: usize> = [(&'static str, &'static str); N];
type Durations = Family<Labels<1>, Histogram>;

#[derive(Clone)]
pub struct Metrics {
    reconciles: Family<Labels<2>, Counter>,
    writes: Family<Labels<3>, Counter>,
    depth: Family<Labels<1>, Gauge>,
    adds: Family<Labels<1>, Counter>,
    retries: Family<Labels<1>, Counter>,
    pub(crate) readings: crate::readings::Readings,
    queue_time: Durations,
    work_time: Durations,
    pub dropped_events: Counter,
    pub cached_objects: Gauge<i64, AtomicI64>,
}

impl Metrics {
    pub fn new(registry: &mut Registry) -> Self {
        let durations =
            || Durations::new_with_constructor(|| Histogram::new(exponential_buckets(1e-5, 10.0, 8)));
        let metrics = Self {
            reconciles: Family::default(),
            writes: Family::default(),
            depth: Family::default(),
            adds: Family::default(),
            retries: Family::default(),
            readings: Default::default(),
            queue_time: durations(),
            work_time: durations(),
            dropped_events: Counter::default(),
            cached_objects: Gauge::default(),
        };
        let own = metrics.clone();
        registry.register_collector(Box::new(own.readings));
        registry.register("workqueue_adds", "Keys that were queued", own.adds);
        registry.register(
            "workqueue_retries",
            "Keys that were put back after a failure or a conflict",
            own.retries,
        );
        registry.register("workqueue_depth", "Keys that wait to be reconciled", own.depth);
        registry.register("workqueue_queue_duration_seconds", "How long keys waited", own.queue_time);
        registry.register("workqueue_work_duration_seconds", "How long reconciles took", own.work_time);
        registry.register("bulkhead_reconciles", "Reconciles, by how they ended", own.reconciles);
        registry.register(
            "bulkhead_writes",
            "Planned writes other than Events, by how they ended",
            own.writes,
        );
        registry.register("bulkhead_events_dropped", "Events that were not stored", own.dropped_events);
        registry.register("bulkhead_cached_objects", "Objects in the cache", own.cached_objects);
        metrics
    }

    pub fn count_reconcile(
        &self,
        controller: &Controller,
        outcome: &'static str,
        waited: Duration,
        took: Duration,
    ) {
        let queue = [("name", controller.queue)];
        self.reconciles.get_or_create(&[("controller", controller.name), ("outcome", outcome)]).inc();
        self.queue_time.get_or_create(&queue).observe(waited.as_secs_f64());
        self.work_time.get_or_create(&queue).observe(took.as_secs_f64());
    }

    pub fn count_write(&self, controller: &'static str, verb: &'static str, outcome: &'static str) {
        self.writes.get_or_create(&[("controller", controller), ("verb", verb), ("outcome", outcome)]).inc();
    }

    /// Starts the controller's series at zero.
    pub fn admit(&self, controller: &Controller) -> QueueMetrics {
        let label = [("name", controller.queue)];
        controller.metrics.iter().for_each(|metric| self.readings.declare(metric));
        for outcome in ["done", "rejected", "failed"] {
            self.reconciles.get_or_create_owned(&[("controller", controller.name), ("outcome", outcome)]);
        }
        for durations in [&self.queue_time, &self.work_time] {
            durations.get_or_create_owned(&label);
        }
        QueueMetrics {
            depth: self.depth.get_or_create_owned(&label),
            adds: self.adds.get_or_create_owned(&label),
            retries: self.retries.get_or_create_owned(&label),
        }
    }
}

#[derive(Default)]
pub struct QueueMetrics {
    pub depth: Gauge,
    pub adds: Counter,
    pub retries: Counter,
}
