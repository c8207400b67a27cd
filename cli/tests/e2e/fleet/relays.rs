//! Relays. Every other scenario runs through one too. How soon workers leave one is for `loadtest chaos` to judge.

use bulkhead_proto::worker::AnnounceRequest;
use bulkhead_proto::worker::fleet_client::FleetClient;
use bulkhead_testbed::wait::until_within;
use k8s_openapi::api::apps::v1::ReplicaSet;

use super::*;

/// Room for the longest pause before a worker returns to a relay.
const RETURNS_WITHIN: Duration = Duration::from_secs(90);

async fn until_relayed(fleet: &Fleet, is_wanted: bool) -> Result<()> {
    let is_so = || async {
        for worker in fleet.workers() {
            let feeds = metric(&worker.get("/metrics").await?, "bulkhead_relayed_feeds")?;
            ensure!(if is_wanted { feeds > 50.0 } else { feeds == 0.0 }, "{} has {feeds}", worker.name());
        }
        Ok(())
    };
    until_within(RETURNS_WITHIN, "the workers' feeds have moved", is_so).await
}

pub async fn they_spare_the_apiserver_and_nothing_depends_on_them(lab: &Lab) -> Result<()> {
    let cluster = lab.cluster(ClusterOptions { nodes: 1, ..lab.cluster_options() }).await?;
    let proxy = cluster.proxy()?;
    let count = |calls| proxy.inject(calls, Effect::Delay(Duration::ZERO));
    let fleet = Fleet::start(&cluster, FleetOptions { workers: 2, relays: 2, ..lab.fleet_options() }).await?;
    let (cx, relays) = (lab.cx(&cluster, None, "app").await?, fleet.relays());
    let scales_to = async |replicas| {
        cx.scale::<ReplicaSet>("web", replicas).await?;
        cx.wait_for_status::<ReplicaSet>("web", json!({"readyReplicas": replicas})).await.map(drop)
    };
    cx.create(replica_set("web", 1)).await?;
    until_relayed(&fleet, true).await?;
    let are_in_use = |status: &Status| {
        status
            .relays
            .iter()
            .map(|relay| (&*relay.name, &*relay.state))
            .eq([("relay-0", "ready"), ("relay-1", "ready")])
            && status.relays.iter().map(|relay| relay.workers).sum::<usize>() >= 2
    };
    status_where(&fleet.admin, "it shows the relays", are_in_use).await?;
    ensure!(fleet.coordinators()[0].get("/").await?.contains("relay-1"));

    let whole_lists = count(Calls::of(Verb::List, "controllerrevisions").in_namespace(""));
    fleet.move_namespace("app").await?;
    let restarted = fleet.owner_of("app").await?;
    restarted.terminate().await?;
    restarted.start()?;
    fleet.ready().await?;
    scales_to(2).await?;
    until_relayed(&fleet, true).await?;
    ensure!(whole_lists.hits() == 0, "a move or a restart listed from the apiserver");

    // One kind alone, which only the other relay's word can show.
    for (relay, replicas) in relays.iter().zip([3, 4]) {
        let _held = proxy.inject(Calls::watches("replicasets").from_client(relay.name()), Effect::HoldEvents);
        scales_to(replicas).await.with_context(|| format!("while {} lacks ReplicaSets", relay.name()))?;
    }

    let held =
        relays.iter().map(|relay| proxy.inject(Calls::all().from_client(relay.name()), Effect::HoldEvents));
    let held = Vec::from_iter(held);
    scales_to(5).await.context("while the relays lag")?;
    warned(&fleet, "relay relay-0 lags", "bulkhead_workers").await?;
    drop(held);
    until_relayed(&fleet, true).await?;

    relays.iter().try_for_each(|relay| relay.pause())?;
    scales_to(6).await.context("while the relays are stalled")?;
    until_relayed(&fleet, false).await?;
    relays.iter().for_each(|relay| relay.kill());
    fleet.move_namespace("app").await?;
    scales_to(7).await.context("without relays")?;
    relays[0].start()?;
    until_relayed(&fleet, true).await?;
    fleet.move_namespace("app").await?;
    scales_to(8).await.context("after a relay's return")?;

    let pods = [Verb::Create, Verb::Delete].map(|verb| cx.count(verb, "pods"));
    let verdicts = proxy.writes(|write| write.resource == "nodes/status");
    ensure!(pods == [8, 0] && verdicts.is_empty(), "{pods:?} pods were made and deleted; {verdicts:#?}");
    refuses_another_clusters_relay(&fleet).await
}

async fn refuses_another_clusters_relay(fleet: &Fleet) -> Result<()> {
    let (name, address, cluster) = ("stray".into(), "127.0.0.1:1".into(), "another".into());
    let mut coordinator = FleetClient::connect(fleet.admin.coordinator_urls().to_owned()).await?;
    let outcome =
        coordinator.announce(AnnounceRequest { name, address, cluster, ..Default::default() }).await;
    ensure!(outcome.is_err_and(|status| status.message().contains("another cluster")));
    Ok(())
}
