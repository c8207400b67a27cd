//! Pods that have been given a node and are not seen there yet. They take up room from the moment of the decision
//! until it is certain that the bind will not land.

use bulkhead_runtime::{Name, Uid, Version};
use jiff::Timestamp;

use crate::devices::DevicePromise;

pub struct Flight {
    pub uid: Uid,
    pub node: Name,
    pub promises: Vec<Promise>,
    pub devices: Vec<DevicePromise>,
    pub stage: Stage,
}

#[derive(Clone)]
pub enum Stage {
    AwaitingVolumes {
        until: Timestamp,
    },
    /// Its ResourceClaims are being written, and have been this often.
    Reserving {
        rounds: u32,
    },
    Binding,
    Doubtful(Doubt),
}

/// A bind that got no clear answer. It may still land, for as long as the pod has this version.
#[derive(Clone)]
pub struct Doubt {
    pub version: Version,
    pub until: Timestamp,
    pub next_touch: Timestamp,
    pub message: String,
}

/// What is to become of one claim.
#[derive(Clone)]
pub struct Promise {
    /// `namespace/name`.
    pub claim: Name,
    /// `None` if one is to be provisioned.
    pub volume: Option<Name>,
}
