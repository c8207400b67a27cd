//! The coordinator's flags.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use bulkhead_model::fleet::FleetName;
use bulkhead_serve::address;
use bulkhead_serve::http::ServingFlags;
use bulkhead_serve::telemetry::LogFlags;
use bulkhead_serve::tls::{Dialer, Expiry, GrpcFlags, Identity, TlsError};
use bulkhead_support::flags;
use tonic::transport::Uri;

use crate::jaeger::JaegerUrl;
use crate::kubernetes::Acceptance;
use crate::lease::{LeaderElection, Mode, up_to_an_hour};

#[derive(Clone, Debug, clap::Args)]
#[group(id = "coordinator")]
pub struct Args {
    /// Credentials for the apiserver [default: the pod's service account]
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,

    /// The members of the etcd that holds the shard table
    #[arg(long, value_name = "URL,..", required = true, value_delimiter = ',', value_parser = etcd_endpoint)]
    pub etcd_endpoints: Vec<Uri>,

    /// The CA bundle of etcd's certificates, for https:// endpoints
    #[arg(long, value_name = "FILE")]
    etcd_cafile: Option<PathBuf>,
    /// The certificate (PEM) to show to etcd
    #[arg(long, value_name = "FILE")]
    etcd_certfile: Option<PathBuf>,
    /// Its key
    #[arg(long, value_name = "FILE")]
    etcd_keyfile: Option<PathBuf>,
    /// Where in etcd the fleet keeps its keys [default: /bulkhead, or /bulkhead.FLEET]
    #[arg(long, value_name = "PREFIX", value_parser = etcd_prefix)]
    pub etcd_prefix: Option<String>,
    /// For a fleet of your own controllers: its name. It gets its own Lease, etcd prefix and fence
    #[arg(long, value_name = "NAME", default_value = "")]
    pub fleet: FleetName,

    /// Where to serve gRPC to workers and admin commands
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7070", value_parser = flags::listen_address)]
    pub listen: SocketAddr,

    #[command(flatten)]
    pub grpc: GrpcFlags,

    /// Keep this CA bundle in the ConfigMap kube-system/bulkhead-access, by which admin commands know the HTTPS listener
    #[arg(long, value_name = "FILE")]
    pub publish_ca_file: Option<PathBuf>,

    /// Warm up but never claim kube-controller-manager's Lease, and so never write
    #[arg(long)]
    pub observe: bool,

    /// Claim the Lease even from a running kube-controller-manager
    #[arg(long)]
    pub takeover: bool,

    #[command(flatten)]
    pub acceptance: Acceptance,
    /// How long a silent worker keeps its shards, and a silent planner its post; whole seconds
    #[arg(long, value_name = "DURATION", default_value = "5s", value_parser = shard_lease)]
    pub shard_lease_duration: Duration,

    /// Where a browser finds Jaeger, for the status page's links
    #[arg(long, value_name = "URL")]
    pub jaeger_url: Option<JaegerUrl>,

    #[command(flatten)]
    pub election: LeaderElection,
    #[command(flatten)]
    pub logs: LogFlags,
    #[command(flatten)]
    pub serving: ServingFlags,
}

/// Flags that are valid one by one, but do not fit together.
#[derive(Debug, thiserror::Error)]
pub enum BadFlags {
    #[error("--observe and --takeover exclude each other")]
    ObserveAndTakeover,
    #[error("--observe and --takeover are about the Lease, which --leader-elect=false leaves alone")]
    ModeWithoutLease,
    #[error("--leader-elect-lease-duration must be greater than --leader-elect-renew-deadline")]
    ShortLeaseDuration,
    #[error("--leader-elect-renew-deadline must be greater than 1.2 times --leader-elect-retry-period")]
    ShortRenewDeadline,
    #[error("TLS to etcd needs --etcd-cafile")]
    NoEtcdCa,
    #[error(transparent)]
    EtcdTls(#[from] TlsError),
}

impl Args {
    pub(crate) fn expiry(&self) -> Expiry {
        self.grpc.expiry().certificate("etcd", &self.etcd_certfile).bundle("etcd-ca", &self.etcd_cafile)
    }

    /// Checks the flags against each other.
    pub(crate) fn mode(&self) -> Result<Mode, BadFlags> {
        let LeaderElection { enabled, lease_duration, renew_deadline, retry_period, .. } = self.election;
        if self.observe && self.takeover {
            Err(BadFlags::ObserveAndTakeover)
        } else if !enabled && (self.observe || self.takeover) {
            Err(BadFlags::ModeWithoutLease)
        } else if enabled && lease_duration <= renew_deadline {
            Err(BadFlags::ShortLeaseDuration)
        } else if enabled && renew_deadline <= retry_period.mul_f64(1.2) {
            Err(BadFlags::ShortRenewDeadline)
        } else if self.observe {
            Ok(Mode::Observe)
        } else {
            Ok(if self.takeover { Mode::Takeover } else { Mode::Yield })
        }
    }

    pub(crate) fn etcd_dialer(&self) -> Result<Dialer, BadFlags> {
        let identity = Identity::from_flags(
            &self.etcd_certfile,
            &self.etcd_keyfile,
            "--etcd-certfile and --etcd-keyfile",
        )?;
        let asks_for_tls = self.etcd_endpoints.iter().any(|endpoint| endpoint.scheme_str() == Some("https"));
        match &self.etcd_cafile {
            Some(ca) => Ok(Dialer::with_tls(ca.clone(), identity, None)?),
            None if asks_for_tls || identity.is_some() => Err(BadFlags::NoEtcdCa),
            None => Ok(Dialer::default()),
        }
    }
}

fn etcd_endpoint(text: &str) -> Result<Uri, address::BadAddress> {
    Ok(address::endpoint(text)?.uri().clone())
}

fn etcd_prefix(text: &str) -> Result<String, &'static str> {
    let is_fine = text.starts_with('/') && !text.trim_matches('/').is_empty() && text.len() <= 200;
    is_fine.then(|| text.to_owned()).ok_or("expected a path such as /bulkhead, of at most 200 bytes")
}

#[derive(Debug, thiserror::Error)]
enum BadShardLease {
    #[error(transparent)]
    Duration(#[from] flags::BadDuration),
    #[error("expected whole seconds, and at least 2s")]
    NotGrantable,
}

/// etcd grants whole seconds, and two at least.
fn shard_lease(text: &str) -> Result<Duration, BadShardLease> {
    let is_fine = |lease: &Duration| lease.subsec_nanos() == 0 && lease.as_secs() >= 2;
    Some(up_to_an_hour(text)?).filter(is_fine).ok_or(BadShardLease::NotGrantable)
}
