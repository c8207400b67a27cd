//! Bulkhead as the default scheduler, through failed binds, a move and a crash.

use std::sync::Arc;

use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::Pod;

use super::trial::*;
use crate::harness::*;

const BINDS: &str = "pods/binding";

pub async fn replaces_kube_scheduler_and_never_overcommits(lab: &Lab) -> Result<()> {
    let cluster = lab.cluster(super::cluster_options()).await?;
    let engine = Arc::new(Engine::from(Fleet::start(&cluster, super::fleet_options(lab, &[])).await?));
    cluster.kubelets.add_node(&NodeSpec::new(MARKER_NODE)).await?;
    let trial = async |name| {
        let trial = Trial::new(lab.cx(&cluster, Some(&engine), name).await?, "default-scheduler");
        trial.nodes([("a", with_room(json!({"cpu": "2"})))]).await.map(|()| trial)
    };
    let (refusing, losing, moving) = tokio::try_join!(trial("refusing"), trial("losing"), trial("moving"))?;
    let lease: Lease = moving.cx.in_namespace("kube-system").get("kube-scheduler").await?;
    ensure!(
        field(&lease, "/spec/holderIdentity").as_str().is_some_and(|holder| holder.contains("bulkhead")),
        "{lease:?}"
    );
    // First, since a bind of unknown outcome makes the next owner write to every waiting pod.
    a_move_changes_nothing(&moving).await?;
    tokio::try_join!(
        a_refused_bind_is_reported_and_retried(&refusing),
        a_bind_without_reply_keeps_its_room(&losing)
    )?;

    a_dead_owners_binds_land_nowhere(&trial("crashing").await?).await
}

async fn a_refused_bind_is_reported_and_retried(trial: &Trial) -> Result<()> {
    let refusal = trial.cx.inject(Calls::writes(BINDS), Effect::Fail(403))?;
    trial.pod("web", cpus(2)).await?;
    trial
        .cx
        .wait_for("web", "reports it", |pod: &Pod| {
            condition(pod, "PodScheduled").is_some_and(|it| it.reason == "SchedulerError")
        })
        .await?;
    refusal.lift();
    trial.lands("web", "a").await
}

async fn a_bind_without_reply_keeps_its_room(trial: &Trial) -> Result<()> {
    let loss = trial.cx.inject(Calls::writes(BINDS).times(1), Effect::LoseReply)?;
    trial.pod("first", cpus(2)).await?;
    loss.until_hit().await?;
    trial.refuses("second", cpus(2), "Insufficient cpu").await?;
    trial.lands("first", "a").await
}

async fn scheduler_shard(fleet: &Fleet) -> Result<(String, String)> {
    let shards = fleet.admin.status().await?.shards;
    let shard = shards
        .into_iter()
        .find(|shard| shard.id.ends_with("scheduler"))
        .context("no shard for the scheduler")?;
    Ok((shard.id, shard.owner.context("it has no owner")?))
}

/// The new owner has not seen the old one's bind on its watch.
async fn a_move_changes_nothing(trial: &Trial) -> Result<()> {
    let fleet = trial.cx.fleet()?;
    let slow = trial.cx.inject(Calls::writes(BINDS), Effect::Delay(Duration::from_secs(1)))?;
    trial.pod("first", cpus(2)).await?;
    slow.until_hit().await?;
    trial.refuses("second", cpus(2), "Insufficient cpu").await?;
    let lag = trial.cx.hold_watch("pods")?;
    let reports = trial.reports();
    fleet.admin.move_away(&scheduler_shard(fleet).await?.0, &fleet.admin.status().await?).await?;
    trial.lands("first", "a").await?;
    trial.cx.settle().await?;
    lag.lift();
    trial.catch_up().await?;
    trial.waits("second", "Insufficient cpu").await?;
    ensure!(trial.reports() == reports, "{:#?}", trial.cx.writes());
    let metrics = fleet.worker(&scheduler_shard(fleet).await?.1)?.get("/metrics").await?;
    ensure!(metrics.contains("\nscheduler_pending_pods{queue=\"unschedulable\"}"), "{metrics}");
    Ok(())
}

/// The fence refuses whatever a dead worker has yet to send. The test stands in for a bind that was admitted just
/// before, by sending it again itself.
async fn a_dead_owners_binds_land_nowhere(trial: &Trial) -> Result<()> {
    let (cx, fleet) = (&trial.cx, trial.cx.fleet()?);
    let (_, owner) = scheduler_shard(fleet).await?;
    let stall = cx.inject(Calls::writes(BINDS).from_client(&owner), Effect::Stall)?;
    let early = trial.pod("early", cpus(2)).await?;
    stall.until_hit().await?;
    fleet.worker(&owner)?.kill();
    // It ranks first, so the new owner gives it the room.
    trial
        .places("urgent", cpus(2).with(json!({"priorityClassName": "system-cluster-critical"})), "a")
        .await?;
    let metadata = json!({"name": "early", "uid": early.uid(), "resourceVersion": early.resource_version()});
    let binding = json!({"metadata": metadata, "target": {"name": cx.unique("a")}});
    let late = cx.call(&(cx.path::<Pod>("early") + "/binding"), Action::Create(&binding)).await;
    ensure!(refused_with(&late) == Some(409), "the late bind got {late:?}");
    stall.lift();
    trial.waits("early", "Insufficient cpu").await?;
    let writes = cx.writes();
    let position =
        |resource, name| writes.iter().position(|write| write.resource == resource && write.name == name);
    ensure!(
        position("pods/status", "early").is_some_and(|voided| Some(voided) < position(BINDS, "urgent")),
        "{writes:#?}"
    );
    Ok(())
}
