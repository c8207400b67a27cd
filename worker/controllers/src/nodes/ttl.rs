//! Tells each kubelet how long it may cache Secrets and ConfigMaps, which is longer in a larger cluster.

use std::ops::RangeInclusive;

use bulkhead_runtime::{Change, Controller, Keys, Outcome, Plan, Scope, View, World, Write};
use bulkhead_views::Node;
use bulkhead_views::node::CACHE_TTL;
use serde_json::json;

/// Seconds, by the number of nodes. The sizes overlap, so that a cluster near a boundary does not flap.
const STEPS: [(&str, RangeInclusive<usize>); 5] =
    [("0", 0..=100), ("15", 90..=500), ("30", 450..=1000), ("60", 900..=2000), ("300", 1800..=usize::MAX)];

pub fn controller() -> Controller {
    Controller::new("ttl-controller", Scope::Node, reconcile)
        .reconciles::<Node>()
        .watches::<Node>(wake_all_at_a_step)
        .may(&["patch"], Node::KIND)
}

/// Stock leaves each node until its own next change. Here a move would then find work in a cluster that looked settled.
fn wake_all_at_a_step(change: &Change<'_, Node>, world: &World<'_>, keys: &mut Keys) {
    let size = world.count::<Node>();
    let before = (size + usize::from(change.old.is_some())).saturating_sub(change.new.is_some().into());
    if STEPS.iter().any(|(_, sizes)| sizes.contains(&before) && !sizes.contains(&size)) {
        keys.add_all(world.all::<Node>());
    }
}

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
    fn only_the_node_that_takes_the_size_out_of_a_step_wakes_the_others() {
        let node = |n: usize| Some(json!({"metadata": {"name": format!("n{n}")}}));
        for (size, old, new, woken) in [
            (100, None, node(0), 1),
            (101, None, node(0), 101),
            (101, node(0), node(0), 1),
            (89, node(89), None, 90),
        ] {
            let mut fixture = Fixture::new(controller());
            (0..size).filter_map(node).for_each(|node| _ = fixture.add::<Node>(node));
            assert_eq!(fixture.woken_by(Node::KIND, old, new).len(), woken, "{size}");
        }
    }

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
