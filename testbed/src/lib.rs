//! A real etcd, kube-apiserver and scheduler on loopback, with simulated kubelets, and either
//! kube-controller-manager ("stock") or Bulkhead to run the controllers.
//!
//! Start a [`Cluster`], then a [`Stock`] or a [`Fleet`] on it. Everything stops when it is dropped, and
//! no child process outlives this one, however that ends.

pub mod api;
mod apiserver;
pub mod audit;
mod binaries;
mod cluster;
mod csi;
mod download;
pub mod engine;
mod etcd;
mod jaeger;
mod kubelet;
mod lagging_etcd;
mod link;
mod mock;
mod pki;
mod port;
mod process;
pub mod provider;
pub mod proxy;
mod users;
pub mod wait;

pub use apiserver::ApiServer;
pub use binaries::Binaries;
pub use cluster::{Cluster, ClusterOptions, output_of};
pub use csi::CsiDriver;
pub use engine::{Engine, Fleet, FleetOptions, Mover, Stock, StockOptions};
pub use etcd::{Etcd, Member};
pub use jaeger::Jaeger;
pub use kubelet::{KubeletOptions, Kubelets, NodeSpec, Steer};
pub use lagging_etcd::LaggingEtcd;
pub use link::Link;
pub use mock::{Mock, MockRequest};
pub use pki::Pki;
pub use port::Port;
pub use process::{Process, Usage};
pub use users::{CONTEXT, User};

pub const SERVICE_RANGES: &str = "10.96.0.0/16,fd00:10:96::/112";
pub const POD_RANGES: &str = "10.128.0.0/9,fd00:10:128::/48";

/// The user extra in which a worker's writes name its incarnation.
pub const INCARNATION_EXTRA: &str = "bulkhead.internal/incarnation";
