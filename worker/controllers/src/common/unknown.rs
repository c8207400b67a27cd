//! Values from a newer Kubernetes. Taking one for the default could do just what it was set to prevent.

use bulkhead_runtime::{Event, Plan, Target};

/// The path of the first field whose value is neither empty nor among the known ones.
pub fn first_of<const N: usize>(fields: [(&'static str, &str, &[&str]); N]) -> Option<&'static str> {
    fields
        .into_iter()
        .find(|(_, value, known)| !value.is_empty() && !known.contains(value))
        .map(|(path, ..)| path)
}

pub fn leave_alone(object: impl Into<Target>, field: &str) -> Plan {
    let message = format!("Left alone: {field} has a value that this controller manager does not know");
    Event::warning(object, "UnknownValue", message).once().into()
}
