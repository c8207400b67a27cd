//! Tested through a controller that does nothing else.

use bulkhead_runtime::testing::Fixture;
use bulkhead_runtime::{ApiError, Scope};
use bulkhead_views::testing::{Edit, controlled_by, controller_ref, pod_template};

use super::*;
use crate::common::template::tests::with_odd_fields;
use crate::statefulset::StatefulSet;

/// A revision of the fixture's `O` called `web`. Its name is `web-<hash>`.
pub fn revision<O: Revised>(hash: &str, number: i64, template: Value) -> Value {
    let metadata = json!({"name": format!("web-{hash}"), "labels": {"app": "web", O::HASH_LABEL: hash}});
    let mut revision = json!({"metadata": metadata, "revision": number}).with(controlled_by::<O>("web"));
    revision["data"] = encoding::data_of(template);
    revision
}

/// Differs from [`pod_template`] in its image.
pub fn earlier_template() -> Value {
    pod_template("web").with(json!({"spec": {"containers": [{"name": "main", "image": "app:0"}]}}))
}

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

fn fixture(revisions: impl IntoIterator<Item = Value>) -> Fixture {
    let reconcile = |name: &str, world: &World<'_>| {
        Ok(History::of(world.get::<StatefulSet>(name).unwrap(), world)?.break_value().unwrap_or_default())
    };
    let controller = Controller::new("test", Scope::Namespace, reconcile).reconciles::<StatefulSet>();
    let mut fixture = Fixture::new(with_history::<StatefulSet>(controller));
    fixture.add::<StatefulSet>(json!({
        "metadata": {"name": "web", "annotations": {LAST_APPLIED: "{}", "cause": "why"}},
        "spec": {"selector": {"matchLabels": {"app": "web"}}, "template": pod_template("web")},
    }));
    revisions.into_iter().for_each(|revision| _ = fixture.add::<Revision>(revision));
    fixture
}

fn ours(hash: &str, number: i64, template: Value) -> Value {
    revision::<StatefulSet>(hash, number, template)
}

fn hash() -> String {
    encoding::hash(&encoding::data_of(pod_template("web")), 0)
}

#[test]
fn a_new_template_gets_the_next_number_and_all_the_owners_annotations() {
    let planned = fixture([ours("old", 7, earlier_template())]).reconcile("web");
    let expected = ours(&hash(), 8, pod_template("web"))
        .with(json!({"metadata": {"annotations": {LAST_APPLIED: "{}", "cause": "why"}}}));
    assert_eq!(planned.actions(), [format!("create controllerrevisions web-{}", hash())]);
    assert_eq!(planned.writes[0].body, expected);
}

#[test]
fn a_revision_with_the_same_meaning_is_kept_whatever_its_name_and_bytes() {
    let mut template = pod_template("web");
    template["metadata"]["creationTimestamp"] = Value::Null;
    let planned = fixture([ours("old", 1, earlier_template()), ours("any", 2, template)]).reconcile("web");
    planned.assert_does_nothing();
    assert!(planned.live_reads.is_empty());
}

#[test]
fn going_back_renumbers_the_earlier_revision_or_replaces_one_that_cannot_be_patched() {
    let mut fixture = fixture([ours("first", 1, pod_template("web")), ours("second", 2, earlier_template())]);
    let planned = fixture.reconcile("web");
    assert_eq!(planned.actions(), ["patch controllerrevisions web-first"]);
    assert_eq!(planned.writes[0].body, json!({"revision": 3}));
    let instead = fixture.after_failure(&planned, &ApiError::new(422, "Invalid", "field is immutable"));
    assert_eq!(instead.body(&format!("create controllerrevisions web-{}", hash()))["revision"], 3);
    fixture.after_failure(&planned, &ApiError::new(500, "InternalError", "")).assert_does_nothing();
}

#[test]
fn a_taken_name_is_a_collision_unless_it_holds_the_same_template() {
    let planned = fixture([ours(&hash(), 1, earlier_template())]).reconcile("web");
    assert_eq!(planned.body("patch statefulsets/status web"), &json!({"status": {"collisionCount": 1}}));
    let foreign = ours(&hash(), 1, pod_template("web")).with(controlled_by::<StatefulSet>("deleted"));
    fixture([foreign]).reconcile("web").assert_does_nothing();
}

#[test]
fn an_orphan_is_adopted_before_anything_is_created() {
    let orphan = ours("orphan", 1, pod_template("web")).with(json!({"metadata": {"ownerReferences": null}}));
    let planned = fixture([orphan]).reconcile("web");
    assert_eq!(planned.actions(), ["patch controllerrevisions web-orphan"]);
    assert_eq!(
        planned.writes[0].body["metadata"]["ownerReferences"],
        json!([controller_ref::<StatefulSet>("web")])
    );
}

#[test]
fn a_revision_means_the_same_with_or_without_odd_managed_fields() {
    let meaning = |revision: &str| serde_json::from_str::<Revision>(revision).unwrap().data.meaning;
    let managed = |fields: Value| pod_template("web").with(json!({"metadata": {"managedFields": fields}}));
    let plain = meaning(&ours("a", 1, pod_template("web")).to_string());
    assert_eq!(meaning(&ours("a", 1, managed(json!([{"manager": "me"}]))).to_string()), plain);
    for revision in with_odd_fields(&ours("a", 1, managed(json!("ODD")))) {
        assert_eq!(meaning(&revision), plain);
    }
}
