//! Kubernetes' built-in controllers, as pure reconcilers. They know nothing of gRPC, etcd or HTTP.

mod accounts;
mod common;
mod deployment;
mod endpoints;
mod registry;
mod replicas;
mod selection;
mod settings;
mod unbuilt;
mod views;

pub use selection::Selection;
pub use settings::Settings;
