//! Failures of coordinators and of their etcd. The steps share one fleet.

use k8s_openapi::api::apps::v1::ReplicaSet;
use k8s_openapi::api::coordination::v1::Lease;

use super::*;

pub async fn work_survives_the_loss_of_coordinators_and_of_etcd(lab: &Lab) -> Result<()> {
    let cluster = lab.cluster(lab.cluster_options()).await?;
    let coordinator_flags = vec!["--shard-lease-duration=4s".into()];
    let options = FleetOptions { coordinators: 2, etcd_members: 3, coordinator_flags, ..lab.fleet_options() };
    let fleet = Fleet::start(&cluster, options).await?;
    let cx = lab.cx(&cluster, None, "app").await?;
    cx.create(replica_set("web", 3)).await?;
    cx.wait_for_status::<ReplicaSet>("web", json!({"readyReplicas": 3})).await?;
    pin(&cx, &fleet.admin, "worker-1").await?;
    fleet.admin.run(&["drain", "worker-2"]).await?;

    the_planner_is_killed(&cx, &fleet).await.context("the planner is killed")?;
    every_coordinator_is_down(&cx, &fleet).await.context("every coordinator is down")?;
    every_lease_is_revoked(&cx, &fleet).await.context("every lease is revoked")?;
    an_etcd_member_hangs(&cx, &fleet).await.context("an etcd member hangs")?;
    etcd_is_down(&cx, &fleet).await.context("etcd is down")?;
    let status = fleet.admin.status().await?;
    ensure!(status.cordons == ["worker-2"] && status.pins["app"] == "worker-1");
    etcd_is_wiped(&cx, &fleet).await.context("etcd is wiped")?;

    cx.settle().await?;
    writers(&cx)?;
    let to_pods: Vec<_> =
        cx.writes().into_iter().filter(|write| write.resource.starts_with("pods")).collect();
    ensure!(to_pods.len() == 3, "pods were touched: {to_pods:#?}");
    a_newer_format_is_left_alone(&fleet).await.context("etcd holds a newer format")
}

async fn etcd(fleet: &Fleet) -> Result<etcd_client::Client> {
    Ok(etcd_client::Client::connect(fleet.etcd.urls(), None).await?)
}

/// Waits until every worker has a new incarnation and all shards are at work again.
async fn all_begin_anew(cx: &Cx, fleet: &Fleet, before: &Status) -> Result<Status> {
    let is_new = |status: &Status| {
        let is_old = |id: &str| before.workers.iter().any(|old| old.incarnation == id);
        status.workers.len() == 3
            && !status.workers.iter().any(|it| is_old(&it.incarnation))
            && is_all_active(status)
    };
    let status = status_where(&fleet.admin, "all workers have registered again", is_new).await?;
    canary::round_trip(cx.cluster().client(), cx.namespace()).await?;
    Ok(status)
}

/// Waits until no worker is registered, and then requires that needed work is left undone.
async fn writes_stop(cx: &Cx, fleet: &Fleet) -> Result<()> {
    eventually("every worker has passed its deadline", async || {
        for worker in fleet.workers() {
            ensure!(metric(&worker.get("/metrics").await?, "bulkhead_link_owned_shards")? == 0.0);
        }
        Ok(())
    })
    .await?;
    let repair = canary::round_trip(cx.cluster().client(), cx.namespace());
    ensure!(tokio::time::timeout(Duration::from_secs(1), repair).await.is_err(), "a worker still writes");
    Ok(())
}

async fn the_planner_is_killed(cx: &Cx, fleet: &Fleet) -> Result<()> {
    let before = fleet.ready().await?;
    let planner = before.rest["coordinators"][0]["name"].as_str().unwrap();
    let index = fleet.admin.coordinator_urls().split(',').position(|url| url.ends_with(planner)).unwrap();
    let has_another = |status: &Status| status.rest["coordinators"][0]["name"] != planner;
    let after = while_busy(cx, async {
        fleet.coordinators()[index].kill();
        status_where(&fleet.admin, "the other coordinator plans", has_another).await
    })
    .await?;
    for worker in &before.workers {
        ensure!(incarnation(&after, &worker.name)? == worker.incarnation);
    }
    let pinned = fleet.admin.locate("namespace", cx.namespace()).await?.shard;
    ensure!(tenures(&after)[&*pinned] == tenures(&before)[&*pinned]);
    // Admin commands find the one that is left, and it does plan.
    pin(cx, &fleet.admin, "worker-0").await?;
    pin(cx, &fleet.admin, "worker-1").await
}

async fn every_coordinator_is_down(cx: &Cx, fleet: &Fleet) -> Result<()> {
    let before = fleet.ready().await?;
    let claim = async || {
        let lease = cx.in_namespace("kube-system").get::<Lease>("kube-controller-manager").await?;
        Ok::<_, anyhow::Error>(field(&lease, "/spec/acquireTime"))
    };
    let claimed = claim().await?;
    fleet.coordinators().iter().for_each(|coordinator| coordinator.kill());
    writes_stop(cx, fleet).await?;
    refused(&fleet.admin, &["status"], "no coordinator answers").await?;
    fleet.coordinators().iter().try_for_each(|coordinator| coordinator.start())?;
    all_begin_anew(cx, fleet, &before).await?;
    ensure!(claim().await? == claimed, "the coordinators waited behind their own hold on the Lease");
    Ok(())
}

async fn every_lease_is_revoked(cx: &Cx, fleet: &Fleet) -> Result<()> {
    let before = fleet.ready().await?;
    let mut etcd = etcd(fleet).await?;
    let revoke = async {
        for lease in etcd.leases().await?.leases() {
            // One may expire meanwhile.
            let _ = etcd.lease_revoke(lease.id()).await;
        }
        all_begin_anew(cx, fleet, &before).await
    };
    while_busy(cx, revoke).await.map(drop)
}

async fn an_etcd_member_hangs(cx: &Cx, fleet: &Fleet) -> Result<()> {
    // Coordinators start with the first.
    let member = &fleet.etcd.members()[0].process;
    let carries_on = async {
        member.pause()?;
        eventually("shards can be moved", async || pin(cx, &fleet.admin, "worker-0").await).await?;
        member.resume()?;
        eventually("the pin is back", async || pin(cx, &fleet.admin, "worker-1").await).await
    };
    while_busy(cx, carries_on).await
}

async fn etcd_is_down(cx: &Cx, fleet: &Fleet) -> Result<()> {
    let before = fleet.ready().await?;
    fleet.etcd.kill();
    writes_stop(cx, fleet).await?;
    let problem = format!("{:#}", fleet.coordinators()[0].get("/readyz").await.err().context("it is ready")?);
    ensure!(problem.contains("[-]etcd"), "{problem}");
    fleet.etcd.heal().await?;
    all_begin_anew(cx, fleet, &before).await.map(drop)
}

async fn etcd_is_wiped(cx: &Cx, fleet: &Fleet) -> Result<()> {
    let before = fleet.ready().await?;
    // The owner hears nothing of the wipe, and writes until its deadline.
    let owner = fleet.worker("worker-1")?;
    let after = while_busy(cx, async {
        owner.uplinks()?.iter().for_each(|link| link.freeze());
        fleet.etcd.wipe().await?;
        status_where(&fleet.admin, "the others have all shards", |it| {
            it.pins.is_empty() && is_all_active(it)
        })
        .await?;
        owner.uplinks()?.iter().for_each(|link| link.restore());
        all_begin_anew(cx, fleet, &before).await
    })
    .await?;
    let highest = before.shards.iter().map(|shard| shard.epoch).max().unwrap();
    ensure!(after.shards.iter().all(|shard| shard.epoch > highest) && after.cordons.is_empty());
    Ok(())
}

async fn a_newer_format_is_left_alone(fleet: &Fleet) -> Result<()> {
    let mut etcd = etcd(fleet).await?;
    etcd.put("/bulkhead/format", "2", None).await?;
    let has_refused = async |coordinator: &bulkhead_testbed::Process| {
        let exit = eventually("it exits", async || coordinator.exit_status().context("it runs")).await?;
        let log = std::fs::read_to_string(coordinator.log())?;
        let last = log.lines().last().unwrap_or_default();
        ensure!(
            exit.code() == Some(1) && last.starts_with("error: etcd holds a fleet in format 2"),
            "{last}"
        );
        Ok(())
    };
    for coordinator in fleet.coordinators() {
        has_refused(coordinator).await?;
    }
    // Keys with a lease go by themselves.
    let mut stored = async || {
        let all = etcd.get("/bulkhead/", Some(etcd_client::GetOptions::new().with_prefix())).await?;
        let lasting = all.kvs().iter().filter(|stored| stored.lease() == 0);
        Ok::<_, anyhow::Error>(lasting.map(|it| (it.key().to_vec(), it.mod_revision())).collect::<Vec<_>>())
    };
    let before = stored().await?;
    fleet.coordinators()[0].start()?;
    has_refused(&fleet.coordinators()[0]).await?;
    ensure!(stored().await? == before);
    Ok(())
}
