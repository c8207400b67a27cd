//! The public API: controllers over `kube`'s typed objects, translated for the runtime.

mod cached;
mod context;
mod controller;
mod object;
mod plan;
#[cfg(test)]
mod tests;
mod worker;

use kube::Resource;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use self::controller::Error;
pub use self::object::Object;
pub use context::Context;
pub use controller::{Controller, Scope};
pub use plan::Plan;
pub use worker::Worker;

impl<K: Resource<DynamicType = (), Scope: 'static> + Serialize + DeserializeOwned + Send + Sync + 'static>
    Object for K
{
}
