//! Each controller's work, with a provider that behaves.

use bulkhead_proto::provider::InstanceState;
use bulkhead_testbed::provider::{Balancer, Cloud};
use futures::future::try_join_all;

use super::*;

pub async fn wait_for_cloud(provider: &MockProvider, what: &str, is: impl Fn(&Cloud) -> bool) -> Result<()> {
    eventually(what, async || {
        let cloud = provider.cloud();
        ensure!(is(&cloud), "{:#?} {:#?}", cloud.balancers, cloud.routes);
        Ok(())
    })
    .await
}

pub async fn load_balancers(cx: &Cx, provider: &MockProvider) -> Result<()> {
    cx.create(load_balancer("foreign").spec(json!({"loadBalancerClass": "example.com/own"}))).await?;
    let uid = cx.create(load_balancer("web")).await?.uid().unwrap();
    let wait = async |what: &str, is: fn(&Balancer) -> bool| {
        wait_for_cloud(provider, what, |cloud| cloud.balancers.get(&uid).is_some_and(is)).await
    };
    let web = served(cx, "web").await?;
    ensure!(web.finalizers() == ["service.kubernetes.io/load-balancer-cleanup"]);
    ensure!(ingress_ips(&web) == [provider.cloud().balancers[&uid].ip.clone()]);
    cx.wait_for_event(&web, "EnsuredLoadBalancer").await?;
    cx.causes_no_writes(async || cx.move_shard().await).await?;

    cx.merge::<Service>("web", json!({"spec": {"loadBalancerSourceRanges": ["192.0.2.0/24"]}})).await?;
    wait("it has the source range", |it| {
        it.spec.source_ranges == ["192.0.2.0/24"] && it.spec.ports[0].port == 80
    })
    .await?;

    let joining: Vec<_> = (0..20).map(|index| format!("joining-{index}")).collect();
    try_join_all(joining.iter().map(|name| cx.create(bare_node(name)))).await?;
    wait("it has the new nodes", |it| it.nodes.len() == 22).await?;
    let updates = provider.cloud().balancers[&uid].updates;
    ensure!(updates < 10, "20 nodes took {updates} updates");
    try_join_all(joining.iter().map(|name| cx.delete::<Node>(name))).await?;
    let excluded =
        json!({"metadata": {"labels": {"node.kubernetes.io/exclude-from-external-load-balancers": ""}}});
    let left_out = cx.list::<Node>("").await?.remove(0).name_any();
    cx.merge::<Node>(&left_out, excluded).await?;
    wait("one node is left", |it| it.nodes.len() == 1).await?;

    let internal =
        json!({"type": "ClusterIP", "loadBalancerSourceRanges": null, "allocateLoadBalancerNodePorts": null});
    cx.merge::<Service>("web", json!({"spec": internal})).await?;
    cx.wait_for("web", "is let go", |web: &Service| web.finalizers().is_empty()).await?;
    ensure!(provider.cloud().balancers.is_empty());
    cx.merge::<Service>("web", json!({"spec": {"type": "LoadBalancer"}})).await?;
    served(cx, "web").await?;

    cx.delete::<Service>("web").await?;
    cx.wait_until_gone::<Service>("web").await?;
    ensure!(provider.cloud().balancers.is_empty());
    ensure!(cx.get::<Service>("foreign").await?.finalizers().is_empty());
    Ok(())
}

pub async fn routes(cx: &Cx, provider: &MockProvider) -> Result<()> {
    {
        let mut cloud = provider.cloud();
        cloud.add_route("172.16.0.0/24", "gateway", true);
        cloud.add_route("10.255.0.0/24", "long-gone", false);
        cloud.unroutable.insert("routed".into());
    }
    let node = cx.create(bare_node("routed")).await?;
    cx.wait_for_condition::<Node>("routed", "NetworkUnavailable", "True").await?;
    cx.wait_for_event(&node, "FailedToCreateRoute").await?;
    provider.cloud().unroutable.clear();
    let ranges = cx
        .wait_for_condition::<Node>("routed", "NetworkUnavailable", "False")
        .await?
        .spec
        .unwrap()
        .pod_cidrs
        .unwrap();
    let are_routed = |cloud: &Cloud| {
        ranges.iter().all(|range| {
            cloud.routes.get(range).is_some_and(|it| it.target_node == "routed" && !it.blackhole)
        })
    };
    ensure!(ranges.len() == 2 && are_routed(&provider.cloud()));

    provider.cloud().add_route(&ranges[0], "routed", true);
    wait_for_cloud(provider, "the blackhole is replaced", are_routed).await?;
    cx.delete::<Node>("routed").await?;
    wait_for_cloud(provider, "stale routes are gone", |cloud| {
        cloud.routes.values().all(|it| !["routed", "long-gone"].contains(&it.target_node.as_str()))
    })
    .await?;
    ensure!(
        provider.cloud().routes.remove("172.16.0.0/24").is_some(),
        "a route outside the cluster's range was deleted"
    );
    Ok(())
}

pub async fn nodes(cx: &Cx, provider: &MockProvider) -> Result<()> {
    cx.kubelets().add_node(&NodeSpec::new("vm").taint(UNINITIALIZED, "true", "NoSchedule")).await?;
    cx.wait_for_event(&cx.get::<Node>("vm").await?, "InitializationFailed").await?;
    provider.cloud().run_machine("vm", "10.1.0.4");
    let node = initialized(cx, "vm").await?;
    ensure!(
        field(&node, "/spec/providerID") == "mock://vm"
            && addresses(&node) == ["InternalIP 10.1.0.4", "Hostname vm"]
    );
    let labels =
        ["node.kubernetes.io/instance-type", "topology.kubernetes.io/zone", "topology.kubernetes.io/region"];
    ensure!(labels.map(|key| label(&node, key)) == ["large", "north-1", "north"]);
    let caller = provider.cloud().last_caller.clone();
    ensure!(
        caller.cluster_name == "shop" && caller.cloud_config == "tenant = a" && caller.epoch > 0,
        "{caller:?}"
    );

    provider.cloud().run_machine("vm", "10.1.0.5");
    cx.wait_for("vm", "has its new address", |node| addresses(node)[0] == "InternalIP 10.1.0.5").await?;
    provider.cloud().set_state("vm", InstanceState::ShutDown);
    for is_ready in [false, true] {
        cx.kubelets().set_node_condition("vm", "Ready", is_ready)?;
        cx.wait_for("vm", "is tainted exactly while it is off", |node| {
            has_taint(node, SHUT_DOWN) != is_ready
        })
        .await?;
    }
    provider.cloud().set_state("vm", InstanceState::Gone);
    cx.kubelets().set_node_condition("vm", "Ready", false)?;
    cx.wait_until_gone::<Node>("vm").await
}
