//! A provider that is slow, fails, restarts and loses replies, while shards move.

use std::collections::{BTreeMap, BTreeSet};

use bulkhead_proto::provider::InstanceState;
use bulkhead_testbed::Mover;
use bulkhead_testbed::provider::Trouble;
use futures::future::try_join_all;
use k8s_openapi::api::apps::v1::ReplicaSet;

use super::flows::wait_for_cloud;
use super::*;

pub const DEADLINE: Duration = Duration::from_secs(2);
const TOO_SLOW: Trouble = Trouble::Slow(Duration::from_secs(3));

/// Every call hangs, and would say that the machine is gone.
pub async fn a_silent_provider_harms_nothing(cx: &Cx, provider: &MockProvider) -> Result<()> {
    provider.set_troubles(&[Trouble::Slow(Duration::from_secs(3600))]);
    provider.cloud().set_state("doubtful", InstanceState::Gone);
    cx.create(bare_node("doubtful")).await?;
    let waiting = cx.create(load_balancer("waiting")).await?;
    cx.create(replica_set("web", 3)).await?;
    cx.wait_for_status::<ReplicaSet>("web", json!({"replicas": 3})).await?;
    let failure = cx.wait_for_event(&waiting, "SyncLoadBalancerFailed").await?;
    ensure!(field(&failure, "/message").to_string().contains("did not answer within"), "{failure:?}");
    cx.move_shard().await?;
    ensure!(cx.find::<Node>("doubtful").await?.is_some(), "a time-out deleted a Node");

    provider.set_troubles(&[]);
    provider.restart();
    served(cx, "waiting").await?;
    cx.delete::<Service>("waiting").await?;
    cx.wait_until_gone::<Service>("waiting").await?;
    cx.wait_until_gone::<Node>("doubtful").await
}

pub async fn nothing_leaks(cx: &Cx, provider: &MockProvider) -> Result<()> {
    let mover = Mover::start(cx.fleet()?.admin.clone(), cx.cluster().logs())?;
    let teams = try_join_all(["red", "green", "blue"].map(|name| cx.another_namespace(name))).await?;
    teams.iter().for_each(|team| mover.follow(team.namespace()));
    provider.cloud().made.clear();
    provider.set_troubles(&[
        Trouble::None,
        Trouble::None,
        TOO_SLOW,
        Trouble::Failing,
        Trouble::LosingReplies,
    ]);

    // Half are deleted as soon as the provider may have heard of them, so that Deletes overtake Ensures.
    let come_and_go = async |team: &Cx, index: usize| {
        let (name, machine) = (format!("web-{index}"), format!("{}-{index}", team.namespace()));
        provider.cloud().run_machine(&machine, &format!("10.2.0.{}", index + 1));
        tokio::try_join!(team.create(load_balancer(&name)), cx.create(new_node(&machine)))?;
        team.wait_for(&name, "has the finalizer", |service: &Service| !service.finalizers().is_empty())
            .await?;
        if index.is_multiple_of(2) {
            tokio::try_join!(team.delete::<Service>(&name), cx.delete::<Node>(&machine))?;
        }
        anyhow::Ok(())
    };
    for wave in [0..4, 4..8] {
        provider.restart();
        let moves = mover.moves();
        try_join_all(
            teams
                .iter()
                .flat_map(|team| wave.clone().map(move |index| (team, index)))
                .map(|(team, index)| come_and_go(team, index)),
        )
        .await?;
        eventually("shards have moved", async || {
            (mover.moves() >= moves + 5).then_some(()).context("not yet")
        })
        .await?;
    }
    provider.set_troubles(&[]);
    wait_for_cloud(provider, "the late calls have landed", |_| provider.late_calls() == 0).await?;

    let mut shown = BTreeMap::new();
    for team in &teams {
        let are_served = |services: &[Service]| {
            services.len() == 4 && services.iter().all(|it| ingress_ips(it).len() == 1)
        };
        let services = team.wait_for_all("", "are the four that stay", are_served).await?;
        shown.extend(services.iter().map(|service| (service.uid().unwrap(), ingress_ips(service).remove(0))));
    }
    let are_set_up = |nodes: &[Node]| {
        nodes.iter().all(|node| {
            !has_taint(node, UNINITIALIZED)
                && condition(node, "NetworkUnavailable").is_some_and(|it| it.status == "False")
        })
    };
    let nodes = cx.wait_for_all("", "are set up", are_set_up).await?;
    ensure!(nodes.len() == 2 + 12, "a Node was deleted in error: {:?}", names(&nodes));
    let routes: BTreeMap<_, _> = nodes
        .iter()
        .flat_map(|node| {
            node.spec.clone().unwrap().pod_cidrs.unwrap().into_iter().map(|range| (range, node.name_any()))
        })
        .collect();
    wait_for_cloud(provider, "the cloud mirrors the cluster", |cloud| {
        cloud.balancers.iter().map(|(uid, it)| (uid, &it.ip)).eq(&shown)
            && cloud.balancers.values().all(|it| it.nodes.len() == nodes.len() - 1)
            && cloud.routes.iter().map(|(range, it)| (range, &it.target_node)).eq(&routes)
    })
    .await?;
    let made = provider.cloud().made.clone();
    ensure!(BTreeSet::from_iter(&made).len() == made.len(), "something was made twice: {made:?}");
    mover.check()
}
