use k8s_openapi::api::apps::v1::ReplicaSet;
use k8s_openapi::api::core::v1::{
    ConfigMap, PersistentVolumeClaim, Pod, ReplicationController, ResourceQuota, Secret, Service,
};

use super::*;

pub fn scenarios() -> Vec<Scenario> {
    vec![
        scenario(pods_are_charged_refused_and_released),
        scenario(odd_and_huge_quantities_are_counted),
        scenario(object_counts_rise_and_fall),
        scenario(claimed_devices_are_counted).since(34),
        scenario(each_scope_counts_only_its_own_pods),
        scenario(running_into_quota_is_a_replica_failure),
        scenario(a_recount_undoes_false_charges_and_edits),
        scenario(a_charge_survives_a_lagging_cache_and_a_move).ours().exclusive(),
    ]
}

/// Creates a quota and waits for its first count.
pub async fn limit(cx: &Cx, name: &str, hard: &Value, spec: Value) -> Result<()> {
    cx.create(object::<ResourceQuota>(name, json!({"spec": {"hard": hard}})).spec(spec)).await?;
    cx.wait_for_status::<ResourceQuota>(name, json!({"hard": hard})).await.map(drop)
}

pub async fn uses(cx: &Cx, name: &str, used: Value) -> Result<()> {
    cx.wait_for_status::<ResourceQuota>(name, json!({"used": used})).await.map(drop)
}

/// The same names, each with this amount.
fn all_at(amounts: &Value, amount: &str) -> Value {
    amounts.as_object().unwrap().keys().map(|name| (name.clone(), amount)).collect()
}

fn requesting(name: &str, cpu: &str) -> Pod {
    pod(name, name).container(json!({"resources": {"requests": {"cpu": cpu}}}))
}

async fn pods_are_charged_refused_and_released(cx: &Cx) -> Result<()> {
    let container = |name, cpu| {
        let limits = json!({"memory": "256Mi", "example.com/gpu": "1", "hugepages-2Mi": "2Mi"});
        json!({"name": name, "image": "app:v1", "resources": {"requests": {"cpu": cpu}, "limits": limits}})
    };
    let inits =
        [container("side", "100m").with(json!({"restartPolicy": "Always"})), container("init", "500m")];
    let spec = json!({"initContainers": inits, "containers": [container(CONTAINER, "200m")], "schedulerName": "none"});
    cx.create(pod("big", "big").spec(spec)).await?;
    cx.create(pod("done", "done").spec(json!({"restartPolicy": "Never"})).steer(Steer::Exit(0))).await?;
    cx.wait_for("done", "has succeeded", |pod| phase(pod) == "Succeeded").await?;
    cx.settle().await?;

    // Made after the pods, so that the figures are the controller's and not admission's.
    let used = json!({
        "pods": "1", "count/pods": "2", "cpu": "600m", "requests.memory": "512Mi", "limits.memory": "512Mi",
        "requests.example.com/gpu": "2", "hugepages-2Mi": "4Mi", "limits.ephemeral-storage": "0",
    });
    limit(cx, "all", &used, json!({})).await?;
    uses(cx, "all", used.clone()).await?;
    let excess =
        cx.create(pod("more", "more").spec(json!({"containers": [container(CONTAINER, "1")]}))).await;
    ensure!(refused_with(&excess) == Some(403));

    cx.delete::<Pod>("big").await?;
    uses(cx, "all", all_at(&used, "0").with(json!({"count/pods": "1"}))).await
}

async fn odd_and_huge_quantities_are_counted(cx: &Cx) -> Result<()> {
    for (name, cpu) in [("wrapped", "1e4294967296"), ("huge", "2e30")] {
        cx.create(requesting(name, cpu).spec(json!({"schedulerName": "none"}))).await?;
    }
    cx.settle().await?;
    limit(cx, "all", &json!({"cpu": "9e30", "memory": "1e30", "pods": "5e4294967296"}), json!({})).await?;
    uses(cx, "all", json!({"cpu": "2000000000000000000000000000001", "pods": "2"})).await
}

async fn object_counts_rise_and_fall(cx: &Cx) -> Result<()> {
    let used = json!({
        "services": "2", "services.nodeports": "1", "services.loadbalancers": "1", "secrets": "1", "configmaps": "2",
        "replicationcontrollers": "1", "count/replicasets.apps": "1", "resourcequotas": "1",
        "persistentvolumeclaims": "1", "gold.storageclass.storage.k8s.io/requests.storage": "2",
    });
    let idle = all_at(&used, "0").with(json!({"configmaps": "1", "resourcequotas": "1"}));
    limit(cx, "all", &all_at(&used, "9"), json!({})).await?;
    uses(cx, "all", idle.clone()).await?;

    let storage = json!({"storageClassName": "gold", "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "2"}}});
    cx.create(service("ports").spec(json!({"type": "NodePort"}))).await?;
    cx.create(
        service("balanced").spec(json!({"type": "LoadBalancer", "allocateLoadBalancerNodePorts": false})),
    )
    .await?;
    cx.create(object::<Secret>("one", json!({}))).await?;
    cx.create(config_map("one")).await?;
    cx.create(replication_controller("one", 0)).await?;
    cx.create(replica_set("one", 0)).await?;
    cx.create(object::<PersistentVolumeClaim>("one", json!({"spec": storage}))).await?;
    uses(cx, "all", used.clone()).await?;
    cx.settle().await?;
    limit(cx, "late", &used, json!({})).await?;
    uses(cx, "late", used.with(json!({"resourcequotas": "2"}))).await?;

    cx.patch::<Service>("ports", json!({"spec": {"type": "ClusterIP"}})).await?;
    uses(cx, "all", json!({"services.nodeports": "0"})).await?;
    cx.delete::<ResourceQuota>("late").await?;
    cx.delete::<Service>("ports").await?;
    cx.delete::<Service>("balanced").await?;
    cx.delete::<Secret>("one").await?;
    cx.delete::<ConfigMap>("one").await?;
    cx.delete::<ReplicationController>("one").await?;
    cx.delete::<ReplicaSet>("one").await?;
    cx.delete::<PersistentVolumeClaim>("one").await?;
    uses(cx, "all", idle).await
}

async fn claimed_devices_are_counted(cx: &Cx) -> Result<()> {
    let used =
        json!({"count/resourceclaims.resource.k8s.io": "1", "gpu.deviceclass.resource.k8s.io/devices": "3"});
    limit(cx, "all", &all_at(&used, "9"), json!({})).await?;
    uses(cx, "all", all_at(&used, "0")).await?;
    let devices = json!({"requests": [{"name": "a", "exactly": {"deviceClassName": "gpu", "count": 3}}]});
    let claim = json!({"apiVersion": "resource.k8s.io/v1", "kind": "ResourceClaim", "metadata": {"name": "one"}, "spec": {"devices": devices}});
    let claim = cx.create(claim).await?;
    uses(cx, "all", used.clone()).await?;
    // The apiserver has charged the first quota by itself. This one is counted from nothing.
    limit(cx, "late", &used, json!({})).await?;
    uses(cx, "late", used.clone()).await?;
    cx.call(&cx.path_of(&claim).await?, Action::Delete(&json!({}))).await?;
    uses(cx, "all", all_at(&used, "0")).await
}

async fn each_scope_counts_only_its_own_pods(cx: &Cx) -> Result<()> {
    let term = json!({"topologyKey": "zone", "namespaces": ["default"]});
    let affinity = json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}});
    let unscheduled = json!({"schedulerName": "none"});
    cx.create(requesting("sized", "1").spec(unscheduled.clone())).await?;
    cx.create(pod("brief", "brief").spec(json!({"activeDeadlineSeconds": 3600})).spec(unscheduled.clone()))
        .await?;
    cx.create(pod("choosy", "choosy").spec(json!({"affinity": affinity})).spec(unscheduled)).await?;
    cx.settle().await?;
    let classless = json!([{"scopeName": "PriorityClass", "operator": "NotIn", "values": ["high"]}]);
    let cases = [
        ("best-effort", json!({"scopes": ["BestEffort"]}), "2", "1"),
        ("not-best-effort", json!({"scopes": ["NotBestEffort"]}), "1", "1"),
        ("terminating", json!({"scopes": ["Terminating"]}), "1", "0"),
        ("not-terminating", json!({"scopes": ["NotTerminating"]}), "2", "2"),
        ("affinity", json!({"scopes": ["CrossNamespacePodAffinity"]}), "1", "1"),
        ("class", json!({"scopeSelector": {"matchExpressions": classless}}), "3", "2"),
    ];
    for (name, scopes, before, _) in &cases {
        limit(cx, name, &json!({"pods": "9"}), scopes.clone()).await?;
        uses(cx, name, json!({"pods": before})).await?;
    }
    cx.delete::<Pod>("brief").await?;
    for (name, _, _, after) in cases {
        uses(cx, name, json!({"pods": after})).await?;
    }
    Ok(())
}

async fn running_into_quota_is_a_replica_failure(cx: &Cx) -> Result<()> {
    limit(cx, "one", &json!({"pods": "1"}), json!({})).await?;
    cx.create(replication_controller("web", 2)).await?;
    cx.wait_for("web", "has run into its quota", |controller: &ReplicationController| {
        let is_failing = condition(controller, "ReplicaFailure")
            .is_some_and(|it| it.status == "True" && it.reason == "FailedCreate");
        is_failing && field(controller, "/status/replicas") == 1
    })
    .await?;
    cx.scale::<ReplicationController>("web", 1).await?;
    let has_recovered =
        |controller: &ReplicationController| condition(controller, "ReplicaFailure").is_none();
    cx.wait_for("web", "has no failure", has_recovered).await.map(drop)
}

/// A change of the limits stands in for the periodic recount, which is minutes away.
async fn a_recount_undoes_false_charges_and_edits(cx: &Cx) -> Result<()> {
    limit(cx, "all", &json!({"pods": "3"}), json!({})).await?;
    cx.create(pod("twin", "twin")).await?;
    eventually("admission charges for a pod that it then cannot store", async || {
        ensure!(refused_with(&cx.create(pod("twin", "twin")).await) == Some(409));
        ensure!(field(&cx.get::<ResourceQuota>("all").await?, "/status/used/pods") != "1");
        Ok(())
    })
    .await?;
    cx.patch_status::<ResourceQuota>("all", json!({"hard": {"cpu": "7"}})).await?;
    cx.patch::<ResourceQuota>("all", json!({"spec": {"hard": {"pods": "4"}}})).await?;
    let is_true = |quota: &ResourceQuota| {
        field(quota, "/status") == json!({"hard": {"pods": "4"}, "used": {"pods": "1"}})
    };
    cx.wait_for("all", "is true again", is_true).await.map(drop)
}

async fn a_charge_survives_a_lagging_cache_and_a_move(cx: &Cx) -> Result<()> {
    limit(cx, "all", &json!({"pods": "3"}), json!({})).await?;
    let _lag = cx.hold_watch("pods")?;
    cx.causes_no_writes(async || {
        cx.create(pod("unseen", "unseen")).await?;
        cx.move_shard().await
    })
    .await?;
    uses(cx, "all", json!({"pods": "1"})).await
}
