//! The node controllers' flags, and the waits that they set.

use std::time::Duration;

use bulkhead_support::flags;
use jiff::Timestamp;

#[derive(Clone, Copy, Debug, clap::Args)]
#[command(next_help_heading = "Nodes")]
pub struct NodeFlags {
    /// How long a node has been unready before it gets a NoExecute taint, so that a wider outage is seen first
    #[arg(long, value_name = "DURATION", value_parser = flags::duration, default_value = "5s")]
    pub(crate) node_monitor_period: Duration,

    /// How long a node may be silent before it is declared unreachable
    #[arg(long, value_name = "DURATION", value_parser = flags::positive_duration, default_value = "50s")]
    pub(super) node_monitor_grace_period: Duration,

    /// The same, for a node that has never reported its status
    #[arg(long, value_name = "DURATION", value_parser = flags::positive_duration, default_value = "1m")]
    pub(super) node_startup_grace_period: Duration,

    /// How many unready nodes of a zone are tainted a second
    #[arg(long, value_name = "RATE", value_parser = non_negative, default_value = "0.1")]
    pub(super) node_eviction_rate: f64,

    /// The same, for a large zone that is unhealthy. A small one then gets no taints
    #[arg(long, value_name = "RATE", value_parser = non_negative, default_value = "0.01")]
    pub(super) secondary_node_eviction_rate: f64,

    /// The share of unready nodes, at least three, that makes a zone unhealthy
    #[arg(long, value_name = "SHARE", value_parser = non_negative, default_value = "0.55")]
    pub(super) unhealthy_zone_threshold: f64,

    /// A zone with more nodes than this is large
    #[arg(long, value_name = "N", default_value = "50")]
    pub(super) large_cluster_size_threshold: usize,

    /// How many finished pods the cluster keeps; zero or less keeps all
    #[arg(long, value_name = "N", allow_negative_numbers = true, default_value = "12500")]
    pub(super) terminated_pod_gc_threshold: i64,
}

fn non_negative(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|number: &f64| number.is_finite() && *number >= 0.0)
        .ok_or("expected a number, zero or more")
}

/// `None` beyond the end of time, which a flag or a toleration can ask for.
pub(super) fn after(start: Timestamp, wait: Duration) -> Option<Timestamp> {
    start.checked_add(wait).ok()
}
