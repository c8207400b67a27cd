//! Nodes, zones and hints.

use k8s_openapi::api::core::v1::{Node, Pod, Service};

use super::listing::*;
use crate::harness::*;

/// A pod on the first node, which is in `zone-a`.
pub fn pod_in_zone_a(name: &str, app: &str) -> Pod {
    pod(name, app).spec(json!({"nodeName": "node-0001"}))
}

pub fn topology_mode(mode: &str) -> Value {
    json!({"metadata": {"annotations": {"service.kubernetes.io/topology-mode": mode}}})
}

pub async fn traffic_distribution_hints_at_zones_and_nodes(cx: &Cx) -> Result<()> {
    cx.create(service("web").spec(json!({"trafficDistribution": "PreferClose"}))).await?;
    cx.create(pod_in_zone_a("a", "web")).await?;
    cx.create(pod_in_zone_a("b", "web").steer(Steer::NeverReady)).await?;
    hints_are(cx, "web", &["-", "zone-a"]).await?;
    let since_1_34 = [(Some("PreferSameNode"), "zone-a node-0001"), (Some("PreferSameZone"), "zone-a")];
    for (distribution, hint) in
        since_1_34.into_iter().filter(|_| kubernetes_minor() >= 34).chain([(None, "-")])
    {
        cx.patch::<Service>("web", json!({"spec": {"trafficDistribution": distribution}})).await?;
        hints_are(cx, "web", &["-", hint]).await?;
    }
    Ok(())
}

/// Stock looks at Nodes only when something else wakes the Service.
pub async fn endpoints_follow_their_nodes(cx: &Cx) -> Result<()> {
    let node = cx.add_node(NodeSpec::new("own")).await?;
    let web = cx.create(service("web").spec(json!({"trafficDistribution": "PreferClose"}))).await?;
    cx.create(cx.on_own_nodes(pod("a", "web"))).await?;
    hints_are(cx, "web", &["zone-a"]).await?;
    cx.patch::<Node>(&node, json!({"metadata": {"labels": {"topology.kubernetes.io/zone": "zone-b"}}}))
        .await?;
    hints_are(cx, "web", &["zone-b"]).await?;

    cx.delete::<Node>(&node).await?;
    slices_list(cx, "web", &["none"]).await?;
    let event = cx.wait_for_event(&web, "FailedToUpdateEndpointSlices").await?;
    ensure!(event.message.unwrap().ends_with(&format!("Node {node} Not Found")));
    cx.delete_with::<Pod>("a", json!({"gracePeriodSeconds": 0})).await
}

/// It needs the cluster's three equal zones, to which other scenarios add nodes.
pub async fn auto_mode_lends_endpoints_to_other_zones(cx: &Cx) -> Result<()> {
    let web = cx.create(service("web").with(topology_mode("Auto"))).await?;
    let has_event = async |reason: &str, text: &str| {
        let wanted = (Some(reason.to_owned()), Some(format!("{text}, addressType: IPv4")));
        eventually(text, async || {
            let events: Vec<_> =
                cx.events(&web).await?.into_iter().map(|it| (it.reason, it.message)).collect();
            ensure!(events.contains(&wanted), "{events:?}");
            Ok(())
        })
        .await
    };
    has_event("TopologyAwareHintsDisabled", "Insufficient number of endpoints (0 endpoints, 3 zones)")
        .await?;
    for name in ["a", "b", "c"] {
        cx.create(pod_in_zone_a(name, "web")).await?;
    }
    hints_are(cx, "web", &["zone-a", "zone-b", "zone-c"]).await?;
    has_event("TopologyAwareHintsEnabled", "Topology Aware Hints has been enabled").await?;

    cx.create(pod_in_zone_a("d", "web")).await?;
    let overload =
        "Unable to allocate minimum required endpoints to each zone without exceeding overload threshold";
    has_event("TopologyAwareHintsDisabled", &format!("{overload} (4 endpoints, 3 zones)")).await?;
    hints_are(cx, "web", &["-"; 4]).await?;
    cx.delete::<Pod>("d").await?;
    hints_are(cx, "web", &["zone-a", "zone-b", "zone-c"]).await?;

    cx.patch::<Service>("web", topology_mode("Disabled")).await?;
    hints_are(cx, "web", &["-"; 3]).await?;
    // This Event alone rests on memory, which a move may wipe just then.
    if cx.mode() != Mode::Moving {
        has_event("TopologyAwareHintsDisabled", "Topology Aware Hints has been disabled").await?;
    }
    Ok(())
}
