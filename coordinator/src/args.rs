//! The coordinator's flags.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use bulkhead_shared::telemetry::LogFlags;
use bulkhead_shared::{flags, protocol};
use clap::ArgAction;

use crate::Error;
use crate::command::is_label;
use crate::lease::Mode;

#[derive(Clone, Debug, clap::Args)]
#[group(id = "coordinator")]
pub struct Args {
    /// Credentials for the apiserver [default: the pod's service account]
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,

    /// The members of the etcd that holds the shard table
    #[arg(long, value_name = "URL,..", required = true, value_delimiter = ',', value_parser = etcd_endpoint)]
    pub etcd_endpoints: Vec<String>,

    /// Where in etcd the fleet keeps its keys
    #[arg(long, value_name = "PREFIX", default_value = "/bulkhead", value_parser = etcd_prefix)]
    pub etcd_prefix: String,

    /// Where to serve gRPC to workers and admin commands
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7070", value_parser = flags::listen_address)]
    pub listen: SocketAddr,

    /// Where to serve /healthz, /readyz and /metrics
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7071", value_parser = flags::listen_address)]
    pub http_listen: SocketAddr,

    /// Serve in plain text without authentication; required until TLS is built
    #[arg(long)]
    pub insecure: bool,

    /// Warm up but never claim kube-controller-manager's Lease, and so never write
    #[arg(long)]
    pub observe: bool,

    /// Claim the Lease even from a running kube-controller-manager
    #[arg(long)]
    pub takeover: bool,

    /// How long a silent worker keeps its shards, and a silent planner its post; whole seconds
    #[arg(long, value_name = "DURATION", default_value = "5s", value_parser = shard_lease)]
    pub shard_lease_duration: Duration,

    #[command(flatten)]
    pub election: LeaderElection,
    #[command(flatten)]
    pub logs: LogFlags,
}

/// kube-controller-manager's flags for its Lease.
#[derive(Clone, Debug, clap::Args)]
pub struct LeaderElection {
    /// Hold kube-controller-manager's Lease; if false, nothing keeps a stock manager from writing too
    #[arg(long = "leader-elect", value_name = "BOOL", action = ArgAction::Set,
        num_args = 0..=1, require_equals = true, default_value = "true", default_missing_value = "true",
        value_parser = flags::boolean)]
    pub enabled: bool,

    /// The name of that Lease
    #[arg(long = "leader-elect-resource-name", value_name = "NAME",
        default_value = "kube-controller-manager", value_parser = object_name)]
    pub resource_name: String,

    /// The namespace of that Lease
    #[arg(long = "leader-elect-resource-namespace",
        value_name = "NAME", default_value = "kube-system", value_parser = object_name)]
    pub resource_namespace: String,

    /// The kind of lock
    #[arg(long = "leader-elect-resource-lock", value_name = "KIND",
        default_value = "leases", value_parser = ["leases"])]
    pub resource_lock: String,

    /// How long other managers wait after the last renewal
    #[arg(long = "leader-elect-lease-duration",
        value_name = "DURATION", default_value = "15s", value_parser = up_to_an_hour)]
    pub lease_duration: Duration,

    /// How long workers may write after the last renewal
    #[arg(long = "leader-elect-renew-deadline",
        value_name = "DURATION", default_value = "10s", value_parser = up_to_an_hour)]
    pub renew_deadline: Duration,

    /// How often the Lease is read and renewed
    #[arg(long = "leader-elect-retry-period", value_name = "DURATION",
        default_value = "2s", value_parser = up_to_an_hour)]
    pub retry_period: Duration,
}

impl Args {
    /// Checks the flags against each other.
    pub(crate) fn mode(&self) -> Result<Mode, Error> {
        let LeaderElection { enabled, lease_duration, renew_deadline, retry_period, .. } = self.election;
        let problem = if !self.insecure {
            "--insecure is required, because TLS is not built yet"
        } else if self.observe && self.takeover {
            "--observe and --takeover exclude each other"
        } else if !enabled && (self.observe || self.takeover) {
            "--observe and --takeover are about the Lease, which --leader-elect=false leaves alone"
        } else if enabled && lease_duration <= renew_deadline {
            "--leader-elect-lease-duration must be greater than --leader-elect-renew-deadline"
        } else if enabled && renew_deadline <= retry_period.mul_f64(1.2) {
            "--leader-elect-renew-deadline must be greater than 1.2 times --leader-elect-retry-period"
        } else if self.observe {
            return Ok(Mode::Observe);
        } else {
            return Ok(if self.takeover { Mode::Takeover } else { Mode::Yield });
        };
        Err(Error::Flags(problem))
    }
}

fn etcd_endpoint(text: &str) -> Result<String, protocol::BadAddress> {
    Ok(protocol::endpoint(text)?.uri().to_string())
}

fn etcd_prefix(text: &str) -> Result<String, &'static str> {
    let is_fine = text.starts_with('/') && !text.trim_matches('/').is_empty() && text.len() <= 200;
    is_fine.then(|| text.to_owned()).ok_or("expected a path such as /bulkhead, of at most 200 bytes")
}

fn object_name(text: &str) -> Result<String, &'static str> {
    let is_fine = text.len() <= 253 && text.split('.').all(is_label);
    is_fine.then(|| text.to_owned()).ok_or("expected a name of lower-case letters, digits, '-' and '.'")
}

fn up_to_an_hour(text: &str) -> Result<Duration, String> {
    Some(flags::positive_duration(text)?)
        .filter(|time| time.as_secs() <= 3600)
        .ok_or("must be at most 1h".into())
}

/// etcd grants whole seconds, and two at least.
fn shard_lease(text: &str) -> Result<Duration, String> {
    let is_fine = |lease: &Duration| lease.subsec_nanos() == 0 && lease.as_secs() >= 2;
    Some(up_to_an_hour(text)?).filter(is_fine).ok_or("expected whole seconds, and at least 2s".into())
}
