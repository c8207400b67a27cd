//! Volumes and the claims to them.
//!
//! A volume may serve any namespace, so binding and attaching are one cluster duty, which has its own view of all
//! claims and of the pods that use volumes. What concerns one claim alone runs in its namespace's shard.

pub mod attach;
pub mod binder;
pub mod claim_protection;
pub mod ephemeral;
pub mod expansion;
mod flags;
pub mod migration;
pub mod protection;
#[cfg(test)]
mod test_objects;
pub mod views;

use bulkhead_runtime::{Target, Write};
use serde_json::{Value, json};

pub use flags::StorageFlags;

const DUTY: &str = "volumes";

fn annotate(target: impl Into<Target>, annotations: Value) -> Write {
    Write::patch(target, json!({"metadata": {"annotations": annotations}}))
}
