//! The worker's flags.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use bulkhead_controllers::Settings;
use bulkhead_model::fleet::FleetName;
use bulkhead_runtime::{Kind, Options, RateLimit, Subject};
use bulkhead_serve::address;
use bulkhead_serve::http::ServingFlags;
use bulkhead_serve::telemetry::LogFlags;
use bulkhead_serve::tls::GrpcFlags;
use tonic::transport::Endpoint;

use crate::stock_flags::StockFlags;

/// What stock assumes for the other, when only one of `--kube-api-qps` and `--kube-api-burst` is given.
const STOCK_QPS: f64 = 20.0;
const STOCK_BURST: u32 = 30;

const LEASE: Kind = Kind::namespaced("coordination.k8s.io", "v1", "Lease", "leases");

#[derive(Debug, clap::Args)]
#[group(skip)]
pub struct Args {
    #[command(flatten)]
    pub process: ProcessFlags,
    #[command(flatten)]
    pub settings: Settings,
    #[command(flatten)]
    pub inert: StockFlags,
}

/// The flags of every worker, whatever its controllers.
#[derive(Debug, clap::Args)]
pub struct ProcessFlags {
    /// The worker's own identity [default: the pod's service account]
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,

    /// The apiserver's address, in place of the kubeconfig's
    #[arg(long, value_name = "URL")]
    pub master: Option<http::Uri>,

    /// The coordinators, tried in turn
    #[arg(long, value_name = "URL,..", value_delimiter = ',', required = true, value_parser = address::endpoint)]
    pub coordinator: Vec<Endpoint>,

    /// Unique in the fleet. A worker that comes back under its old name tends to get its old shards
    #[arg(long)]
    pub name: String,

    #[command(flatten)]
    pub grpc: GrpcFlags,

    /// The most writes that each controller has in flight
    #[arg(long, value_name = "N", default_value = "16")]
    pub max_writes_in_flight: NonZeroUsize,

    /// The most requests a second for each controller; negative for no limit [default: no limit]
    #[arg(long, value_name = "N", allow_negative_numbers = true, value_parser = requests_a_second)]
    pub kube_api_qps: Option<f64>,

    /// How many requests may exceed --kube-api-qps at once
    #[arg(long, value_name = "N")]
    pub kube_api_burst: Option<u32>,

    /// How pods, nodes and bare metadata are listed and watched. All else is JSON, so that unknown fields survive
    #[arg(long, value_name = "TYPE", default_value = "application/vnd.kubernetes.protobuf")]
    pub kube_api_content_type: Vec<String>,

    #[command(flatten)]
    pub logs: LogFlags,
    #[command(flatten)]
    pub serving: ServingFlags,
}

fn requests_a_second(text: &str) -> Result<f64, &'static str> {
    let is_usable = |rate: &f64| rate.is_finite() && (*rate <= 0.0 || *rate >= 0.001);
    text.parse().ok().filter(is_usable).ok_or("expected a number, of at least 0.001 if it is positive")
}

impl ProcessFlags {
    pub(crate) fn runtime_options(&self, fleet: &FleetName) -> Options {
        // Whoever runs the controllers renews it every two seconds. Other fleets may not read Leases.
        let lease = Subject { kind: LEASE, namespace: "kube-system".into(), name: fleet.lease().into() };
        Options {
            worker: self.name.clone(),
            writes_in_flight: self.max_writes_in_flight,
            rate_limit: rate_limit(self.kube_api_qps, self.kube_api_burst),
            protobuf: self.kube_api_content_type.last().is_some_and(|wanted| wanted.contains("protobuf")),
            gates: bulkhead_controllers::GATES,
            pulse: fleet.is_default().then_some(lease),
            brakes: Some(bulkhead_support::brakes::config_map_name(fleet)),
        }
    }
}

/// As in stock, zero stands for the default.
fn rate_limit(qps: Option<f64>, burst: Option<u32>) -> Option<RateLimit> {
    let rate = qps.filter(|qps| *qps != 0.0).unwrap_or(STOCK_QPS);
    ((qps.is_some() || burst.is_some()) && rate > 0.0).then(|| RateLimit {
        interval: Duration::from_secs_f64(1.0 / rate),
        burst: burst.filter(|burst| *burst > 0).unwrap_or(STOCK_BURST),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn there_is_a_rate_limit_only_if_one_is_asked_for() {
        let limit = |millis, burst| Some(RateLimit { interval: Duration::from_millis(millis), burst });
        assert_eq!(rate_limit(None, None), None);
        assert_eq!(rate_limit(Some(-1.0), Some(5)), None);
        assert_eq!(rate_limit(Some(100.0), None), limit(10, 30));
        assert_eq!(rate_limit(None, Some(5)), limit(50, 5));
    }
}
