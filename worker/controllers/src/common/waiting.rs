//! Reasons that several workloads give.

use bulkhead_runtime::{Kind, Meta, Reason, Target};
use bulkhead_views::Pod;
use bulkhead_views::pod::next_available;
use jiff::Timestamp;

use super::count;

/// Why fewer than `wanted` of an owner's pods are available, if they are.
pub fn unavailable(
    owner: impl Into<Target>,
    pods: &[&Pod],
    wanted: i32,
    min_ready_seconds: i32,
    now: Timestamp,
) -> Option<Reason> {
    let active: Vec<&Pod> = pods.iter().copied().filter(|pod| pod.is_active()).collect();
    let available = count(active.iter().filter(|pod| pod.is_available(min_ready_seconds, now)));
    let (text, mut unready) = (
        format!("has {available} of {wanted} pods available"),
        active.iter().copied().filter(|pod| !pod.is_ready()).peekable(),
    );
    (available < wanted).then(|| match next_available(&active, min_ready_seconds, now) {
        Some(time) if unready.peek().is_none() => proving(owner, &text, min_ready_seconds).until(time),
        _ => Reason::symptom(owner, "Unavailable", text).awaiting(unready),
    })
}

pub fn proving(owner: impl Into<Target>, state: &str, min_ready_seconds: i32) -> Reason {
    let text = format!("{state}, and waits out its minReadySeconds of {min_ready_seconds}");
    Reason::cause(owner, "MinReadySeconds", text)
}

/// The first few names, and how many more there are.
pub fn some_of(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let mut names = names.into_iter();
    let first: Vec<_> = names.by_ref().take(5).map(|name| name.as_ref().to_owned()).collect();
    match names.count() {
        0 => first.join(", "),
        more => format!("{} and {more} more", first.join(", ")),
    }
}

/// Such as `ConfigMap lock (finalizer example.com/hold)`.
pub fn with_finalizers(kind: Kind, object: &Meta) -> String {
    let held = (!object.finalizers.is_empty())
        .then(|| format!(" (finalizer {})", some_of(object.finalizers.iter())));
    format!("{} {}{}", kind.name, object.name, held.unwrap_or_default())
}
