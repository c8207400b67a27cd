//! Small controllers of cluster-scoped kinds. They share one duty, since together they have little to do.

pub mod role_aggregation;
pub mod service_cidrs;

pub const DUTY: &str = "cluster-settings";
