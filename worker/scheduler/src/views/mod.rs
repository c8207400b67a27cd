//! What the scheduler's duty caches, across all namespaces. Only its owner and its standby pay for these watches.

/// Implements `View` for a type whose metadata is at `.meta`, with any further items.
macro_rules! duty_view {
    ($view:ty, $kind:expr $(, $($items:tt)*)?) => {
        impl bulkhead_runtime::View for $view {
            const KIND: bulkhead_runtime::Kind = $kind;
            const REACH: bulkhead_runtime::Reach = bulkhead_runtime::Reach::Duty(crate::duty::DUTY);

            fn meta(&self) -> &bulkhead_runtime::Meta {
                &self.meta
            }

            $($($items)*)?
        }
    };
}

pub mod devices;
mod mounts;
mod node;
mod pod;
mod requests;
mod rules;
mod selecting;
mod storage;

pub use bulkhead_views::storage::{Attachment, Driver, StorageClass};

pub use self::devices::{DeviceClaim, DeviceClass, Slice, TaintRule};
pub use self::mounts::Mount;
pub use self::node::{Node, NodeFacts};
pub use self::pod::{ClaimName, Pod, PodFacts};
pub use self::rules::{NodePreferences, NodeRules, Rule, SpreadConstraint, Stance};
pub use self::selecting::{Budget, Namespace, ReplicaSet, ReplicationController, Service, StatefulSet};
pub use self::storage::{Capacity, Claim, NodeDrivers, Volume};
