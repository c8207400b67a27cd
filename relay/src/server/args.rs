//! The relay's flags.

use std::net::SocketAddr;
use std::path::PathBuf;

use bulkhead_serve::address;
use bulkhead_serve::http::ServingFlags;
use bulkhead_serve::telemetry::LogFlags;
use bulkhead_serve::tls::GrpcFlags;
use bulkhead_support::flags;
use tonic::transport::Endpoint;

#[derive(Debug, clap::Args)]
#[group(skip)]
pub struct Args {
    /// The workers' identity [default: the pod's service account]
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,

    /// The apiserver's address, in place of the kubeconfig's
    #[arg(long, value_name = "URL")]
    pub master: Option<http::Uri>,

    /// The coordinators, tried in turn
    #[arg(long, value_name = "URL,..", value_delimiter = ',', required = true, value_parser = address::endpoint)]
    pub coordinator: Vec<Endpoint>,

    /// What `status` calls it
    #[arg(long)]
    pub name: String,

    /// Where to serve gRPC to workers
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7072", value_parser = flags::listen_address)]
    pub listen: SocketAddr,

    /// Where workers reach it [default: --listen, with the host that the coordinator sees in place of 0.0.0.0]
    #[arg(long, value_name = "ADDR", value_parser = address::endpoint)]
    pub advertise: Option<Endpoint>,

    #[command(flatten)]
    pub grpc: GrpcFlags,
    #[command(flatten)]
    pub logs: LogFlags,
    #[command(flatten)]
    pub serving: ServingFlags,
}
