//! Tells each kubelet how long it may cache Secrets and ConfigMaps, which is longer in a larger cluster.

use std::ops::RangeInclusive;

use bulkhead_runtime::{Controller, Outcome, Plan, Scope, View, World, Write};
use serde_json::json;

use crate::views::Node;
use crate::views::node::CACHE_TTL;

/// Seconds, by the number of nodes. The sizes overlap, so that a cluster near a boundary does not flap.
const STEPS: [(&str, RangeInclusive<usize>); 5] =
    [("0", 0..=100), ("15", 90..=500), ("30", 450..=1000), ("60", 900..=2000), ("300", 1800..=usize::MAX)];

pub fn controller() -> Controller {
    Controller::new("ttl-controller", Scope::Node, reconcile).reconciles::<Node>().may(&["patch"], Node::KIND)
}

/// As in stock, a node follows a change in the cluster's size at its own next change.
fn reconcile(name: &str, world: &World<'_>) -> Outcome {
    let Some(node) = world.get::<Node>(name) else { return Ok(Plan::new()) };
    let size = world.count::<Node>();
    let mut fitting =
        STEPS.into_iter().filter(|(_, sizes)| sizes.contains(&size)).map(|(seconds, _)| seconds);
    let is_right = fitting.clone().any(|seconds| node.meta.annotations.get(CACHE_TTL) == Some(seconds));
    Ok((!is_right)
        .then(|| Write::patch(node, json!({"metadata": {"annotations": {CACHE_TTL: fitting.next()}}})))
        .into())
}

#[cfg(test)]
mod tests {
    use bulkhead_runtime::testing::Fixture;

    use super::*;

    #[test]
    fn the_time_follows_the_size_with_hysteresis() {
        for (size, held, written) in [
            (1, "", Some("0")),
            (95, "0", None),
            (95, "15", None),
            (101, "0", Some("15")),
            (89, "15", Some("0")),
        ] {
            let mut fixture = Fixture::new(controller());
            for n in 0..size {
                fixture.add::<Node>(
                    json!({"metadata": {"name": format!("n{n}"), "annotations": {CACHE_TTL: held}}}),
                );
            }
            let bodies: Vec<_> = fixture.reconcile("n0").writes.into_iter().map(|write| write.body).collect();
            assert_eq!(
                bodies,
                Vec::from_iter(
                    written.map(|seconds| json!({"metadata": {"annotations": {CACHE_TTL: seconds}}}))
                )
            );
        }
    }
}
