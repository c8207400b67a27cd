use bulkhead_views::storage::{BIND_COMPLETED, SELECTED_NODE};

use super::*;

fn with_class(provisioner: &str) -> Fixture {
    let mut fixture = cluster([node("a", 1)]);
    fixture.add::<StorageClass>(json!({"metadata": {"name": "late"}, "provisioner": provisioner, "volumeBindingMode": "WaitForFirstConsumer"}));
    fixture
}

fn claim(name: &str) -> Value {
    json!({"metadata": {"name": name}, "spec": {"storageClassName": "late", "resources": {"requests": {"storage": "2Gi"}}}})
}

fn volume(name: &str, size: &str) -> Value {
    json!({"metadata": {"name": name}, "spec": {"storageClassName": "late", "capacity": {"storage": size}}, "status": {"phase": "Available"}})
}

fn user(name: &str, claim: &str) -> Value {
    pod(name, 0, json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": claim}}]}))
}

#[test]
fn each_claim_gets_the_smallest_volume_left_and_its_pod_is_bound_afterwards() {
    let mut fixture = with_class("kubernetes.io/no-provisioner");
    for (name, size) in [("tiny", "1Gi"), ("large", "9Gi"), ("small", "2Gi")] {
        fixture.add::<Volume>(volume(name, size));
    }
    for name in ["p1", "p2", "p3"] {
        fixture.add::<Claim>(claim(name)).add::<Pod>(user(name, name));
    }
    let planned = pass(&mut fixture, Fate::Done);
    assert_eq!(
        planned.actions(),
        ["patch persistentvolumes small", "patch persistentvolumes large", "patch pods/status p3"]
    );
    for (name, write) in ["small", "large"].iter().zip(&planned.writes) {
        fixture.add::<Volume>(volume(name, "9Gi").with(write.body.clone()));
    }
    fixture.add::<Claim>(claim("p1").with(
        json!({"metadata": {"annotations": {BIND_COMPLETED: "yes"}}, "spec": {"volumeName": "small"}}),
    ));
    assert_eq!(pass(&mut fixture, Fate::Done).actions(), ["create pods/binding p1", "patch pods/status p3"]);
}

#[test]
fn provisioning_is_given_up_when_the_provisioner_declines_or_takes_too_long() {
    let selected = json!({"metadata": {"annotations": {SELECTED_NODE: "a"}}});
    for (afterwards, seconds, ending) in
        [(json!({}), 0, "provisioning failed"), (selected.clone(), 600, "context deadline exceeded")]
    {
        let mut fixture = with_class("csi.example");
        let planned = pass(fixture.add::<Claim>(claim("data")).add::<Pod>(user("web", "data")), Fate::Done);
        assert_eq!(
            (planned.actions(), &planned.writes[0].body),
            (vec!["patch persistentvolumeclaims data"], &selected)
        );
        fixture.add::<Claim>(claim("data").with(selected.clone())).reconcile(DUTY).assert_does_nothing();
        later(&mut fixture, seconds).add::<Claim>(claim("data").with(afterwards));
        assert!(outcome(&pass(&mut fixture, Fate::Done), "web").ends_with(ending));
    }
}

#[test]
fn a_volume_that_is_still_attached_counts_against_the_limit() {
    let mut fixture = with_class("csi.example");
    fixture.add::<NodeDrivers>(json!({"metadata": {"name": "a"}, "spec": {"drivers": [{"name": "csi.example", "allocatable": {"count": 1}}]}}));
    fixture.add::<Volume>(
        volume("old", "1Gi").with(json!({"spec": {"csi": {"driver": "csi.example", "volumeHandle": "1"}}})),
    );
    fixture.add::<Attachment>(json!({"metadata": {"name": "old"}, "spec": {"nodeName": "a", "source": {"persistentVolumeName": "old"}}}));
    assert!(
        schedule(fixture.add::<Claim>(claim("data")), user("web", "data"))
            .contains("exceed max volume count")
    );
    assert_eq!(
        pass(fixture.remove(Attachment::KIND, "old"), Fate::Done).actions(),
        ["patch persistentvolumeclaims data"]
    );
}
