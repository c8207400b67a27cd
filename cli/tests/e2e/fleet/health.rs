//! Processes that live and cannot work. How soon they are replaced is for the simulation and `loadtest chaos` to judge.

use bulkhead_testbed::wait::until_within;
use k8s_openapi::api::admissionregistration::v1::ValidatingWebhookConfiguration;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::rbac::v1::ClusterRoleBinding;

use super::*;

pub fn scenarios() -> Vec<Scenario> {
    vec![scenario(workers_that_disagree_are_named_and_a_tenants_mistake_is_no_failure)]
}

async fn workers_that_disagree_are_named_and_a_tenants_mistake_is_no_failure(cx: &Cx) -> Result<()> {
    let fleet = cx.fleet()?;
    // The same duration in other words, and a key that signs nothing while the scenario lasts.
    let key = cx.cluster().pki.file("ca.key");
    let flags = [
        "--node-startup-grace-period=60000ms".to_owned(),
        format!("--service-account-private-key-file={key}"),
    ];
    let odd = fleet.add_worker_with(&flags)?;
    let status =
        warned(fleet, "disagree on --service-account-private-key-file", "bulkhead_differing_settings")
            .await?;
    let warnings = status.rest["warnings"].to_string();
    ensure!(warnings.contains("on worker-0, worker-1, worker-2; another on worker-3"), "{warnings}");
    ensure!(warnings.matches("disagree").count() == 1, "{warnings}");

    fleet.ready().await?;
    pin(cx, &fleet.admin, odd.name()).await?;
    let mut set = json!(replica_set("web", 1));
    set["spec"]["template"]["spec"]["serviceAccountName"] = "absent".into();
    cx.create(set).await?;
    eventually("the refusal is counted apart", async || {
        let metrics = odd.get("/metrics").await?;
        let count = |outcome| {
            metric(
                &metrics,
                &format!(
                    r#"bulkhead_reconciles_total{{controller="replicaset-controller",outcome="{outcome}"}}"#
                ),
            )
        };
        ensure!(count("rejected")? > 1.0 && count("failed")? == 0.0);
        Ok(())
    })
    .await
}

fn state_of<'a>(status: &'a Status, worker: &str) -> Option<&'a str> {
    status.workers.iter().find(|listed| listed.name == worker)?.rest["state"].as_str()
}

async fn all_are_ready(fleet: &Fleet) -> Result<Status> {
    let is_well = |status: &Status| {
        let ready = status.workers.iter().filter(|worker| worker.rest["state"] == "ready");
        ready.count() == fleet.workers().len()
            && is_all_active(status)
            && status.rest["warnings"] == json!([])
    };
    status_where(&fleet.admin, "all is well", is_well).await
}

/// Those that have written in the namespace, in turn.
fn managers(cx: &Cx) -> Result<Vec<String>> {
    let mut writers = writers(cx)?;
    writers.dedup();
    Ok(writers)
}

pub async fn a_worker_that_cannot_work_loses_its_shards_and_an_outage_moves_none(lab: &Lab) -> Result<()> {
    let cluster = bare_cluster(lab).await?;
    let without_relays = FleetOptions { relays: 0, ..lab.fleet_options() };
    let (fleet, proxy) = (Fleet::start(&cluster, without_relays).await?, cluster.proxy()?);
    let cx = lab.cx(&cluster, None, "app").await?;
    let served = async || canary::round_trip(cluster.client(), cx.namespace()).await;
    let replaced = async |worker: &str, why: &str| {
        let status =
            warned(&fleet, &format!("worker {worker} cannot work: {why}"), "bulkhead_unhealthy_workers")
                .await?;
        ensure!(state_of(&status, worker) == Some("unhealthy"));
        ensure!(!status.shards.iter().any(|it| it.owner.as_deref() == Some(worker) && it.state == "active"));
        ensure!(fleet.worker(worker)?.get("/readyz").await.is_err());
        status_where(&fleet.admin, "it has no shard", |it| shards_on(it, worker) == 0 && is_all_active(it))
            .await
    };

    pin(&cx, &fleet.admin, "worker-0").await?;
    proxy.link("worker-0")?.freeze();
    tokio::try_join!(served(), replaced("worker-0", "its requests to the apiserver fail"))
        .context("a black hole")?;
    refused(&fleet.admin, &["pin", "namespace", "app", "--to", "worker-0"], "worker-0").await?;
    proxy.clear();

    // Only the standby's word can tell it that it is missing something.
    pin(&cx, &fleet.admin, "worker-1").await?;
    status_where(&fleet.admin, "standbys are warm", |it| {
        it.shards.iter().all(|it| it.rest["standby_warm"] == true)
    })
    .await?;
    let held = proxy.inject(Calls::watches("configmaps").from_client("worker-1"), Effect::HoldEvents);
    tokio::try_join!(served(), replaced("worker-1", "a watch has stopped")).context("a held watch")?;
    held.lift();

    pin(&cx, &fleet.admin, "worker-2").await?;
    all_are_ready(&fleet).await?;
    served().await?;
    let log = || {
        anyhow::Ok(
            std::fs::read_to_string(fleet.coordinators()[0].log())?.matches("taking the shards of").count(),
        )
    };
    let (before, sidelinings) = (managers(&cx)?, log()?);
    while_busy(&cx, async {
        let slow = proxy.inject(Calls::all(), Effect::Delay(Duration::from_secs(3)));
        let stays_ready = async || {
            ensure!(
                fleet.admin.status().await?.workers.iter().all(|worker| worker.rest["state"] != "joining")
            );
            Ok(())
        };
        cx.holds_for(Duration::from_secs(12), "a slow apiserver ends no incarnation", stays_ready).await?;
        slow.lift();
        let _down = proxy.inject(Calls::all(), Effect::Fail(503));
        let has_hit_all = |status: &Status| status.shards.iter().all(|shard| shard.state == "unowned");
        status_where(&fleet.admin, "the outage has outlasted the Lease", has_hit_all).await
    })
    .await?;
    all_are_ready(&fleet).await?;
    ensure!(
        (managers(&cx)?, log()?) == (before, sidelinings),
        "an outage for all moved shards: {:?}",
        managers(&cx)?
    );
    Ok(())
}

pub async fn a_fleet_that_cannot_work_makes_way_for_the_spare(lab: &Lab) -> Result<()> {
    let cluster = bare_cluster(lab).await?;
    let short_lease =
        ["--leader-elect-lease-duration=8s", "--leader-elect-renew-deadline=6s"].map(String::from);
    let coordinator_flags = [&short_lease[..], &["--takeover".to_owned()]].concat();
    let fleet =
        Fleet::start(&cluster, FleetOptions { workers: 1, coordinator_flags, ..lab.fleet_options() }).await?;
    let flags = [&short_lease[..], &["--controllers=root-ca-cert-publisher".to_owned()]].concat();
    let _spare = Stock::spawn(&cluster, StockOptions { flags, ..StockOptions::spare() })?;
    let cx = lab.cx(&cluster, None, "app").await?;
    let served = || canary::round_trip(cluster.client(), cx.namespace());
    served().await?;

    // Its watches stay open, and it may still write.
    let mut binding = cx.get::<ClusterRoleBinding>("bulkhead:worker").await?;
    cx.merge::<ClusterRoleBinding>("bulkhead:worker", json!({"subjects": []})).await?;
    let status =
        warned(&fleet, "the apiserver denies it its basic rights", "bulkhead_impaired_shards").await?;
    ensure!(status.shards.iter().all(|shard| shard.state == "impaired"));
    let status = warned(&fleet, "the fleet has let the Lease go", "bulkhead_lease_let_go").await?;
    ensure!(status.rest["lease"]["state"] == "let-go");
    let is_in_charge = |status: &Status| {
        status.rest["lease"]["holder"].as_str().is_some_and(|it| it.starts_with("bulkhead_"))
    };
    status_where(&fleet.admin, "the spare has the Lease", |status| !is_in_charge(status)).await?;
    served().await?;

    while_busy(&cx, async {
        cx.merge::<ClusterRoleBinding>("bulkhead:worker", json!({"subjects": binding.subjects.take()}))
            .await?;
        status_where(&fleet.admin, "the fleet has claimed the Lease", is_in_charge).await?;
        all_are_ready(&fleet).await
    })
    .await?;
    eventually("each has had its turn", async || {
        ensure!(managers(&cx)? == ["worker-0", "stock", "worker-0"]);
        Ok(())
    })
    .await
}

pub async fn a_webhook_cannot_hold_up_a_failover(lab: &Lab) -> Result<()> {
    let cluster = bare_cluster(lab).await?;
    let fleet = Fleet::start(&cluster, lab.fleet_options()).await?;
    let cx = lab.cx(&cluster, None, "hooks").await?;
    let webhook = Mock::admission(&cluster, |_| Err("in force".into()))?;
    cx.create(webhook.guarding_cluster_roles("roles", "Fail")).await?;
    eventually("the webhook is in force", async || {
        ensure!(
            cx.kubectl("create clusterrole probe --verb=get --resource=pods --dry-run=server").await.is_err()
        );
        Ok(())
    })
    .await?;

    // The webhook's pod goes with the worker, and only that worker's shard can bring it back.
    pin(&cx, &fleet.admin, "worker-0").await?;
    cx.create(replica_set("webhook", 1)).await?;
    let pod = cx.wait_for_all::<Pod>("", "exists", |pods| pods.len() == 1).await?.remove(0);
    webhook.link.cut();
    fleet.worker("worker-0")?.kill();
    cx.delete::<Pod>(&pod.name_any()).await?;
    ensure!(warned(&fleet, "the fence is stuck", "bulkhead_fence_stuck").await?.fence == "stuck");
    let is_back = || async {
        ensure!(cx.pods("webhook").await?.len() == 1);
        Ok(())
    };
    until_within(Duration::from_secs(90), "the webhook has a pod again", is_back).await?;
    ensure!(fleet.admin.status().await?.rest["lease"]["state"] == "held");

    // One that hangs, and whose failure is ignored, only makes the fence slow.
    webhook.link.restore();
    webhook.link.freeze();
    let ignoring = json!({"webhooks": [{"name": "roles.bulkhead.internal", "failurePolicy": "Ignore", "timeoutSeconds": 7}]});
    cx.patch::<ValidatingWebhookConfiguration>("roles", ignoring).await?;
    status_where(&fleet.admin, "the fence is mended", |status| status.fence == "enforced").await?;
    ensure!(managers(&cx)?.last().is_some_and(|last| last != "worker-0"));
    Ok(())
}
