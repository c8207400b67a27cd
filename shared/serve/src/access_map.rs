//! The ConfigMap by which admin commands find the coordinators and know them. It is in kube-system, because a tenant could
//! give its own pods any labels, and would be sent the operator's token.

pub const NAMESPACE: &str = "kube-system";
pub const NAME: &str = "bulkhead-access";

/// The coordinators fill this key in, and the chart all others.
pub const CA_KEY: &str = "ca.crt";
