//! One object that cannot be read, or one tenant whose writes hang, costs the others nothing.

use bulkhead_runtime::ApiError;
use bulkhead_runtime::testing::ago;
use bulkhead_views::storage::BIND_COMPLETED;

use super::*;

fn unreadable(name: &str) -> Value {
    json!({"metadata": {"name": name}, "spec": "unreadable"})
}

fn unreadable_pod(name: &str, spec: Value) -> Value {
    pod(name, 0, spec).with(json!({"spec": {"containers": "unreadable"}}))
}

fn in_namespace(namespace: &str) -> Value {
    json!({"metadata": {"namespace": namespace}})
}

fn using(claim: &str) -> Value {
    json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": claim}}]})
}

fn add_bound_claim(fixture: &mut Fixture, name: &str, volume: &str) {
    let claim = json!({"metadata": {"name": name, "annotations": {BIND_COMPLETED: "yes"}}, "spec": {"volumeName": volume}});
    fixture.add::<Claim>(claim);
}

/// One node that can attach one volume, and the claim `data` with its volume.
fn with_one_attachment() -> Fixture {
    let mut fixture = cluster([node("a", 1)]);
    let drivers = json!([{"name": "csi.example", "allocatable": {"count": 1}}]);
    fixture.add::<NodeDrivers>(json!({"metadata": {"name": "a"}, "spec": {"drivers": drivers}}));
    for name in ["data", "other"] {
        let holder = json!({"namespace": "shop", "name": name, "uid": format!("{name}-uid")});
        let spec = json!({"claimRef": holder, "csi": {"driver": "csi.example", "volumeHandle": name}});
        fixture.add::<Volume>(json!({"metadata": {"name": name}, "spec": spec}));
    }
    add_bound_claim(&mut fixture, "data", "data");
    fixture
}

#[test]
fn an_unreadable_pod_closes_its_own_node_until_it_can_be_read_and_is_nobodys_victim() {
    let mut fixture = cluster([node("a", 9), node("b", 1)]);
    fixture.add::<Pod>(unreadable_pod("odd", json!({"nodeName": "a"})));
    assert_eq!(schedule(&mut fixture, pod("first", 1, json!({"priority": 9}))), "b");
    let planned = pass(fixture.add::<Pod>(pod("second", 1, json!({"priority": 9}))), Fate::Done);
    assert_eq!(planned.actions(), ["patch pods/status second"]);
    assert!(outcome(&planned, "second").contains("1 node(s) had a pod that cannot be decoded"));
    later(&mut fixture, 2).add::<Pod>(pod("odd", 0, json!({"nodeName": "a"})));
    assert_eq!(outcome(&pass(&mut fixture, Fate::Done), "second"), "a");
}

#[test]
fn an_unreadable_pod_is_not_placed_and_says_why() {
    let mut fixture = cluster([node("a", 1)]);
    fixture.add::<Pod>(unreadable_pod("odd", json!({}))).add::<Pod>(pod("web", 1, json!({})));
    let planned = pass(&mut fixture, Fate::Done);
    assert_eq!(planned.actions(), ["create pods/binding web"]);
    assert_eq!(planned.events[0], "Warning FailedScheduling the pod cannot be decoded");
}

#[test]
fn unreadable_objects_of_any_other_kind_stop_neither_placing_nor_preempting() {
    let mut fixture = with_one_attachment();
    for kind in [
        Node::KIND,
        Claim::KIND,
        Volume::KIND,
        StorageClass::KIND,
        Driver::KIND,
        NodeDrivers::KIND,
        Capacity::KIND,
        Attachment::KIND,
        Budget::KIND,
        Service::KIND,
        ReplicaSet::KIND,
    ] {
        fixture.add_any(kind, unreadable("odd"));
    }
    let owned = bulkhead_views::testing::controlled_by::<ReplicaSet>("odd");
    assert_eq!(schedule(&mut fixture, pod("web", 1, using("data")).with(owned)), "a");
    assert!(schedule(&mut fixture, pod("needy", 0, using("odd"))).contains(r#""odd" cannot be decoded"#));
    let planned = pass(fixture.add::<Pod>(pod("urgent", 1, json!({"priority": 5}))), Fate::Done);
    assert!(planned.actions().contains(&"delete pods web"));
}

#[test]
fn an_unreadable_budget_counts_as_spent_in_its_namespace() {
    let mut fixture = cluster([node("a", 1), node("b", 1)]);
    fixture.add::<Budget>(unreadable("guard")).add::<Pod>(pod("guarded", 1, json!({"nodeName": "a"})));
    fixture.add::<Pod>(pod("other", 1, json!({"nodeName": "b", "priority": 5})).with(in_namespace("other")));
    let planned = pass(fixture.add::<Pod>(pod("urgent", 1, json!({"priority": 9}))), Fate::Done);
    assert_eq!(planned.actions().last(), Some(&"delete pods other"));
}

#[test]
fn an_unreadable_claim_takes_a_place_among_its_nodes_attachments() {
    let mut fixture = with_one_attachment();
    fixture.add::<Claim>(unreadable("odd")).add::<Pod>(pod(
        "resident",
        0,
        using("odd").with(json!({"nodeName": "a"})),
    ));
    assert!(schedule(&mut fixture, pod("web", 0, using("data"))).contains("exceed max volume count"));
}

#[test]
fn a_claim_that_names_anothers_volume_is_unbound_and_takes_no_place() {
    let mut fixture = with_one_attachment();
    add_bound_claim(&mut fixture, "forged", "other");
    assert!(schedule(&mut fixture, pod("forger", 0, using("forged"))).contains("unbound immediate"));
    fixture.add::<Pod>(pod("resident", 0, using("forged").with(json!({"nodeName": "a"}))));
    assert_eq!(schedule(&mut fixture, pod("web", 0, using("data"))), "a");
}

#[test]
fn a_negative_amount_in_a_status_makes_no_room() {
    let status = json!({
        "conditions": [{"type": "PodResizePending", "status": "True", "reason": "Infeasible"}],
        "containerStatuses": [{"name": "main", "resources": {"requests": {"cpu": "-8"}}}],
    });
    let mut fixture = cluster([node("a", 1)]);
    fixture.add::<Pod>(pod("resident", 0, json!({"nodeName": "a"})).with(json!({"status": status})));
    assert!(schedule(&mut fixture, pod("web", 2, json!({}))).contains("Insufficient cpu"));
}

#[test]
fn tenants_whose_binds_hang_leave_room_for_another() {
    let mut fixture = cluster([node("a", 1).with(json!({"status": {"allocatable": {"pods": "9999"}}}))]);
    for tenant in 0..3 {
        let hanging =
            |serial| pod(&format!("hang-{serial}"), 0, json!({})).with(in_namespace(&format!("t{tenant}")));
        (0..150).for_each(|serial| _ = fixture.add::<Pod>(hanging(serial)));
    }
    fixture.add::<Pod>(pod("web", 0, json!({})).with(json!({"metadata": {"creationTimestamp": ago(1)}})));
    // An errand stays open for as long as its plan is kept.
    let mut plans: Vec<_> = (0..6).map(|_| fixture.reconcile(DUTY)).collect();
    assert_eq!(plans.iter().map(|planned| planned.writes.len()).sum::<usize>(), 128);

    fixture.now = plans[5].wake_at.unwrap();
    assert!(fixture.now < ago(-1));
    plans.extend((0..2).map(|_| fixture.reconcile(DUTY)));
    assert_eq!(plans[7].actions(), ["create pods/binding web"]);
}

#[test]
fn a_doubt_of_its_own_does_not_hold_up_the_scheduler() {
    let mut fixture = cluster([node("a", 1)]);
    fixture.doubt(Pod::KIND, "other", "web", ago(-30));
    assert_eq!(schedule(&mut fixture, pod("web", 1, json!({}))), "a");
}

#[test]
fn after_a_forced_move_a_pod_that_cannot_be_written_to_holds_up_only_the_room_that_it_may_take() {
    for hangs in [false, true] {
        let mut fixture = cluster([node("a", 3)]);
        fixture.late_writes_until = Some(ago(-34));
        let stuck = fixture.add::<Pod>(pod("stuck", 1, json!({}))).reconcile(DUTY);
        fixture.add::<Pod>(pod("small", 1, json!({}))).add::<Pod>(pod("large", 3, json!({"priority": 5})));
        assert_eq!(
            pass(&mut fixture, Fate::Done).actions(),
            ["patch pods/status large", "patch pods/status small"]
        );
        if !hangs {
            stuck.end_errands(&Fate::Refused(ApiError::new(403, "Forbidden", "no")));
        }
        assert_eq!(pass(later(&mut fixture, 1), Fate::Done).actions(), ["create pods/binding small"]);

        let planned = pass(later(&mut fixture, 33), Fate::Done);
        assert!(planned.insists_on_fresh_lists && planned.actions().contains(&"delete pods small"));
    }
}
