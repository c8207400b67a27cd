//! Creating and deleting a workload's pods, with the Events that users know from `kubectl describe`.

use bulkhead_runtime::{Event, View, Write};

use super::template::Draft;
use crate::views::Pod;

/// More wait for the next pass, which starts from what is stored by then.
pub const MOST_PER_PASS: usize = 500;

pub fn create<O: View>(owner: &O, pod: &Draft) -> Write {
    // For a generated name this is empty, and the runtime appends the name that it chose.
    let name = &pod.metadata.name;
    Write::create(Pod::KIND, &owner.meta().namespace, pod)
        .announce(Event::normal(owner, "SuccessfulCreate", format!("Created pod: {name}")))
        .complain(Event::warning(owner, "FailedCreate", "Error creating: "))
}

pub fn delete<O: View>(owner: &O, pod: &Pod) -> Write {
    Write::delete(pod)
        .announce(Event::normal(owner, "SuccessfulDelete", format!("Deleted pod: {}", pod.meta.name)))
        .complain(Event::warning(owner, "FailedDelete", "Error deleting: "))
}
