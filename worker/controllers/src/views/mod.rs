//! The views that several families read. Each view costs a watch, so controllers of one scope share theirs.
//! One that a single family reads, or that a duty keeps across namespaces, lives with that family.

pub mod claim;
pub mod namespace;
pub mod node;
pub mod pod;
mod pod_affinity;
mod pod_volumes;
pub mod service;

pub use claim::Claim;
pub use namespace::Namespace;
pub use node::Node;
pub use pod::Pod;
pub use service::Service;
