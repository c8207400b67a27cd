//! `/metrics/slis`: what the health checks have answered, as Kubernetes' components report it.

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

#[derive(Clone, Default)]
pub struct Slis {
    last: Family<[(&'static str, &'static str); 2], Gauge>,
    all: Family<[(&'static str, &'static str); 3], Counter>,
}

impl Slis {
    pub fn register(&self, registry: &mut Registry) {
        registry.register(
            "kubernetes_healthcheck",
            "Whether a check passed when last asked",
            self.last.clone(),
        );
        registry.register("kubernetes_healthchecks", "The answers of a check", self.all.clone());
    }

    /// `probe` is the route, such as `readyz`.
    pub fn note(&self, probe: &'static str, check: &'static str, has_passed: bool) {
        self.last.get_or_create(&[("name", check), ("type", probe)]).set(has_passed.into());
        for (status, applies) in [("success", has_passed), ("error", !has_passed)] {
            self.all
                .get_or_create(&[("name", check), ("status", status), ("type", probe)])
                .inc_by(applies.into());
        }
    }
}
