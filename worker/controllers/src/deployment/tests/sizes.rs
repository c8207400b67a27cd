//! The strategies, and scaling.

use bulkhead_views::testing::ready_pod;

use super::*;

/// The sizes that are written to sets, as `name=size`. A created set is called `new`.
fn sizes(planned: &Planned) -> Vec<String> {
    let sized = planned.writes.iter().filter(|write| write.body["spec"]["replicas"].is_number());
    let name = |action: &str| action.strip_prefix("patch replicasets ").unwrap_or("new").to_owned();
    sized.map(|write| format!("{}={}", name(&write.action), write.body["spec"]["replicas"])).collect()
}

fn recreating(version: i64) -> Value {
    deployment(version, 10).with(spec(json!({"strategy": {"type": "Recreate", "rollingUpdate": null}})))
}

#[test]
fn a_rolling_update_surges_first_and_then_takes_down_what_is_allowed() {
    let step = |sets: &[Value]| sizes(&plan(deployment(2, 10), sets.to_vec()));
    assert_eq!(step(&[set(1, 10, 10)]), ["new=3"]);
    assert_eq!(step(&[set(1, 10, 10), set(2, 3, 0)]), ["web-1=8"]);
    assert_eq!(step(&[set(1, 8, 8), set(2, 3, 0)]), ["web-2=5"]);
    assert_eq!(step(&[set(1, 8, 8), set(2, 5, 0)]), [""; 0]);
    assert_eq!(step(&[set(1, 8, 8), set(2, 5, 4)]), ["web-1=4"]);
    assert_eq!(step(&[set(1, 1, 1), set(2, 10, 8)]), ["web-1=0"]);
}

#[test]
fn unavailable_old_pods_go_before_available_ones_of_an_older_set() {
    let planned = plan(deployment(3, 10), [set(1, 8, 8), set(2, 5, 0), set(3, 0, 0)]);
    assert_eq!(sizes(&planned), ["web-2=0"]);
    assert_eq!(planned.events, ["Normal ScalingReplicaSet Scaled down replica set web-2 from 5 to 0"]);
}

#[test]
fn a_status_that_trails_its_spec_is_not_counted_on() {
    assert_eq!(sizes(&plan(deployment(2, 10), [set(1, 8, 10), set(2, 5, 0)])), [""; 0]);
    let down_and_up = set(2, 5, 5).with(json!({"metadata": {"generation": 3}}));
    assert_eq!(sizes(&plan(deployment(2, 10), [set(1, 8, 8), down_and_up])), [""; 0]);
}

#[test]
fn limits_that_both_round_to_zero_still_let_one_pod_go() {
    let limits = spec(json!({"strategy": {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": "5%"}}}));
    assert_eq!(sizes(&plan(deployment(2, 10).with(limits), [set(1, 10, 10), set(2, 0, 0)])), ["web-1=9"]);
}

#[test]
fn recreate_starts_nothing_while_an_old_pod_may_run() {
    assert_eq!(sizes(&plan(recreating(2), [set(1, 10, 10)])), ["web-1=0"]);
    let unobserved = set(1, 0, 0).with(json!({"metadata": {"generation": 2}}));
    assert_eq!(plan(recreating(2), [unobserved]).actions(), [STATUS]);

    let mut fixture = fixture(recreating(2), [set(1, 0, 0)]);
    let terminating = ready_pod("old", "web")
        .with(controlled_by::<ReplicaSet>("web-1"))
        .with(json!({"metadata": {"deletionTimestamp": NOW}}));
    assert_eq!(fixture.add::<Pod>(terminating.clone()).reconcile("web").actions(), [STATUS]);

    let stopped = terminating.clone().with(json!({"status": {"phase": "Failed"}}));
    assert_eq!(fixture.woken_by(Pod::KIND, Some(terminating.clone()), Some(stopped.clone())), ["web"]);
    assert_eq!(fixture.woken_by(Pod::KIND, Some(terminating), None), ["web"]);
    assert_eq!(sizes(&fixture.add::<Pod>(stopped).reconcile("web")), ["new=10"]);
}

#[test]
fn scaling_in_mid_rollout_keeps_the_proportions_even_if_it_is_interrupted() {
    let scaled_to = |replicas| plan(deployment(2, replicas), [set(1, 8, 8), set(2, 5, 0)]);
    assert_eq!(sizes(&scaled_to(30)), ["web-1=20", "web-2=13"]);
    assert_eq!(sizes(&scaled_to(4)), ["web-1=4", "web-2=3"]);
    assert_eq!(sizes(&scaled_to(0)), ["web-1=0", "web-2=0"]);
    assert_eq!(sizes(&scaled_to(i32::MAX)), ["web-1=1321528398", "web-2=825955249"]);

    let first = set(1, 8, 8).with(scaled_to(30).writes[0].body.clone());
    assert_eq!(sizes(&plan(deployment(2, 30), [first, set(2, 5, 0)])), ["web-2=13"]);
}

#[test]
fn a_set_that_already_has_the_new_size_does_not_block_the_next_rollout() {
    let planned = plan(deployment(2, 7), [set(1, 7, 7)]);
    let scale =
        annotated(json!({DESIRED_REPLICAS: "7", MAX_REPLICAS: "10"})).with(spec(json!({"replicas": 7})));
    assert_eq!((planned.body("patch replicasets web-1"), planned.events.len()), (&scale, 0));
    assert_eq!(sizes(&plan(deployment(2, 7), [set(1, 7, 7).with(scale)])), ["new=3"]);
}

#[test]
fn a_paused_deployment_scales_but_does_not_roll_out() {
    let paused = |replicas| deployment(3, replicas).with(spec(json!({"paused": true})));
    assert_eq!(plan(paused(10), []).actions(), [STATUS]);
    assert_eq!(plan(paused(10), [set(1, 10, 10)]).actions(), [STATUS]);
    assert_eq!(sizes(&plan(paused(4), [set(1, 10, 10), set(2, 0, 0)])), ["web-1=4"]);
    assert_eq!(sizes(&plan(paused(4), [set(1, 0, 0), set(2, 0, 0)])), ["web-2=4"]);
    assert_eq!(sizes(&plan(paused(10), [set(1, 2, 2), set(3, 10, 10)])), ["web-1=0"]);
}

#[test]
fn a_deployment_that_is_being_deleted_only_reports() {
    let deleting = deployment(2, 5).with(json!({"metadata": {"deletionTimestamp": NOW}}));
    assert_eq!(plan(deleting, [set(1, 10, 10)]).actions(), [STATUS]);
}
