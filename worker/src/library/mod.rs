//! The public API: controllers over `kube`'s typed objects, translated for the runtime.

mod cached;
mod context;
mod controller;
mod plan;
#[cfg(test)]
mod tests;
mod worker;

use kube::Resource;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use context::Context;
pub use controller::{Controller, Scope};
pub use plan::Plan;
pub use worker::Worker;

/// A built-in or custom kind, as `k8s-openapi` and `kube` type them.
pub trait Object:
    Resource<DynamicType = (), Scope: 'static> + Serialize + DeserializeOwned + Send + Sync + 'static
{
}

impl<K: Resource<DynamicType = (), Scope: 'static> + Serialize + DeserializeOwned + Send + Sync + 'static>
    Object for K
{
}

/// Why a reconcile failed. It is logged, and the object is tried again after a back-off.
pub type Error = Box<dyn std::error::Error + Send + Sync>;
