//! kube-controller-manager's flags for serving, authentication and authorization.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use bulkhead_support::flags;

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "HTTP")]
pub struct ServingFlags {
    /// Where to serve HTTP, in place of --bind-address and --secure-port
    #[arg(long, value_name = "ADDR", value_parser = flags::listen_address)]
    http_listen: Option<SocketAddr>,
    /// The address to serve on [default: 0.0.0.0, or 127.0.0.1 with --insecure]
    #[arg(long, value_name = "IP")]
    bind_address: Option<IpAddr>,
    /// The port to serve on; 0 for none [default: 10257 for a worker, 7071 for a coordinator, 7073 for a relay]
    #[arg(long, value_name = "PORT")]
    secure_port: Option<u16>,
    /// The certificate (PEM) for HTTPS [default: a self-signed one]
    #[arg(long, value_name = "FILE")]
    pub(super) tls_cert_file: Option<PathBuf>,
    /// Its key
    #[arg(long, value_name = "FILE")]
    pub(super) tls_private_key_file: Option<PathBuf>,
    /// Where the self-signed certificate is kept, as kube-controller-manager.crt and .key [default: in memory]
    #[arg(long, value_name = "DIR")]
    pub(super) cert_dir: Option<PathBuf>,
    /// The oldest TLS version to accept. Those before 1.2 never are
    #[arg(long, value_name = "VERSION", default_value = "VersionTLS12", value_parser = ["VersionTLS10", "VersionTLS11", "VersionTLS12", "VersionTLS13"])]
    pub(super) tls_min_version: String,
    /// The TLS 1.2 cipher suites to accept, by their IANA names. Only those with ECDHE and an AEAD ever are
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    pub(super) tls_cipher_suites: Vec<String>,
    /// Offer only HTTP/1.1
    #[arg(long)]
    pub(super) disable_http2_serving: bool,
    /// The CA bundle of clients' certificates [default: the cluster's, from its extension-apiserver-authentication ConfigMap]
    #[arg(long, value_name = "FILE")]
    pub(super) client_ca_file: Option<PathBuf>,
    /// Do not read that ConfigMap
    #[arg(long)]
    pub(super) authentication_skip_lookup: bool,
    /// Let requests without credentials in, as system:anonymous. If false, the health routes need credentials too
    #[arg(long, value_name = "BOOL", default_value = "true", default_missing_value = "true", value_parser = flags::boolean)]
    #[arg(action = clap::ArgAction::Set, num_args = 0..=1, require_equals = true)]
    pub(super) anonymous_auth: bool,
    /// The identity that reviews tokens [default: the program's own]
    #[arg(long, value_name = "FILE")]
    pub(super) authentication_kubeconfig: Option<PathBuf>,
    /// How long a token's review is kept
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = flags::duration)]
    pub(super) authentication_token_webhook_cache_ttl: Duration,
    /// The identity that reviews rights [default: the program's own]
    #[arg(long, value_name = "FILE")]
    pub(super) authorization_kubeconfig: Option<PathBuf>,
    /// The paths that need no right. One that ends in * is a prefix
    #[arg(long, value_name = "LIST", value_delimiter = ',', default_value = "/healthz,/readyz,/livez")]
    pub(super) authorization_always_allow_paths: Vec<String>,
    /// How long a granted right is kept
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = flags::duration)]
    pub(super) authorization_webhook_cache_authorized_ttl: Duration,
    /// How long a refusal is kept
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = flags::duration)]
    pub(super) authorization_webhook_cache_unauthorized_ttl: Duration,
    /// Serve CPU profiles at /debug/pprof/profile
    #[arg(long, value_name = "BOOL", default_value = "true", default_missing_value = "true", value_parser = flags::boolean)]
    #[arg(action = clap::ArgAction::Set, num_args = 0..=1, require_equals = true)]
    pub(super) profiling: bool,
    /// What /configz shows.
    #[arg(skip)]
    pub configz: serde_json::Value,
}

impl ServingFlags {
    pub(super) fn address(&self, default_port: u16, insecure: bool) -> Option<SocketAddr> {
        let usual = if insecure { Ipv4Addr::LOCALHOST } else { Ipv4Addr::UNSPECIFIED };
        let port = Some(self.secure_port.unwrap_or(default_port)).filter(|port| *port != 0);
        self.http_listen.or(port.map(|port| (self.bind_address.unwrap_or(usual.into()), port).into()))
    }
}
