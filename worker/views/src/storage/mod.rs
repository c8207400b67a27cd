//! What the volume duty caches.

mod attachment;
mod claim;
mod class;
mod device;
mod driver;
pub mod migration;
mod pod;
mod source;
mod volume;

pub use self::attachment::Attachment;
pub use self::claim::AnyClaim;
pub use self::class::{AttributesClass, StorageClass};
pub use self::device::Device;
pub use self::driver::Driver;
pub use self::pod::{RECYCLES, VolumeUser};
pub use self::source::{Csi, Flex, Source};
pub use self::volume::{ClaimRef, Phase, Policy, Volume};

/// The cluster duty that binds and attaches volumes.
pub const DUTY: &str = "volumes";

pub const BIND_COMPLETED: &str = "pv.kubernetes.io/bind-completed";
pub const BOUND_BY_CONTROLLER: &str = "pv.kubernetes.io/bound-by-controller";
pub const MIGRATED_TO: &str = "pv.kubernetes.io/migrated-to";
pub const PROVISIONED_BY: &str = "pv.kubernetes.io/provisioned-by";
pub const PROVISIONER: &str = "volume.kubernetes.io/storage-provisioner";
pub const BETA_PROVISIONER: &str = "volume.beta.kubernetes.io/storage-provisioner";
pub const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";
pub const PRE_RESIZE_CAPACITY: &str = "volume.alpha.kubernetes.io/pre-resize-capacity";
