//! The usual `process_*` metrics.

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric};
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;

#[derive(Debug)]
pub struct Process;

fn encode(
    encoder: &mut DescriptorEncoder,
    name: &str,
    help: &str,
    metric: impl EncodeMetric,
) -> std::fmt::Result {
    metric.encode(encoder.encode_descriptor(name, help, None, metric.metric_type())?)
}

impl Collector for Process {
    fn encode(&self, mut encoder: DescriptorEncoder) -> std::fmt::Result {
        let usage = metrics_process::collector::collect();
        if let Some(seconds) = usage.cpu_seconds_total {
            encode(&mut encoder, "process_cpu_seconds", "User and system time", ConstCounter::new(seconds))?;
        }
        let gauges = [
            ("process_resident_memory_bytes", "Resident memory", usage.resident_memory_bytes),
            ("process_virtual_memory_bytes", "Virtual memory", usage.virtual_memory_bytes),
            ("process_open_fds", "Open file descriptors", usage.open_fds),
            ("process_max_fds", "The limit on open file descriptors", usage.max_fds),
            (
                "process_start_time_seconds",
                "When the process started, in Unix time",
                usage.start_time_seconds,
            ),
        ];
        let mut known = gauges.into_iter().filter_map(|(name, help, value)| Some((name, help, value?)));
        known.try_for_each(|(name, help, value)| {
            encode(&mut encoder, name, help, ConstGauge::new(value as f64))
        })
    }
}
