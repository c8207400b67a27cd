//! Lagging caches, refused writes, and a change of engine.

use k8s_openapi::api::core::v1::{Endpoints, Pod, Service};
use k8s_openapi::api::discovery::v1::EndpointSlice;

use super::listing::*;
use super::mirroring::{MIRRORED, hand_made, without_selector};
use super::topology::{pod_in_zone_a, topology_mode};
use super::{
    headless_dual_stack, pod_serving, pod_with_admin_sidecar, service_by_port_name, service_with_three_ports,
};
use crate::harness::*;

pub async fn a_quick_readiness_flip_is_not_lost(cx: &Cx) -> Result<()> {
    cx.create(service("web")).await?;
    let pod = cx.create(pod("a", "web")).await?;
    endpoints_list(cx, "web", &["a ready http:8080"]).await?;

    let hold = cx.hold_watch("endpoints")?;
    cx.kubelets().set_ready(&pod, false).await?;
    endpoints_list(cx, "web", &["a unready http:8080"]).await?;
    hold.until_hit().await?;
    cx.kubelets().set_ready(&pod, true).await?;
    // The slice shows that the engine has seen the pod ready again.
    slices_list(cx, "web", &["a ready serving http:8080"]).await?;
    hold.lift();
    endpoints_list(cx, "web", &["a ready http:8080"]).await.map(drop)
}

/// The webhook puts back a label that the engine takes off, so that write changes nothing and causes no event.
pub async fn a_write_that_changes_nothing_neither_wedges_nor_repeats(cx: &Cx) -> Result<()> {
    let label = |_: &Value| Ok(vec![json!({"op": "add", "path": "/metadata/labels/mesh", "value": "on"})]);
    let _webhook = cx.webhook("endpoints", label).await?;
    cx.create(service("web")).await?;
    let pod = cx.create(pod("a", "web")).await?;
    ensure!(endpoints_list(cx, "web", &["a ready http:8080"]).await?.labels().contains_key("mesh"));
    cx.patch::<Service>("web", json!({"metadata": {"annotations": {"wake": "up"}}})).await?;
    // Each new owner tries once more to take the label off.
    if cx.mode() != Mode::Moving {
        cx.settle().await?;
    }
    cx.kubelets().set_ready(&pod, false).await?;
    endpoints_list(cx, "web", &["a unready http:8080"]).await.map(drop)
}

/// Pods with different ports take a slice each, so two are enough for several slices.
pub async fn a_recreated_service_gets_its_own_slices(cx: &Cx) -> Result<()> {
    let create = async |pods: [&str; 2]| {
        cx.create(pod_serving(pods[0], "web", 81)).await?;
        cx.create(pod_serving(pods[1], "web", 82)).await?;
        cx.create(service_by_port_name("web")).await
    };
    create(["old-a", "old-b"]).await?;
    let old = slices_list(cx, "web", &["old-a ready serving http:81", "old-b ready serving http:82"]).await?;

    let hold = cx.hold_watch("endpointslices")?;
    cx.delete::<EndpointSlice>(&old[0].name_any()).await?;
    hold.until_hit().await?;
    cx.delete::<Service>("web").await?;
    cx.delete::<Pod>("old-a").await?;
    cx.delete::<Pod>("old-b").await?;
    let web = create(["new-a", "new-b"]).await?;
    endpoints_list(cx, "web", &["new-a ready http:81", "new-b ready http:82"]).await?;
    hold.lift();
    for slice in
        slices_list(cx, "web", &["new-a ready serving http:81", "new-b ready serving http:82"]).await?
    {
        ensure!(slice.owner_references().iter().map(|owner| &owner.uid).eq(&web.uid()));
    }
    Ok(())
}

pub async fn refused_writes_are_reported_and_retried(cx: &Cx) -> Result<()> {
    let refusals = [
        cx.inject(Calls::writes("endpoints"), Effect::Fail(403))?,
        cx.inject(Calls::writes("endpointslices"), Effect::Fail(403))?,
    ];
    let web = cx.create(service("web")).await?;
    let name = format!("Service {}/web", cx.namespace());
    let event = cx.wait_for_event(&web, "FailedToUpdateEndpointSlices").await?;
    let start =
        format!("Error updating Endpoint Slices for {name}: failed to create EndpointSlice for {name}: ");
    ensure!(field(&event, "/source/component") == "endpoint-slice-controller");
    ensure!(event.message.as_ref().unwrap().starts_with(&start), "{:?}", event.message);
    refusals[0].until_hit().await?;
    drop(refusals);
    endpoints_list(cx, "web", &[]).await?;
    slices_list(cx, "web", &["none"]).await.map(drop)
}

pub async fn neither_engine_rewrites_what_the_other_wrote(lab: &Lab) -> Result<()> {
    let engine_flags = vec!["--max-endpoints-per-slice=2".into()];
    let cluster =
        lab.cluster(ClusterOptions { engine_flags, scheduler: false, ..lab.cluster_options() }).await?;
    let stock = Stock::start(&cluster, StockOptions::default()).await?;
    let first = lab.cx(&cluster, None, "first").await?;
    fill(&first).await?;
    stock.process.terminate().await?;

    let before = endpoint_writes(&first);
    let fleet = Fleet::start(&cluster, FleetOptions { workers: 1, ..lab.fleet_options() }).await?;
    let second = lab.cx(&cluster, None, "second").await?;
    fill(&second).await?;
    let news = endpoint_writes(&first).split_off(before.len());
    ensure!(news.is_empty(), "Bulkhead rewrote stock's work: {news:#?}");
    // When it starts, stock may remove such hints for as long as it has not counted the Nodes.
    second.patch::<Service>("auto", topology_mode("Disabled")).await?;
    hints_are(&second, "auto", &["-"; 6]).await?;
    fleet.stop().await?;

    let before = endpoint_writes(&second);
    let _stock =
        Stock::start(&cluster, StockOptions { name: "again".into(), ..StockOptions::default() }).await?;
    first.create(service("proof")).await?;
    endpoints_list(&first, "proof", &[]).await?;
    slices_list(&first, "proof", &["none"]).await?;
    second.settle().await?;
    let news = endpoint_writes(&second).split_off(before.len());
    ensure!(news.is_empty(), "stock rewrote Bulkhead's work: {news:#?}");
    Ok(())
}

fn endpoint_writes(cx: &Cx) -> Vec<Write> {
    cx.writes().into_iter().filter(|write| write.resource.starts_with("endpoint")).collect()
}

/// Makes Services of every shape, and checks on the way that one pod's change rewrites one slice of several.
async fn fill(cx: &Cx) -> Result<()> {
    let on_node =
        |pod: Pod| pod.spec(json!({"nodeName": "node-0002", "hostname": "host", "subdomain": "ports"}));
    let pods = [
        on_node(pod_with_admin_sidecar("a", "web")),
        on_node(pod_serving("b", "web", 8081)),
        on_node(pod_serving("c", "web", 8082)),
    ];
    for pod in pods.into_iter().chain(["d", "e", "f"].map(|name| pod_in_zone_a(name, "web"))) {
        cx.create(pod).await?;
    }
    let pods = cx.ready_pods("web", 6).await?;
    let services = [
        service_with_three_ports("ports"),
        // Without a port, stock 1.34 rewrites the slices on every sync, its own too.
        headless_dual_stack("headless").spec(json!({"ports": [{"port": 80}]})),
        service("near").spec(json!({"trafficDistribution": "PreferSameNode"})),
        service("auto").with(topology_mode("Auto")),
    ];
    for service in services {
        cx.create(service.spec(json!({"selector": {"app": "web"}}))).await?;
    }
    cx.create(service("empty")).await?;
    cx.create(without_selector("db")).await?;
    cx.create(hand_made("db")).await?;
    slices_list(cx, "db", MIRRORED).await?;
    hints_are(cx, "auto", &["zone-a", "zone-a", "zone-b", "zone-b", "zone-c", "zone-c"]).await?;
    cx.wait_for_all::<EndpointSlice>(&of_service("near"), "are three", |slices| slices.len() == 3).await?;

    let before = endpoint_writes(cx).len();
    cx.patch::<Service>("auto", json!({"spec": {"publishNotReadyAddresses": true}})).await?;
    cx.kubelets().set_ready(&pods[5], false).await?;
    cx.wait_for::<Endpoints>("near", "has an unready pod", |it| {
        !field(it, "/subsets/0/notReadyAddresses").is_null()
    })
    .await?;
    cx.settle().await?;
    let mut news = endpoint_writes(cx).split_off(before);
    news.retain(|write| write.name.starts_with("near-") && write.verb != Verb::Create);
    ensure!(news.len() == 1, "{news:#?}");
    Ok(())
}
