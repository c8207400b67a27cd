//! The controllers' exact calls and writes, against a provider that answers at once.

mod addresses;
mod instances;
mod load_balancers;
mod routes;

use std::sync::{Arc, Mutex, MutexGuard};

use async_trait::async_trait;
use bulkhead_proto::provider::{
    Capabilities, Ingress, InstanceMetadata, InstanceState, LoadBalancerId, LoadBalancerSpec, Node, Route,
};
use bulkhead_provider::{Cloud, Provider, ProviderError, Reply};
use bulkhead_runtime::Grant;
use bulkhead_views::testing::*;
use serde_json::{Value, json};

use super::load_balancers::service::FINALIZER;
use crate::Settings;

#[derive(Debug, Default)]
struct Fake(Mutex<Script>);

#[derive(Debug, Default)]
struct Script {
    calls: Vec<String>,
    /// Calls that start with this text fail.
    failing: Option<(&'static str, ProviderError)>,
    state: InstanceState,
    metadata: InstanceMetadata,
    routes: Vec<Route>,
}

impl Fake {
    fn script(&self) -> MutexGuard<'_, Script> {
        self.0.lock().unwrap()
    }

    fn fail(&self, calls: &'static str) {
        self.script().failing = Some((calls, ProviderError::Failed("down".into())));
    }

    /// Those since the last look.
    fn calls(&self) -> Vec<String> {
        std::mem::take(&mut self.script().calls)
    }

    fn reply<T>(&self, call: String, answer: impl FnOnce(&Script) -> T) -> Reply<T> {
        let mut script = self.script();
        let failure = script.failing.clone().filter(|(prefix, _)| call.starts_with(prefix));
        script.calls.push(call);
        failure.map_or_else(|| Ok(answer(&script)), |(_, error)| Err(error))
    }
}

fn names(nodes: &[Node]) -> String {
    nodes.iter().map(|node| node.name.as_str()).collect::<Vec<_>>().join(",")
}

fn ingress(_: &Script) -> Vec<Ingress> {
    vec![Ingress { ip: "192.0.2.1".into(), ..Ingress::default() }]
}

#[async_trait]
impl Provider for Fake {
    async fn capabilities(&self, _: &Grant) -> Reply<Capabilities> {
        self.reply("capabilities".into(), |_| Capabilities {
            instances: true,
            load_balancers: true,
            routes: true,
        })
    }

    async fn instance_state(&self, _: &Grant, _: Node) -> Reply<InstanceState> {
        self.reply("state".into(), |script| script.state)
    }

    async fn instance_metadata(&self, _: &Grant, _: Node) -> Reply<InstanceMetadata> {
        self.reply("metadata".into(), |script| script.metadata.clone())
    }

    async fn load_balancer(&self, _: &Grant, _: LoadBalancerId) -> Reply<Vec<Ingress>> {
        self.reply("get".into(), ingress)
    }

    async fn ensure_load_balancer(
        &self,
        _: &Grant,
        _: LoadBalancerId,
        spec: LoadBalancerSpec,
        nodes: Vec<Node>,
    ) -> Reply<Vec<Ingress>> {
        self.reply(format!("ensure [{}] [{}]", names(&nodes), spec.source_ranges.join(",")), ingress)
    }

    async fn update_load_balancer(
        &self,
        _: &Grant,
        _: LoadBalancerId,
        _: LoadBalancerSpec,
        nodes: Vec<Node>,
    ) -> Reply<()> {
        self.reply(format!("update [{}]", names(&nodes)), |_| ())
    }

    async fn delete_load_balancer(&self, _: &Grant, id: LoadBalancerId) -> Reply<()> {
        self.reply(format!("delete {}", id.uid), |_| ())
    }

    async fn routes(&self, _: &Grant) -> Reply<Vec<Route>> {
        self.reply("list".into(), |script| script.routes.clone())
    }

    async fn create_route(&self, _: &Grant, destination: String, node: Node) -> Reply<()> {
        self.reply(format!("create {destination} {}", node.name), |_| ())
    }

    async fn delete_route(&self, _: &Grant, route: Route) -> Reply<()> {
        self.reply(format!("delete {}", route.destination_cidr), |_| ())
    }
}

fn node(name: &str) -> Value {
    json!({"metadata": {"name": name}})
}

fn new_service() -> Value {
    json!({"metadata": {"name": "web"}, "spec": {"type": "LoadBalancer", "ipFamilies": ["IPv4"]}})
}

fn held_service() -> Value {
    new_service().with(json!({"metadata": {"finalizers": [FINALIZER]}}))
}

fn showing(ips: &[&str]) -> Value {
    let ingress: Vec<_> = ips.iter().map(|ip| json!({"ip": ip, "ipMode": "VIP"})).collect();
    json!({"status": {"loadBalancer": {"ingress": (!ips.is_empty()).then_some(ingress)}}})
}

#[test]
fn the_controllers_run_only_with_a_provider_and_then_behind_its_lease() {
    let running = |flags: &[&str], has_cloud: bool| {
        let mut settings = Settings::parse(flags.iter().copied()).unwrap();
        if has_cloud {
            settings.set_cloud(Cloud { provider: Arc::new(Fake::default()), pools: None });
        }
        let selection = settings.select();
        assert!(selection.missing.iter().all(|(name, _)| !name.contains("cloud") && !name.contains("route")));
        selection
            .controllers
            .iter()
            .filter(|it| it.lease() == Some(super::LEASE))
            .map(|it| it.name())
            .collect::<Vec<_>>()
    };
    let range = "--cluster-cidr=10.0.0.0/8";
    assert!(running(&[range, "--controllers=*,service"], false).is_empty());
    assert_eq!(
        running(&[range], true),
        [
            "service-lb-controller",
            "node-route-controller",
            "cloud-node-controller",
            "cloud-node-lifecycle-controller"
        ]
    );
    assert!(!running(&[range, "--configure-cloud-routes=false"], true).contains(&"node-route-controller"));
}
