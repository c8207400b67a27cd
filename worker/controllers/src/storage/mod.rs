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
mod metrics;
pub mod protection;
#[cfg(test)]
mod test_objects;
mod unused;

use bulkhead_runtime::{Event, Meta, Target, View, Write, qualified};
use serde_json::{Value, json};

pub use flags::StorageFlags;

fn annotate(target: impl Into<Target>, annotations: Value) -> Write {
    Write::patch(target, json!({"metadata": {"annotations": annotations}}))
}

/// Says why something that would otherwise be deleted, scrubbed or detached is not.
fn kept(object: impl Into<Target>, reason: &str) -> Event {
    Event::warning(object, "KeptInDoubt", format!("Left as it is: {reason}")).once()
}

fn may_need_it<T: View>(unreadable: &Meta) -> String {
    let name = match T::KIND.namespaced {
        true => qualified(&unreadable.namespace, &unreadable.name),
        false => unreadable.name.clone(),
    };
    format!("{} {name} cannot be decoded, and may need it", T::KIND.name)
}
