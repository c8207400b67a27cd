//! Planned moves.

use k8s_openapi::api::apps::v1::ReplicaSet;
use k8s_openapi::api::discovery::v1::EndpointSlice;

use super::*;

pub fn scenarios() -> Vec<Scenario> {
    vec![
        scenario(owners_take_turns_and_each_has_a_higher_epoch),
        scenario(a_move_waits_for_the_write_in_flight),
        scenario(sigterm_hands_shards_over_before_the_exit),
        scenario(retries_do_not_outlive_a_move),
        scenario(a_new_owner_does_not_start_from_an_older_world),
        scenario(a_node_in_another_workers_shard_is_not_missing),
    ]
}

async fn epoch(cx: &Cx) -> Result<u64> {
    let location = cx.fleet()?.admin.run(&["locate", "namespace", cx.namespace(), "-o", "json"]).await?;
    serde_json::from_str::<Value>(&location)?["epoch"].as_u64().context("no epoch")
}

async fn owners_take_turns_and_each_has_a_higher_epoch(cx: &Cx) -> Result<()> {
    let admin = &cx.fleet()?.admin;
    pin(cx, admin, "worker-0").await?;
    let turns = ["worker-1", "worker-2", "worker-0", "worker-2"];
    for worker in turns {
        let before = epoch(cx).await?;
        while_busy(cx, pin(cx, admin, worker)).await?;
        ensure!(epoch(cx).await? > before);
    }
    let writers = writers(cx)?;
    ensure!(writers.ends_with(&turns.map(String::from)), "{writers:?}");
    Ok(())
}

async fn a_move_waits_for_the_write_in_flight(cx: &Cx) -> Result<()> {
    let admin = &cx.fleet()?.admin;
    pin(cx, admin, "worker-0").await?;
    let slow = cx.inject(Calls::of(Verb::Create, "pods").times(1), Effect::Delay(Duration::from_secs(2)))?;
    cx.create(replica_set("web", 1)).await?;
    slow.until_hit().await?;
    pin(cx, admin, "worker-1").await?;
    ensure!(cx.pods("web").await?.len() == 1, "the move ended before the write");
    cx.wait_for_status::<ReplicaSet>("web", json!({"readyReplicas": 1})).await?;
    ensure!(cx.count(Verb::Create, "pods") == 1);
    writers(cx).map(drop)
}

async fn sigterm_hands_shards_over_before_the_exit(cx: &Cx) -> Result<()> {
    let fleet = cx.fleet()?;
    pin(cx, &fleet.admin, "worker-1").await?;
    let lost_owners =
        async || metric(&fleet.coordinators()[0].get("/metrics").await?, "bulkhead_lost_owners_total");
    let lost_before = lost_owners().await?;
    let status = while_busy(cx, async {
        ensure!(fleet.worker("worker-1")?.terminate().await?.success());
        fleet.admin.status().await
    })
    .await?;
    ensure!(status.workers.iter().all(|worker| worker.name != "worker-1"), "it left its lease to run out");
    ensure!(lost_owners().await? == lost_before, "it exited with shards");
    fleet.ready().await?;
    let writers = writers(cx)?;
    ensure!(writers.contains(&"worker-1".into()) && writers.last().unwrap() != "worker-1", "{writers:?}");
    Ok(())
}

async fn retries_do_not_outlive_a_move(cx: &Cx) -> Result<()> {
    let admin = &cx.fleet()?.admin;
    pin(cx, admin, "worker-0").await?;
    let failing = cx.inject(Calls::of(Verb::Create, "pods").from_client("worker-0"), Effect::Fail(500))?;
    // The old owner is left with a retry, and with a timer for minReadySeconds.
    cx.create(replica_set("failing", 2)).await?;
    failing.until_hit().await?;
    pin(cx, admin, "worker-1").await?;
    cx.create(replica_set("timed", 1).spec(json!({"minReadySeconds": 2}))).await?;
    cx.ready_pods("timed", 1).await?;
    pin(cx, admin, "worker-2").await?;
    let moved = jiff::Timestamp::now();
    failing.lift();

    cx.wait_for_status::<ReplicaSet>("timed", json!({"availableReplicas": 1})).await?;
    cx.ready_pods("failing", 2).await?;
    cx.settle().await?;
    let stale: Vec<_> =
        cx.writes().into_iter().filter(|it| it.received > moved && it.client != "worker-2").collect();
    ensure!(stale.is_empty(), "{stale:#?}");
    ensure!(cx.count(Verb::Create, "pods") == 3);
    Ok(())
}

async fn a_new_owner_does_not_start_from_an_older_world(cx: &Cx) -> Result<()> {
    let fleet = cx.fleet()?;
    pin(cx, &fleet.admin, "worker-0").await?;
    cx.create(replica_set("web", 1)).await?;
    cx.wait_for_status::<ReplicaSet>("web", json!({"readyReplicas": 1})).await?;
    let proxy = cx.cluster().proxy()?;
    let _stale = (
        proxy.serve_stale_lists("/apis/apps/v1/replicasets").await?,
        proxy.serve_stale_lists(&format!("/apis/apps/v1/namespaces/{}/replicasets", cx.namespace())).await?,
    );
    cx.scale::<ReplicaSet>("web", 3).await?;
    cx.wait_for_status::<ReplicaSet>("web", json!({"readyReplicas": 3})).await?;

    // A fresh process has nothing but its first lists to go by.
    let next = fleet.add_worker()?;
    fleet.ready().await?;
    cx.causes_no_writes(async || {
        eventually("it is pinned", async || pin(cx, &fleet.admin, next.name()).await).await
    })
    .await
}

async fn a_node_in_another_workers_shard_is_not_missing(cx: &Cx) -> Result<()> {
    let admin = &cx.fleet()?.admin;
    let node = cx.add_node(NodeSpec::new("far").in_zone("far-zone")).await?;
    pin(cx, admin, "worker-0").await?;
    eventually("the node's shard is on another worker", async || {
        admin.run(&["move", &admin.locate("node", &node).await?.shard, "--to", "worker-1"]).await
    })
    .await?;
    cx.create(cx.on_own_nodes(replica_set("web", 2))).await?;
    cx.create(service("web")).await?;
    let pods = cx.ready_pods("web", 2).await?;
    let has_both = |slices: &[EndpointSlice]| {
        let zones = |slice| {
            field(slice, "/endpoints").as_array().map_or(0, |all| {
                all.iter().filter(|it| it["zone"] == "far-zone" && it["conditions"]["ready"] == true).count()
            })
        };
        slices.iter().map(zones).sum::<usize>() == 2
    };
    cx.wait_for_all("kubernetes.io/service-name=web", "have both pods, with their zone", has_both).await?;
    cx.causes_no_writes(async || pin(cx, admin, "worker-2").await).await?;
    ensure!(uids(&cx.pods("web").await?) == uids(&pods));
    Ok(())
}
