//! Simulated nodes: registration, heartbeats and conditions.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Taint;
use serde_json::{Value, json};
use tokio::sync::Notify;
use tokio_util::task::AbortOnDropHandle;

use super::life::Status;
use super::state::{RETRY, Shared, SimulatedNode};
use super::status::{Addresses, time};
use crate::api::{self, Action, Change, Slim, Unread};

const LEASES: &str = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases";

/// Each condition that a kubelet owns, its healthy value, and its reason when true and when false.
const CONDITIONS: [(&str, bool, &str, &str); 4] = [
    ("MemoryPressure", false, "KubeletHasInsufficientMemory", "KubeletHasSufficientMemory"),
    ("DiskPressure", false, "KubeletHasDiskPressure", "KubeletHasNoDiskPressure"),
    ("PIDPressure", false, "KubeletHasInsufficientPID", "KubeletHasSufficientPID"),
    ("Ready", true, "KubeletReady", "KubeletNotReady"),
];

#[derive(Clone, Debug)]
pub struct NodeSpec {
    pub name: String,
    pub zone: String,
    /// Added to a real kubelet's labels.
    pub labels: BTreeMap<String, String>,
    pub taints: Vec<Taint>,
    /// Leaves the apiserver's not-ready taint for a node controller to remove.
    pub keep_not_ready_taint: bool,
}

impl NodeSpec {
    pub fn new(name: &str) -> Self {
        let (labels, taints) = Default::default();
        Self { name: name.into(), zone: "zone-a".into(), labels, taints, keep_not_ready_taint: false }
    }

    pub fn in_zone(self, zone: &str) -> Self {
        Self { zone: zone.into(), ..self }
    }

    pub fn label(mut self, key: &str, value: &str) -> Self {
        self.labels.insert(key.into(), value.into());
        self
    }

    pub fn taint(mut self, key: &str, value: &str, effect: &str) -> Self {
        self.taints.push(Taint {
            key: key.into(),
            value: Some(value.into()),
            effect: effect.into(),
            time_added: None,
        });
        self
    }

    fn manifest(&self, addresses: Addresses) -> Value {
        let mut labels = json!({
            "kubernetes.io/hostname": self.name,
            "kubernetes.io/os": "linux",
            "kubernetes.io/arch": "amd64",
            "beta.kubernetes.io/os": "linux",
            "beta.kubernetes.io/arch": "amd64",
            "node.kubernetes.io/instance-type": "simulated",
            "topology.kubernetes.io/region": "local",
            "topology.kubernetes.io/zone": self.zone,
        });
        for (key, value) in &self.labels {
            labels[key] = json!(value);
        }
        let room = json!({"cpu": "256", "memory": "1Ti", "ephemeral-storage": "4Ti", "pods": "1000"});
        json!({
            "apiVersion": "v1",
            "kind": "Node",
            "metadata": {
                "name": self.name,
                "labels": labels,
                "annotations": {"volumes.kubernetes.io/controller-managed-attach-detach": "true"},
            },
            "spec": {"taints": self.taints},
            "status": {
                "capacity": room,
                "allocatable": room,
                "addresses": [
                    {"type": "InternalIP", "address": addresses.0},
                    {"type": "InternalIP", "address": addresses.1},
                    {"type": "Hostname", "address": self.name},
                ],
                "conditions": conditions(&BTreeMap::new(), &Status::default()),
                "nodeInfo": {
                    "kubeletVersion": "v1.34.3",
                    "operatingSystem": "linux",
                    "architecture": "amd64",
                    "osImage": "Simulated",
                    "containerRuntimeVersion": "simulated://1",
                },
            },
        })
    }
}

/// The conditions that differ from what the apiserver has.
fn conditions(overrides: &BTreeMap<String, bool>, stored: &Status) -> Vec<Value> {
    let now = time(Timestamp::now());
    let differing = CONDITIONS.into_iter().filter_map(|(name, healthy, if_true, if_false)| {
        let on = overrides.get(name).copied().unwrap_or(healthy);
        let (status, reason) = if on { ("True", if_true) } else { ("False", if_false) };
        (stored.condition(name) != Some(status)).then(|| {
            json!({
                "type": name, "status": status, "reason": reason, "message": "simulated kubelet",
                "lastHeartbeatTime": now, "lastTransitionTime": now,
            })
        })
    });
    differing.collect()
}

impl Shared {
    pub(super) async fn register(self: &Arc<Self>, spec: &NodeSpec) -> Result<()> {
        let name = &spec.name;
        let addresses = {
            let mut state = self.state.lock();
            state.nodes_seen += 1;
            Addresses::of_node(state.nodes_seen)
        };
        let node = api::call(&self.client, "/api/v1/nodes", Action::Create(&spec.manifest(addresses)))
            .await
            .with_context(|| format!("cannot register node {name}"))?;
        if !spec.keep_not_ready_taint {
            // The apiserver taints every new Node, and there may be no node controller to undo that.
            let untaint = json!({"spec": {"taints": spec.taints}});
            api::write(&self.client, &format!("/api/v1/nodes/{name}"), Action::MergePatch(&untaint)).await?;
        }
        let node: Slim<Unread, Status> = serde_json::from_value(node)?;
        self.renew_lease(name, &node.metadata.uid).await?;

        let wake = Arc::new(Notify::new());
        let mut state = self.state.lock();
        let node = SimulatedNode {
            working: true,
            addresses,
            overrides: BTreeMap::new(),
            uid: node.metadata.uid,
            seen: node.status,
            _task: AbortOnDropHandle::new(tokio::spawn(self.clone().run_node(name.clone(), wake.clone()))),
            wake,
        };
        state.nodes.insert(name.clone(), node);
        state.resync_pods_on(name);
        Ok(())
    }

    pub(super) fn on_node(&self, change: Change<Slim<Unread, Status>>) {
        let nodes = &mut self.state.lock().nodes;
        let (stored, deleted) = match change {
            Change::Listed(all) => (all, false),
            Change::Updated(one) => (vec![one], false),
            Change::Deleted(one) => (vec![one], true),
        };
        for Slim { metadata, status, .. } in stored {
            let Some(node) = nodes.get_mut(&metadata.name).filter(|node| node.uid == metadata.uid) else {
                continue;
            };
            if deleted {
                nodes.remove(&metadata.name);
                continue;
            }
            if !conditions(&node.overrides, &status).is_empty() {
                node.wake.notify_one();
            }
            node.seen = status;
        }
    }

    async fn run_node(self: Arc<Self>, name: String, wake: Arc<Notify>) {
        // Nodes that registered together should not beat together.
        let mut pause = self.options.heartbeat.mul_f64(rand::random());
        loop {
            let _ = tokio::time::timeout(pause, wake.notified()).await;
            let beat = self
                .beat(&name)
                .await
                .inspect_err(|error| tracing::debug!(name, "heartbeat failed: {error}"));
            pause = if beat.is_ok() { self.options.heartbeat } else { RETRY };
        }
    }

    async fn beat(&self, name: &str) -> Result<()> {
        let _slot = self.node_slots.acquire().await?;
        let (uid, wrong) = match self.state.lock().nodes.get(name).filter(|node| node.working) {
            Some(node) => (node.uid.clone(), conditions(&node.overrides, &node.seen)),
            None => return Ok(()),
        };
        self.renew_lease(name, &uid).await?;
        if !wrong.is_empty() {
            let patch = json!({"status": {"conditions": wrong}});
            api::write(&self.client, &format!("/api/v1/nodes/{name}/status"), Action::StrategicPatch(&patch))
                .await?;
        }
        Ok(())
    }

    async fn renew_lease(&self, name: &str, uid: &str) -> kube::Result<()> {
        let lease = json!({
            "apiVersion": "coordination.k8s.io/v1",
            "kind": "Lease",
            "metadata": {
                "name": name,
                "ownerReferences": [{"apiVersion": "v1", "kind": "Node", "name": name, "uid": uid}],
            },
            "spec": {"holderIdentity": name, "leaseDurationSeconds": 40, "renewTime": format!("{:.6}", Timestamp::now())},
        });
        match api::write(&self.client, &format!("{LEASES}/{name}"), Action::MergePatch(&lease)).await {
            Err(error) if api::refusal(&error) == Some(404) => {
                api::write(&self.client, LEASES, Action::Create(&lease)).await
            }
            result => result,
        }
    }
}
