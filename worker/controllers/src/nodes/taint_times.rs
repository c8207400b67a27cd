//! Stores on a Node when each of its NoExecute taints was first seen. Tolerations count from then, so a move neither
//! shortens nor restarts them. A taint's own `timeAdded` is optional, and whoever adds the taint chooses it.

use std::collections::BTreeMap;

use bulkhead_runtime::{Controller, Name, Outcome, Plan, Scope, View, World, Write};
use jiff::Timestamp;
use serde_json::json;

use super::conditions::{NOT_READY, UNREACHABLE};
use crate::common::taints::{NO_EXECUTE, Taint};
use crate::views::Node;
pub use crate::views::node::TAINTS_FIRST_SEEN as FIRST_SEEN;

/// By taint key.
pub type FirstSeen = BTreeMap<Name, Timestamp>;

pub fn controller(name: &'static str) -> Controller {
    Controller::new(name, Scope::Node, reconcile).reconciles::<Node>().may(&["patch"], Node::KIND)
}

fn reconcile(name: &str, world: &World<'_>) -> Outcome {
    let Some(node) = world.get::<Node>(name) else { return Ok(Plan::new()) };
    let is_outdated = annotation_for(node, &node.spec.taints, world.now()).as_deref()
        != node.meta.annotations.get(FIRST_SEEN);
    Ok(is_outdated.then(|| set_taints(node, &node.spec.taints, world.now())).into())
}

/// A record that cannot be read counts as empty, which starts the waits again. So does an entry that was made for an
/// earlier taint with the same key: nobody keeps the record while stock is at work.
pub fn stored(node: &Node) -> FirstSeen {
    let text = node.meta.annotations.get(FIRST_SEEN);
    let record: FirstSeen = text.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
    let first_seen = |taint: &Taint| {
        let seen = *record.get(&taint.key)?;
        let is_same =
            added_after(taint, seen).is_none_or(|added| record.get(&added_key(taint)) == Some(&added));
        is_same.then(|| (taint.key.clone(), seen))
    };
    node.spec.taints.iter().filter(|taint| taint.effect == NO_EXECUTE).filter_map(first_seen).collect()
}

/// Its `timeAdded`, to the second as the apiserver stores it, if that is later than `seen`.
fn added_after(taint: &Taint, seen: Timestamp) -> Option<Timestamp> {
    Timestamp::from_second(taint.time_added?.as_second()).ok().filter(|added| *added > seen)
}

/// Where the record has a `timeAdded` that lay in the future. No taint's key can look like this.
fn added_key(taint: &Taint) -> Name {
    taint.key.clone() + " timeAdded"
}

/// Replaces a node's taints, and their record with them.
pub fn set_taints(node: &Node, taints: &[Taint], now: Timestamp) -> Write {
    let mut patch = json!({});
    if *taints != node.spec.taints[..] {
        patch["spec"] = json!({"taints": taints});
    }
    let annotation = annotation_for(node, taints, now);
    if annotation.as_deref() != node.meta.annotations.get(FIRST_SEEN) {
        patch["metadata"] = json!({"annotations": {FIRST_SEEN: annotation}});
    }
    Write::patch(node, patch)
}

fn annotation_for(node: &Node, taints: &[Taint], now: Timestamp) -> Option<String> {
    let before = stored(node);
    let first_seen = |key: &str| {
        // A node that flips between not ready and unreachable has been in trouble all along.
        let twin =
            [(NOT_READY, UNREACHABLE), (UNREACHABLE, NOT_READY)].into_iter().find(|(one, _)| *one == key);
        before.get(key).or_else(|| before.get(twin?.1)).copied().unwrap_or(now)
    };
    let evicting = taints.iter().filter(|taint| taint.effect == NO_EXECUTE);
    let added = evicting
        .clone()
        .filter_map(|taint| Some((added_key(taint), added_after(taint, first_seen(&taint.key))?)));
    let record: FirstSeen =
        evicting.map(|taint| (taint.key.clone(), first_seen(&taint.key))).chain(added).collect();
    (!record.is_empty()).then(|| json!(record).to_string())
}

#[cfg(test)]
mod tests {
    use bulkhead_runtime::testing::{Fixture, NOW, Planned, ago};
    use serde_json::Value;

    use super::*;
    use crate::common::test_objects::Edit;
    use crate::nodes::test_nodes::{no_execute, node};

    fn plan_for(edit: Value) -> Planned {
        let tainted = node("n1", "True", 0).with(no_execute("drain", ago(60)));
        Fixture::new(controller("test")).add::<Node>(tainted.with(edit)).reconcile("n1")
    }

    #[test]
    fn the_record_follows_the_taints() {
        plan_for(json!({})).assert_does_nothing();
        let annotated = |value: Value| json!({"metadata": {"annotations": {FIRST_SEEN: value}}});
        for unusable in [json!(null), json!("{")] {
            let stamped = annotated(json!({"drain": NOW}).to_string().into());
            assert_eq!(plan_for(annotated(unusable)).body("patch nodes n1"), &stamped);
        }
        assert_eq!(plan_for(json!({"spec": {"taints": []}})).body("patch nodes n1"), &annotated(json!(null)));
    }

    #[test]
    fn a_taint_that_was_added_again_starts_anew_and_one_from_the_future_does_so_once() {
        let record = |record: Value| json!({"metadata": {"annotations": {FIRST_SEEN: record.to_string()}}});
        let added =
            |time| json!({"spec": {"taints": [{"key": "drain", "effect": NO_EXECUTE, "timeAdded": time}]}});
        assert_eq!(plan_for(added(ago(5))).body("patch nodes n1"), &record(json!({"drain": NOW})));

        let noted = record(json!({"drain": NOW, "drain timeAdded": ago(-900)}));
        assert_eq!(plan_for(added(ago(-900))).body("patch nodes n1"), &noted);
        plan_for(added(ago(-900)).with(noted)).assert_does_nothing();
    }
}
