use bulkhead_runtime::ApiError;
use bulkhead_runtime::testing::{Fixture, NOW, ago};
use bulkhead_views::storage::{
    BIND_COMPLETED, BOUND_BY_CONTROLLER, MIGRATED_TO, PROVISIONED_BY, PROVISIONER, RECYCLES, migration,
};
use bulkhead_views::testing::Edit;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use super::*;
use crate::storage::test_objects::*;

const CLAIM: &str = "shop/data";
const SET_PHASE: &str = "patch persistentvolumes/status disk";

fn with(volumes: impl IntoIterator<Item = Value>, claim: impl Into<Option<Value>>) -> Fixture {
    let mut fixture = Fixture::new(controller(&flags(&[])));
    volumes.into_iter().for_each(|volume| _ = fixture.add::<Volume>(volume));
    claim.into().map(|claim| fixture.add::<AnyClaim>(claim));
    fixture
}

fn spec(object: Value, spec: Value) -> Value {
    object.with(json!({"spec": spec}))
}

fn released(policy: &str, source: Value) -> Value {
    let volume =
        spec(bound_volume("disk", "data"), json!({"persistentVolumeReclaimPolicy": policy, "csi": null}));
    spec(volume, source).with(json!({"status": {"phase": "Released"}}))
}

#[test]
fn a_binding_is_four_writes_with_the_volumes_pointer_first() {
    let planned = with([volume("disk")], claim("data")).reconcile(CLAIM);
    let pointer = json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "namespace": "shop", "name": "data", "uid": "data-uid", "resourceVersion": "2"});
    let writes: Vec<_> = planned.writes.iter().map(|write| json!([write.action, write.body])).collect();
    assert_eq!(
        json!(writes),
        json!([
            ["patch persistentvolumes disk", {"metadata": {"annotations": {BOUND_BY_CONTROLLER: "yes"}}, "spec": {"claimRef": pointer}}],
            [SET_PHASE, {"status": {"phase": "Bound", "message": null}}],
            ["patch persistentvolumeclaims data", {"metadata": {"annotations": {BIND_COMPLETED: "yes", BOUND_BY_CONTROLLER: "yes"}}, "spec": {"volumeName": "disk"}}],
            ["patch persistentvolumeclaims/status data", {"status": {"phase": "Bound", "accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}}}],
        ])
    );
}

#[test]
fn a_finished_binding_is_left_alone_and_a_half_made_one_is_finished() {
    let mut fixture = with([bound_volume("disk", "data"), volume("other")], bound_claim("data", "disk"));
    [CLAIM, "disk", "other"].iter().for_each(|key| fixture.reconcile(key).assert_does_nothing());
    let planned = fixture.add::<AnyClaim>(claim("data")).reconcile(CLAIM);
    assert_eq!(planned.body("patch persistentvolumeclaims data")["spec"]["volumeName"], "disk");
    assert_eq!(planned.writes.len(), 2);
}

#[test]
fn a_claim_that_only_the_cache_still_has_gets_no_volume() {
    with([volume("disk")], claim("data"))
        .remove_live(AnyClaim::KIND, "data")
        .reconcile(CLAIM)
        .assert_does_nothing();
}

#[test]
fn the_choice_suits_the_claim_and_no_other_suits_it_better() {
    let mut rng = StdRng::seed_from_u64(7);
    for _ in 0..200 {
        let offers: Vec<(usize, u32, bool)> =
            (0..6).map(|_| (rng.random_range(1..=3), rng.random_range(1..6), rng.random())).collect();
        let (wanted_modes, wanted_size) = (rng.random_range(1..=2), rng.random_range(1..6));
        let modes = |count: usize| ["ReadWriteOnce", "ReadOnlyMany", "ReadWriteMany"][..count].to_vec();
        let volumes = offers.iter().enumerate().map(|(at, &(count, size, is_block))| {
            let mode = if is_block { "Block" } else { "Filesystem" };
            spec(volume(&at.to_string()), json!({"accessModes": modes(count), "capacity": {"storage": format!("{size}Gi")}, "volumeMode": mode}))
        });
        let request = json!({"accessModes": modes(wanted_modes), "resources": {"requests": {"storage": format!("{wanted_size}Gi")}}});
        let planned = with(volumes, spec(claim("data"), request)).reconcile(CLAIM);
        let chosen = planned
            .actions()
            .first()
            .map(|action| offers[action.rsplit(' ').next().unwrap().parse::<usize>().unwrap()]);
        let suitable = offers
            .iter()
            .filter(|(count, size, is_block)| *count >= wanted_modes && *size >= wanted_size && !is_block);
        assert_eq!(chosen, suitable.min().copied());
    }
}

#[test]
fn a_migrated_provisioner_is_asked_under_its_drivers_name() {
    let mut fixture = with([], spec(claim("data"), json!({"storageClassName": "gp"})));
    assert_eq!(
        fixture.reconcile(CLAIM).events,
        [r#"Warning ProvisioningFailed storageclass.storage.k8s.io "gp" not found"#]
    );
    fixture.add::<StorageClass>(json!({"metadata": {"name": "gp"}, "provisioner": "kubernetes.io/aws-ebs"}));
    let planned = fixture.reconcile(CLAIM);
    assert_eq!(
        planned.body("patch persistentvolumeclaims data")["metadata"]["annotations"][PROVISIONER],
        "ebs.csi.aws.com"
    );
}

#[test]
fn nothing_is_released_or_lost_on_a_cache_miss() {
    let mut fixture = with([bound_volume("disk", "data")], None);
    fixture.set_live(AnyClaim::KIND, bound_claim("data", "disk")).reconcile("disk").assert_does_nothing();
    assert_eq!(
        fixture.remove_live(AnyClaim::KIND, "data").reconcile("disk").body(SET_PHASE)["status"]["phase"],
        "Released"
    );

    let mut fixture = with([], bound_claim("data", "disk"));
    fixture.set_live(Volume::KIND, bound_volume("disk", "data")).reconcile(CLAIM).assert_does_nothing();
    assert!(
        fixture.remove_live(Volume::KIND, "disk").reconcile(CLAIM).events[0].starts_with("Warning ClaimLost")
    );
}

#[test]
fn a_volume_whose_claim_took_another_is_freed_or_if_provisioned_released() {
    let planned = with([bound_volume("disk", "data")], bound_claim("data", "other")).reconcile("disk");
    assert_eq!(planned.body("patch persistentvolumes disk")["spec"], json!({"claimRef": null}));
    let provisioned = spec(bound_volume("disk", "data"), json!({"persistentVolumeReclaimPolicy": "Delete"}))
        .with(json!({"metadata": {"annotations": {PROVISIONED_BY: "csi.example.com"}}}));
    let planned = with([provisioned], bound_claim("data", "other")).reconcile("disk");
    assert_eq!(
        (planned.actions(), &planned.body(SET_PHASE)["status"]["phase"]),
        (vec![SET_PHASE], &json!("Released"))
    );
}

#[test]
fn deletion_is_the_drivers_or_fails_for_types_without_one() {
    let plan = |source| with([released("Delete", source)], None).reconcile("disk");
    plan(json!({"csi": {"driver": "csi.example.com"}})).assert_does_nothing();
    for source in
        [json!({"hostPath": {"path": "/tmp/a"}}), json!({"hostPath": {"path": "/srv"}}), json!({"nfs": {}})]
    {
        let planned = plan(source);
        assert_eq!(planned.actions(), [SET_PHASE]);
        assert_eq!(planned.body(SET_PHASE)["status"]["phase"], "Failed");
    }
}

#[test]
fn only_a_scrub_of_this_claims_data_frees_a_recycled_volume() {
    let mut fixture = with(
        [released("Recycle", json!({"nfs": {"server": "s", "path": "/"}, "capacity": {"storage": "20Gi"}}))],
        None,
    );
    assert!(fixture.add::<VolumeUser>(user("web", "node-1")).reconcile("disk").writes.is_empty());
    let planned = fixture.remove(VolumeUser::KIND, "web").reconcile("disk");
    let pod = planned.body("create pods recycler-for-disk").clone();
    assert_eq!(pod["spec"]["volumes"], json!([{"name": "vol", "nfs": {"server": "s", "path": "/"}}]));
    assert_eq!(pod["spec"]["activeDeadlineSeconds"], 600);

    let ended = |phase: &str, claim: &str| {
        pod.clone().with(json!({"metadata": {"namespace": "default", "creationTimestamp": NOW, "annotations": {RECYCLES: claim}}, "status": {"phase": phase}}))
    };
    assert_eq!(
        fixture.add::<VolumeUser>(ended("Succeeded", "earlier")).reconcile("disk").actions(),
        ["delete pods recycler-for-disk"]
    );
    let planned = fixture.add::<VolumeUser>(ended("Failed", "data-uid")).reconcile("disk");
    assert_eq!((planned.actions(), planned.wake_at), (vec![SET_PHASE], Some(ago(-15))));
    fixture.add::<VolumeUser>(ended("Succeeded", "data-uid")).late_writes_until = Some(ago(-9));
    fixture.reconcile("disk").assert_does_nothing();
    fixture.late_writes_until = None;
    assert_eq!(
        fixture.reconcile("disk").actions(),
        ["patch persistentvolumes disk", SET_PHASE, "delete pods recycler-for-disk"]
    );
}

fn share() -> Value {
    released("Recycle", json!({"nfs": {"server": "s", "path": "/"}}))
}

fn recycler(phase: &str) -> Value {
    let metadata =
        json!({"name": "recycler-for-disk", "namespace": "default", "annotations": {RECYCLES: "data-uid"}});
    json!({"metadata": metadata, "status": {"phase": phase}})
}

#[test]
fn only_an_unreadable_pod_of_the_claims_namespace_holds_up_a_scrub() {
    let mut fixture = with([share()], None);
    let planned = fixture.add::<VolumeUser>(unreadable("odd").with(in_namespace("other"))).reconcile("disk");
    assert_eq!(planned.actions(), ["create pods recycler-for-disk"]);
    let planned = fixture.add::<VolumeUser>(unreadable("odd")).reconcile("disk");
    let warning = "Warning KeptInDoubt Left as it is: Pod shop/odd cannot be decoded, and may need it";
    assert_eq!((planned.writes, planned.events), (vec![], vec![warning.to_owned()]));
}

#[test]
fn a_scrubbed_volume_waits_only_for_late_writes_to_its_own_recycler() {
    let mut fixture = with([share()], None);
    fixture.add::<VolumeUser>(recycler("Succeeded")).doubt(AnyClaim::KIND, "other", "data", ago(-30));
    assert_eq!(fixture.reconcile("disk").actions()[0], "patch persistentvolumes disk");
    fixture
        .doubt(VolumeUser::KIND, "default", "recycler-for-disk", ago(-30))
        .reconcile("disk")
        .assert_does_nothing();
}

#[test]
fn a_recycler_that_was_told_to_stop_proves_nothing() {
    let stopped = recycler("Succeeded").with(json!({"metadata": {"deletionTimestamp": NOW}}));
    with([share()], None).add::<VolumeUser>(stopped).reconcile("disk").assert_does_nothing();
}

#[test]
fn a_spent_recycler_is_removed_even_if_the_volumes_phase_is_refused() {
    for volume in [share(), volume("disk").with(json!({"status": {"phase": "Released"}}))] {
        let planned = with([volume], None).add::<VolumeUser>(recycler("Failed")).reconcile("disk");
        assert_eq!(planned.actions_despite(SET_PHASE), ["delete pods recycler-for-disk"]);
    }
}

#[test]
fn a_volume_is_not_released_for_a_claim_that_cannot_be_read_or_looked_up() {
    let mut fixture = with([bound_volume("disk", "data")], unreadable("data"));
    assert!(fixture.try_reconcile("disk").is_err());
    for pointer in [json!({"name": ""}), json!({"name": "shop/data"}), json!({"namespace": ""})] {
        let volume = spec(bound_volume("disk", "data"), json!({"claimRef": pointer}));
        let planned = with([volume], bound_claim("data", "disk")).reconcile("disk");
        assert!(
            planned.writes.is_empty() && planned.events[0].starts_with("Warning KeptInDoubt"),
            "{pointer}"
        );
    }
}

#[test]
fn a_bound_claim_that_names_no_possible_volume_is_lost() {
    let mut fixture = with([], bound_claim("data", "a/b"));
    fixture.answer("/api/v1/persistentvolumes/a%2Fb", Err(ApiError::new(400, "BadRequest", "no such name")));
    assert!(fixture.reconcile(CLAIM).events[0].starts_with("Warning ClaimLost"));
}

#[test]
fn unreadable_objects_keep_no_other_claim_from_its_volume() {
    let mut fixture = with([volume("disk"), unreadable("odd")], claim("data"));
    fixture
        .add::<AnyClaim>(unreadable("odd"))
        .add::<VolumeUser>(unreadable("odd"))
        .add::<StorageClass>(unreadable("odd"));
    assert_eq!(fixture.reconcile(CLAIM).writes.len(), 4);
    assert!(
        fixture.remove(Volume::KIND, "disk").reconcile(CLAIM).events[0].starts_with("Normal FailedBinding")
    );
}

#[test]
fn the_in_tree_finalizer_stays_unless_nothing_is_left_for_it_to_guard() {
    for (provisioner, policy, is_dropped) in [
        (Some("kubernetes.io/aws-ebs"), "Delete", true),
        (Some("kubernetes.io/host-path"), "Retain", true),
        (Some("kubernetes.io/host-path"), "Delete", false),
        (Some("csi.example.com"), "Retain", false),
        (None, "Delete", false),
    ] {
        let annotations =
            json!({PROVISIONED_BY: provisioner, MIGRATED_TO: provisioner.and_then(migration::driver_for)});
        let volume = spec(volume("disk"), json!({"persistentVolumeReclaimPolicy": policy}))
            .with(json!({"metadata": {"annotations": {}, "finalizers": ["kubernetes.io/pv-controller"]}}))
            .with(json!({"metadata": {"annotations": annotations}}));
        let bodies: Vec<_> =
            with([volume], None).reconcile("disk").writes.into_iter().map(|it| it.body).collect();
        assert_eq!(
            bodies,
            Vec::from_iter(is_dropped.then(|| json!({"metadata": {"finalizers": []}}))),
            "{provisioner:?}"
        );
    }
}
