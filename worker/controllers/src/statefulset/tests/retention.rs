//! Claims that the policy must not lose.

use super::*;

const FIRST: &str = "patch persistentvolumeclaims data-web-0";
const SECOND: &str = "patch persistentvolumeclaims data-web-1";

fn of_the_set(ordinal: i32) -> Value {
    claim(ordinal).with(controlled_by::<StatefulSet>("web"))
}

fn owners<'a>(planned: &'a Planned, action: &str) -> &'a Value {
    &planned.body(action)["metadata"]["ownerReferences"]
}

#[test]
fn retaining_again_frees_every_claim_whatever_the_set_is_waiting_for() {
    let set = with_storage(set(2), "Retain", "Retain");
    let without_revision = spec(set.clone(), json!({"template": {"spec": {"hostIPC": true}}}));
    for (set, pods) in [
        (set.clone(), vec![]),
        (set.clone(), vec![unready(pod(0)), pod(1)]),
        (set.clone(), vec![pod(0).with(json!({"status": {"phase": "Failed"}}))]),
        (set.clone(), vec![ready_pod("web-0", "web")]),
        (spec(set.clone(), json!({"replicas": 0})), vec![]),
        (set.clone().with(json!({"status": {"updateRevision": "web-old"}})), vec![]),
        (terminating(set), vec![]),
        (without_revision, vec![]),
    ] {
        let planned =
            fixture(set, pods).add::<Claim>(of_the_set(0)).add::<Claim>(of_the_set(1)).reconcile("web");
        assert_eq!([owners(&planned, FIRST), owners(&planned, SECOND)], [&json!([]); 2]);
        for failed in planned.actions().into_iter().filter(|action| *action != SECOND) {
            assert!(planned.actions_despite(failed).contains(&SECOND), "{failed}");
        }
    }
}

#[test]
fn a_claim_is_not_left_with_only_a_predecessor_for_its_owner() {
    let earlier = json!({"uid": "earlier", "controller": false});
    for predecessor in [controller_ref::<StatefulSet>("web"), controller_ref::<Pod>("web-0")] {
        let owners = [controller_ref::<StatefulSet>("web"), predecessor.with(earlier.clone())];
        let mut fixture = fixture(with_storage(set(1), "Retain", "Retain"), [pod(0)]);
        fixture.add::<Claim>(claim(0).with(json!({"metadata": {"ownerReferences": owners}})));
        assert!(!fixture.reconcile("web").actions().contains(&FIRST));
    }
}

#[test]
fn a_claim_gets_the_set_as_its_owner_before_it_has_a_pod() {
    let planned =
        fixture(with_storage(set(1), "Delete", "Retain"), []).add::<Claim>(claim(0)).reconcile("web");
    assert_eq!(owners(&planned, FIRST), &json!([controller_ref::<StatefulSet>("web")]));
}

#[test]
fn a_pod_that_is_wanted_again_is_not_deleted_while_it_owns_its_claim() {
    let failed = pod(0).with(json!({"status": {"phase": "Failed"}}));
    let mut fixture = fixture(with_storage(set(1), "Retain", "Delete"), [failed]);
    let planned = fixture.add::<Claim>(claim(0).with(controlled_by::<Pod>("web-0"))).reconcile("web");
    assert_eq!((steps(&planned), owners(&planned, FIRST)), (vec![FIRST, "delete pods web-0"], &json!([])));
    assert!(!planned.actions_despite(FIRST).contains(&"delete pods web-0"));
}

#[test]
fn other_claims_of_the_set_and_its_pods_are_left_alone() {
    let mut fixture = fixture(with_storage(set(1), "Retain", "Retain"), [pod(0)]);
    let named = |name: &str| json!({"metadata": {"name": name}});
    fixture.add::<Claim>(claim(0)).add::<Claim>(named("web-0-scratch").with(controlled_by::<Pod>("web-0")));
    fixture.add::<Claim>(of_the_set(0).with(named("logs-web-0"))).reconcile("web").assert_does_nothing();
}

#[test]
fn a_reference_that_is_spelt_otherwise_can_be_taken_off_but_is_not_replaced() {
    for spelling in [json!({"apiVersion": "apps/v1beta2"}), json!({"kind": "statefulset"})] {
        let owner = controller_ref::<StatefulSet>("web").with(spelling);
        let plan = |when_deleted, replicas| {
            let mut fixture = fixture(with_storage(set(replicas), when_deleted, "Delete"), [pod(0)]);
            fixture
                .add::<Claim>(claim(0).with(json!({"metadata": {"ownerReferences": [owner]}})))
                .reconcile("web")
        };
        assert_eq!(owners(&plan("Retain", 1), FIRST), &json!([]));
        assert_eq!(steps(&plan("Delete", 0)), ["delete pods web-0"]);
    }
}

#[test]
fn a_claim_has_its_templates_owners_and_no_second_controller() {
    let (operator, ours) = (controller_ref::<Pod>("operator"), controller_ref::<StatefulSet>("web"));
    let bystander = operator.clone().with(json!({"controller": null}));
    for (given, expected) in [(&operator, json!([operator])), (&bystander, json!([bystander, ours]))] {
        let metadata = json!({"name": "data", "resourceVersion": "unchecked", "ownerReferences": [given]});
        let templates = json!({"volumeClaimTemplates": [{"metadata": metadata, "spec": {}}]});
        let mut fixture = fixture(spec(with_storage(set(1), "Delete", "Delete"), templates), []);
        let made = fixture.reconcile("web").body("create persistentvolumeclaims data-web-0").clone();
        assert_eq!(made["metadata"]["ownerReferences"], expected);

        let planned = fixture.add::<Claim>(made).reconcile("web");
        assert_eq!(steps(&planned), ["create pods web-0"]);
        assert_eq!(planned.events[0].starts_with("Warning ConflictingController"), *given == operator);
    }
}
