//! What several families share.

pub mod adoption;
pub mod conditions;
pub mod expiry;
pub mod finalizers;
pub mod int_or_percent;
pub mod ip;
pub mod managed_fields;
pub mod names;
pub mod node_affinity;
pub mod pod_writes;
pub mod quantity;
pub mod removal_order;
pub mod resources;
pub mod revisions;
pub mod scale;
pub mod selector_text;
pub mod taints;
pub mod template;
#[cfg(test)]
pub mod test_objects;

/// A number of objects, as the API's status fields hold it.
pub fn count<T>(items: impl IntoIterator<Item = T>) -> i32 {
    items.into_iter().count().try_into().unwrap_or(i32::MAX)
}
