//! The queue, and binds that fail, hang or outlive their sender.

use bulkhead_runtime::ApiError;
use bulkhead_runtime::testing::{NOW, ago};
use rand::prelude::*;

use super::*;

const FULL: &str = "0/1 nodes are available: 1 Insufficient cpu. preemption: 0/1 nodes are available: 1 No preemption victims found for incoming pod.";

#[test]
fn a_bind_holds_only_for_the_pod_as_it_was_seen() {
    let planned = pass(cluster([node("a", 1)]).add::<Pod>(pod("web", 1, json!({}))), Fate::Done);
    let metadata = json!({"name": "web", "uid": "web-uid", "resourceVersion": "2"});
    let binding = json!({"apiVersion": "v1", "kind": "Binding", "metadata": metadata, "target": {"kind": "Node", "name": "a"}});
    assert_eq!(planned.actions(), ["create pods/binding web"]);
    assert_eq!(planned.writes[0].body, binding);
    assert_eq!(planned.events, ["Normal Scheduled Successfully assigned shop/web to a"]);
}

#[test]
fn nothing_is_written_about_pods_that_are_bound_foreign_gated_leaving_or_already_explained() {
    let explained = json!({"status": {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": FULL}]}});
    let mut fixture = cluster([node("a", 1)]);
    for pod in [
        pod("bound", 1, json!({"nodeName": "a"})),
        pod("foreign", 0, json!({"schedulerName": "other"})),
        pod("gated", 0, json!({"schedulingGates": [{"name": "wait"}]})),
        pod("leaving", 0, json!({})).with(json!({"metadata": {"deletionTimestamp": NOW}})),
        pod("explained", 1, json!({})).with(explained),
    ] {
        fixture.add::<Pod>(pod);
    }
    fixture.reconcile(DUTY).assert_does_nothing();
}

#[test]
fn priority_decides_and_a_bind_takes_room_before_it_is_seen() {
    let mut fixture = cluster([node("a", 1)]);
    fixture.add::<Pod>(pod("first", 1, json!({}))).add::<Pod>(pod("urgent", 1, json!({"priority": 5})));
    let planned = pass(&mut fixture, Fate::Done);
    assert_eq!([outcome(&planned, "urgent"), outcome(&planned, "first")], ["a", FULL]);
    assert_eq!(schedule(&mut fixture, pod("late", 1, json!({}))), FULL);
}

#[test]
fn a_waiting_pod_is_tried_again_only_when_a_change_could_help() {
    let mut fixture = cluster([node("a", 1)]);
    fixture.add::<Pod>(pod("resident", 1, json!({"nodeName": "a"})));
    assert_eq!(schedule(&mut fixture, pod("web", 1, json!({}))), FULL);
    later(&mut fixture, 60).add::<Node>(node("a", 1)).add::<Pod>(pod("other", 0, json!({"nodeName": "a"})));
    fixture.reconcile(DUTY).assert_does_nothing();
    assert_eq!(outcome(&pass(fixture.remove(Pod::KIND, "resident"), Fate::Done), "web"), "a");
}

#[test]
fn a_plan_that_is_dropped_is_made_again() {
    let mut fixture = cluster([node("a", 1)]);
    drop(fixture.add::<Pod>(pod("web", 1, json!({}))).reconcile(DUTY));
    assert_eq!(outcome(&pass(&mut fixture, Fate::Done), "web"), "a");
}

#[test]
fn a_refused_bind_is_reported_and_backs_off() {
    let mut fixture = cluster([node("a", 1)]);
    fixture.add::<Pod>(pod("web", 1, json!({})));
    for pause in [1, 2, 4, 8, 10, 10] {
        assert_eq!(
            outcome(&pass(&mut fixture, Fate::Refused(ApiError::new(403, "Forbidden", "no"))), "web"),
            "a"
        );
        let report = pass(&mut fixture, Fate::Done);
        assert_eq!(outcome(&report, "web"), "Binding rejected: no");
        assert_eq!(report.wake_at, Some(later(&mut fixture, pause).now));
    }
}

#[test]
fn a_bind_of_unknown_outcome_keeps_its_room_until_it_is_void() {
    let mut fixture = cluster([node("a", 1)]);
    fixture.add::<Pod>(pod("web", 1, json!({})));
    pass(&mut fixture, Fate::Refused(ApiError::new(504, "Timeout", "late")));
    let planned = pass(fixture.add::<Pod>(pod("next", 1, json!({}))), Fate::Done);
    assert_eq!(planned.body("patch pods/status web")["status"]["conditions"][0]["lastProbeTime"], json!(NOW));
    assert_eq!(outcome(&planned, "next"), FULL);
    // The reply to that write shows a newer version.
    assert_eq!(outcome(&pass(fixture.add::<Pod>(pod("web", 1, json!({}))), Fate::Done), "next"), "a");
}

#[test]
fn after_a_forced_move_nothing_is_placed_until_the_last_owners_binds_are_void_or_seen() {
    let mut fixture = cluster([node("a", 1)]);
    fixture.late_writes_until = Some(ago(-34));
    fixture.add::<Pod>(pod("one", 1, json!({}))).add::<Pod>(pod("two", 1, json!({})));
    assert_eq!(pass(&mut fixture, Fate::Stale).actions(), ["patch pods/status one", "patch pods/status two"]);
    fixture.add::<Pod>(pod("two", 1, json!({"nodeName": "a"})));
    assert_eq!(pass(&mut fixture, Fate::Done).actions(), ["patch pods/status one"]);
    assert_eq!(outcome(&pass(&mut fixture, Fate::Done), "one"), FULL);
}

#[test]
fn the_snapshot_after_any_changes_decides_like_a_fresh_one() {
    let apart = json!({"requiredDuringSchedulingIgnoredDuringExecution": [
        {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "shy"}}},
    ]});
    for seed in 0..40 {
        let mut rng = StdRng::seed_from_u64(seed);
        let (mut followed, mut fresh) = (cluster([]), cluster([]));
        for _ in 0..60 {
            let host = format!("n{}", rng.random_range(0..5));
            let name = format!("{}-{}", ["shy", "web"].choose(&mut rng).unwrap(), rng.random_range(0..5));
            let (action, cpus) = (rng.random_range(0..6), rng.random_range(1..4));
            let affinity = (cpus == 1).then(|| json!({"podAntiAffinity": apart}));
            for fixture in [&mut followed, &mut fresh] {
                match action {
                    0 => fixture.remove(Node::KIND, &host),
                    1 => fixture.remove(Pod::KIND, &name),
                    2 | 3 => fixture.add::<Node>(node(&host, cpus)),
                    _ => {
                        fixture.add::<Pod>(pod(&name, cpus, json!({"nodeName": host, "affinity": affinity})))
                    }
                };
            }
            followed.reconcile(DUTY).assert_does_nothing();
        }
        for host in (0..5).map(|at| format!("n{at}")) {
            let probe = pod(
                &format!("shy-{host}"),
                1,
                json!({"nodeSelector": {"kubernetes.io/hostname": host}, "affinity": {"podAntiAffinity": apart}}),
            );
            assert_eq!(schedule(&mut followed, probe.clone()), schedule(&mut fresh, probe), "seed {seed}");
        }
    }
}
