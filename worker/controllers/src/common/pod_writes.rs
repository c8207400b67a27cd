//! Creating and deleting a workload's pods, with the Events that users know from `kubectl describe`.

use bulkhead_runtime::{Event, NewName, View, Write};
use bulkhead_views::Pod;

use super::template::{Draft, Template};

/// More wait for the next pass, which starts from what is stored by then.
pub const MOST_PER_PASS: usize = 500;

/// Creates a pod that is named after its owner. `finish` is as for [`Template::create`].
pub fn create<O: View>(
    owner: &O,
    template: &Template,
    finish: impl Fn(&mut Draft) + Send + Sync + 'static,
) -> Write {
    create_with_prefix(owner, template, &format!("{}-", owner.meta().name), finish)
}

pub fn create_with_prefix<O: View>(
    owner: &O,
    template: &Template,
    prefix: &str,
    finish: impl Fn(&mut Draft) + Send + Sync + 'static,
) -> Write {
    template
        .create_for(owner, Pod::KIND, NewName::Prefixed(prefix.into()), finish)
        // The runtime appends the name that it chose.
        .announce(Event::normal(owner, "SuccessfulCreate", "Created pod: "))
        .complain(Event::warning(owner, "FailedCreate", "Error creating: "))
}

pub fn delete<O: View>(owner: &O, pod: &Pod) -> Write {
    Write::delete(pod)
        .announce(Event::normal(owner, "SuccessfulDelete", format!("Deleted pod: {}", pod.meta.name)))
        .complain(Event::warning(owner, "FailedDelete", "Error deleting: "))
}
