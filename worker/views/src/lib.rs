//! Kubernetes' objects as the controllers, the scheduler and the node agent read them, and the types of their fields.
//!
//! Each view costs a watch, so controllers of one scope share theirs. One that a single family reads lives with that
//! family.

pub mod claim;
pub mod conditions;
pub mod devices;
pub mod ip;
pub mod namespace;
pub mod node;
pub mod node_affinity;
pub mod pod;
mod pod_affinity;
pub mod pod_conditions;
mod pod_volumes;
pub mod quantity;
pub mod resources;
pub mod service;
pub mod storage;
pub mod taints;
pub mod testing;

pub use claim::Claim;
pub use namespace::Namespace;
pub use node::Node;
pub use pod::Pod;
pub use service::Service;
