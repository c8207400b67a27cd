//! The relay's metrics.

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

#[derive(Default)]
pub struct Metrics {
    pub keeping_up: Gauge,
    pub collections: Gauge,
    pub objects: Gauge,
    pub bytes: Gauge,
    pub workers: Gauge,
    pub sent_bytes: Counter,
    pub expired_watches: Counter,
}

impl Metrics {
    pub fn new(registry: &mut Registry) -> Self {
        let (this, registry) = (Self::default(), registry.sub_registry_with_prefix("bulkhead_relay"));
        for (name, help, gauge) in [
            ("keeping_up", "Whether the relay keeps up with the apiserver", &this.keeping_up),
            ("collections", "Collections that it lists and watches", &this.collections),
            ("objects", "Objects that it holds", &this.objects),
            ("held_bytes", "The size of those objects, and of recent events", &this.bytes),
            ("workers", "Workers that have a watch on it", &this.workers),
        ] {
            registry.register(name, help, gauge.clone());
        }
        registry.register("sent_bytes", "Of the objects in lists and watches", this.sent_bytes.clone());
        registry.register(
            "expired_watches",
            "Watches that were too far behind, so that their workers had to list",
            this.expired_watches.clone(),
        );
        this
    }
}
