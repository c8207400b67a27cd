use std::cell::RefCell;
use std::path::PathBuf;

use bulkhead_runtime::testing::{Fixture, NOW, Planned, ago};
use bulkhead_views::node::MANAGED_ATTACHMENTS;
use bulkhead_views::testing::Edit;
use futures::future::BoxFuture;
use jiff::SignedDuration;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::flex_drivers::Failure;
use super::*;
use crate::storage::test_objects::*;

const DEVICE: &str = "acme/disk/vol-1";
const KEY: &str = "n1 acme/disk/vol-1";
const SET_STATUS: &str = "patch nodes/status n1";

thread_local! {
    static CALLS: RefCell<Vec<String>> = RefCell::default();
    static REPLY: RefCell<Value> = RefCell::default();
}

fn pretend(_: PathBuf, arguments: Vec<String>) -> BoxFuture<'static, Result<(Vec<u8>, bool), Failure>> {
    CALLS.with_borrow_mut(|calls| calls.push(arguments.join(" ")));
    Box::pin(std::future::ready(Ok((REPLY.with_borrow(Value::to_string).into_bytes(), true))))
}

/// Also returns the calls to the driver.
fn pass(fixture: &mut Fixture, key: &str, reply: Value) -> (Planned, Vec<String>) {
    REPLY.set(json!({"status": "Success"}).with(reply));
    (fixture.reconcile(key), CALLS.take())
}

fn volume(driver: &str) -> Value {
    let source = json!({"csi": null, "flexVolume": {"driver": driver, "options": {"lun": "7"}}});
    bound_volume("vol-1", "data").with(json!({"spec": source}))
}

fn state(is_listed: bool, is_in_transit: bool) -> Value {
    let transit = is_in_transit.then(|| json!({DEVICE: NOW}).to_string());
    let listed = Vec::from_iter(is_listed.then(|| json!({"name": DEVICE, "devicePath": "/dev/sdx"})));
    json!({"metadata": {"annotations": {VOLUMES_IN_TRANSIT: transit}}, "status": {"volumesAttached": listed}})
}

fn node(name: &str, state: Value) -> Value {
    let metadata = json!({"name": name, "annotations": {MANAGED_ATTACHMENTS: "true"}});
    json!({"metadata": metadata, "status": {"conditions": [{"type": "Ready", "status": "True"}]}}).with(state)
}

fn fixture(part: usize) -> (Fixture, TempDir) {
    let dir = TempDir::new().unwrap();
    let plugins = dir.path().join("plugins");
    std::fs::create_dir_all(plugins.join("acme~disk")).unwrap();
    for program in ["plugins/acme~disk/disk", "outside"] {
        std::fs::write(dir.path().join(program), "").unwrap();
    }
    let flags = flags(&[&format!("--flex-volume-plugin-dir={}", plugins.display())]);
    let mut fixture = Fixture::new(parts(&flags, pretend).swap_remove(part));
    fixture.add::<Volume>(volume("acme/disk")).add::<AnyClaim>(bound_claim("data", "vol-1"));
    fixture.add::<Node>(node("n1", json!({}))).add::<VolumeUser>(user("a", "n1"));
    fixture.answer("/api/v1/pods?fieldSelector=spec.nodeName%3Dn1", Ok(json!({"items": []})));
    (fixture, dir)
}

#[test]
fn a_device_is_put_in_transit_to_one_node_if_its_driver_attaches() {
    let (mut fixture, _dir) = fixture(0);
    let (planned, calls) = pass(&mut fixture, DEVICE, json!({}));
    assert_eq!((planned.body(SET_STATUS), calls), (&state(false, true), vec!["init".to_owned()]));
    fixture.add::<Node>(node("n1", state(false, true))).add::<Node>(node("n2", json!({})));
    let (planned, calls) = pass(fixture.add::<VolumeUser>(user("b", "n2")), DEVICE, json!({}));
    assert!(planned.writes.is_empty() && calls.is_empty() && planned.events[0].contains("Multi-Attach"));
}

#[test]
fn a_driver_that_only_mounts_or_is_not_in_the_directory_is_left_alone() {
    let (mut fixture, _dir) = fixture(0);
    pass(&mut fixture, DEVICE, json!({"capabilities": {"attach": false}})).0.assert_does_nothing();
    for driver in ["acme/absent", "../outside", "..", "acme/..", "/outside", ""] {
        let (planned, calls) =
            pass(fixture.add::<Volume>(volume(driver)), &format!("{driver}/vol-1"), json!({}));
        assert!(planned.writes.is_empty() && calls.is_empty(), "{driver}");
    }
}

#[test]
fn it_is_listed_once_the_driver_has_attached_it_and_again_if_it_is_lost() {
    let (mut fixture, _dir) = fixture(2);
    fixture.add::<Node>(node("n1", state(false, true)));
    let (planned, _) = pass(&mut fixture, KEY, json!({"status": "Failure", "message": "no lun"}));
    assert!(planned.writes.is_empty() && planned.events[0].ends_with("status: Failure, reason: no lun"));
    let (planned, calls) = pass(&mut fixture, KEY, json!({"device": "/dev/sdx"}));
    assert_eq!(planned.body(SET_STATUS), &state(true, false));
    assert!(calls[0].starts_with("attach {") && calls[0].ends_with(r#""lun":"7"} n1"#), "{calls:?}");

    let (planned, calls) = pass(fixture.add::<Node>(node("n1", state(true, false))), KEY, json!({}));
    assert!(planned.writes.is_empty() && calls.is_empty());
    fixture.now += SignedDuration::from_mins(1);
    let (planned, _) = pass(&mut fixture, KEY, json!({"attached": false}));
    assert_eq!(planned.body(SET_STATUS)["status"], state(false, true)["status"]);
}

#[test]
fn it_is_detached_only_once_it_is_unmounted_and_off_the_list() {
    let (mut fixture, _dir) = fixture(2);
    let mounted = state(true, false).with(json!({"status": {"volumesInUse": [DEVICE]}}));
    fixture.remove(VolumeUser::KIND, "a").add::<Node>(node("n1", mounted));
    pass(&mut fixture, KEY, json!({})).0.assert_does_nothing();
    let (planned, calls) = pass(fixture.add::<Node>(node("n1", state(true, false))), KEY, json!({}));
    assert_eq!((planned.body(SET_STATUS), calls.len()), (&state(false, true), 0));
    fixture.add::<Node>(node("n1", state(false, true)));
    assert!(pass(&mut fixture, KEY, json!({"status": "Failure"})).0.writes.is_empty());
    let (planned, calls) = pass(&mut fixture, KEY, json!({}));
    assert_eq!((planned.body(SET_STATUS), calls), (&state(false, false), vec!["detach vol-1 n1".to_owned()]));
}

#[test]
fn a_deleted_node_gives_it_up_and_a_new_owner_waits_for_the_last_ones_call() {
    let (mut fixture, _dir) = fixture(2);
    fixture.add::<Node>(node("n1", state(false, true))).owned_since = ago(-1);
    let (planned, calls) = pass(&mut fixture, KEY, json!({}));
    assert_eq!((planned.wake_at, calls.len()), (Some(ago(-121)), 0));
    fixture.remove(Node::KIND, "n1").remove(VolumeUser::KIND, "a");
    assert_eq!(pass(&mut fixture, KEY, json!({})).1, ["detach vol-1 n1"]);
    assert!(pass(&mut fixture, KEY, json!({})).1.is_empty());
}
