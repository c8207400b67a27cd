//! The agent's flags, which are those of Azure's cloud-node-manager.

use std::path::PathBuf;
use std::time::Duration;

use bulkhead_provider::ProviderFlags;
use bulkhead_serve::http::ServingFlags;
use bulkhead_serve::telemetry::LogFlags;
use bulkhead_support::flags;
use reqwest::Url;

#[derive(Debug, clap::Args)]
#[group(skip)]
#[command(args_override_self = true)]
pub struct Args {
    /// The Node of this machine [default: $NODE_NAME]
    #[arg(long, value_name = "NAME")]
    node_name: Option<String>,
    /// The instance metadata service: scheme, host and port. It has no default
    #[arg(long, value_name = "URL", value_parser = base_url)]
    pub(super) metadata_url: Option<Url>,
    /// With `false`, ask --cloud-provider instead of the metadata service
    #[arg(long, value_name = "BOOL", value_parser = flags::boolean, action = clap::ArgAction::Set)]
    #[arg(num_args = 0..=1, require_equals = true, default_value = "true", default_missing_value = "true")]
    pub(super) use_instance_metadata: bool,
    /// Mark a new Node's network as unavailable, until a route controller says otherwise
    #[arg(long)]
    pub(super) wait_routes: bool,
    /// How often the Node's addresses are refreshed
    #[arg(long, value_name = "DURATION", value_parser = flags::positive_duration, default_value = "5m")]
    pub(super) node_status_update_frequency: Duration,
    /// Also set the beta labels for zone, region and instance type
    #[arg(long)]
    pub(super) enable_deprecated_beta_topology_labels: bool,
    /// The agent's identity [default: the pod's service account]
    #[arg(long, value_name = "FILE")]
    pub(super) kubeconfig: Option<PathBuf>,
    /// The apiserver's address, in place of the kubeconfig's
    #[arg(long, value_name = "URL")]
    pub(super) master: Option<http::Uri>,
    /// Plain text without authentication, for HTTP and for a provider
    #[arg(long)]
    pub(super) insecure: bool,

    #[command(flatten)]
    pub(super) provider: ProviderFlags,
    #[command(flatten)]
    pub serving: ServingFlags,
    #[command(flatten)]
    pub logs: LogFlags,
    #[command(flatten)]
    _without_effect: WithoutEffect,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Accepted without effect")]
struct WithoutEffect {
    /// The agent makes one request at a time
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    kube_api_qps: Option<f64>,
    /// The agent makes one request at a time
    #[arg(long, value_name = "N")]
    kube_api_burst: Option<u32>,
    /// Its requests are JSON
    #[arg(long, value_name = "TYPE")]
    kube_api_content_type: Option<String>,
    /// It watches one object, and replays no cache
    #[arg(long, value_name = "DURATION", value_parser = flags::duration)]
    min_resync_period: Option<Duration>,
}

impl Args {
    /// In lower case, as the kubelet registers it: Windows names its machines in capitals.
    pub(super) fn node_name(&self) -> Option<String> {
        let given = self.node_name.clone().into_iter().chain(std::env::var("NODE_NAME"));
        given.map(|name| name.trim().to_lowercase()).find(|name| !name.is_empty())
    }
}

fn base_url(text: &str) -> Result<Url, &'static str> {
    let is_base = |url: &Url| {
        matches!(url.scheme(), "http" | "https")
            && url.as_str() == format!("{}/", url.origin().ascii_serialization())
    };
    text.parse()
        .ok()
        .filter(is_base)
        .ok_or("expected a scheme, a host and a port only, such as http://HOST:PORT")
}
