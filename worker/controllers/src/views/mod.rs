//! The views that several families read. A kind has one view, since each costs a watch; one that a single family
//! reads lives with that family. The cloud controllers, which are usually off, have their own.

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
