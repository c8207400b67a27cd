//! Nodes fail and return, one at a time, while others join and leave.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use bulkhead_testbed::api::{self, Action};
use bulkhead_testbed::wait::until;
use bulkhead_testbed::{Cluster, NodeSpec};
use futures::future::LocalBoxFuture;
use rand::RngExt;
use rand::rngs::StdRng;
use serde_json::json;

use super::workload::{Workload, insist};
use crate::chaos::cluster::NODES;
use crate::chaos::history::Node;
use crate::workload::small_pod;

const EVERY: Duration = Duration::from_secs(1);
const MOST_NEWCOMERS: usize = 7;
/// Keeps pods off the nodes that leave. They would be collected only after 40 s.
const NO_PODS: &str = "example.com/newcomer";

pub struct Nodes {
    cluster: Arc<Cluster>,
    rng: StdRng,
    /// The node that is down, and for how many more changes.
    failed: Option<(String, u32)>,
    newcomers: VecDeque<String>,
    joined: usize,
}

impl Nodes {
    pub fn new(cluster: Arc<Cluster>, rng: StdRng) -> Self {
        Self { cluster, rng, failed: None, newcomers: VecDeque::new(), joined: 0 }
    }

    fn fail_or_return(&mut self) -> Result<()> {
        match self.failed.take() {
            Some((name, 0)) => self.cluster.kubelets.resume_node(&name)?,
            Some((name, left)) => self.failed = Some((name, left - 1)),
            None => {
                // The other half never fails, so nothing can excuse an eviction there.
                let name = format!("node-{:04}", self.rng.random_range(1..=NODES / 2));
                self.cluster.kubelets.stop_node(&name)?;
                self.failed = Some((name, self.rng.random_range(2..16)));
            }
        }
        Ok(())
    }

    async fn join(&mut self) -> Result<()> {
        if self.newcomers.len() == MOST_NEWCOMERS
            && let Some(oldest) = self.newcomers.pop_front()
        {
            // Its kubelet is gone already if the Node is.
            let _ = self.cluster.kubelets.stop_node(&oldest);
            self.delete(&oldest).await?;
        }
        self.joined += 1;
        let name = format!("newcomer-{:04}", self.joined);
        let spec =
            NodeSpec { keep_not_ready_taint: true, ..NodeSpec::new(&name).taint(NO_PODS, "", "NoSchedule") };
        match self.cluster.kubelets.add_node(&spec).await {
            Ok(()) => self.newcomers.push_back(name),
            // The apiserver is restarting, and may have stored a Node that has no kubelet.
            Err(_) => self.delete(&name).await?,
        }
        Ok(())
    }

    /// A short run can end without any eviction, since a node may be back before the fleet is.
    async fn lose_a_pod(&self) -> Result<()> {
        let (node, pods) = ("node-0001", "/api/v1/namespaces/default/pods");
        let mut pod = json!({"metadata": {"name": "last"}, "spec": small_pod()});
        pod["spec"]["nodeName"] = node.into();
        pod["spec"]["tolerations"] = json!([{"key": "node.kubernetes.io/unreachable", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 1}]);
        insist(&self.cluster, pods, Action::Create(&pod)).await?;
        self.cluster.kubelets.stop_node(node)?;
        let is_evicted = || async {
            match api::call(self.cluster.client(), &format!("{pods}/last"), Action::Get).await {
                Ok(pod) => ensure!(pod["metadata"]["deletionTimestamp"].is_string(), "it is still there"),
                Err(error) => ensure!(api::refusal(&error) == Some(404), error),
            }
            Ok(())
        };
        until("a silent node's pod is evicted", is_evicted).await
    }

    async fn delete(&self, name: &str) -> Result<()> {
        insist(&self.cluster, &format!("/api/v1/nodes/{name}"), Action::Delete(&json!({}))).await
    }

    async fn check(&self) -> Result<()> {
        let nodes = api::list::<Node>(self.cluster.client(), "/api/v1/nodes").await?.items;
        ensure!(nodes.len() == NODES + self.newcomers.len(), "there are {} nodes", nodes.len());
        for node in &nodes {
            let (name, spec) = (&node.metadata.name, &node.spec);
            ensure!(spec.pod_cidrs.len() == 2, "{name} has the CIDRs {:?}", spec.pod_cidrs);
            ensure!(node.readiness() == Some("True"), "{name} is not ready");
            let taints: Vec<_> = spec.taints.iter().map(|taint| taint.key.as_str()).collect();
            let wanted: &[&str] = if self.newcomers.contains(name) { &[NO_PODS] } else { &[] };
            ensure!(taints == wanted, "{name} has the taints {taints:?}");
        }
        Ok(())
    }
}

impl Workload for Nodes {
    fn change(&mut self) -> LocalBoxFuture<'_, Result<Duration>> {
        Box::pin(async {
            self.fail_or_return()?;
            for _ in 0..self.rng.random_range(0..=2) {
                self.join().await?;
            }
            Ok(EVERY)
        })
    }

    fn round_off(&self) -> LocalBoxFuture<'_, Result<()>> {
        Box::pin(self.lose_a_pod())
    }

    fn check_converged(&self) -> LocalBoxFuture<'_, Result<()>> {
        Box::pin(self.check())
    }
}
