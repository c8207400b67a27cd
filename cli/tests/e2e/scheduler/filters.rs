//! Where a pod may not go, how it says so, and that it is placed once that changes.

use k8s_openapi::api::core::v1::Pod;

use super::trial::*;
use crate::harness::*;

checks![
    resources,
    odd_quantities,
    node_affinity,
    taints_and_cordons,
    host_ports,
    pod_affinity,
    topology_spread,
    gates
];

async fn resources(trial: &Trial) -> Result<()> {
    trial.nodes([("a", with_room(json!({"cpu": "4", "pods": "2", "example.com/gpu": "1"})))]).await?;
    let class = trial.cx.unique("heavy");
    trial
        .cx
        .create(json!({
            "apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": class},
            "handler": "heavy", "overhead": {"podFixed": {"cpu": "1"}},
        }))
        .await?;
    let sidecar = container("proxy", json!({"cpu": "2"})).with(json!({"restartPolicy": "Always"}));
    let init = container("init", json!({"cpu": "3"}));
    let refused = trial
        .refuses("sidecar", cpus(1).with(json!({"initContainers": [sidecar, init]})), "1 Insufficient cpu")
        .await?;
    let event = trial.cx.wait_for_event(&refused, "FailedScheduling").await?;
    ensure!(event.message.is_some_and(|message| message.contains("1 Insufficient cpu")));
    trial.refuses("overhead", cpus(4).with(json!({"runtimeClassName": class})), "1 Insufficient cpu").await?;
    trial.places("gpu-1", asking(json!({"example.com/gpu": "1"})), "a").await?;
    trial.refuses("gpu-2", asking(json!({"example.com/gpu": "1"})), "1 Insufficient example.com/gpu").await?;
    trial.places("init", cpus(1).with(json!({"initContainers": [init, sidecar]})), "a").await?;
    trial.refuses("third", json!({}), "1 Too many pods").await?;
    trial.remove("third").await?;
    trial.remove("gpu-1").await?;
    trial.lands("gpu-2", "a").await?;
    trial.cx.wait_for_event(&trial.cx.get::<Pod>("gpu-2").await?, "Scheduled").await.map(drop)
}

async fn odd_quantities(trial: &Trial) -> Result<()> {
    trial.nodes([("a", with_room(json!({"cpu": "2"})))]).await?;
    // The exponent wraps round, which leaves one CPU.
    trial.resident("odd", "a", asking(json!({"cpu": "1e4294967296"}))).await?;
    trial.places("first", cpus(1), "a").await?;
    trial.refuses("second", cpus(1), "1 Insufficient cpu").await.map(drop)
}

async fn node_affinity(trial: &Trial) -> Result<()> {
    trial
        .nodes([("a", with_labels(json!({"cores": "4"}))), ("b", with_labels(json!({"cores": "16"})))])
        .await?;
    let requiring = |term| json!({"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [term]}}}});
    trial
        .places(
            "large",
            requiring(json!({"matchExpressions": [{"key": "cores", "operator": "Gt", "values": ["8"]}]})),
            "b",
        )
        .await?;
    let by_name = json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [trial.cx.unique("b")]}]});
    trial.places("pinned", requiring(by_name), "b").await?;
    trial
        .refuses(
            "picky",
            json!({"nodeSelector": {"disk": "ssd"}}),
            "didn't match Pod's node affinity/selector",
        )
        .await?;
    trial.edit_node("a", with_labels(json!({"disk": "ssd"}))).await?;
    trial.lands("picky", "a").await
}

async fn taints_and_cordons(trial: &Trial) -> Result<()> {
    let tainted = json!({"spec": {"taints": [{"key": "special", "effect": "NoSchedule"}]}});
    trial.nodes([("a", tainted), ("b", json!({"spec": {"unschedulable": true}}))]).await?;
    let tolerating = |key| json!({"tolerations": [{"key": key, "operator": "Exists"}]});
    trial.places("special", tolerating("special"), "a").await?;
    trial.places("daemon", tolerating("node.kubernetes.io/unschedulable"), "b").await?;
    trial.refuses("plain", json!({}), "node(s) were unschedulable").await?;
    trial.edit_node("b", json!({"spec": {"unschedulable": false}})).await?;
    trial.lands("plain", "b").await
}

async fn host_ports(trial: &Trial) -> Result<()> {
    trial.nodes([("a", json!({}))]).await?;
    let listening = |protocol, address| {
        let ports = json!([{"containerPort": 80, "hostPort": 80, "protocol": protocol, "hostIP": address}]);
        json!({"containers": [{"name": CONTAINER, "image": "app:v1", "ports": ports}]})
    };
    trial.places("first", listening("TCP", "192.0.2.1"), "a").await?;
    trial.places("udp", listening("UDP", "192.0.2.1"), "a").await?;
    trial.places("second", listening("TCP", "192.0.2.2"), "a").await?;
    trial.refuses("any", listening("TCP", "0.0.0.0"), "didn't have free ports").await?;
    let without_the_plugin = json!({"schedulerName": format!("{}-packing", trial.scheduler)});
    trial.places("unchecked", listening("TCP", "0.0.0.0").with(without_the_plugin), "a").await
}

async fn pod_affinity(trial: &Trial) -> Result<()> {
    trial.nodes([("a", json!({})), ("b", json!({}))]).await?;
    let rule = |kind: &str, app| json!({"affinity": {kind: {REQUIRED: [near(app, HOST)]}}});
    trial.refuses("cache", rule("podAffinity", "db"), "didn't match pod affinity rules").await?;
    trial.resident("db", "b", rule("podAntiAffinity", "batch")).await?;
    trial.lands("cache", "b").await?;
    trial.places("batch-1", rule("podAntiAffinity", "batch"), "a").await?;
    trial.refuses("batch-2", json!({}), "2 node(s) didn't satisfy existing pods anti-affinity rules").await?;
    trial.places("shy", rule("podAntiAffinity", "db"), "a").await?;
    trial.pod("herd-1", rule("podAffinity", "herd")).await?;
    trial.places("herd-2", rule("podAffinity", "herd"), &trial.node_of("herd-1").await?).await
}

async fn topology_spread(trial: &Trial) -> Result<()> {
    trial
        .nodes([
            ("a", with_labels(json!({"rack": "1"}))),
            ("b", with_labels(json!({"rack": "2"}))),
            ("c", json!({})),
        ])
        .await?;
    let spreading =
        |extra| json!({"topologySpreadConstraints": [spread("web", "rack", "DoNotSchedule").with(extra)]});
    trial.resident("web-1", "a", json!({})).await?;
    trial.resident("web-2", "a", json!({})).await?;
    trial.places("web-3", spreading(json!({})), "b").await?;
    trial
        .refuses(
            "web-4",
            spreading(json!({"minDomains": 3})),
            "2 node(s) didn't match pod topology spread constraints",
        )
        .await?;
    trial.edit_node("c", with_labels(json!({"rack": "3"}))).await?;
    trial.lands("web-4", "c").await
}

async fn gates(trial: &Trial) -> Result<()> {
    trial.nodes([("a", json!({}))]).await?;
    trial.pod("gated", json!({"schedulingGates": [{"name": "example.com/wait"}]})).await?;
    trial.catch_up().await?;
    ensure!(
        condition(&trial.cx.get::<Pod>("gated").await?, "PodScheduled")
            .is_some_and(|it| it.reason == "SchedulingGated")
    );
    trial.cx.merge::<Pod>("gated", json!({"spec": {"schedulingGates": null}})).await?;
    trial.lands("gated", "a").await
}
