//! The testbed itself: other scenarios are only as good as its kubelets, faults and mocks.

use bulkhead_testbed::{Link, User};
use k8s_openapi::api::apps::v1::{Deployment, ReplicaSet};
use k8s_openapi::api::core::v1::{Node, Pod};

use crate::harness::*;

pub fn scenarios() -> Vec<Scenario> {
    vec![
        scenario(a_workload_runs_and_then_all_is_quiet),
        scenario(the_record_names_who_wrote_what),
        scenario(a_namespace_can_be_handed_over).exclusive(),
        scenario(shards_in_use_keep_moving).only_in(Mode::Moving),
        // These do not depend on the engine, so one mode is enough.
        scenario(pods_behave_as_steered).only_in(Mode::Stock),
        scenario(pods_obey_orders_and_gates).only_in(Mode::Stock),
        scenario(a_stopped_node_does_nothing_until_resumed).only_in(Mode::Stock),
        scenario(writes_can_fail_stall_or_lose_their_reply).only_in(Mode::Stock),
        scenario(held_events_arrive_on_release).only_in(Mode::Stock).exclusive(),
        scenario(a_stale_list_is_served_only_to_who_accepts_any_age).only_in(Mode::Stock).exclusive(),
        scenario(a_webhook_mock_edits_objects).only_in(Mode::Stock),
        scenario(a_mock_can_be_an_aggregated_api).only_in(Mode::Stock).exclusive(),
        own_cluster(everything_can_be_broken_healed_and_swapped),
    ]
}

async fn a_workload_runs_and_then_all_is_quiet(cx: &Cx) -> Result<()> {
    let web = cx.create(deployment("web", 3)).await?;
    for pod in cx.ready_pods("web", 3).await? {
        ensure!(field(&pod, "/status/podIPs").as_array().map(Vec::len) == Some(2));
    }
    cx.wait_for_status::<Deployment>("web", json!({"availableReplicas": 3, "unavailableReplicas": 0}))
        .await?;
    cx.wait_for_event(&web, "ScalingReplicaSet").await?;
    cx.causes_no_writes(async || cx.kubectl("rollout status deployment/web").await).await?;
    let noticed = cx.causes_no_writes(async || cx.scale::<Deployment>("web", 4).await).await;
    ensure!(noticed.is_err(), "scaling up went unnoticed");
    Ok(())
}

async fn the_record_names_who_wrote_what(cx: &Cx) -> Result<()> {
    const ACCOUNT: &str = "system:serviceaccount:kube-system:replicaset-controller";
    cx.create(replica_set("web", 1)).await?;
    let pod = cx.ready_pods("web", 1).await?.remove(0);
    let create = eventually("the create is recorded", async || {
        cx.writes().into_iter().find(|write| write.did(Verb::Create, "pods")).context("not yet")
    })
    .await?;
    ensure!(create.name == pod.name_any() && create.account == ACCOUNT, "{create:?}");
    ensure!(create.body()["metadata"]["labels"]["app"] == "web");
    ensure!(create.incarnation.is_some() == (cx.mode() != Mode::Stock), "{:?}", create.call);

    let entries = cx.cluster().audit_log()?.read_new()?;
    let mut creates =
        entries.iter().filter(|entry| entry.object.namespace == cx.namespace() && entry.code() == 201);
    let entry = creates
        .find(|entry| entry.object.resource == "pods" && entry.is_from_engine())
        .context("no entry")?;
    ensure!(entry.account() == ACCOUNT && entry.incarnation() == create.incarnation.as_deref(), "{entry:?}");
    Ok(())
}

async fn a_namespace_can_be_handed_over(cx: &Cx) -> Result<()> {
    cx.create(replica_set("web", 1)).await?;
    cx.ready_pods("web", 1).await?;
    cx.move_shard().await?;
    cx.scale::<ReplicaSet>("web", 2).await?;
    cx.ready_pods("web", 2).await?;
    Ok(())
}

async fn shards_in_use_keep_moving(cx: &Cx) -> Result<()> {
    let admin = &cx.fleet()?.admin;
    for _ in 0..2 {
        let owner = eventually("it has an owner", async || admin.owner_of(cx.namespace()).await).await?;
        eventually("it has moved", async || {
            ensure!(admin.owner_of(cx.namespace()).await? != owner);
            Ok(())
        })
        .await?;
    }
    Ok(())
}

async fn pods_behave_as_steered(cx: &Cx) -> Result<()> {
    let restart = |policy: &str| json!({"restartPolicy": policy});
    let cases = [
        (pod("unready", "a").image("app:never-ready"), "Running"),
        (pod("pending", "a").steer(Steer::Pending), "Pending"),
        (pod("rejected", "a").steer(Steer::Reject), "Failed"),
        (pod("failing", "a").spec(restart("Never")).steer(Steer::Exit(3)), "Failed"),
        (pod("retrying", "a").spec(restart("OnFailure")).steer(Steer::ExitEach(&[1, 0])), "Succeeded"),
    ];
    for (pod, _) in &cases {
        cx.create(pod.clone()).await?;
    }
    for (pod, wanted) in &cases {
        let is_there = |pod: &Pod| phase(pod) == *wanted && !field(pod, "/status/startTime").is_null();
        ensure!(!is_ready(&cx.wait_for(&pod.name_any(), wanted, is_there).await?));
    }
    let container =
        async |name| anyhow::Ok(field(&cx.get::<Pod>(name).await?, "/status/containerStatuses/0"));
    ensure!(container("failing").await?["state"]["terminated"]["exitCode"] == 3);
    ensure!(container("retrying").await?["restartCount"] == 1);
    for (pod, _) in &cases {
        cx.delete::<Pod>(&pod.name_any()).await?;
    }
    cx.wait_for_all::<Pod>("", "are gone", <[Pod]>::is_empty).await.map(drop)
}

async fn pods_obey_orders_and_gates(cx: &Cx) -> Result<()> {
    let gated = json!({"readinessGates": [{"conditionType": "example.com/lb"}], "restartPolicy": "Never"});
    let pod = cx.create(pod("web", "web").spec(gated).steer(Steer::HoldTermination)).await?;
    ensure!(!is_ready(&cx.wait_for_condition("web", "ContainersReady", "True").await?));
    cx.patch_status::<Pod>("web", json!({"conditions": [{"type": "example.com/lb", "status": "True"}]}))
        .await?;
    cx.ready_pods("web", 1).await?;

    cx.delete::<Pod>("web").await?;
    for ready in [false, true] {
        cx.kubelets().set_ready(&pod, ready).await?;
        ensure!(is_ready(&cx.get("web").await?) == ready);
    }
    cx.merge::<Pod>("web", json!({"metadata": {"labels": {"still": "here"}}})).await?;
    cx.kubelets().finish(&pod, 0).await?;
    cx.wait_until_gone::<Pod>("web").await
}

async fn a_stopped_node_does_nothing_until_resumed(cx: &Cx) -> Result<()> {
    let node = cx.add_node(NodeSpec::new("a")).await?;
    cx.kubelets().stop_node(&node)?;
    cx.create(cx.on_own_nodes(pod("web", "web"))).await?;
    cx.wait_for("web", "is bound", |pod: &Pod| field(pod, "/spec/nodeName") == node).await?;
    cx.stays("the pod is Pending", async || {
        ensure!(phase(&cx.get("web").await?) == "Pending");
        Ok(())
    })
    .await?;
    cx.patch_status::<Node>(&node, json!({"conditions": [{"type": "Ready", "status": "Unknown"}]})).await?;
    cx.kubelets().resume_node(&node)?;
    cx.wait_for_condition::<Node>(&node, "Ready", "True").await?;
    cx.ready_pods("web", 1).await.map(drop)
}

async fn writes_can_fail_stall_or_lose_their_reply(cx: &Cx) -> Result<()> {
    let creates = || Calls::of(Verb::Create, "pods");
    let stall = cx.inject(creates(), Effect::Stall)?;
    let _failure = cx.inject(creates().times(2), Effect::Fail(500))?;
    let loss = cx.inject(creates().times(1), Effect::LoseReply)?;
    cx.create(replica_set("web", 1)).await?;
    stall.until_hit().await?;
    ensure!(cx.pods("web").await?.is_empty());
    stall.lift();
    cx.ready_pods("web", 1).await?;
    cx.settle().await?;
    let writes = cx.writes();
    let codes: Vec<_> =
        writes.iter().filter(|write| write.resource == "pods").map(|write| write.code).collect();
    ensure!(codes.starts_with(&[500, 500, 201]) && loss.hits() == 1, "{writes:#?}");
    Ok(())
}

async fn held_events_arrive_on_release(cx: &Cx) -> Result<()> {
    let hold = cx.hold_watch("replicasets")?;
    cx.create(replica_set("web", 1)).await?;
    hold.until_hit().await?;
    cx.settle().await?;
    ensure!(cx.pods("web").await?.is_empty());
    hold.lift();
    cx.ready_pods("web", 1).await.map(drop)
}

async fn a_stale_list_is_served_only_to_who_accepts_any_age(cx: &Cx) -> Result<()> {
    cx.create(replica_set("old", 0)).await?;
    let _stale = cx.cluster().proxy()?.serve_stale_lists("/apis/apps/v1/replicasets").await?;
    cx.create(replica_set("new", 0)).await?;
    let kubeconfig = kube::config::Kubeconfig::read_from(cx.cluster().kubeconfig_for("probe", User::Admin)?)?;
    let client = kube::Config::from_custom_kubeconfig(kubeconfig, &Default::default()).await?.try_into()?;
    let sets = kube::Api::<ReplicaSet>::namespaced(client, cx.namespace());
    let any_age = kube::api::ListParams::default().match_any();
    ensure!(names(&sets.list(&any_age).await?.items) == ["old"]);
    ensure!(names(&sets.list(&Default::default()).await?.items) == ["new", "old"]);
    cx.cluster().proxy()?.link("probe")?.cut();
    ensure!(sets.get("old").await.is_err());
    Ok(())
}

async fn a_webhook_mock_edits_objects(cx: &Cx) -> Result<()> {
    let stamp = json!({"op": "add", "path": "/metadata/labels", "value": {"stamped": "yes"}});
    let _webhook = cx.webhook("services", move |_| Ok(vec![stamp.clone()])).await?;
    ensure!(cx.create(service("web")).await?.labels()["stamped"] == "yes");
    Ok(())
}

async fn a_mock_can_be_an_aggregated_api(cx: &Cx) -> Result<()> {
    let mock = Mock::serve(cx.cluster(), async |request| match request.uri.path() {
        "/apis/mock.example.com/v1" => (
            200,
            json!({"apiVersion": "v1", "kind": "APIResourceList", "groupVersion": "mock.example.com/v1", "resources": []}),
        ),
        "/apis/mock.example.com/v1/caller" => (200, json!(request.headers["x-remote-user"].to_str().ok())),
        _ => (404, json!({})),
    })?;
    for manifest in mock.api_service(cx.namespace(), "mock.example.com", "v1") {
        cx.create(manifest).await?;
    }
    let caller = eventually("the API is served", async || {
        cx.call("/apis/mock.example.com/v1/caller", Action::Get).await
    });
    ensure!(caller.await? == User::Admin.name());
    Ok(())
}

async fn everything_can_be_broken_healed_and_swapped(lab: &Lab) -> Result<()> {
    let cluster = lab.cluster(lab.cluster_options()).await?;
    let options = FleetOptions { workers: 2, coordinators: 2, etcd_members: 3, ..lab.fleet_options() };
    let fleet = Fleet::start(&cluster, options).await?;
    let cx = lab.cx(&cluster, None, "shop").await?;
    cx.create(replica_set("web", 1)).await?;
    cx.ready_pods("web", 1).await?;

    fleet.add_worker()?;
    fleet.worker("worker-0")?.pause()?;
    fleet.worker("worker-1")?.uplinks()?.iter().for_each(Link::cut);
    fleet.coordinators()[0].kill();
    fleet.etcd.wipe().await?;
    cluster.etcd.kill();
    cluster.apiserver.process.kill();
    cluster.heal().await?;
    fleet.heal().await?;
    cx.scale::<ReplicaSet>("web", 2).await?;
    cx.ready_pods("web", 2).await?;

    fleet.stop().await?;
    let _spare = Stock::spawn(&cluster, StockOptions::spare())?;
    cx.scale::<ReplicaSet>("web", 3).await?;
    cx.ready_pods("web", 3).await?;
    let creates = cx.writes().into_iter().filter(|write| write.did(Verb::Create, "pods"));
    let by_stock: Vec<_> = creates.map(|write| write.client == "stock").collect();
    ensure!(by_stock == [false, false, true], "{:#?}", cx.writes());
    Ok(())
}
