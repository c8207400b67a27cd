use bulkhead_runtime::testing::{NOW, ago};

use super::*;

fn resident(name: &str, node: &str, priority: i32) -> Value {
    pod(name, 1, json!({"nodeName": node, "priority": priority}))
}

fn urgent(cpus: u32) -> Value {
    pod("urgent", cpus, json!({"priority": 100}))
}

fn victims(planned: &Planned) -> Vec<&str> {
    planned.actions().into_iter().filter_map(|action| action.strip_prefix("delete pods ")).collect()
}

#[test]
fn the_nomination_is_stored_before_the_least_important_victim_is_marked_and_deleted() {
    let mut fixture = cluster([node("a", 2), node("b", 1)]);
    fixture
        .add::<Pod>(resident("low", "a", 1))
        .add::<Pod>(resident("high", "a", 9))
        .add::<Pod>(resident("middle", "b", 5));
    let planned = pass(fixture.add::<Pod>(urgent(1)), Fate::Done);
    assert_eq!(planned.actions(), ["patch pods/status urgent", "patch pods/status low", "delete pods low"]);
    assert_eq!(planned.writes[0].body["status"]["nominatedNodeName"], "a");
    assert_eq!(planned.writes[1].body["status"]["conditions"][0]["reason"], "PreemptionByScheduler");
    let failure = "Warning FailedScheduling 0/2 nodes are available: 2 Insufficient cpu.";
    assert_eq!(planned.events, [failure, "Normal Preempted Preempted by pod urgent-uid on node a"]);
}

#[test]
fn a_budget_outweighs_priority_but_yields_if_nothing_else_helps() {
    for (other_priority, victim) in [(5, "other"), (100, "guarded")] {
        let mut fixture = cluster([node("a", 1), node("b", 1)]);
        fixture.add::<Pod>(resident("guarded", "a", 1)).add::<Pod>(resident("other", "b", other_priority));
        fixture.add::<Budget>(
            json!({"metadata": {"name": "guard"}, "spec": {"selector": {"matchLabels": {"app": "guarded"}}}}),
        );
        assert_eq!(victims(&pass(fixture.add::<Pod>(urgent(1)), Fate::Done)), [victim]);
    }
}

#[test]
fn of_equal_pods_the_youngest_goes() {
    let mut fixture = cluster([node("a", 3)]);
    for (name, age) in [("one", 50), ("two", 10), ("three", 90)] {
        fixture.add::<Pod>(resident(name, "a", 1).with(json!({"status": {"startTime": ago(age)}})));
    }
    assert_eq!(victims(&pass(fixture.add::<Pod>(urgent(1)), Fate::Done)), ["two"]);
}

#[test]
fn a_nominated_pod_waits_for_its_victims_and_keeps_their_room() {
    let marked = json!({
        "metadata": {"deletionTimestamp": NOW},
        "status": {"conditions": [{"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}]},
    });
    let mut fixture = cluster([node("a", 2)]);
    fixture.add::<Pod>(resident("low", "a", 1).with(marked));
    fixture.add::<Pod>(urgent(2).with(json!({"status": {"nominatedNodeName": "a"}})));
    let planned = pass(fixture.add::<Pod>(pod("small", 1, json!({}))), Fate::Done);
    assert_eq!(planned.actions(), ["patch pods/status urgent", "patch pods/status small"]);
    assert!(
        outcome(&planned, "urgent").ends_with("not eligible due to a terminating pod on the nominated node.")
    );
    let planned = pass(fixture.remove(Pod::KIND, "low"), Fate::Done);
    assert_eq!(outcome(&planned, "urgent"), "a");
    assert!(outcome(&planned, "small").contains("Insufficient cpu"));
}

#[test]
fn nobody_is_deleted_in_vain_or_for_a_pod_that_never_preempts() {
    for pod in [urgent(2), urgent(1).with(json!({"spec": {"preemptionPolicy": "Never"}}))] {
        let mut fixture = cluster([node("a", 1)]);
        fixture.add::<Pod>(resident("low", "a", 1)).add::<Pod>(pod);
        assert_eq!(pass(&mut fixture, Fate::Done).actions(), ["patch pods/status urgent"]);
    }
}

#[test]
fn pods_are_preempted_for_the_sake_of_spreading() {
    let spread = json!([{"maxSkew": 1, "topologyKey": "kubernetes.io/hostname", "whenUnsatisfiable": "DoNotSchedule", "labelSelector": {"matchLabels": {"app": "web"}}}]);
    let mut fixture = cluster([node("a", 9), node("b", 0)]);
    fixture.add::<Pod>(resident("web-1", "a", 1)).add::<Pod>(resident("other", "a", 0));
    fixture.add::<Pod>(pod("web-2", 1, json!({"priority": 5, "topologySpreadConstraints": spread})));
    assert_eq!(victims(&pass(&mut fixture, Fate::Done)), ["web-1"]);
}
