//! Kubernetes' built-in controllers, as pure reconcilers. They know nothing of gRPC, etcd or HTTP.

mod accounts;
mod admission;
mod autoscaling;
mod batch;
mod bootstrap;
mod certificates;
mod choice;
mod cloud;
mod cluster;
mod common;
mod daemonset;
mod deployment;
mod describers;
mod devices;
mod digests;
mod disruption;
mod endpoints;
mod family_flags;
mod garbage;
mod namespaces;
mod nodes;
mod quota;
mod registry;
mod replicas;
mod selection;
mod settings;
mod statefulset;
mod storage;

pub use admission::GATES;
pub use describers::DESCRIBERS;
pub use digests::Digests;
pub use registry::full_name;
pub use selection::Selection;
pub use settings::{BadSettings, Settings};
