//! The autoscaler's flags.

use std::time::Duration;

use bulkhead_support::flags;

#[derive(Clone, Debug, clap::Args)]
pub struct AutoscalerFlags {
    /// How often each autoscaler reads its metrics
    #[arg(long = "horizontal-pod-autoscaler-sync-period", value_name = "DURATION", value_parser = flags::positive_duration, default_value = "15s")]
    pub(super) sync_period: Duration,

    /// How long a recommendation holds a scale-down back, unless the autoscaler's behavior says otherwise
    #[arg(long = "horizontal-pod-autoscaler-downscale-stabilization", value_name = "DURATION", value_parser = flags::duration, default_value = "5m")]
    pub(super) downscale_stabilization: Duration,

    /// How far the ratio of a metric to its target may be from 1 without any scaling
    #[arg(long = "horizontal-pod-autoscaler-tolerance", value_name = "RATIO", value_parser = tolerance, default_value = "0.1")]
    pub(super) tolerance: f64,

    /// For how long after a pod's start its CPU counts only if sampled while it was ready
    #[arg(long = "horizontal-pod-autoscaler-cpu-initialization-period", value_name = "DURATION", value_parser = flags::duration, default_value = "5m")]
    pub(super) cpu_initialization_period: Duration,

    /// A pod that has been unready since this soon after its start counts as never having been ready
    #[arg(long = "horizontal-pod-autoscaler-initial-readiness-delay", value_name = "DURATION", value_parser = flags::duration, default_value = "30s")]
    pub(super) initial_readiness_delay: Duration,
}

fn tolerance(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|ratio: &f64| ratio.is_finite() && *ratio >= 0.0)
        .ok_or("expected a number, 0 or more")
}
