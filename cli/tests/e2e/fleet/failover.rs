//! Forced moves and the fence.

use k8s_openapi::api::apps::v1::{Deployment, ReplicaSet};
use k8s_openapi::api::rbac::v1::ClusterRole;

use super::*;

pub fn scenarios() -> Vec<Scenario> {
    vec![
        scenario(a_rollout_ends_with_exactly_the_wanted_pods_after_sigkill),
        scenario(a_paused_worker_gets_no_write_accepted_and_comes_back_anew),
        scenario(a_worker_that_is_cut_off_stops_by_its_own_deadline),
        scenario(the_fence_is_repaired_and_survives_applying_the_rights_again),
    ]
}

const FENCE: &str = "bulkhead:fence";

async fn a_rollout_ends_with_exactly_the_wanted_pods_after_sigkill(cx: &Cx) -> Result<()> {
    let fleet = cx.fleet()?;
    pin(cx, &fleet.admin, "worker-0").await?;
    cx.create(deployment("web", 12)).await?;
    cx.ready_pods("web", 12).await?;
    let slow = cx.inject(Calls::of(Verb::Delete, "pods").from_client("worker-0"), Effect::Stall)?;
    cx.set_image::<Deployment>("web", "web:2").await?;
    slow.until_hit().await?;

    // It is back under its name long before its old lease has run out.
    let before = fleet.admin.status().await?;
    fleet.worker("worker-0")?.restart()?;
    slow.lift();
    cx.wait_for_status::<Deployment>(
        "web",
        json!({"replicas": 12, "updatedReplicas": 12, "availableReplicas": 12}),
    )
    .await?;
    let pods = cx.ready_pods("web", 12).await?;
    ensure!(pods.iter().all(|pod| field(pod, "/spec/containers/0/image") == "web:2"));
    ensure!(cx.count(Verb::Create, "pods") == 24);

    let after = fleet.ready().await?;
    ensure!(incarnation(&after, "worker-0")? != incarnation(&before, "worker-0")?);
    writers(cx).map(drop)
}

async fn a_paused_worker_gets_no_write_accepted_and_comes_back_anew(cx: &Cx) -> Result<()> {
    let fleet = cx.fleet()?;
    pin(cx, &fleet.admin, "worker-0").await?;
    let before = fleet.admin.status().await?;
    ensure!(before.fence == "enforced");
    let old = incarnation(&before, "worker-0")?;
    let standby = &before.shards.iter().find(|shard| shard.id.contains(&hash_of(cx))).unwrap().standby;

    // One request is already on its way, beyond the reach of the worker's own deadline.
    let on_its_way = cx.inject(Calls::of(Verb::Create, "pods").from_client("worker-0"), Effect::Stall)?;
    cx.create(replica_set("web", 1)).await?;
    on_its_way.until_hit().await?;
    let worker = fleet.worker("worker-0")?;
    worker.pause()?;
    cx.ready_pods("web", 1).await?;
    let creator = cx.writes().into_iter().find(|write| write.did(Verb::Create, "pods")).unwrap();
    ensure!(Some(&creator.client) == standby.as_ref(), "{creator:?} is not from the standby");

    let fenced = jiff::Timestamp::now();
    cx.scale::<ReplicaSet>("web", 3).await?;
    on_its_way.lift();
    worker.resume()?;
    status_where(&fleet.admin, "it is back", |status| {
        incarnation(status, "worker-0").is_ok_and(|new| new != old)
    })
    .await?;
    cx.ready_pods("web", 3).await?;
    cx.settle().await?;

    let stale =
        cx.cluster().proxy()?.writes(|it| it.incarnation.as_deref() == Some(old) && it.finished > fenced);
    ensure!(stale.iter().any(|write| write.resource == "pods" && write.code == 403), "{stale:#?}");
    ensure!(stale.iter().all(|write| !write.succeeded() && write.received < fenced), "{stale:#?}");
    ensure!(cx.count(Verb::Create, "pods") == 3);
    Ok(())
}

fn hash_of(cx: &Cx) -> String {
    format!("-{0:016x}-{0:016x}", bulkhead_model::shard::hash_name(cx.namespace()))
}

async fn a_worker_that_is_cut_off_stops_by_its_own_deadline(cx: &Cx) -> Result<()> {
    let fleet = cx.fleet()?;
    pin(cx, &fleet.admin, "worker-0").await?;
    let worker = fleet.worker("worker-0")?;
    let began = jiff::Timestamp::now();
    while_busy(cx, async {
        worker.uplinks()?.iter().for_each(|link| link.freeze());
        eventually("another worker has the namespace", async || {
            ensure!(fleet.admin.owner_of(cx.namespace()).await? != "worker-0");
            Ok(())
        })
        .await
    })
    .await?;
    // It could reach the apiserver all along, yet the fence never had to refuse it.
    let refused =
        cx.cluster().proxy()?.writes(|it| it.client == "worker-0" && it.received > began && it.code == 403);
    ensure!(refused.is_empty(), "{refused:#?}");
    // The proxy records a write only after its reply, by when the write may already have been seen.
    eventually("the successor's write is recorded", async || {
        ensure!(writers(cx)?.last().unwrap() != "worker-0");
        Ok(())
    })
    .await?;
    let problem = format!("{:#}", worker.get("/readyz").await.err().context("it claims to be ready")?);
    ensure!(problem.contains("[-]coordinator"), "{problem}");
    Ok(())
}

async fn the_fence_is_repaired_and_survives_applying_the_rights_again(cx: &Cx) -> Result<()> {
    let mut live: Vec<_> =
        cx.fleet()?.admin.status().await?.workers.into_iter().map(|it| it.incarnation).collect();
    live.sort();
    let admits_the_live = |role: &ClusterRole| {
        let rules = role.rules.as_deref().unwrap_or_default();
        let mut names = rules.first().and_then(|rule| rule.resource_names.clone()).unwrap_or_default();
        names.sort();
        rules.len() == 1 && names == live
    };
    let wide_open = json!({"rules": [{"apiGroups": ["authentication.k8s.io"], "verbs": ["impersonate"],
        "resources": ["userextras/bulkhead.internal/incarnation"]}]});
    cx.merge::<ClusterRole>(FENCE, wide_open).await?;
    cx.wait_for(FENCE, "is narrowed again", admits_the_live).await?;
    cx.delete::<ClusterRole>(FENCE).await?;
    let role = cx.wait_for(FENCE, "is back", admits_the_live).await?;

    let users = [bulkhead_testbed::User::Worker.name(), bulkhead_testbed::User::Coordinator.name()];
    let mut rbac = tokio::process::Command::new(env!("CARGO_BIN_EXE_bulkhead"));
    let output =
        rbac.args(["rbac", "--worker-user", users[0], "--coordinator-user", users[1]]).output().await?;
    let manifests = String::from_utf8(output.stdout)?;
    let fence =
        manifests.split("\n---\n").next().filter(|first| first.contains(FENCE)).context("it is not first")?;
    let applied = cx.cluster().kubectl(&["apply", "-o", "json", "-f", "-"], fence).await?;
    ensure!(serde_json::from_str::<ClusterRole>(&applied)?.rules == role.rules);
    Ok(())
}
