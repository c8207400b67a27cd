//! The cloud controllers and the node agent, against stand-ins on loopback.

mod agent;
mod contract;
mod flows;
mod pools;
mod troubles;

use std::sync::Arc;

use bulkhead_testbed::provider::{MockProvider, static_flags};
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{Node, Service};

use crate::harness::*;

const UNINITIALIZED: &str = "node.cloudprovider.kubernetes.io/uninitialized";
const SHUT_DOWN: &str = "node.cloudprovider.kubernetes.io/shutdown";

pub fn scenarios() -> Vec<Scenario> {
    vec![
        own_cluster(a_provider_is_followed_through_its_faults_and_moves),
        own_cluster(the_static_provider_and_the_node_agent_serve_a_cluster).patient(),
        own_cluster(contract::the_check_tells_a_sound_provider_from_a_flawed_one),
    ]
}

async fn a_provider_is_followed_through_its_faults_and_moves(lab: &Lab) -> Result<()> {
    let provider = &MockProvider::start(None)?;
    let config = lab.dir().join("cloud.conf");
    std::fs::write(&config, "tenant = a")?;
    let cluster = lab.cluster(ClusterOptions { nodes: 2, scheduler: false, ..lab.cluster_options() }).await?;
    let flags = [
        format!("--cloud-provider=http://{}", provider.address()),
        format!("--cloud-config={}", config.display()),
        format!("--cloud-provider-timeout={}s", troubles::DEADLINE.as_secs()),
        "--cluster-name=shop".into(),
        "--route-reconciliation-period=1s".into(),
        "--node-status-update-frequency=1s".into(),
    ];
    let cx = &start(lab, &cluster, &flags).await?;
    flows::load_balancers(cx, provider).await.context("load balancers")?;
    tokio::try_join!(flows::routes(cx, provider), flows::nodes(cx, provider))?;
    troubles::a_silent_provider_harms_nothing(cx, provider).await.context("a silent provider")?;
    troubles::nothing_leaks(cx, provider).await.context("an erratic provider")?;
    cx.engine()?.check()
}

async fn the_static_provider_and_the_node_agent_serve_a_cluster(lab: &Lab) -> Result<()> {
    let cluster = lab
        .cluster(ClusterOptions { nodes: 0, scheduler: false, audit: false, ..lab.cluster_options() })
        .await?;
    let cx = &start(lab, &cluster, &static_flags(&cluster, pools::POOLS)?).await?;
    agent::run(lab, cx).await.context("the agent")?;
    tokio::try_join!(pools::no_address_is_given_twice(cx), pools::the_inventory_is_followed(cx))?;
    cx.engine()?.check()
}

async fn start(lab: &Lab, cluster: &Arc<Cluster>, flags: &[String]) -> Result<Cx> {
    let mut options = lab.fleet_options();
    options.worker_flags.extend_from_slice(flags);
    let engine = Arc::new(Engine::from(Fleet::start(cluster, options).await?));
    let cx = lab.cx(cluster, Some(&engine), "cloud").await?;
    let is_held = |lease: &Lease| {
        field(lease, "/spec/holderIdentity").as_str().is_some_and(|holder| !holder.is_empty())
    };
    cx.in_namespace("kube-system").wait_for("cloud-controller-manager", "is held", is_held).await?;
    Ok(cx)
}

fn load_balancer(name: &str) -> Service {
    service(name)
        .spec(json!({"type": "LoadBalancer", "selector": null, "allocateLoadBalancerNodePorts": false}))
}

fn ingress_ips(service: &Service) -> Vec<String> {
    let ingress = service
        .status
        .iter()
        .flat_map(|status| &status.load_balancer)
        .flat_map(|it| it.ingress.iter().flatten());
    ingress.filter_map(|ingress| ingress.ip.clone()).collect()
}

async fn served(cx: &Cx, name: &str) -> Result<Service> {
    cx.wait_for(name, "has an address", |service| !ingress_ips(service).is_empty()).await
}

/// It has no kubelet, so it is never ready.
fn bare_node(name: &str) -> Node {
    object(name, json!({}))
}

fn new_node(name: &str) -> Node {
    object(
        name,
        json!({"spec": {"taints": [{"key": UNINITIALIZED, "value": "true", "effect": "NoSchedule"}]}}),
    )
}

fn has_taint(node: &Node, key: &str) -> bool {
    node.spec.iter().flat_map(|spec| spec.taints.iter().flatten()).any(|taint| taint.key == key)
}

async fn initialized(cx: &Cx, name: &str) -> Result<Node> {
    cx.wait_for(name, "is initialized", |node| !has_taint(node, UNINITIALIZED)).await
}

/// As `InternalIP 10.0.0.4`, in order.
fn addresses(node: &Node) -> Vec<String> {
    node.status
        .iter()
        .flat_map(|status| status.addresses.iter().flatten())
        .map(|it| format!("{} {}", it.type_, it.address))
        .collect()
}

fn label<'a>(node: &'a Node, key: &str) -> &'a str {
    node.labels().get(key).map_or("", String::as_str)
}
