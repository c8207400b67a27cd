use bulkhead_runtime::ApiError;
use bulkhead_runtime::testing::{Fixture, NOW, Planned, ago};
use bulkhead_views::node::MANAGED_ATTACHMENTS;
use bulkhead_views::testing::Edit;
use serde_json::{Value, json};

use super::release::UNWANTED_SINCE;
use super::*;
use crate::storage::test_objects::*;

const DEVICE: &str = "kubernetes.io/csi/csi.example.com^vol-1";
/// As stock names it for the node `n1`.
const NAME: &str = "csi-7f0cbc9a847afb6d66cd7c8a07cd6430de4c5dec35de8924cff09a5c92d56128";
const LIVE_PODS: &str = "/api/v1/pods?fieldSelector=spec.nodeName%3Dn1";
const SET_STATUS: &str = "patch nodes/status n1";

fn node(name: &str, attached: bool, in_use: bool) -> Value {
    json!({
        "metadata": {"name": name, "annotations": {MANAGED_ATTACHMENTS: "true"}},
        "status": {
            "conditions": [{"type": "Ready", "status": "True"}],
            "volumesAttached": Vec::from_iter(attached.then(|| json!({"name": DEVICE, "devicePath": ""}))),
            "volumesInUse": Vec::from_iter(in_use.then_some(DEVICE)),
        },
    })
}

fn attachment() -> Value {
    let spec =
        json!({"attacher": "csi.example.com", "nodeName": "n1", "source": {"persistentVolumeName": "vol-1"}});
    json!({"metadata": {"name": NAME}, "spec": spec})
}

fn attached() -> Value {
    attachment().with(json!({"status": {"attached": true}}))
}

fn fixture(part: usize) -> Fixture {
    let mut fixture = Fixture::new(controllers(&flags(&[])).swap_remove(part));
    fixture.add::<Volume>(bound_volume("vol-1", "data")).add::<AnyClaim>(bound_claim("data", "vol-1"));
    fixture.add::<Node>(node("n1", false, false)).add::<Node>(node("n2", false, false));
    fixture.answer(LIVE_PODS, Ok(json!({"items": []})));
    fixture
}

fn by_device() -> Fixture {
    fixture(0)
}

fn by_node() -> Fixture {
    fixture(1)
}

fn assert_detaches(planned: &Planned) {
    assert_eq!(planned.actions(), [SET_STATUS, &format!("delete volumeattachments {NAME}")]);
    assert_eq!(planned.body(SET_STATUS), &json!({"status": {"volumesAttached": []}}));
}

#[test]
fn a_volume_for_one_node_is_attached_to_one() {
    let mut fixture = by_device();
    let planned =
        fixture.add::<VolumeUser>(user("a", "n1")).add::<VolumeUser>(user("b", "n2")).reconcile(DEVICE);
    assert_eq!(planned.writes.iter().map(|write| &write.body).collect::<Vec<_>>(), [&attachment()]);
    assert_eq!(
        planned.events,
        [
            r#"Warning FailedAttachVolume Multi-Attach error for volume "vol-1" Volume is already used by pod(s) a"#
        ]
    );
    fixture
        .add::<Attachment>(attachment().with(json!({"metadata": {"deletionTimestamp": NOW}})))
        .remove(VolumeUser::KIND, "a");
    assert!(fixture.reconcile(DEVICE).writes.is_empty());
    fixture.add::<Volume>(
        bound_volume("vol-1", "data").with(json!({"spec": {"accessModes": ["ReadWriteMany"]}})),
    );
    assert_eq!(fixture.reconcile(DEVICE).writes[0].body["spec"]["nodeName"], "n2");
}

#[test]
fn nothing_is_attached_without_need_or_while_a_write_may_be_late() {
    let mut fixture = by_device();
    fixture
        .add::<VolumeUser>(user("a", "n1").with(json!({"status": {"phase": "Failed"}})))
        .reconcile(DEVICE)
        .assert_does_nothing();
    fixture.add::<VolumeUser>(user("a", "n1")).late_writes_until = Some(ago(-20));
    let planned = fixture.reconcile(DEVICE);
    assert_eq!((planned.writes, planned.wake_at), (vec![], Some(ago(-20))));
    fixture.late_writes_until = None;
    fixture
        .add::<Driver>(json!({"metadata": {"name": "csi.example.com"}, "spec": {"attachRequired": false}}));
    fixture.reconcile(DEVICE).assert_does_nothing();
}

#[test]
fn the_node_learns_of_an_attachment_once_it_is_made() {
    let mut fixture = by_node();
    fixture
        .add::<VolumeUser>(user("a", "n1"))
        .add::<Attachment>(attachment())
        .reconcile("n1")
        .assert_does_nothing();
    let planned = fixture.add::<Attachment>(attached()).reconcile("n1");
    assert_eq!(
        planned.body(SET_STATUS),
        &json!({"status": {"volumesAttached": [{"name": DEVICE, "devicePath": ""}]}})
    );
    fixture.late_writes_until = Some(ago(-20));
    fixture.reconcile("n1").assert_does_nothing();
    fixture.add::<Node>(node("n1", true, true)).reconcile("n1").assert_does_nothing();
}

#[test]
fn a_lagging_cache_detaches_nothing() {
    let mut fixture = by_node();
    fixture.add::<Node>(node("n1", true, false)).add::<Attachment>(attached());
    assert_detaches(&fixture.reconcile("n1"));
    fixture.set_live(Node::KIND, node("n1", true, true)).reconcile("n1").assert_does_nothing();

    let pod = user("a", "n1").with(json!({"metadata": {"namespace": "shop"}}));
    fixture.add::<Node>(node("n1", true, false)).answer(LIVE_PODS, Ok(json!({"items": [pod]})));
    fixture.reconcile("n1").assert_does_nothing();
    fixture.remove(AnyClaim::KIND, "data").reconcile("n1").assert_does_nothing();
}

#[test]
fn a_mounted_volume_is_taken_only_from_a_node_that_is_out_of_service_or_long_unready() {
    let mut fixture = by_node();
    fixture
        .add::<Node>(node("n1", true, true))
        .add::<Attachment>(attached())
        .reconcile("n1")
        .assert_does_nothing();
    let taint =
        json!({"spec": {"taints": [{"key": "node.kubernetes.io/out-of-service", "effect": "NoExecute"}]}});
    assert_detaches(&fixture.add::<Node>(node("n1", true, true).with(taint)).reconcile("n1"));

    let planned = fixture
        .add::<Node>(node("n1", true, true).with(json!({"status": {"conditions": []}})))
        .reconcile("n1");
    let stamp = |time| json!({"metadata": {"annotations": {UNWANTED_SINCE: time}}});
    assert_eq!(
        (&planned.writes[0].body, planned.writes.len(), planned.wake_at),
        (&stamp(NOW), 1, Some(ago(-360)))
    );
    assert_detaches(&fixture.add::<Attachment>(attached().with(stamp(ago(360)))).reconcile("n1"));
}

#[test]
fn a_time_stored_in_an_earlier_outage_does_not_shorten_the_wait() {
    let stamped = attached().with(json!({"metadata": {"annotations": {UNWANTED_SINCE: ago(3600)}}}));
    let unready_since = |time| {
        let ready = json!({"type": "Ready", "status": "Unknown", "lastTransitionTime": time});
        node("n1", true, true).with(json!({"status": {"conditions": [ready]}}))
    };
    let mut fixture = by_node();
    let planned = fixture.add::<Attachment>(stamped).add::<Node>(unready_since(ago(60))).reconcile("n1");
    planned.assert_does_nothing();
    assert_eq!(planned.wake_at, Some(ago(-300)));
    assert_detaches(&fixture.add::<Node>(unready_since(ago(360))).reconcile("n1"));
}

#[test]
fn an_attachment_that_the_node_no_longer_lists_is_still_removed() {
    let mut fixture = by_node();
    assert_eq!(
        fixture.add::<Attachment>(attached()).reconcile("n1").actions(),
        [format!("delete volumeattachments {NAME}")]
    );
    fixture
        .remove(Attachment::KIND, NAME)
        .add::<Attachment>(attached().with(json!({"metadata": {"name": "hand-made"}})));
    fixture.reconcile("n1").assert_does_nothing();
}

const OTHER_DEVICE: &str = "kubernetes.io/csi/csi.example.com^vol-2";

#[test]
fn an_unlisted_attachment_does_not_outlive_its_volume_unless_it_is_mounted() {
    let mut fixture = by_node();
    fixture.add::<Attachment>(attached()).remove(Volume::KIND, "vol-1").remove(AnyClaim::KIND, "data");
    assert_eq!(fixture.reconcile("n1").actions(), [format!("delete volumeattachments {NAME}")]);
    fixture.add::<Node>(node("n1", false, true)).reconcile("n1").assert_does_nothing();
}

fn name_on(device: &str, node: &str) -> String {
    Device(device.into()).attachment_name(node).unwrap()
}

/// The node `n1` has `vol-1`, which no cached pod needs, and these pods by a live list.
fn due_beside(pods: Value) -> Fixture {
    let mut fixture = by_node();
    fixture.add::<Node>(node("n1", true, false)).add::<Attachment>(attached());
    fixture.answer(LIVE_PODS, Ok(json!({"items": pods})));
    fixture
}

fn stranger(claims: impl IntoIterator<Item = String>) -> Value {
    let volume = |claim| json!({"name": "data", "persistentVolumeClaim": {"claimName": claim}});
    let volumes: Vec<_> = claims.into_iter().map(volume).collect();
    user("stranger", "n1").with(in_namespace("other")).with(json!({"spec": {"volumes": volumes}}))
}

/// Adds a pod on `n1` whose volume `vol-2` has just been attached.
fn add_newcomer(fixture: &mut Fixture) -> &mut Fixture {
    let volumes = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "new"}}]);
    let attachment = json!({"metadata": {"name": name_on(OTHER_DEVICE, "n1")}, "spec": {"source": {"persistentVolumeName": "vol-2"}}});
    fixture
        .add::<Volume>(bound_volume("vol-2", "new"))
        .add::<AnyClaim>(bound_claim("new", "vol-2"))
        .add::<VolumeUser>(user("newcomer", "n1").with(json!({"spec": {"volumes": volumes}})))
        .add::<Attachment>(attached().with(attachment))
}

#[track_caller]
fn assert_keeps_it_and_lists_the_newcomer(fixture: &mut Fixture) {
    let planned = add_newcomer(fixture).reconcile("n1");
    let both = [DEVICE, OTHER_DEVICE].map(|name| json!({"name": name, "devicePath": ""}));
    assert_eq!(planned.actions(), [SET_STATUS]);
    assert_eq!(planned.body(SET_STATUS), &json!({"status": {"volumesAttached": both}}));
    assert!(planned.events[0].starts_with("Warning KeptInDoubt") && planned.failure.is_some());
}

#[test]
fn the_names_in_another_tenants_pod_are_never_looked_up() {
    let names = (0..40).map(|serial| format!("missing-{serial}")).chain(["shared/data".to_owned()]);
    let planned = due_beside(json!([stranger(names)])).reconcile("n1");
    assert_detaches(&planned);
    assert_eq!(planned.live_reads, ["/api/v1/nodes/n1", "/api/v1/persistentvolumes/vol-1", LIVE_PODS]);
}

#[test]
fn a_claim_that_names_another_tenants_volume_does_not_keep_it_attached() {
    for claim in [claim("data").with(json!({"spec": {"volumeName": "vol-1"}})), bound_claim("data", "vol-1")]
    {
        let mut fixture = due_beside(json!([stranger(["data".to_owned()])]));
        let claim = claim.with(json!({"metadata": {"namespace": "other", "uid": "other-uid"}}));
        assert_detaches(&fixture.add::<AnyClaim>(claim).reconcile("n1"));
    }
}

#[test]
fn a_pod_keeps_a_volume_that_was_deleted_by_force_but_not_that_of_an_earlier_claim_of_the_same_name() {
    let pods = json!([user("a", "n1").with(in_namespace("shop"))]);
    due_beside(pods.clone()).remove(Volume::KIND, "vol-1").reconcile("n1").assert_does_nothing();
    let successor = bound_claim("data", "vol-2").with(json!({"metadata": {"uid": "later"}}));
    assert_detaches(&due_beside(pods).add::<AnyClaim>(successor).reconcile("n1"));
}

#[test]
fn an_unreadable_pod_keeps_only_its_own_namespaces_volumes_on_its_own_node() {
    let odd = |namespace| unreadable("odd").with(in_namespace(namespace));
    let mut fixture = due_beside(json!([odd("other")]));
    assert_detaches(&fixture.add::<VolumeUser>(odd("other")).add::<VolumeUser>(odd("shop")).reconcile("n1"));
    assert_keeps_it_and_lists_the_newcomer(due_beside(json!([odd("shop")])).add::<VolumeUser>(odd("shop")));
}

#[test]
fn an_unreadable_claim_keeps_its_volume_attached() {
    let pod = user("a", "n1").with(in_namespace("shop"));
    let mut fixture = due_beside(json!([pod]));
    fixture.add::<VolumeUser>(pod).add::<AnyClaim>(unreadable("data")).reconcile("n1").assert_does_nothing();
}

#[test]
fn a_device_that_cannot_be_judged_stays_and_holds_up_no_other() {
    let down = || Err(ApiError::new(500, "InternalError", "down"));
    for path in [LIVE_PODS, "/api/v1/nodes/n1", "/api/v1/persistentvolumes/vol-1"] {
        assert_keeps_it_and_lists_the_newcomer(due_beside(json!([])).answer(path, down()));
    }
    assert_keeps_it_and_lists_the_newcomer(due_beside(json!([])).add::<Volume>(unreadable("vol-1")));
    assert_keeps_it_and_lists_the_newcomer(due_beside(json!([])).add::<Attachment>(unreadable(NAME)));
}

#[test]
fn a_refused_write_to_one_attachment_does_not_keep_another_from_the_node() {
    let mut fixture = due_beside(json!([]));
    fixture.add::<Node>(node("n1", true, true).with(json!({"status": {"conditions": []}})));
    let planned = add_newcomer(&mut fixture).reconcile("n1");
    assert_eq!(planned.actions_despite(&format!("patch volumeattachments {NAME}")), [SET_STATUS]);
}

#[test]
fn a_device_waits_only_for_late_writes_to_its_own_attachments_elsewhere() {
    let mut fixture = by_device();
    fixture.add::<VolumeUser>(user("a", "n1")).doubt(AnyClaim::KIND, "other", "data", ago(-30));
    for name in [NAME, &name_on(OTHER_DEVICE, "n2")] {
        fixture.doubt(Attachment::KIND, "", name, ago(-30));
    }
    assert_eq!(fixture.reconcile(DEVICE).actions(), [format!("create volumeattachments {NAME}")]);
    let planned = fixture.doubt(Attachment::KIND, "", &name_on(DEVICE, "n2"), ago(-20)).reconcile(DEVICE);
    assert_eq!((planned.writes, planned.wake_at), (vec![], Some(ago(-20))));
}

#[test]
fn an_attachment_is_listed_unless_its_own_deletion_may_land() {
    let mut fixture = by_node();
    fixture.doubt(AnyClaim::KIND, "other", "data", ago(-30)).doubt(Attachment::KIND, "", NAME, ago(-30));
    fixture.add::<VolumeUser>(user("a", "n1")).add::<Attachment>(attached());
    assert_eq!(fixture.reconcile("n1").actions(), [SET_STATUS]);
    fixture.doubt(Attachment::KIND, "", NAME, ago(-30)).reconcile("n1").assert_does_nothing();
}

#[test]
fn only_its_own_unreadable_attachment_keeps_a_device_from_a_second_node() {
    let mut fixture = by_device();
    fixture
        .add::<VolumeUser>(user("a", "n1"))
        .add::<VolumeUser>(unreadable("odd"))
        .add::<Node>(unreadable("n2"));
    fixture.add::<Attachment>(unreadable(&name_on(OTHER_DEVICE, "n2")));
    assert_eq!(fixture.reconcile(DEVICE).actions(), [format!("create volumeattachments {NAME}")]);
    let planned = fixture.add::<Attachment>(unreadable(&name_on(DEVICE, "n2"))).reconcile(DEVICE);
    assert!(planned.writes.is_empty() && planned.events[0].contains("Multi-Attach error"));
}

#[test]
fn a_pod_is_told_where_its_volume_is_attached() {
    let mut fixture = by_device();
    fixture.add::<Attachment>(attached()).add::<VolumeUser>(user("b", "n2"));
    let reasons = fixture.explain(VolumeUser::KIND, "b");
    assert_eq!(reasons[0], "cause: waits for the volume vol-1, which is attached to n1");
}
