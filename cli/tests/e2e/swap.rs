//! A namespace with every kind of workload, at rest and while the engines take turns.

use k8s_openapi::api::apps::v1::{DaemonSet, Deployment, StatefulSet};
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{Node, Pod};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;

use crate::harness::*;
use crate::revisions::awkward;
use crate::storage;

pub fn scenarios() -> Vec<Scenario> {
    vec![
        scenario(settled_workloads_get_no_writes_for_a_minute).slow(),
        own_cluster(no_pod_restarts_and_nothing_is_made_twice_in_either_direction).patient(),
    ]
}

/// The simulated kubelets run this, and its pods stay unready until they are told otherwise.
const STUCK: &str = "app:never-ready";

async fn settle_workloads(cx: &Cx) -> Result<()> {
    settle_volume(cx).await?;
    for name in ["a", "b"] {
        cx.add_node(NodeSpec::new(name)).await?;
    }
    for name in ["web", "web-rolling"] {
        cx.create(awkward(deployment(name, 2))).await?;
        cx.create(service(name)).await?;
    }
    for name in ["db", "db-rolling"] {
        cx.create(awkward(stateful_set(name, 2))).await?;
    }
    for name in ["agent", "agent-rolling"] {
        cx.create(
            cx.on_own_nodes(awkward(daemon_set(name)))
                .pods(json!({"spec": {"nodeSelector": {"topology.kubernetes.io/zone": "zone-a"}}})),
        )
        .await?;
    }
    let indexed = json!({"completionMode": "Indexed", "completions": 2, "parallelism": 2});
    cx.create(job("batch").spec(indexed)).await?;
    let budget = json!({"spec": {"minAvailable": 1, "selector": {"matchLabels": {"app": "web"}}}});
    cx.create(object::<PodDisruptionBudget>("web", budget)).await?;

    cx.start_cron_job_once("yearly").await?;

    for app in ["web", "web-rolling", "db", "db-rolling", "agent", "agent-rolling"] {
        cx.ready_pods(app, 2).await?;
    }
    cx.ready_pods("yearly", 1).await?;
    cx.kubelets().finish(&cx.ready_pods("batch", 2).await?[0], 0).await?;
    cx.wait_for_status::<Job>("batch", json!({"succeeded": 1, "ready": 1})).await?;
    let yearly = &cx.list::<Job>("app=yearly").await?[0];
    cx.wait_for_status::<Job>(&yearly.name_any(), json!({"ready": 1})).await?;

    cx.set_image::<Deployment>("web-rolling", STUCK).await?;
    cx.set_image::<StatefulSet>("db-rolling", STUCK).await?;
    cx.set_image::<DaemonSet>("agent-rolling", STUCK).await?;
    let have_begun =
        |pods: &[Pod]| pods.iter().filter(|pod| is_stuck(pod) && phase(pod) == "Running").count() == 3;
    cx.wait_for_all("", "show three rollouts under way", have_begun).await?;
    cx.settle().await
}

fn is_stuck(pod: &Pod) -> bool {
    field(pod, "/spec/containers/0/image") == STUCK && !is_ready(pod)
}

async fn settled_workloads_get_no_writes_for_a_minute(cx: &Cx) -> Result<()> {
    settle_workloads(cx).await?;
    // While the apiserver is busy, reports of progress and Events are held back for up to 5 s.
    eventually("what was held back has been written", async || {
        let last = cx.writes().iter().map(|write| write.finished).max().unwrap_or_default();
        ensure!(jiff::Timestamp::now().duration_since(last).as_secs() >= 7, "the last write was at {last}");
        Ok(())
    })
    .await?;
    let before = cx.mark();
    cx.holds_for(Duration::from_secs(60), "the engine writes nothing", async || {
        let news = cx.writes_since(&before);
        ensure!(news.is_empty(), "{news:#?}");
        Ok(())
    })
    .await
}

/// The kind, name and UID of all that controllers have made, and the CIDRs, taints, bindings and attachments.
async fn inventory(cx: &Cx) -> Result<String> {
    let kinds = "pods,replicasets,controllerrevisions,jobs,endpointslices";
    let made = cx
        .kubectl(&format!("get {kinds} -o custom-columns=KIND:.kind,NAME:.metadata.name,UID:.metadata.uid"))
        .await?;
    let columns = "N:.metadata.name,U:.metadata.uid,C:.spec.podCIDRs,T:.spec.taints,A:.status.volumesAttached,H:.spec.claimRef.uid,V:.spec.source";
    let given = cx.kubectl(&format!("get nodes,pv,volumeattachments -o custom-columns={columns}")).await?;
    let own = given.lines().filter(|line| line.contains(&cx.unique("")));
    Ok(own.fold(made, |all, line| all + &line.split_whitespace().collect::<Vec<_>>().join(" ") + "\n"))
}

/// An attached volume, on a node that is tainted for a condition.
async fn settle_volume(cx: &Cx) -> Result<()> {
    let _driver = storage::start_driver(cx);
    let node = storage::attached_pod(cx).await?;
    cx.kubelets().set_node_condition(&node, "DiskPressure", true)?;
    cx.wait_for(&node, "is tainted", |node: &Node| {
        field(node, "/spec/taints").to_string().contains("disk-pressure")
    })
    .await?;
    cx.ready_pods("one", 1).await.map(drop)
}

async fn finish_rollouts(cx: &Cx) -> Result<()> {
    let done = json!({"updatedReplicas": 2, "availableReplicas": 2, "replicas": 2});
    let let_pods_start = async {
        loop {
            for pod in cx.list::<Pod>("").await?.iter().filter(|pod| is_stuck(pod)) {
                cx.kubelets().set_ready(pod, true).await?;
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    };
    let are_done = async {
        cx.wait_for_status::<Deployment>("web-rolling", done.clone()).await?;
        cx.wait_for_status::<StatefulSet>("db-rolling", done.clone()).await?;
        let done = json!({"updatedNumberScheduled": 2, "numberAvailable": 2});
        cx.wait_for_status::<DaemonSet>("agent-rolling", done).await.map(drop)
    };
    tokio::select! {
        outcome = let_pods_start => outcome,
        outcome = are_done => outcome,
    }
}

/// The successor proves itself in a namespace of its own, and must meanwhile leave `settled` as it is.
async fn succeed(lab: &Lab, settled: &Cx, before: &str, namespace: &str) -> Result<Cx> {
    let cx = lab.cx(settled.cluster(), None, namespace).await?;
    settle_workloads(&cx).await?;
    settled.settle().await?;
    let after = inventory(settled).await?;
    ensure!(after == before, "before:\n{before}\nafter:\n{after}");
    Ok(cx)
}

async fn no_pod_restarts_and_nothing_is_made_twice_in_either_direction(lab: &Lab) -> Result<()> {
    let cluster = lab.cluster(lab.cluster_options()).await?;
    let stock = Engine::from(Stock::start(&cluster, StockOptions::default()).await?);
    let first = lab.cx(&cluster, None, "first").await?;
    settle_workloads(&first).await?;
    let observer =
        Fleet::spawn(&cluster, FleetOptions { workers: 1, ..lab.fleet_options().observing() }).await?;
    let mut diff =
        eventually("the observer has listed its shards", async || observer.admin.diff(&[]).await).await?;
    // Stock labels its Endpoints only from 1.33.
    diff.writes.retain(|write| kubernetes_minor() > 32 || write.kind != "Endpoints");
    ensure!(diff == Default::default(), "{diff:#?}");
    observer.stop().await?;
    stock.stop().await?;

    let (before, writes_before) = (inventory(&first).await?, first.mark());
    let fleet = Fleet::start(&cluster, lab.fleet_options()).await?;
    let second = succeed(lab, &first, &before, "second").await?;
    let mut news = first.writes_since(&writes_before);
    // Stock labels its Endpoints only from 1.33.
    let label = json!({"endpoints.kubernetes.io/managed-by": "endpoint-controller"});
    let only_labels =
        |write: &Write| write.body()["metadata"]["labels"] == label && write.body().get("subsets").is_none();
    news.retain(|write| kubernetes_minor() > 32 || !only_labels(write));
    ensure!(news.is_empty(), "Bulkhead rewrote stock's work: {news:#?}");
    finish_rollouts(&first).await?;
    fleet.stop().await?;

    let before = inventory(&second).await?;
    stock.heal().await?;
    succeed(lab, &second, &before, "third").await?;
    finish_rollouts(&second).await
}
