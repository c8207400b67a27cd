//! Pauses, limits and `top`.

use k8s_openapi::api::apps::v1::ReplicaSet;
use k8s_openapi::api::core::v1::{Event, Node, Pod};

use super::*;

pub fn scenarios() -> Vec<Scenario> {
    vec![
        // It moves its shard itself. A diff is not whole while shards never rest.
        scenario(a_paused_namespace_gets_no_write_until_it_is_resumed).only_in(Mode::Bulkhead),
        scenario(a_pause_ends_by_itself_and_spares_other_controllers).only_in(Mode::Bulkhead),
        scenario(a_limit_paces_the_namespace_that_top_names).only_in(Mode::Bulkhead),
        scenario(mistakes_are_refused_or_warned_of).only_in(Mode::Bulkhead),
        own_cluster(a_pause_of_deletes_outlives_the_fleet_and_its_etcd).patient(),
    ]
}

/// Runs an admin command. `NS` stands for the namespace.
async fn run(cx: &Cx, line: &str) -> Result<String> {
    cx.fleet()?.admin.run(&Vec::from_iter(line.replace("NS", cx.namespace()).split(' '))).await
}

async fn a_paused_namespace_gets_no_write_until_it_is_resumed(cx: &Cx) -> Result<()> {
    run(cx, "pause -n NS --reason audit").await?;
    let before = cx.mark();
    cx.create(replica_set("web", 9)).await?;
    is_explained(cx, "rs/web", &["cannot create 9 pods", "are paused (audit)"]).await?;
    cx.move_shard().await?;
    let held =
        eventually("the diff is whole", async || cx.fleet()?.admin.diff(&["-n", cx.namespace()]).await)
            .await?;
    ensure!(
        lines(&held).iter().any(|line| line.starts_with("create 9 pods") && line.contains("held back")),
        "{held:?}"
    );
    cx.scale::<ReplicaSet>("web", 2).await?;
    let news = cx.writes_since(&before);
    ensure!(news.is_empty(), "{news:#?}");
    let status = cx.fleet()?.admin.status().await?;
    ensure!(
        status.rest["pauses"].to_string().contains(cx.namespace()) && status.rest["lease"]["state"] == "held"
    );
    ensure!(cx.list::<Event>("").await?.iter().any(|event| event.reason.as_deref() == Some("Paused")));

    is_explained(cx, "rs/web", &["cannot create 2 pods"]).await?;
    ensure!(run(cx, "resume -n NS").await?.contains("are resumed"));
    cx.ready_pods("web", 2).await?;
    ensure!(cx.count(Verb::Create, "pods") == 2);
    Ok(())
}

async fn a_pause_ends_by_itself_and_spares_other_controllers(cx: &Cx) -> Result<()> {
    let began = jiff::Timestamp::now();
    run(cx, "pause -n NS --controller replicaset --for 8s").await?;
    cx.create(deployment("web", 1)).await?;
    cx.ready_pods("web", 1).await?;
    let made =
        |resource| cx.writes().into_iter().find(|it| it.did(Verb::Create, resource)).map(|it| it.received);
    let end = Some(began + jiff::SignedDuration::from_secs(8));
    ensure!(made("replicasets") < end && made("pods") >= end, "{:#?}", cx.writes());
    ensure!(!cx.fleet()?.admin.status().await?.rest["pauses"].to_string().contains(cx.namespace()));
    Ok(())
}

async fn a_limit_paces_the_namespace_that_top_names(cx: &Cx) -> Result<()> {
    run(cx, "limit namespace NS --writes-per-second 3").await?;
    ensure!(cx.fleet()?.admin.status().await?.rest["limits"].to_string().contains(cx.namespace()));
    cx.create(replica_set("web", 15)).await?;
    eventually("top names the set", async || {
        let top: Value = serde_json::from_str(&run(cx, "top -o json").await?)?;
        let own = top["namespaces"].as_array().into_iter().flatten().find(|it| it["name"] == cx.namespace());
        let own = own.context("the namespace is not listed")?;
        ensure!(
            own["writesPerSecond"].as_f64() > Some(0.0) && own["busiest"]["object"]["name"] == "web",
            "{own}"
        );
        Ok(())
    })
    .await?;
    cx.ready_pods("web", 15).await?;
    let times: Vec<_> =
        cx.writes().into_iter().filter(|it| it.did(Verb::Create, "pods")).map(|it| it.received).collect();
    let took = times.iter().max().unwrap().duration_since(*times.iter().min().unwrap());
    // Less the second for which a write may wait for its slot.
    ensure!(took.as_secs_f64() > 14.0 / 3.0 - 1.0, "{took:#}");
    run(cx, "unlimit namespace NS").await?;
    ensure!(!cx.fleet()?.admin.status().await?.rest["write_limits"].to_string().contains(cx.namespace()));
    Ok(())
}

async fn mistakes_are_refused_or_warned_of(cx: &Cx) -> Result<()> {
    for (line, cause) in [
        ("pause --controller jobb", "no worker runs a controller called \"jobb\""),
        ("pause -n Not/One", "not the name of a namespace"),
        ("limit namespace NS --writes-per-second 0", "a limit is from"),
        ("limit namespace NS --writes-per-second NaN", "a limit is from"),
        ("resume --all -n NS", "takes no condition"),
    ] {
        let outcome = run(cx, line).await;
        ensure!(
            outcome.as_ref().is_err_and(|error| format!("{error:#}").contains(cause)),
            "{line}: {outcome:?}"
        );
    }
    for (line, undo) in [
        ("pause -n NS-typo", "resume -n NS-typo"),
        ("limit namespace NS-typo --writes-per-second 1", "unlimit namespace NS-typo"),
    ] {
        let said = run(cx, &format!("{line} -o json")).await?;
        ensure!(
            said.lines().any(|line| line.contains("does not exist") && line.contains(r#""warning":true"#)),
            "{said}"
        );
        run(cx, undo).await?;
    }
    Ok(())
}

async fn a_pause_of_deletes_outlives_the_fleet_and_its_etcd(lab: &Lab) -> Result<()> {
    let cluster = lab.cluster(lab.cluster_options()).await?;
    let options = FleetOptions { workers: 2, coordinators: 2, ..lab.fleet_options() };
    let engine = std::sync::Arc::new(Engine::from(Fleet::start(&cluster, options.clone()).await?));
    let cx = lab.cx(&cluster, Some(&engine), "shop").await?;
    let node = cx.add_node(NodeSpec::new("tainted")).await?;
    cx.create(pod("resident", "resident").spec(json!({"nodeName": node}))).await?;
    cx.create(replica_set("web", 3)).await?;
    cx.ready_pods("web", 3).await?;
    // Each replica can reach every worker.
    for url in cx.fleet()?.admin.coordinator_urls().split(',') {
        let said =
            output(lab.binary(), &format!("pause --deletes -o json --insecure --coordinator={url}")).await?;
        ensure!(!said.contains(r#""warning":true"#), "{said}");
    }
    engine.stop().await?;
    cx.scale::<ReplicaSet>("web", 1).await?;
    cx.merge::<Node>(
        &node,
        json!({"spec": {"taints": [{"key": "example.com/drain", "effect": "NoExecute"}]}}),
    )
    .await?;

    let engine = std::sync::Arc::new(Engine::from(Fleet::spawn(&cluster, options).await?));
    let cx = cx.with_engine(&engine);
    cx.create(replica_set("new", 1)).await?;
    cx.ready_pods("new", 1).await?;
    is_explained(&cx, "pod/resident", &["deletes are paused"]).await?;
    cx.wait_for_condition::<ReplicaSet>("web", "ReplicaFailure", "True").await?;
    ensure!(
        cx.count(Verb::Delete, "pods") == 0
            && condition(&cx.get::<Pod>("resident").await?, "DisruptionTarget").is_none()
    );
    ensure!(cx.fleet()?.coordinators()[1].get("/metrics").await?.contains("\nbulkhead_pauses 1\n"));

    run(&cx, "resume --all").await?;
    cx.ready_pods("web", 1).await?;
    cx.wait_until_gone::<Pod>("resident").await
}
