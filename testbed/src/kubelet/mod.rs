//! Simulated kubelets: nodes that heartbeat, and pods that start, finish and go without running anything.

mod life;
mod nodes;
mod pods;
mod state;
mod status;
mod steer;

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1::Pod;
use kube::{Client, ResourceExt};
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio_util::task::AbortOnDropHandle;

use self::life::Orders;
pub use self::nodes::NodeSpec;
pub use self::state::KubeletOptions;
use self::state::{Shared, SimulatedNode, SimulatedPod, State};
pub use self::steer::Steer;
use crate::api::follow;
use crate::wait::until;

const WRITES_IN_FLIGHT: usize = 16;

/// Every node's kubelet.
pub struct Kubelets {
    shared: Arc<Shared>,
    _watches: [AbortOnDropHandle<()>; 2],
}

impl Kubelets {
    pub(crate) fn start(client: Client, options: KubeletOptions) -> Self {
        let shared = Arc::new(Shared {
            client: client.clone(),
            options,
            state: Mutex::default(),
            pod_slots: Semaphore::new(WRITES_IN_FLIGHT),
            node_slots: Semaphore::new(WRITES_IN_FLIGHT),
        });
        let (for_pods, for_nodes) = (shared.clone(), shared.clone());
        let bound_pods = "/api/v1/pods?fieldSelector=spec.nodeName%21%3D";
        let watches = [
            tokio::spawn(follow(client.clone(), bound_pods.into(), move |change| for_pods.on_pod(change))),
            tokio::spawn(follow(client, "/api/v1/nodes".into(), move |change| for_nodes.on_node(change))),
        ];
        Self { shared, _watches: watches.map(AbortOnDropHandle::new) }
    }

    /// Registers a node. Deleting the Node ends its kubelet.
    pub async fn add_node(&self, spec: &NodeSpec) -> Result<()> {
        self.shared.register(spec).await
    }

    /// Registers `node-0001`, `node-0002` and so on, taking turns over `zone-a`, `zone-b` and `zone-c`.
    pub async fn add_nodes(&self, count: usize) -> Result<()> {
        let first = self.shared.state.lock().nodes_seen as usize;
        let add = |index: usize| async move {
            let zone = ["zone-a", "zone-b", "zone-c"][index % 3];
            self.add_node(&NodeSpec::new(&format!("node-{:04}", index + 1)).in_zone(zone)).await
        };
        futures::stream::iter(first..first + count)
            .map(add)
            .buffer_unordered(WRITES_IN_FLIGHT)
            .try_collect()
            .await
    }

    /// Silences a node: no heartbeats, and its pods neither start, finish nor go.
    pub fn stop_node(&self, name: &str) -> Result<()> {
        self.change_node(name, |node| node.working = false)
    }

    /// Brings a node back. It reports itself, and once each pod whose stored readiness is wrong.
    pub fn resume_node(&self, name: &str) -> Result<()> {
        self.change_node(name, |node| node.working = true)?;
        self.shared.state.lock().resync_pods_on(name);
        Ok(())
    }

    /// Makes a node report `Ready`, `MemoryPressure`, `DiskPressure` or `PIDPressure` as given.
    pub fn set_node_condition(&self, name: &str, condition: &str, on: bool) -> Result<()> {
        self.change_node(name, |node| {
            node.overrides.insert(condition.into(), on);
        })
    }

    fn change_node(&self, name: &str, change: impl FnOnce(&mut SimulatedNode)) -> Result<()> {
        let mut state = self.shared.state.lock();
        let node =
            state.nodes.get_mut(name).with_context(|| format!("no simulated node is called {name}"))?;
        change(node);
        node.wake.notify_one();
        Ok(())
    }

    /// Makes every node work and report itself healthy.
    pub(crate) fn heal(&self) {
        let mut state = self.shared.state.lock();
        let mut healed = Vec::new();
        for (name, node) in
            state.nodes.iter_mut().filter(|(_, node)| !node.working || !node.overrides.is_empty())
        {
            node.working = true;
            node.overrides.clear();
            node.wake.notify_one();
            healed.push(name.clone());
        }
        healed.iter().for_each(|name| state.resync_pods_on(name));
    }

    /// Makes a pod's readiness probe pass or fail from now on, and waits until its status says so, or until the pod is
    /// gone: a controller may delete it for that very report.
    pub async fn set_ready(&self, pod: &Pod, ready: bool) -> Result<()> {
        self.order(pod, |orders| orders.ready = Some(ready)).await?;
        self.until_reported(pod, |simulated| {
            simulated
                .is_none_or(|it| it.reported.as_ref().is_some_and(|life| life.containers_ready.on == ready))
        })
        .await
    }

    /// Makes a pod's containers exit, and waits until its status says so. Its restart policy decides
    /// whether that ends the pod.
    pub async fn finish(&self, pod: &Pod, exit_code: i32) -> Result<()> {
        self.order(pod, |orders| orders.exit = Some(exit_code)).await?;
        self.until_reported(pod, |simulated| {
            simulated.is_none_or(|it| it.orders.exit.is_none() && it.reported == it.life)
        })
        .await
    }

    /// Lets a pod that holds its termination go, now or when it is deleted.
    pub async fn release(&self, pod: &Pod) -> Result<()> {
        self.order(pod, |orders| orders.released = true).await
    }

    async fn order(&self, pod: &Pod, give: impl Fn(&mut Orders)) -> Result<()> {
        let uid = pod.uid().context("the pod has no UID: pass one that was read from the apiserver")?;
        let deliver = || async {
            let mut state = self.shared.state.lock();
            let simulated = state.pods.get_mut(&uid).context("it is unscheduled or gone")?;
            give(&mut simulated.orders);
            simulated.wake.notify_one();
            Ok(())
        };
        until(&format!("a kubelet has pod {}", pod.name_any()), deliver).await
    }

    async fn until_reported(&self, pod: &Pod, is_done: impl Fn(Option<&SimulatedPod>) -> bool) -> Result<()> {
        let uid = pod.uid().unwrap_or_default();
        let reported = || async {
            let state = self.shared.state.lock();
            let simulated = state.pods.get(&uid);
            ensure!(is_done(simulated), "it last reported {:?}", simulated.map(|it| &it.reported));
            Ok(())
        };
        until(&format!("the kubelet has reported on pod {}", pod.name_any()), reported).await
    }
}

impl Drop for Kubelets {
    fn drop(&mut self) {
        // The state owns the tasks and the tasks share the state, so it would never drop by itself.
        *self.shared.state.lock() = State { closed: true, ..State::default() };
    }
}
