//! What several families share.

pub mod adoption;
pub mod expiry;
pub mod finalizers;
pub mod int_or_percent;
pub mod managed_fields;
pub mod names;
pub mod pod_writes;
pub mod removal_order;
pub mod revisions;
pub mod scale;
pub mod selector_text;
pub mod served;
pub mod template;
pub mod unknown;
pub mod waiting;

/// A number of objects, as the API's status fields hold it.
pub fn count<T>(items: impl IntoIterator<Item = T>) -> i32 {
    items.into_iter().count().try_into().unwrap_or(i32::MAX)
}
