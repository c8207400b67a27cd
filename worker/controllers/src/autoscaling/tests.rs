use bulkhead_runtime::ApiError;
use bulkhead_runtime::testing::{Fixture, Planned, ago};
use bulkhead_views::testing::{Edit, readiness, ready_pod};
use serde_json::Value;

use super::*;
use crate::settings::Settings;

const SCALE: &str = "/apis/apps/v1/namespaces/shop/deployments/web/scale";
const USAGE: &str = "/apis/metrics.k8s.io/v1beta1/namespaces/shop/pods?labelSelector=app%3Dweb";
const QUEUE: &str = "/apis/external.metrics.k8s.io/v1beta1/namespaces/shop/queue";
const RESIZE: &str = "patch deployments/scale web";

/// An autoscaler and its target, to which plans are applied. A queue of N asks for N replicas.
struct Rig {
    autoscaler: Value,
    replicas: i32,
    /// How many more pods there are than the target asks for.
    surge: i32,
    pods: Vec<Value>,
    answers: Vec<(String, Result<Value, ApiError>)>,
    second: i64,
    minor: u16,
    /// `None` after a move.
    fixture: Option<Fixture>,
}

impl Rig {
    fn new(replicas: i32, spec: Value) -> Self {
        let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
        let usual = json!({"scaleTargetRef": target, "minReplicas": 1, "maxReplicas": 20, "metrics": [queue_metric()]});
        let autoscaler = json!({"metadata": {"name": "web"}, "spec": usual.with(spec)});
        Self {
            autoscaler,
            replicas,
            surge: 0,
            pods: Vec::new(),
            answers: Vec::new(),
            second: 0,
            minor: 34,
            fixture: None,
        }
    }

    fn answer(&mut self, path: &str, items: Value) -> &mut Self {
        self.answers.push((path.to_owned(), Ok(json!({"items": items}))));
        self
    }

    fn queue(&mut self, length: i32) -> &mut Self {
        self.answer(QUEUE, json!([{"value": length.to_string()}]))
    }

    fn plan(&mut self) -> Planned {
        let fixture = self.fixture.get_or_insert_with(|| {
            let mut fixture = Fixture::new(autoscalers(&Settings::parse([]).unwrap().families.autoscaler));
            fixture.serve(Deployment::KIND, &["scale"], true);
            fixture
        });
        fixture.on_release(self.minor).now = ago(-self.second);
        let status = json!({"replicas": self.replicas + self.surge, "selector": "app=web"});
        let scale =
            json!({"metadata": {"name": "web"}, "spec": {"replicas": self.replicas}, "status": status});
        fixture.answer(SCALE, Ok(scale.clone())).answer(&format!("{SCALE}?timeout=30s"), Ok(scale));
        fixture.answer("/apis/custom.metrics.k8s.io", Ok(json!({"versions": [{"version": "v1beta2"}]})));
        self.answers.iter().for_each(|(path, answer)| _ = fixture.answer(path, answer.clone()));
        self.pods.iter().for_each(|pod| _ = fixture.add::<Pod>(pod.clone()));
        fixture.add::<Autoscaler>(self.autoscaler.clone()).reconcile("web")
    }

    /// Plans, makes the first `most` writes, and lets a period pass.
    fn step_until(&mut self, most: usize) -> Planned {
        let planned = self.plan();
        for write in planned.writes.iter().take(most) {
            match write.body["spec"]["replicas"].as_i64() {
                Some(replicas) => self.replicas = replicas as i32,
                None => self.autoscaler = self.autoscaler.take().with(write.body.clone()),
            }
        }
        self.second += 15;
        planned
    }

    fn step(&mut self) -> Planned {
        self.step_until(usize::MAX)
    }

    /// The sizes after each of some periods, in which the shard may keep moving.
    fn sizes(&mut self, periods: usize, moves: bool) -> Vec<i32> {
        let step = |_| {
            self.fixture = self.fixture.take().filter(|_| !moves);
            self.step();
            self.replicas
        };
        (0..periods).map(step).collect()
    }

    fn reasons(&self) -> Vec<&str> {
        let conditions = self.autoscaler["status"]["conditions"].as_array().unwrap();
        conditions.iter().map(|condition| condition["reason"].as_str().unwrap()).collect()
    }
}

fn queue_metric() -> Value {
    json!({"type": "External", "external": {"metric": {"name": "queue"}, "target": {"averageValue": "1"}}})
}

fn cpu_metric() -> Value {
    json!({"type": "Resource", "resource": {"name": "cpu", "target": {"averageUtilization": 50}}})
}

/// A spec with these rules for one direction, and no limits in the other.
fn behavior(direction: &str, rules: Value) -> Value {
    let free = json!({"stabilizationWindowSeconds": 0, "policies": [{"type": "Pods", "value": 99, "periodSeconds": 15}]});
    json!({"behavior": {"scaleUp": free, "scaleDown": free}}).with(json!({"behavior": {direction: rules}}))
}

fn pod(index: usize) -> Value {
    let containers = json!([{"name": "main", "resources": {"requests": {"cpu": "100m"}}}]);
    ready_pod(&format!("p{index}"), "web")
        .with(json!({"spec": {"containers": containers}, "status": {"startTime": ago(4000)}}))
}

/// One pod for each entry, which is its use of CPU, if known. The last pod is patched.
fn by_cpu(millis: &[Option<i32>], last: Value) -> Rig {
    let spec = behavior("scaleUp", json!({})).with(json!({"metrics": [cpu_metric()]}));
    let mut rig = Rig::new(millis.len() as i32, spec);
    rig.pods = (0..millis.len() - 1).map(pod).chain([pod(millis.len() - 1).with(last)]).collect();
    let sample = |(index, millis): (usize, &Option<i32>)| {
        let containers = json!([{"name": "main", "usage": {"cpu": format!("{}m", (*millis)?)}}]);
        Some(
            json!({"metadata": {"name": format!("p{index}")}, "timestamp": ago(0), "window": "30s", "containers": containers}),
        )
    };
    rig.answer(USAGE, millis.iter().enumerate().filter_map(sample).collect());
    rig
}

#[test]
fn high_cpu_scales_up_and_is_reported() {
    let mut rig = by_cpu(&[Some(100), Some(140)], json!({}));
    rig.autoscaler["spec"]["behavior"].take();
    let planned = rig.step();
    assert_eq!(planned.actions(), [RESIZE, "patch horizontalpodautoscalers/status web"]);
    assert_eq!(planned.body(RESIZE), &json!({"spec": {"replicas": 4}}));
    let why = "cpu resource utilization (percentage of request) above target";
    assert_eq!(planned.events, [format!("Normal SuccessfulRescale New size: 4; reason: {why}")]);
    assert_eq!(rig.reasons(), ["SucceededRescale", "ValidMetricFound", "ScaleUpLimit"]);
    let reading = json!({"name": "cpu", "current": {"averageUtilization": 120, "averageValue": "120m"}});
    assert_eq!(
        rig.autoscaler["status"]["currentMetrics"],
        json!([{"type": "Resource", "resource": reading}])
    );
    (rig.second, rig.fixture) = (5, None);
    let rested = rig.plan();
    assert_eq!((rested.writes.len(), rested.wake_at), (0, Some(ago(-15))));
}

#[test]
fn pods_without_a_usable_sample_damp_any_change() {
    let starting = |ready| readiness(ready, 10).with(json!({"status": {"startTime": ago(20)}}));
    let whole = json!({"spec": {"resources": {"requests": {"cpu": "500m"}}}});
    for (millis, last, expected) in [
        (&[Some(55), Some(55)][..], json!({}), 2),
        (&[Some(10), Some(10), Some(10), Some(10)], json!({}), 1),
        (&[Some(10), Some(10), Some(10), None], json!({}), 3),
        (&[Some(40), None], json!({}), 2),
        (&[Some(60), None], json!({}), 2),
        (&[Some(200), None], json!({}), 4),
        (&[Some(100), Some(900)], starting(false), 2),
        (&[Some(100), Some(900)], starting(true), 2),
        (&[Some(100), Some(900)], readiness(false, 3990), 2),
        (&[Some(100), Some(100)], readiness(false, 10), 4),
        (&[Some(150), Some(900)], json!({"status": {"phase": "Failed"}}), 3),
        (&[Some(150), Some(150)], whole, 2),
    ] {
        assert_eq!(by_cpu(millis, last.clone()).sizes(1, false), [expected], "{millis:?} {last}");
    }
}

#[test]
fn a_container_without_a_request_fails_the_metric() {
    let mut rig = by_cpu(&[Some(900)], json!({"spec": {"containers": [{"name": "main"}]}}));
    let cause = "failed to get cpu utilization: missing request for cpu in container main of Pod p0";
    assert_eq!(rig.step().events[0], format!("Warning FailedGetResourceMetric {cause}"));
    assert_eq!((rig.replicas, rig.reasons()), (1, vec!["SucceededGetScale", "FailedGetResourceMetric"]));
    assert_eq!(rig.step().writes, []);
}

#[test]
fn custom_metrics_are_asked_for_by_their_paths() {
    let (series, base) = (
        json!({"name": "hits", "selector": {"matchLabels": {"verb": "GET"}}}),
        "/apis/custom.metrics.k8s.io/v1beta2/namespaces/shop",
    );
    let of = |kind, version| json!({"describedObject": {"apiVersion": version, "kind": kind, "name": "web"}});
    for (field, source, path) in [
        ("pods", json!({}), "pods/%2A/hits?labelSelector=app%3Dweb&"),
        ("object", of("Deployment", "apps/v1"), "deployments.apps/web/hits?"),
        ("object", of("Namespace", "v1"), "metrics/hits?"),
    ] {
        let source = source.with(
            json!({"metric": series, "target": {"type": "Value", "value": "10", "averageValue": "10"}}),
        );
        let mut rig = Rig::new(1, json!({"metrics": [{field: source}]}));
        rig.pods = vec![pod(0)];
        let items = json!([{"describedObject": {"name": "p0"}, "value": "30"}]);
        assert_eq!(
            rig.answer(&format!("{base}/{path}metricLabelSelector=verb%3DGET"), items).sizes(1, false),
            [3]
        );
    }
}

#[test]
fn a_failing_metric_blocks_scaling_down_but_not_up() {
    let mut rig =
        Rig::new(4, behavior("scaleUp", json!({})).with(json!({"metrics": [cpu_metric(), queue_metric()]})));
    assert_eq!(rig.answer(USAGE, json!([])).queue(1).sizes(2, false), [4, 4]);
    assert_eq!(rig.queue(6).sizes(1, false), [6]);
}

#[test]
fn a_target_out_of_range_is_brought_back_without_metrics_unless_it_is_at_zero() {
    for (replicas, expected) in [(0, 0), (1, 2), (30, 20)] {
        assert_eq!(Rig::new(replicas, json!({"minReplicas": 2})).sizes(1, false), [expected]);
    }
}

#[test]
fn a_steady_autoscaler_gets_no_writes_even_at_a_limit_and_after_moves() {
    let disabled =
        behavior("scaleDown", json!({"selectPolicy": "Disabled", "stabilizationWindowSeconds": 60}));
    let slow_up = behavior("scaleUp", json!({"stabilizationWindowSeconds": 60}));
    for (spec, length) in [(json!({}), 5), (json!({"minReplicas": 3}), 1), (disabled, 1), (slow_up, 99)] {
        let mut rig = Rig::new(4, spec);
        rig.queue(length).sizes(24, true);
        for _ in 0..30 {
            rig.fixture = None;
            rig.step().assert_does_nothing();
        }
    }
}

#[test]
fn moves_neither_hasten_nor_stall_a_scale_down() {
    for (moves, periods_held) in [(false, 19), (true, 20)] {
        let mut rig = Rig::new(8, json!({}));
        rig.queue(8).sizes(3, moves);
        let mut sizes = rig.queue(5).sizes(2, moves);
        assert_eq!(rig.reasons()[0], "ScaleDownStabilized");
        sizes.extend(rig.queue(2).sizes(periods_held + 1, moves));
        assert_eq!(sizes, [vec![8; periods_held], vec![5, 5, 2]].concat());
        assert_eq!(rig.autoscaler["metadata"]["annotations"], json!({}));
    }
}

#[test]
fn policies_pace_both_directions_across_moves() {
    let policies = json!([{"type": "Pods", "value": 1, "periodSeconds": 30}, {"type": "Percent", "value": 50, "periodSeconds": 30}]);
    for (direction, select, length, expected) in [
        ("scaleDown", "Min", 1, [8, 8, 7, 7, 6]),
        ("scaleDown", "Max", 1, [4, 4, 2, 2, 1]),
        ("scaleUp", "Min", 30, [10, 10, 11, 11, 12]),
        ("scaleUp", "Max", 30, [14, 14, 20, 20, 20]),
    ] {
        for moves in [false, true] {
            let mut rig =
                Rig::new(9, behavior(direction, json!({"selectPolicy": select, "policies": policies})));
            assert_eq!(rig.queue(length).sizes(5, moves), expected, "{direction} {select}");
        }
    }
}

#[test]
fn a_scaling_counts_against_its_policy_exactly_if_it_was_made() {
    let rules = json!({"policies": [{"type": "Pods", "value": 1, "periodSeconds": 600}]});
    for (writes_made, moves) in [0, 1, 2].into_iter().flat_map(|made| [(made, false), (made, true)]) {
        let mut rig = Rig::new(9, behavior("scaleDown", rules.clone()));
        rig.queue(1).step_until(writes_made);
        assert_eq!(rig.sizes(2, moves), [8, 8]);
    }
}

#[test]
fn a_history_that_was_not_kept_up_starts_the_window_again() {
    for (absence, replicas) in [(3600, 8), (300, 12)] {
        let mut rig = Rig::new(8, json!({}));
        rig.queue(2).step();
        (rig.second, rig.replicas) = (absence, replicas);
        assert_eq!(rig.sizes(21, true), [vec![replicas; 20], vec![2]].concat());
    }
}

#[test]
fn a_refused_scaling_is_reported() {
    let mut rig = Rig::new(1, json!({}));
    let planned = rig.queue(3).plan();
    let instead = rig.fixture.unwrap().after_failure(&planned, &ApiError::new(403, "", "no"));
    let status = &instead.writes[0].body["status"];
    assert_eq!(
        (&status["conditions"][0]["reason"], &status["lastScaleTime"]),
        (&json!("FailedUpdateScale"), &Value::Null)
    );
}

#[test]
fn two_autoscalers_of_the_same_pods_both_stand_still() {
    let mut rig = Rig::new(1, json!({}));
    rig.pods = vec![pod(0)];
    rig.queue(1).step();
    let rival = rig.autoscaler.clone().with(json!({"metadata": {"name": "rival"}}));
    rig.fixture.as_mut().unwrap().add::<Autoscaler>(rival);
    assert_eq!((rig.queue(3).sizes(1, false), rig.reasons()[1]), (vec![1], "AmbiguousSelector"));
}

#[test]
fn a_cluster_scoped_target_is_out_of_reach() {
    let mut rig = Rig::new(1, json!({}));
    rig.queue(1).step();
    rig.fixture.as_mut().unwrap().serve(
        Kind::cluster_scoped("zoo.io", "v1", "Herd", "herds"),
        &["scale"],
        true,
    );
    rig.autoscaler["spec"]["scaleTargetRef"] =
        json!({"apiVersion": "zoo.io/v1", "kind": "Herd", "name": "web"});
    assert_eq!((rig.step().live_reads.len(), rig.reasons()[0]), (0, "FailedGetScale"));
}

#[test]
fn the_pods_of_a_rollout_do_not_change_what_a_shared_value_asks_for() {
    for surge in [-3, -1, 1, 3] {
        for (queue, size) in [(10, 10), (11, 10), (13, 13)] {
            let mut rig = Rig { surge, ..Rig::new(10, json!({})) };
            assert_eq!(rig.queue(queue).sizes(30, false).last(), Some(&size), "{surge} {queue}");
        }
    }
}

#[test]
fn a_kind_may_be_in_lower_case_and_is_the_same_target_to_a_rival() {
    let of_kind = |kind: &str| {
        let mut rig = Rig::new(2, json!({"scaleTargetRef": {"kind": kind}}));
        rig.pods.push(pod(0));
        rig.queue(3).step();
        rig
    };
    assert_eq!(of_kind("DEPLOYMENT").reasons(), ["FailedGetScale"]);
    let mut rig = of_kind("deployment");
    assert_eq!(rig.replicas, 3);

    let rival = Rig::new(2, json!({})).autoscaler.with(json!({"metadata": {"name": "rival"}}));
    rig.fixture.as_mut().unwrap().add::<Autoscaler>(rival);
    rig.step();
    assert!(rig.reasons().contains(&"AmbiguousSelector"));
}

#[test]
fn a_tolerance_of_its_own_counts_from_1_35_on() {
    for (minor, size) in [(34, 15), (35, 16)] {
        let mut rig = Rig { minor, ..Rig::new(15, behavior("scaleUp", json!({"tolerance": "50m"}))) };
        assert_eq!(rig.queue(16).sizes(1, false), [size]);
    }
}

#[test]
fn zero_is_left_only_if_the_autoscaler_went_there_itself() {
    let spec = behavior("scaleDown", json!({})).with(json!({"minReplicas": 0}));
    let mut by_hand = Rig { minor: 37, ..Rig::new(0, spec.clone()) };
    assert_eq!(by_hand.queue(3).sizes(2, true), [0, 0]);
    assert_eq!(by_hand.autoscaler["status"]["observedGeneration"], 1);

    // The shard moves just after the scaling, before the last write.
    let mut rig = Rig { minor: 37, ..Rig::new(2, spec) };
    let planned = rig.queue(0).plan();
    rig.step_until(1 + planned.actions().iter().position(|action| *action == RESIZE).unwrap());
    assert!(rig.replicas == 0 && rig.reasons().contains(&"ScaledToZero"));
    assert_eq!(rig.queue(3).sizes(1, true), [3]);
    assert!(rig.reasons().contains(&"NotScaledToZero"));
}

#[test]
fn resource_metrics_are_read_in_v1_where_that_is_served() {
    let mut rig = Rig::new(1, json!({"metrics": [cpu_metric()]}));
    rig.pods.push(pod(0));
    rig.answer(USAGE, json!([])).answer(&USAGE.replace("v1beta1", "v1"), json!([])).plan();
    rig.fixture.as_mut().unwrap().serve(
        Kind::namespaced("metrics.k8s.io", "v1", "PodMetrics", "pods"),
        &[],
        false,
    );
    assert!(rig.plan().live_reads.iter().any(|path| path.starts_with("/apis/metrics.k8s.io/v1/")));
}
