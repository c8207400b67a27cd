//! Stores on a Node when each of its NoExecute taints was first seen. Tolerations count from then, so a move neither
//! shortens nor restarts them. A taint's own `timeAdded` is optional, and whoever adds the taint chooses it.

use std::collections::BTreeMap;

use bulkhead_runtime::{Controller, Name, Outcome, Plan, Scope, View, World, Write};
use bulkhead_views::Node;
pub use bulkhead_views::node::TAINTS_FIRST_SEEN as FIRST_SEEN;
use bulkhead_views::taints::{NO_EXECUTE, Taint};
use jiff::Timestamp;
use serde_json::json;

pub const NOT_READY: &str = "node.kubernetes.io/not-ready";
pub const UNREACHABLE: &str = "node.kubernetes.io/unreachable";

pub fn controller(name: &'static str) -> Controller {
    Controller::new(name, Scope::Node, reconcile).reconciles::<Node>().may(&["patch"], Node::KIND)
}

fn reconcile(name: &str, world: &World<'_>) -> Outcome {
    let Some(node) = world.get::<Node>(name) else { return Ok(Plan::new()) };
    let is_outdated = annotation_for(node, &node.spec.taints, world.now()).as_deref()
        != node.meta.annotations.get(FIRST_SEEN);
    Ok(is_outdated.then(|| set_taints(node, &node.spec.taints, world.now())).into())
}

/// The annotation. For each taint it has the entries `key` and `key=value`, and sometimes `key timeAdded`.
#[derive(Default)]
pub struct Record(BTreeMap<Name, Timestamp>);

impl Record {
    /// One that cannot be read counts as empty, which starts the waits again.
    pub fn of(node: &Node) -> Self {
        let text = node.meta.annotations.get(FIRST_SEEN);
        Self(text.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default())
    }

    /// Since when the node has had a taint with this key, or its twin. An entry that was made for an earlier taint
    /// does not count: nobody keeps the record while stock is at work.
    pub fn key_since(&self, taint: &Taint) -> Option<Timestamp> {
        let seen = *self.0.get(&taint.key)?;
        let is_same =
            added_after(taint, seen).is_none_or(|added| self.0.get(&added_key(taint)) == Some(&added));
        is_same.then_some(seen)
    }

    /// Since when it has had this very key and value. A record without values speaks for any.
    pub fn exact_since(&self, taint: &Taint) -> Option<Timestamp> {
        let key_since = self.key_since(taint)?;
        if self.has_value_for(taint) { self.0.get(&exact_key(taint)).copied() } else { Some(key_since) }
    }

    fn has_value_for(&self, taint: &Taint) -> bool {
        self.0.keys().any(|entry| entry.split_once('=').is_some_and(|(key, _)| key == taint.key))
    }
}

/// A node that flips between not ready and unreachable has been in trouble all along.
pub fn twin_of(key: &str) -> Option<&'static str> {
    match key {
        NOT_READY => Some(UNREACHABLE),
        UNREACHABLE => Some(NOT_READY),
        _ => None,
    }
}

fn exact_key(taint: &Taint) -> Name {
    format!("{}={}", taint.key, taint.value).into()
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
    let before = Record::of(node);
    let held_since = |key: &str| {
        let held = node.spec.taints.iter().find(|held| held.effect == NO_EXECUTE && held.key == key)?;
        before.key_since(held)
    };
    let mut record = BTreeMap::new();
    for taint in taints.iter().filter(|taint| taint.effect == NO_EXECUTE) {
        let own = held_since(&taint.key);
        let since = own.or_else(|| held_since(twin_of(&taint.key)?)).unwrap_or(now);
        record.insert(taint.key.clone(), since);
        record.extend(added_after(taint, since).map(|added| (added_key(taint), added)));
        if own.is_none() || before.has_value_for(taint) {
            record.insert(exact_key(taint), before.exact_since(taint).unwrap_or(now));
        }
    }
    (!record.is_empty()).then(|| json!(record).to_string())
}

#[cfg(test)]
mod tests {
    use bulkhead_runtime::testing::{Fixture, NOW, Planned, ago};
    use bulkhead_views::testing::Edit;
    use serde_json::Value;

    use super::*;
    use crate::nodes::test_nodes::{first_seen, no_execute, node};

    fn plan_for(edit: Value) -> Planned {
        let tainted = node("n1", "True", 0).with(no_execute("drain", ago(60)));
        Fixture::new(controller("test")).add::<Node>(tainted.with(edit)).reconcile("n1")
    }

    #[test]
    fn the_record_follows_the_taints() {
        plan_for(json!({})).assert_does_nothing();
        let annotated = |value: Value| json!({"metadata": {"annotations": {FIRST_SEEN: value}}});
        for unusable in [json!(null), json!("{")] {
            let stamped = annotated(json!({"drain": NOW, "drain=": NOW}).to_string().into());
            assert_eq!(plan_for(annotated(unusable)).body("patch nodes n1"), &stamped);
        }
        assert_eq!(plan_for(json!({"spec": {"taints": []}})).body("patch nodes n1"), &annotated(json!(null)));
    }

    #[test]
    fn a_taint_that_was_added_again_starts_anew_and_one_from_the_future_does_so_once() {
        let added =
            |time| json!({"spec": {"taints": [{"key": "drain", "effect": NO_EXECUTE, "timeAdded": time}]}});
        assert_eq!(
            plan_for(added(ago(5))).body("patch nodes n1"),
            &first_seen(json!({"drain": NOW, "drain=": NOW}))
        );

        let noted = first_seen(json!({"drain": NOW, "drain timeAdded": ago(-900), "drain=": NOW}));
        assert_eq!(plan_for(added(ago(-900))).body("patch nodes n1"), &noted);
        plan_for(added(ago(-900)).with(noted)).assert_does_nothing();
    }

    #[test]
    fn a_new_value_gets_a_time_of_its_own_unless_the_record_has_no_values() {
        let with_value =
            || json!({"spec": {"taints": [{"key": "drain", "value": "hard", "effect": NO_EXECUTE}]}});
        plan_for(with_value()).assert_does_nothing();
        let planned =
            plan_for(with_value().with(first_seen(json!({"drain": ago(60), "drain=soft": ago(60)}))));
        assert_eq!(planned.body("patch nodes n1"), &first_seen(json!({"drain": ago(60), "drain=hard": NOW})));
    }
}
