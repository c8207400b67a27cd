//! Kubernetes' built-in controllers, as pure reconcilers. They know nothing of gRPC, etcd or HTTP.

mod accounts;
mod admission;
mod autoscaling;
mod batch;
mod bootstrap;
mod certificates;
pub mod cloud;
mod cluster;
mod common;
mod daemonset;
mod deployment;
mod devices;
mod disruption;
mod endpoints;
mod garbage;
mod namespaces;
mod nodes;
mod quota;
mod registry;
mod replicas;
mod scheduler;
mod selection;
mod settings;
mod statefulset;
mod storage;

mod views;

pub use admission::GATES;
pub use selection::Selection;
pub use settings::Settings;
#[doc(hidden)]
pub use views::Pod;
