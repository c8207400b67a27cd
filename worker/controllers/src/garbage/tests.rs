use bulkhead_runtime::testing::{Fixture, NOW, Planned, ago};
use bulkhead_runtime::{ApiError, View};
use bulkhead_views::Pod;
use bulkhead_views::testing::Edit;
use serde_json::{Value, json};

use super::*;
use crate::settings::Settings;

const PODS: Kind = Pod::KIND;
const MAPS: Kind = Kind::namespaced("", "v1", "ConfigMap", "configmaps");
const CATS: Kind = Kind::namespaced("zoo.io", "v1", "Cat", "cats");
const ZOOS: Kind = Kind::cluster_scoped("zoo.io", "v1", "Zoo", "zoos");

const OWNER_PATH: &str = "/api/v1/namespaces/shop/configmaps/a";
const NAMESAKES: &str = "/api/v1/configmaps?fieldSelector=metadata.name%3Da";
const A: &str = "owner/a-uid";

fn reference(kind: Kind, name: &str) -> Value {
    json!({"apiVersion": kind.api_version(), "kind": kind.name, "name": name, "uid": format!("{name}-uid"), "blockOwnerDeletion": true})
}

fn object(name: &str, owners: &[Value]) -> Value {
    json!({"metadata": {"name": name, "ownerReferences": owners}})
}

fn child_of_a(name: &str) -> Value {
    object(name, &[reference(MAPS, "a")])
}

fn deleted_with(finalizer: &str) -> Value {
    json!({"metadata": {"deletionTimestamp": NOW, "finalizers": [finalizer, "other"]}})
}

fn fixture(controller: Controller, objects: impl IntoIterator<Item = (Kind, Value)>) -> Fixture {
    let mut fixture = Fixture::new(controller);
    fixture.serve(PODS, &[], true).serve(MAPS, &[], true).serve(ZOOS, &[], true);
    fixture.answer(NAMESAKES, Ok(json!({"items": []})));
    objects.into_iter().for_each(|(kind, object)| _ = fixture.add_any(kind, object));
    fixture
}

/// A namespace with the ConfigMap `a`, which waits for its dependents.
fn waiting(finalizer: &str, others: impl IntoIterator<Item = (Kind, Value)>) -> Fixture {
    fixture(
        in_namespaces(),
        others.into_iter().chain([(MAPS, object("a", &[]).with(deleted_with(finalizer)))]),
    )
}

/// The first look only notes who is waiting.
fn release(fixture: &mut Fixture) -> Planned {
    fixture.reconcile(RELEASE_KEY).assert_does_nothing();
    fixture.reconcile(RELEASE_KEY)
}

#[test]
fn a_dependent_of_a_living_owner_wakes_nothing_and_costs_nothing() {
    let mut fixture = fixture(in_namespaces(), [(MAPS, object("a", &[])), (PODS, child_of_a("p"))]);
    let (pod, going) = (Some(child_of_a("p")), Some(child_of_a("p").with(deleted_with("job"))));
    for (old, new) in [(None, pod.clone()), (pod.clone(), pod.clone()), (pod, going.clone()), (going, None)] {
        assert_eq!(fixture.woken_by(PODS, old, new), [""; 0]);
    }
    let planned = fixture.reconcile(A);
    planned.assert_does_nothing();
    assert_eq!((planned.live_reads.len(), planned.wake_at), (0, None));
}

#[test]
fn the_dependents_of_a_deleted_owner_share_one_read_of_it() {
    let pods = (0..100).map(|index| (PODS, child_of_a(&format!("p{index}"))));
    let mut fixture = fixture(in_namespaces(), pods.chain([(MAPS, object("a", &[]))]));
    fixture.remove(MAPS, "a");
    assert_eq!(fixture.woken_by(MAPS, Some(object("a", &[])), None), [A]);
    let planned = fixture.reconcile(A);
    assert_eq!((planned.writes.len(), &planned.live_reads), (100, &vec![OWNER_PATH.to_owned()]));
    assert_eq!(planned.body("delete pods p0"), &json!({"propagationPolicy": "Background"}));
}

#[test]
fn an_owner_that_only_the_cache_lacks_keeps_its_dependents_but_a_namesake_does_not() {
    let mut fixture = fixture(in_namespaces(), [(PODS, child_of_a("p"))]);
    assert_eq!(fixture.woken_by(PODS, None, Some(child_of_a("p"))), [A]);
    fixture.set_live(MAPS, object("a", &[])).reconcile(A).assert_does_nothing();
    fixture.set_live(MAPS, object("a", &[]).with(json!({"metadata": {"uid": "new"}})));
    assert_eq!(fixture.reconcile(A).actions(), ["delete pods p"]);
}

#[test]
fn a_dependent_with_a_living_owner_only_loses_the_others() {
    let owners = [reference(MAPS, "a"), reference(ZOOS, "z")];
    let others = || [(ZOOS, object("z", &[])), (PODS, object("p", &owners))];
    for mut fixture in [fixture(in_namespaces(), others()), waiting(Meta::FOREGROUND, others())] {
        let planned = fixture.reconcile(A);
        assert_eq!(planned.actions(), ["patch pods p"]);
        assert_eq!(planned.writes[0].body, json!({"metadata": {"ownerReferences": [owners[1]]}}));
    }
}

#[test]
fn an_owner_that_cannot_be_read_keeps_only_its_own_dependents() {
    let unserved = reference(MAPS, "b").with(json!({"apiVersion": "v0"}));
    let shared = |name, other| (PODS, object(name, &[reference(MAPS, "a"), other]));
    let pods = [shared("p", reference(CATS, "c")), shared("q", unserved), shared("r", reference(ZOOS, "z"))];
    let mut fixture = fixture(in_namespaces(), pods.into_iter().chain([(PODS, child_of_a("s"))]));
    fixture.answer("/apis/zoo.io/v1/zoos/z", Err(ApiError::new(500, "", "conversion failed")));
    let planned = fixture.reconcile(A);
    assert_eq!(planned.actions(), ["delete pods s"]);
    assert_eq!(planned.failure.as_deref(), Some("cannot read an owner: conversion failed"));
}

#[test]
fn an_owner_whose_kind_is_still_being_listed_is_not_read() {
    let mut fixture = fixture(in_namespaces(), [(PODS, object("p", &[reference(CATS, "a")]))]);
    let planned = fixture.serve(CATS, &[], false).reconcile(A);
    planned.assert_does_nothing();
    assert!(planned.live_reads.is_empty() && planned.wake_at.is_some());
}

#[test]
fn an_owner_that_was_seen_to_go_needs_no_api() {
    let mut fixture = fixture(in_namespaces(), [(MAPS, object("a", &[])), (PODS, child_of_a("p"))]);
    fixture.remove(MAPS, "a").answer(OWNER_PATH, Err(ApiError::new(503, "", "no such API")));
    assert_eq!(fixture.reconcile(A).actions(), ["delete pods p"]);
}

#[test]
fn an_owner_in_another_namespace_counts_as_gone_and_the_dependent_is_told() {
    let mut fixture = fixture(in_namespaces(), [(PODS, child_of_a("p"))]);
    let planned =
        fixture.answer(NAMESAKES, Ok(json!({"items": [{"metadata": {"uid": "a-uid"}}]}))).reconcile(A);
    assert_eq!(planned.actions(), ["delete pods p"]);
    let message =
        r#"ownerRef [v1/ConfigMap, namespace: shop, name: a, uid: a-uid] does not exist in namespace "shop""#;
    assert_eq!(planned.events, [format!("Warning OwnerRefInvalidNamespace {message}")]);
}

#[test]
fn a_cluster_scoped_object_with_a_namespaced_owner_is_kept() {
    let planned = fixture(of_cluster_scope(), [(ZOOS, child_of_a("z"))]).reconcile(A);
    assert_eq!((planned.writes.len(), planned.events.len(), planned.live_reads.len()), (0, 1, 0));
}

#[test]
fn a_dependent_is_deleted_in_the_way_that_its_finalizer_asks() {
    let pod = child_of_a("p").with(json!({"metadata": {"finalizers": [Meta::ORPHAN]}}));
    let planned = fixture(in_namespaces(), [(PODS, pod)]).reconcile(A);
    assert_eq!(planned.body("delete pods p")["propagationPolicy"], "Orphan");
}

#[test]
fn foreground_deletion_passes_down_and_the_owner_goes_last() {
    let grandchild = object("p", &[reference(MAPS, "b")]);
    let mut fixture =
        waiting(Meta::FOREGROUND, [(MAPS, child_of_a("b")), (MAPS, child_of_a("c")), (PODS, grandchild)]);
    let planned = fixture.reconcile(A);
    assert_eq!(planned.body("delete configmaps b")["propagationPolicy"], "Foreground");
    assert_eq!(planned.body("delete configmaps c")["propagationPolicy"], "Background");
    assert_eq!(release(&mut fixture).live_reads, [""; 0]);

    let lenient = reference(MAPS, "a").with(json!({"blockOwnerDeletion": null}));
    fixture.remove(MAPS, "b").add_any(MAPS, object("c", &[lenient]));
    assert_eq!(fixture.woken_by(MAPS, Some(child_of_a("c").with(deleted_with("x"))), None), [RELEASE_KEY]);
    assert_eq!(
        release(&mut fixture).body("patch configmaps a"),
        &json!({"metadata": {"finalizers": ["other"]}})
    );
}

#[test]
fn a_ring_is_broken_by_unblocking_its_last_member() {
    let mut fixture = fixture(in_namespaces(), [(MAPS, child_of_a("b"))]);
    fixture.add_any(MAPS, object("a", &[reference(MAPS, "b")]).with(deleted_with(Meta::FOREGROUND)));
    let planned = fixture.reconcile(A);
    assert_eq!(planned.actions(), ["patch configmaps b", "delete configmaps b"]);
    assert_eq!(planned.writes[0].body["metadata"]["ownerReferences"][0]["blockOwnerDeletion"], false);
}

#[test]
fn orphaning_frees_even_terminating_dependents_and_waits_for_uncached_ones() {
    let mut fixture = waiting(Meta::ORPHAN, [(PODS, child_of_a("p").with(deleted_with("x")))]);
    assert_eq!(fixture.reconcile(A).body("patch pods p"), &json!({"metadata": {"ownerReferences": []}}));
    fixture.add_any(PODS, object("p", &[])).set_live(PODS, child_of_a("unseen"));
    release(&mut fixture).assert_does_nothing();
    fixture.set_live(PODS, object("unseen", &[]));
    assert_eq!(fixture.reconcile(RELEASE_KEY).actions(), ["patch configmaps a"]);
}

#[test]
fn a_cluster_scoped_owner_polls_one_dependent_in_another_shard_ever_more_slowly() {
    let mut fixture =
        fixture(of_cluster_scope(), [(ZOOS, object("z", &[]).with(deleted_with(Meta::FOREGROUND)))]);
    fixture.set_live(PODS, object("p", &[reference(ZOOS, "z")]));
    let first = release(&mut fixture);
    let second = fixture.reconcile(RELEASE_KEY);
    assert_eq!((first.writes.len(), second.writes.len()), (0, 0));
    assert_eq!(second.live_reads, ["/api/v1/namespaces/shop/pods/p"]);
    assert!(first.wake_at.is_some() && second.wake_at > first.wake_at);
    assert_eq!(fixture.remove_live(PODS, "p").reconcile(RELEASE_KEY).actions(), ["patch zoos z"]);
}

#[test]
fn a_namespace_deals_with_its_own_dependents_of_a_cluster_scoped_owner() {
    let (zoo, pod) = (object("z", &[]), object("p", &[reference(ZOOS, "z")]));
    let going = zoo.clone().with(deleted_with(Meta::ORPHAN));
    let mut fixture = fixture(in_namespaces(), [(ZOOS, going.clone()), (PODS, pod)]);
    assert_eq!(fixture.woken_by(ZOOS, Some(zoo), Some(going)), ["owner/z-uid"]);
    assert_eq!(fixture.reconcile("owner/z-uid").actions(), ["patch pods p"]);
    release(fixture.remove(PODS, "p")).assert_does_nothing();
}

const SETS: Kind = Kind::namespaced("apps", "v1", "ReplicaSet", "replicasets");

/// References with the UID of the ReplicaSet `a` that lead nowhere.
fn unresolvable_references() -> impl Iterator<Item = Value> {
    let edits = [
        json!({"apiVersion": "extensions/v1beta1"}),
        json!({"apiVersion": "v1"}),
        json!({"apiVersion": "apps/v1beta2"}),
        json!({"kind": "REPLICASET"}),
        json!({"kind": "replicasets"}),
        json!({"name": ".."}),
        json!({"name": "replicaset/a"}),
    ];
    edits.into_iter().map(|edit| reference(SETS, "a").with(edit))
}

/// The ReplicaSet `a`, and the pod `p` with this reference to it.
fn set_and_pod(set: Value, reference: Value) -> Fixture {
    let mut fixture = fixture(in_namespaces(), [(PODS, object("p", &[reference]))]);
    fixture.serve(SETS, &[], true).add_any(SETS, object("a", &[]).with(set));
    for name in ["a", "b"] {
        let namesakes = format!("/apis/apps/v1/replicasets?fieldSelector=metadata.name%3D{name}");
        fixture.answer(&namesakes, Ok(json!({"items": []})));
    }
    fixture
}

#[test]
fn orphaning_goes_by_the_uid_however_the_reference_is_spelt() {
    let resolvable = [json!({"kind": "replicaset"}), json!({"name": "b"})];
    for reference in unresolvable_references().chain(resolvable.map(|edit| reference(SETS, "a").with(edit))) {
        let mut fixture = set_and_pod(deleted_with(Meta::ORPHAN), reference.clone());
        release(&mut fixture).assert_does_nothing();
        let planned = fixture.reconcile(A);
        assert_eq!(planned.actions(), ["patch pods p"], "{reference}");
        assert_eq!(planned.writes[0].body, json!({"metadata": {"ownerReferences": []}}));
        let woken = fixture.woken_by(PODS, Some(object("p", &[reference])), Some(object("p", &[])));
        assert!(woken.contains(&RELEASE_KEY.to_owned()));
    }
}

#[test]
fn a_reference_that_leads_nowhere_never_costs_its_dependent() {
    for reference in unresolvable_references() {
        set_and_pod(json!({}), reference.clone()).remove(SETS, "a").reconcile(A).assert_does_nothing();

        let mut waiting = set_and_pod(deleted_with(Meta::FOREGROUND), reference);
        let planned = waiting.reconcile(A);
        assert!(planned.writes.is_empty() && planned.events[0].starts_with("Warning OwnerRefUnresolvable"));
        release(&mut waiting).assert_does_nothing();
    }
}

#[test]
fn a_kind_in_lower_case_leads_to_its_owner() {
    let lower = || reference(SETS, "a").with(json!({"kind": "replicaset"}));
    set_and_pod(json!({}), lower()).reconcile(A).assert_does_nothing();
    assert_eq!(set_and_pod(json!({}), lower()).remove(SETS, "a").reconcile(A).actions(), ["delete pods p"]);
    assert_eq!(
        set_and_pod(deleted_with(Meta::FOREGROUND), lower()).reconcile(A).actions(),
        ["delete pods p"]
    );
}

#[test]
fn an_owner_that_went_with_its_kind_takes_its_dependents() {
    let mut fixture = fixture(in_namespaces(), [(PODS, object("p", &[reference(CATS, "a")]))]);
    fixture.serve(CATS, &[], true).add_any(CATS, object("a", &[])).remove(CATS, "a").withdraw(CATS);
    assert_eq!(fixture.reconcile(A).actions(), ["delete pods p"]);
}

#[test]
fn a_ring_member_that_cannot_be_unblocked_is_kept_and_keeps_no_other() {
    let mut fixture = fixture(in_namespaces(), [(MAPS, child_of_a("b")), (PODS, child_of_a("p"))]);
    fixture.add_any(MAPS, object("a", &[reference(MAPS, "b")]).with(deleted_with(Meta::FOREGROUND)));
    assert_eq!(fixture.reconcile(A).actions_despite("patch configmaps b"), ["delete pods p"]);
}

const RECORD: &str = "patch namespaces shop";
const RELEASE: &str = "patch configmaps a";

fn record(annotation: &str, text: impl Into<Value>) -> Value {
    json!({"metadata": {"annotations": {annotation: text.into()}}})
}

fn shop(recorded: Option<&str>) -> Value {
    object("shop", &[]).with(record(orphaned::OF_NAMESPACE, recorded))
}

fn break_cats(fixture: &mut Fixture) {
    let refusal = Err(ApiError::new(500, "", "conversion failed"));
    fixture.serve(CATS, &[], false).answer("/apis/zoo.io/v1/namespaces/shop/cats", refusal);
}

fn silence(group: &str, fixture: &mut Fixture) {
    let silent = json!({"metadata": {"name": group}, "versions": [{"version": "v2", "freshness": "Stale"}]});
    fixture.answer("/apis", Ok(json!({"items": [silent]})));
}

/// The ways in which the group `zoo.io` can hide a dependent.
const OUTAGES: [fn(&mut Fixture); 3] = [
    break_cats,
    |fixture| silence("zoo.io", fixture),
    |fixture| _ = fixture.serve(CATS, &[], true).add_any(CATS, child_of_a("tom")).withdraw(CATS),
];

/// The plan once the owner has waited for long enough.
fn give_up_waiting(fixture: &mut Fixture) -> Planned {
    release(fixture).assert_does_nothing();
    fixture.reconcile(RELEASE_KEY).assert_does_nothing();
    fixture.now = ago(-5);
    fixture.reconcile(RELEASE_KEY)
}

#[test]
fn an_owner_whose_dependents_may_be_hidden_is_recorded_before_it_goes() {
    for outage in OUTAGES {
        let mut orphaning = waiting(Meta::ORPHAN, [(Kind::NAMESPACE, shop(None))]);
        outage(&mut orphaning);
        let planned = give_up_waiting(&mut orphaning);
        assert_eq!(planned.actions(), [RECORD, RELEASE]);
        assert_eq!(planned.body(RECORD), &record(orphaned::OF_NAMESPACE, "zoo.io:a-uid"));
        assert_eq!(planned.actions_despite(RECORD), [""; 0]);

        let mut in_foreground = waiting(Meta::FOREGROUND, []);
        outage(&mut in_foreground);
        assert_eq!(release(&mut in_foreground).actions(), [RELEASE]);
    }
}

#[test]
fn a_dependent_that_is_known_holds_its_owner_through_any_outage() {
    let mut fixture = waiting(Meta::ORPHAN, [(Kind::NAMESPACE, shop(None))]);
    silence("zoo.io", fixture.serve(CATS, &[], true).add_any(CATS, child_of_a("tom")));
    give_up_waiting(&mut fixture).assert_does_nothing();
}

#[test]
fn an_owner_waits_longer_for_a_silent_kind_that_a_move_has_left_uncached() {
    let plan_after_patience = |is_cached| {
        let mut fixture = waiting(Meta::ORPHAN, [(Kind::NAMESPACE, shop(None))]);
        let served = [PODS, MAPS].map(|kind| {
            json!({"resource": kind.plural, "responseKind": {"kind": kind.name}, "scope": "Namespaced"})
        });
        let core = json!({"items": [{"versions": [{"version": "v1", "resources": served}]}]});
        silence("zoo.io", fixture.serve(CATS, &[], is_cached).answer("/api", Ok(core)));
        (give_up_waiting(&mut fixture), fixture)
    };
    assert_eq!(plan_after_patience(true).0.actions(), [RECORD, RELEASE]);
    let (planned, mut moved) = plan_after_patience(false);
    planned.assert_does_nothing();
    moved.now = ago(-45);
    assert_eq!(moved.reconcile(RELEASE_KEY).actions(), [RECORD, RELEASE]);
}

#[test]
fn a_metrics_api_that_is_down_delays_nothing() {
    let mut fixture = waiting(Meta::ORPHAN, []);
    silence("metrics.k8s.io", &mut fixture);
    assert_eq!(release(&mut fixture).actions(), [RELEASE]);
}

#[test]
fn an_owner_that_the_record_cannot_take_stays_and_is_told_why() {
    let others: Vec<_> = (0..orphaned::MOST_OWNERS).map(|index| format!("{index:04}")).collect();
    let full = shop(Some(&format!("zoo.io:{}", others.join(","))));
    for (namespace, group) in [(full, "zoo.io"), (shop(None), "apps")] {
        let mut fixture = waiting(Meta::ORPHAN, [(Kind::NAMESPACE, namespace)]);
        silence(group, &mut fixture);
        let planned = give_up_waiting(&mut fixture);
        let message = format!("Cannot look for dependents to orphan in the API groups {{{group:?}}}");
        assert_eq!(
            (planned.writes, planned.events),
            (vec![], vec![format!("Warning OrphaningDelayed {message}")])
        );
    }
}

#[test]
fn a_dependent_of_a_recorded_owner_is_set_free_when_it_turns_up() {
    let system = object("kube-system", &[]).with(record(orphaned::OF_CLUSTER, "zoo.io:a-uid"));
    let plan_for = |owner: Kind, namespace: &Value| {
        let mut fixture = fixture(in_namespaces(), [(Kind::NAMESPACE, namespace.clone())]);
        fixture.serve(CATS, &[], true).add_any(CATS, object("tom", &[reference(owner, "a")])).reconcile(A)
    };
    for planned in [plan_for(MAPS, &shop(Some("zoo.io:a-uid"))), plan_for(ZOOS, &system)] {
        assert_eq!(planned.body("patch cats tom"), &json!({"metadata": {"ownerReferences": []}}));
    }
    assert_eq!(plan_for(MAPS, &shop(Some("zoo.io:b-uid"))).actions(), ["delete cats tom"]);

    let mut fixture = fixture(in_namespaces(), []);
    fixture.answer("/api/v1/namespaces/shop", Err(ApiError::new(500, "", "no answer")));
    let planned = fixture.serve(CATS, &[], true).add_any(CATS, child_of_a("tom")).reconcile(A);
    assert!(planned.writes.is_empty() && planned.failure.is_some());
}

#[test]
fn a_recorded_owner_is_forgotten_once_its_apis_are_back_and_nothing_names_it() {
    let plan_for = |recorded| {
        let mut fixture = waiting(Meta::FOREGROUND, [(Kind::NAMESPACE, shop(Some(recorded)))]);
        release(fixture.set_live(PODS, object("p", &[reference(MAPS, "named")])))
    };
    let shortened = record(orphaned::OF_NAMESPACE, "zoo.io:named-uid");
    assert_eq!(plan_for("zoo.io:named-uid,old-uid").body(RECORD), &shortened);
    assert_eq!(plan_for("zoo.io:old-uid").body(RECORD), &record(orphaned::OF_NAMESPACE, Value::Null));
    assert_eq!(plan_for("removed.io:old-uid").actions(), [RELEASE]);
}

#[test]
fn the_flag_turns_both_parts_off() {
    let parts = |flag| collectors(&Settings::parse([flag]).unwrap().families.garbage).len();
    assert_eq!((parts("--enable-garbage-collector"), parts("--enable-garbage-collector=false")), (2, 0));
}
