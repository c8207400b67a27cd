//! Which pods go first when there are too many.

use std::cmp::Reverse;
use std::collections::HashMap;

use bulkhead_views::Pod;
use bulkhead_views::pod::{DELETION_COST, Phase};
use jiff::Timestamp;

/// Sorts the least valuable pods to the front. Those that share a node with many `relatives` go sooner, which
/// keeps the rest spread out.
pub fn sort_for_scale_down(pods: &mut [&Pod], relatives: &[&Pod], now: Timestamp) {
    let mut crowding: HashMap<Option<&str>, usize> = HashMap::new();
    relatives.iter().for_each(|pod| *crowding.entry(pod.node()).or_default() += 1);
    // Ages compare by their order of magnitude and then by UID, so that pods of about one age go in no pattern,
    // and scaling down does not undo one zone's scaling up.
    let age = |since: Timestamp| now.duration_since(since).as_nanos().checked_ilog2();
    pods.sort_by_cached_key(|pod| {
        let cost: i32 =
            pod.meta.annotations.get(DELETION_COST).and_then(|cost| cost.parse().ok()).unwrap_or(0);
        let neighbours = Reverse(crowding.get(&pod.node()).copied());
        (
            progress(pod),
            cost,
            neighbours,
            pod.ready_since().map(age),
            Reverse(restarts(pod)),
            age(pod.meta.created),
            &pod.meta.uid,
        )
    });
}

/// How far a pod has come towards serving.
pub fn progress(pod: &Pod) -> (bool, u8, bool) {
    let phase = match pod.status.phase {
        Phase::Running => 2,
        Phase::Unknown => 1,
        _ => 0,
    };
    (pod.node().is_some(), phase, pod.is_ready())
}

/// The most restarts of any regular container, and of any sidecar.
pub fn restarts(pod: &Pod) -> (i32, i32) {
    let regular = pod.status.container_statuses.iter();
    let sidecars = pod
        .status
        .init_container_statuses
        .iter()
        .filter(|status| pod.sidecars().any(|sidecar| sidecar.name == status.name));
    (
        regular.map(|status| status.restart_count).max().unwrap_or(0),
        sidecars.map(|status| status.restart_count).max().unwrap_or(0),
    )
}
