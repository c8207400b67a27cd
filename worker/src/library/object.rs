//! The kinds that a controller can read and write.

use kube::Resource;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// A built-in or custom kind, as `k8s-openapi` and `kube` type them.
pub trait Object:
    Resource<DynamicType = (), Scope: 'static> + Serialize + DeserializeOwned + Send + Sync + 'static
{
}
