//! The static provider.

use std::collections::BTreeSet;

use bulkhead_testbed::Mover;
use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::networking::v1::IPAddress;

use super::*;

/// Exactly 500 IPv4 addresses.
pub const POOLS: &str = "pools: [198.18.0.0/24, 198.18.1.1-198.18.1.246, '2001:db8::/64']\n";
const CLAIMS: &str = "ipaddress.kubernetes.io/managed-by=static.bulkhead.internal";

pub async fn no_address_is_given_twice(cx: &Cx) -> Result<()> {
    let names: Vec<_> = (0..10).map(|index| format!("team{index}")).collect();
    let teams = try_join_all(names.iter().map(|name| cx.another_namespace(name))).await?;
    let admin = &cx.fleet()?.admin;
    for (team, worker) in teams.iter().zip(["worker-0", "worker-1", "worker-2"]) {
        admin.run(&["pin", "namespace", team.namespace(), "--to", worker]).await?;
    }
    let mover = Mover::start(admin.clone(), cx.cluster().logs())?;
    teams[7..].iter().for_each(|team| mover.follow(team.namespace()));
    let creates =
        (0..500).map(|index| teams[index % 10].create(load_balancer(&format!("web-{}", index / 10))));
    stream::iter(creates).buffer_unordered(8).map_ok(drop).try_collect::<()>().await?;
    let mut given = BTreeSet::new();
    for team in &teams {
        let services = team
            .wait_for_all("", "have addresses", |all: &[Service]| {
                all.iter().all(|it| ingress_ips(it).len() == 1)
            })
            .await?;
        given.extend(services.iter().flat_map(ingress_ips));
    }
    ensure!(given.len() == 500, "500 Services share {} addresses", given.len());
    drop(mover);

    let late = cx.create(load_balancer("late").spec(json!({"ipFamilyPolicy": "RequireDualStack"}))).await?;
    let refusal = cx.wait_for_event(&late, "SyncLoadBalancerFailed").await?;
    ensure!(field(&refusal, "/message").to_string().contains("no free address"), "{refusal:?}");
    let freed = ingress_ips(&teams[0].get("web-0").await?);
    teams[0].delete::<Service>("web-0").await?;
    let both = ingress_ips(&served(cx, "late").await?);
    ensure!(both.len() == 2 && both[0] == freed[0] && both[1].starts_with("2001:db8:"), "{both:?}");

    cx.delete::<Service>("late").await?;
    cx.wait_for_all(CLAIMS, "are one for each Service", |claims: &[IPAddress]| claims.len() == 499).await?;
    let labels = json!({"ipaddress.kubernetes.io/managed-by": "static.bulkhead.internal", "bulkhead.internal/service-uid": "gone"});
    let parent = json!({"resource": "services", "namespace": "long-gone", "name": "web"});
    cx.create(object::<IPAddress>(
        &freed[0],
        json!({"metadata": {"labels": labels}, "spec": {"parentRef": parent}}),
    ))
    .await?;
    cx.wait_until_gone::<IPAddress>(&freed[0]).await
}

pub async fn the_inventory_is_followed(cx: &Cx) -> Result<()> {
    let list = |state: &str| {
        static_flags(
            cx.cluster(),
            &format!(
                "{POOLS}instances:\n  metal: {{internalIPs: [10.3.0.1], zone: rack-1, state: {state}}}\n"
            ),
        )
    };
    list("running")?;
    tokio::try_join!(cx.create(new_node("metal")), cx.create(bare_node("unlisted")))?;
    let node = initialized(cx, "metal").await?;
    ensure!(
        field(&node, "/spec/providerID") == "static://metal" && addresses(&node) == ["InternalIP 10.3.0.1"]
    );
    ensure!(label(&node, "topology.kubernetes.io/zone") == "rack-1");
    list("shutDown")?;
    cx.wait_for("metal", "is tainted", |node| has_taint(node, SHUT_DOWN)).await?;
    list("gone")?;
    cx.wait_until_gone::<Node>("metal").await?;
    cx.get::<Node>("unlisted").await.map(drop)
}
