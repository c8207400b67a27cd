//! Stock's flags for controllers that Bulkhead does not have yet. They are checked and accepted, so that one
//! command line serves either manager.

use std::path::PathBuf;
use std::time::Duration;

use bulkhead_shared::flags;
use ipnet::IpNet;

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Accepted without effect, until their controllers exist")]
pub(crate) struct UnbuiltFlags {
    #[arg(long, value_name = "FILE", value_parser = readable_file)]
    cluster_signing_cert_file: Option<PathBuf>,
    #[arg(long, value_name = "FILE", value_parser = readable_file)]
    cluster_signing_key_file: Option<PathBuf>,
    #[arg(long, value_name = "BOOL", value_parser = flags::boolean, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    allocate_node_cidrs: Option<bool>,
    #[arg(long, value_name = "CIDRS", value_delimiter = ',')]
    cluster_cidr: Vec<IpNet>,
    #[arg(long, value_name = "CIDRS", value_delimiter = ',')]
    service_cluster_ip_range: Vec<IpNet>,
    #[arg(long, value_name = "DURATION", value_parser = flags::duration)]
    node_monitor_period: Option<Duration>,
    #[arg(long, value_name = "DURATION", value_parser = flags::duration)]
    node_monitor_grace_period: Option<Duration>,
    #[arg(long, value_name = "DURATION", value_parser = flags::duration)]
    node_startup_grace_period: Option<Duration>,
    #[arg(long, value_name = "DURATION", value_parser = flags::duration)]
    horizontal_pod_autoscaler_sync_period: Option<Duration>,
    #[arg(long, value_name = "DURATION", value_parser = flags::duration)]
    pvclaimbinder_sync_period: Option<Duration>,
}

fn readable_file(path: &str) -> std::io::Result<PathBuf> {
    std::fs::File::open(path).map(|_| path.into())
}

impl UnbuiltFlags {
    /// The flags that were given, each with its controller.
    pub fn given(&self) -> impl Iterator<Item = (&'static str, &'static str)> {
        let signing = "certificatesigningrequest-signing-controller";
        let flags = [
            (self.cluster_signing_cert_file.is_some(), "cluster-signing-cert-file", signing),
            (self.cluster_signing_key_file.is_some(), "cluster-signing-key-file", signing),
            (self.allocate_node_cidrs.is_some(), "allocate-node-cidrs", "node-ipam-controller"),
            (!self.cluster_cidr.is_empty(), "cluster-cidr", "node-ipam-controller"),
            (!self.service_cluster_ip_range.is_empty(), "service-cluster-ip-range", "node-ipam-controller"),
            (self.node_monitor_period.is_some(), "node-monitor-period", "node-lifecycle-controller"),
            (
                self.node_monitor_grace_period.is_some(),
                "node-monitor-grace-period",
                "node-lifecycle-controller",
            ),
            (
                self.node_startup_grace_period.is_some(),
                "node-startup-grace-period",
                "node-lifecycle-controller",
            ),
            (
                self.horizontal_pod_autoscaler_sync_period.is_some(),
                "horizontal-pod-autoscaler-sync-period",
                "horizontal-pod-autoscaler-controller",
            ),
            (
                self.pvclaimbinder_sync_period.is_some(),
                "pvclaimbinder-sync-period",
                "persistentvolume-binder-controller",
            ),
        ];
        flags.into_iter().filter(|(is_given, ..)| *is_given).map(|(_, flag, controller)| (flag, controller))
    }
}
