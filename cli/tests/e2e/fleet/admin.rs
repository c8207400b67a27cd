//! The admin commands and the RPC behind them.

use std::process::Stdio;

use tokio::io::{AsyncBufReadExt, BufReader};
use tonic::transport::Endpoint;
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::health_client::HealthClient;
use tonic_reflection::pb::v1::ServerReflectionRequest;
use tonic_reflection::pb::v1::server_reflection_client::ServerReflectionClient;
use tonic_reflection::pb::v1::server_reflection_request::MessageRequest;
use tonic_reflection::pb::v1::server_reflection_response::MessageResponse;

use super::*;

pub fn scenarios() -> Vec<Scenario> {
    vec![
        scenario(commands_return_when_their_work_is_done),
        scenario(a_refused_command_names_the_cause_and_changes_nothing),
        scenario(rebalance_undoes_lopsided_moves_and_a_dry_run_does_not),
        scenario(a_watch_shows_changes_as_they_happen),
        scenario(the_log_level_changes_at_run_time),
        scenario(grpc_reflection_and_health_are_on),
    ]
}

async fn commands_return_when_their_work_is_done(cx: &Cx) -> Result<()> {
    let admin = &cx.fleet()?.admin;
    let first = another_worker(&admin.owner_of(cx.namespace()).await?);
    pin(cx, admin, first).await?;
    let pinned = admin.locate("namespace", cx.namespace()).await?;
    ensure!(pinned.owner.as_deref() == Some(first));
    let hash = bulkhead_model::shard::hash_name(cx.namespace());
    ensure!(pinned.shard == format!("namespace-{hash:016x}-{hash:016x}"));

    let preview = admin.run(&["drain", first, "--dry-run"]).await?;
    ensure!(
        preview.contains(&format!("would move {} ", pinned.shard)) && !preview.contains("nobody"),
        "{preview}"
    );
    ensure!(admin.status().await?.cordons.is_empty() && admin.owner_of(cx.namespace()).await? == first);

    let said = admin.run(&["drain", first]).await?;
    ensure!(said.trim_end().ends_with(&format!("{first} is drained and cordoned")), "{said}");
    let status = admin.status().await?;
    ensure!(shards_on(&status, first) == 0 && status.cordons == [first]);
    ensure!(status.shards.iter().all(|shard| shard.standby.as_deref() != Some(first)));

    admin.run(&["uncordon", first]).await?;
    let status = admin.status().await?;
    ensure!(shards_on(&status, first) > 1 && status.cordons.is_empty());
    ensure!(admin.owner_of(cx.namespace()).await? == first, "the pin did not outlast the drain");

    admin.run(&["unpin", "namespace", cx.namespace()]).await?;
    ensure!(admin.status().await?.pins.is_empty());
    let target = cx.fleet()?.move_namespace(cx.namespace()).await?;
    ensure!(admin.owner_of(cx.namespace()).await? == target);
    Ok(())
}

async fn a_refused_command_names_the_cause_and_changes_nothing(cx: &Cx) -> Result<()> {
    let admin = &cx.fleet()?.admin;
    pin(cx, admin, "worker-2").await?;
    admin.run(&["drain", "worker-0"]).await?;
    admin.run(&["drain", "worker-1"]).await?;
    let shard = admin.locate("namespace", cx.namespace()).await?.shard;

    refused(admin, &["drain", "worker-2"], "cannot drain worker-2: it is the last worker").await?;
    refused(admin, &["drain", "nobody"], "unknown worker \"nobody\"").await?;
    refused(admin, &["uncordon", "nobody"], "unknown worker \"nobody\"").await?;
    refused(admin, &["move", &shard, "--to", "nobody"], "unknown worker \"nobody\"").await?;
    refused(admin, &["move", &shard, "--to", "worker-0"], "worker-0 is cordoned").await?;
    refused(admin, &["move", "cluster-nothing", "--to", "worker-2"], "unknown shard cluster-nothing").await?;
    refused(admin, &["move", "17", "--to", "worker-2"], "\"17\" is not a shard id").await?;
    refused(admin, &["pin", "namespace", "Not/One", "--to", "worker-2"], "not the name of a namespace")
        .await?;
    refused(admin, &["pin", "namespace", "default", "--to", "nobody"], "unknown worker \"nobody\"").await?;

    let status = admin.status().await?;
    ensure!(status.cordons == ["worker-0", "worker-1"] && status.pins.len() == 1);
    ensure!(is_all_active(&status) && shards_on(&status, "worker-2") == status.shards.len());
    Ok(())
}

async fn rebalance_undoes_lopsided_moves_and_a_dry_run_does_not(cx: &Cx) -> Result<()> {
    let admin = &cx.fleet()?.admin;
    let is_heaped = |status: &Status| shards_on(status, "worker-0") == status.shards.len();
    // A shard may be split between being listed and being moved. Once moved by hand, it stays as it is.
    eventually("every shard has been moved to one worker", async || {
        let before = admin.status().await?;
        let moves =
            before.shards.iter().map(async |shard| admin.run(&["move", &shard.id, "--to", "worker-0"]).await);
        futures::future::try_join_all(moves).await?;
        ensure!(is_heaped(&admin.status().await?));
        Ok(())
    })
    .await?;

    let before = admin.status().await?;
    let plan = admin.run(&["rebalance", "--dry-run"]).await?;
    ensure!(plan.contains("from worker-0 to worker-1") || plan.contains("have to be split"), "{plan}");
    ensure!(tenures(&admin.status().await?) == tenures(&before));

    let done = admin.run(&["rebalance"]).await?;
    ensure!(done.contains("moving namespace-") && done.contains("the load is even"), "{done}");
    let status = admin.status().await?;
    ensure!(status.workers.iter().all(|worker| shards_on(&status, &worker.name) > 0));
    Ok(())
}

async fn a_watch_shows_changes_as_they_happen(cx: &Cx) -> Result<()> {
    let admin = &cx.fleet()?.admin;
    // By variables, and past a coordinator that is not there.
    let nobody = bulkhead_testbed::Port::reserve()?;
    let mut watch = tokio::process::Command::new(env!("CARGO_BIN_EXE_bulkhead"))
        .args(["status", "--watch", "-o", "json"])
        .env("BULKHEAD_COORDINATOR", format!("{},{}", nobody.http_url(), admin.coordinator_urls()))
        .env("BULKHEAD_INSECURE", "true")
        .stdout(Stdio::piped())
        .kill_on_drop(true)
        .spawn()?;
    let mut lines = BufReader::new(watch.stdout.take().unwrap()).lines();
    let mut next = async || -> Result<Status> {
        Ok(serde_json::from_str(&lines.next_line().await?.context("the watch ended")?)?)
    };
    ensure!(next().await?.pins.is_empty());
    pin(cx, admin, "worker-1").await?;
    while !next().await?.pins.contains_key(cx.namespace()) {}
    Ok(())
}

async fn the_log_level_changes_at_run_time(cx: &Cx) -> Result<()> {
    let worker = cx.fleet()?.owner_of(cx.namespace()).await?;
    let client = reqwest::Client::builder().no_proxy().build()?;
    let set =
        async |level: &'static str| client.put(worker.http_url() + "/debug/flags/v").body(level).send().await;
    ensure!(set("loud").await?.status() == 400 && set("4\n").await?.status() == 200);
    eventually("a reconcile is logged", async || {
        canary::round_trip(cx.cluster().client(), cx.namespace()).await?;
        ensure!(std::fs::read_to_string(worker.log())?.contains(" reconciled"));
        Ok(())
    })
    .await?;
    Ok(set("0").await?.error_for_status().map(drop)?)
}

async fn grpc_reflection_and_health_are_on(cx: &Cx) -> Result<()> {
    let channel = Endpoint::from_shared(cx.fleet()?.admin.coordinator_urls().to_owned())?.connect().await?;
    for service in ["", "bulkhead.admin.v1.Admin"] {
        let reply =
            HealthClient::new(channel.clone()).check(HealthCheckRequest { service: service.into() }).await?;
        ensure!(reply.get_ref().status() == ServingStatus::Serving);
    }
    let requests = [
        MessageRequest::ListServices(String::new()),
        MessageRequest::FileContainingSymbol("bulkhead.admin.v1.Admin.Drain".into()),
    ];
    let requests =
        requests.map(|it| ServerReflectionRequest { host: String::new(), message_request: Some(it) });
    let reply =
        ServerReflectionClient::new(channel).server_reflection_info(futures::stream::iter(requests)).await?;
    let mut replies = reply.into_inner();
    let mut next =
        async || Ok::<_, anyhow::Error>(replies.message().await?.and_then(|it| it.message_response));
    let Some(MessageResponse::ListServicesResponse(listed)) = next().await? else {
        bail!("no list of services")
    };
    let ours =
        listed.service.iter().map(|service| &service.name).filter(|name| name.starts_with("bulkhead."));
    ensure!(ours.eq(["bulkhead.admin.v1.Admin", "bulkhead.worker.v1.Fleet"]), "{listed:?}");
    ensure!(matches!(next().await?, Some(MessageResponse::FileDescriptorResponse(_))));
    Ok(())
}
