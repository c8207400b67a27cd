//! Kubernetes' built-in controllers, as pure reconcilers.
