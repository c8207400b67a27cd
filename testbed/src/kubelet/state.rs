//! What the kubelets' tasks share.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use kube::Client;
use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore};
use tokio_util::task::AbortOnDropHandle;

use super::life::{Life, Orders, Pod, Status};
use super::status::Addresses;

pub(super) const RETRY: Duration = Duration::from_millis(500);
#[derive(Clone, Debug)]
pub struct KubeletOptions {
    /// How often each node renews its Lease.
    pub heartbeat: Duration,
    /// Lets pods that can finish, such as a Job's, succeed after this long unless steered otherwise.
    /// By default they run until told.
    pub succeed_after: Option<Duration>,
    /// Undoes others' changes to a pod's readiness whenever it sees one, as a real kubelet does. By default that happens
    /// only when a node resumes, so that tests see what controllers wrote.
    pub defends_readiness: bool,
}

impl Default for KubeletOptions {
    fn default() -> Self {
        Self { heartbeat: Duration::from_secs(10), succeed_after: None, defends_readiness: false }
    }
}

pub(super) struct Shared {
    pub client: Client,
    pub options: KubeletOptions,
    pub state: Mutex<State>,
    pub pod_slots: Semaphore,
    /// Apart from the pods', so that a burst of pods cannot make nodes look dead.
    pub node_slots: Semaphore,
}

#[derive(Default)]
pub(super) struct State {
    /// By name.
    pub nodes: HashMap<String, SimulatedNode>,
    /// By UID.
    pub pods: HashMap<String, SimulatedPod>,
    pub nodes_seen: u32,
    pub pods_seen: u32,
    pub closed: bool,
}

impl State {
    /// Catches up on a node's pods, and corrects readiness that was changed while the node was away.
    pub fn resync_pods_on(&mut self, node: &str) {
        for simulated in self.pods.values_mut().filter(|simulated| simulated.pod.spec.node_name == node) {
            simulated.correct_readiness();
            simulated.wake.notify_one();
        }
    }
}

pub(super) struct SimulatedNode {
    pub working: bool,
    pub addresses: Addresses,
    /// Conditions that a test has set.
    pub overrides: BTreeMap<String, bool>,
    pub wake: Arc<Notify>,
    pub uid: String,
    pub seen: Status,
    pub _task: AbortOnDropHandle<()>,
}

pub(super) struct SimulatedPod {
    pub pod: Pod,
    pub orders: Orders,
    /// None until a working node has looked at it.
    pub life: Option<Life>,
    /// What the apiserver was last told. Others' edits to the status are not undone, so that tests see them.
    pub reported: Option<Life>,
    pub wake: Arc<Notify>,
    pub addresses: Addresses,
    pub removed: bool,
    pub _task: AbortOnDropHandle<()>,
}

impl SimulatedPod {
    pub fn correct_readiness(&mut self) {
        let stored_ready = self.pod.status.condition("Ready") == Some("True");
        if let Some(life) = self.life.as_mut().filter(|life| life.ready.on != stored_ready) {
            life.ready.since = Timestamp::now();
            self.reported = None;
        }
    }
}
