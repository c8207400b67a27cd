use bulkhead_runtime::testing::{Fixture, NAMESPACE, NOW, Planned, ago};
use bulkhead_views::testing::Edit;

use super::*;
use crate::settings::Settings;

const MAPS: Kind = Kind::namespaced("", "v1", "ConfigMap", "configmaps");
const CATS: Kind = Kind::namespaced("zoo.io", "v1", "Cat", "cats");

const STATUS: &str = "patch namespaces/status shop";
const FINALIZE: &str = "update namespaces/finalize shop";

fn namespace(deleted_seconds_ago: i64) -> Value {
    json!({
        "metadata": {"name": NAMESPACE, "deletionTimestamp": ago(deleted_seconds_ago), "annotations": {"a": "b"}},
        "spec": {"finalizers": [FINALIZER, "example.com/theirs"]},
    })
}

fn object(name: &str) -> Value {
    json!({"metadata": {"name": name}})
}

fn held(name: &str) -> Value {
    object(name).with(json!({"metadata": {"deletionTimestamp": NOW, "finalizers": ["example.com/hold"]}}))
}

fn fixture(namespace: Value) -> Fixture {
    let mut fixture = Fixture::new(deletion(&Settings::parse([]).unwrap().families.namespaces));
    fixture
        .serve(Pod::KIND, &[], true)
        .serve(MAPS, &[], true)
        .serve(CATS, &[], false)
        .add::<Namespace>(namespace);
    fixture
}

/// The messages of the conditions that are true.
fn troubles(planned: &Planned) -> Vec<&str> {
    let conditions = planned.body(STATUS)["status"]["conditions"].as_array().unwrap();
    assert_eq!(conditions.len(), 5);
    conditions.iter().filter(|it| it["status"] == "True").map(|it| it["message"].as_str().unwrap()).collect()
}

#[test]
fn a_living_namespace_is_left_alone() {
    let mut fixture = fixture(namespace(0).with(json!({"metadata": {"deletionTimestamp": null}})));
    let planned = fixture.add_any(Pod::KIND, object("p")).reconcile(NAMESPACE);
    planned.assert_does_nothing();
    assert_eq!((planned.live_reads.len(), planned.wake_at), (0, None));
    assert_eq!(fixture.woken_by(MAPS, Some(object("m")), None), [""; 0]);
}

#[test]
fn pods_go_at_once_and_all_else_waits_for_them_without_requests() {
    let mut fixture = fixture(namespace(0));
    let planned = fixture.add_any(Pod::KIND, object("p")).add_any(MAPS, object("m")).reconcile(NAMESPACE);
    assert_eq!(planned.actions(), ["deletecollection pods"]);
    assert_eq!(planned.writes[0].body, json!({"propagationPolicy": "Background"}));

    fixture.now = ago(-60);
    let planned = fixture.add_any(Pod::KIND, held("p")).reconcile(NAMESPACE);
    assert_eq!((planned.actions(), troubles(&planned), planned.live_reads.len()), (vec![STATUS], vec![], 0));
    assert_eq!(fixture.remove(Pod::KIND, "p").woken_by(Pod::KIND, Some(held("p")), None), [NAMESPACE]);
    assert_eq!(fixture.reconcile(NAMESPACE).actions(), ["deletecollection configmaps"]);
}

#[test]
fn it_is_not_finalized_while_new_objects_could_still_be_admitted() {
    let planned = fixture(namespace(1)).reconcile(NAMESPACE);
    planned.assert_does_nothing();
    assert_eq!(planned.wake_at, Some(ago(-4)));
}

#[test]
fn content_that_the_cache_lacks_is_found_and_empty_kinds_are_listed_once() {
    let mut fixture = fixture(namespace(5));
    fixture.set_live(Pod::KIND, object("p")).set_live(CATS, object("c"));
    assert_eq!(fixture.reconcile(NAMESPACE).actions(), ["deletecollection pods"]);
    assert_eq!(fixture.remove_live(Pod::KIND, "p").reconcile(NAMESPACE).actions(), ["deletecollection cats"]);

    let planned = fixture.remove_live(CATS, "c").reconcile(NAMESPACE);
    assert_eq!(
        planned.live_reads,
        ["/api", "/api/v1/namespaces/shop", "/apis", "/apis/zoo.io/v1/namespaces/shop/cats"]
    );
    assert_eq!(planned.actions(), [STATUS, FINALIZE]);
    assert_eq!(planned.body(FINALIZE)["spec"]["finalizers"], json!(["example.com/theirs"]));
    assert_eq!(planned.body(FINALIZE)["metadata"]["annotations"], json!({"a": "b"}));
}

#[test]
fn a_new_namespace_of_the_same_name_loses_nothing() {
    let mut fixture = fixture(namespace(60));
    fixture.set_live(Namespace::KIND, json!({"metadata": {"name": NAMESPACE, "uid": "new"}}));
    fixture.reconcile(NAMESPACE).assert_does_nothing();
    fixture.add_any(MAPS, object("m")).reconcile(NAMESPACE).assert_does_nothing();
}

#[test]
fn held_content_is_reported_once() {
    let mut fixture = fixture(namespace(60));
    let planned = fixture.add_any(MAPS, held("m")).add_any(MAPS, held("n")).reconcile(NAMESPACE);
    assert_eq!(planned.actions(), [STATUS]);
    let expected = [
        "Some resources are remaining: configmaps. has 2 resource instances",
        "Some content in the namespace has finalizers remaining: example.com/hold in 2 resource instances",
    ];
    assert_eq!(troubles(&planned), expected);
    fixture
        .add::<Namespace>(namespace(60).with(planned.body(STATUS).clone()))
        .reconcile(NAMESPACE)
        .assert_does_nothing();
}

#[test]
fn a_broken_kind_keeps_the_namespace_but_not_the_other_content() {
    let mut fixture = fixture(namespace(60));
    fixture.answer("/apis/zoo.io/v1/namespaces/shop/cats", Err(ApiError::new(500, "", "no conversion")));
    let planned = fixture.add_any(MAPS, object("m")).reconcile(NAMESPACE);
    assert_eq!(planned.actions(), ["deletecollection configmaps"]);
    let refused = fixture.after_failure(&planned, &ApiError::new(403, "", "denied"));
    assert_eq!(
        troubles(&refused),
        ["Failed to delete all resource types, 2 remaining: denied, no conversion"]
    );

    let planned = fixture.remove(MAPS, "m").reconcile(NAMESPACE);
    assert_eq!((planned.actions(), troubles(&planned).len()), (vec![STATUS], 1));
}

#[test]
fn a_group_that_cannot_be_discovered_keeps_the_namespace() {
    let groups = json!({"items": [{"metadata": {"name": "dead.io"}, "versions": [{"version": "v1", "freshness": "Stale"}]}]});
    let planned = fixture(namespace(60)).answer("/apis", Ok(groups)).reconcile(NAMESPACE);
    assert_eq!(planned.actions(), [STATUS]);
    assert!(troubles(&planned)[0].ends_with("dead.io/v1: stale GroupVersion discovery: dead.io/v1"));
}

#[test]
fn content_that_waits_for_its_dependents_is_deleted_again_once_that_has_an_effect() {
    for finalizer in [Meta::FOREGROUND, Meta::ORPHAN] {
        let waiting = |grace: i64| {
            held("a")
                .with(json!({"metadata": {"finalizers": [finalizer], "deletionGracePeriodSeconds": grace}}))
        };
        let plan_for =
            |kind, grace| fixture(namespace(60)).add_any(kind, waiting(grace)).reconcile(NAMESPACE);
        assert_eq!(plan_for(MAPS, 0).actions(), ["deletecollection configmaps"]);
        assert_eq!(plan_for(Pod::KIND, 0).actions(), ["deletecollection pods"]);
        assert_eq!(plan_for(Pod::KIND, 30).actions(), [STATUS]);

        let mut draining = fixture(namespace(60));
        draining.add_any(Pod::KIND, waiting(0));
        assert_eq!(draining.woken_by(Pod::KIND, Some(waiting(30)), Some(waiting(0))), [NAMESPACE]);
    }
}

#[test]
fn deeply_nested_managed_fields_of_its_own_do_not_keep_a_namespace() {
    let deep = (0..130).fold(json!({}), |inner, _| json!({"f:a": inner}));
    let mut fixture =
        fixture(namespace(60).with(json!({"metadata": {"managedFields": [{"fieldsV1": deep}]}})));
    assert_eq!(fixture.reconcile(NAMESPACE).body(FINALIZE)["metadata"].get("managedFields"), None);
}
