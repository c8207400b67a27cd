//! One small task per bound pod, fed by the one pod watch.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::sync::Notify;
use tokio_util::task::AbortOnDropHandle;

use super::life::{Life, Orders, Pod, Stage};
use super::state::{RETRY, Shared, SimulatedPod, State};
use super::status::{self, Addresses};
use super::steer::Behaviour;
use crate::api::{self, Action, Change};

enum Step {
    Report { path: String, patch: Value, life: Life },
    Remove { path: String },
    Rest { until: Option<Timestamp> },
}

impl Shared {
    pub(super) fn on_pod(self: &Arc<Self>, change: Change<Pod>) {
        let mut state = self.state.lock();
        match change {
            Change::Listed(pods) => {
                let listed: HashSet<_> = pods.iter().map(|pod| &pod.metadata.uid).collect();
                state.pods.retain(|uid, _| listed.contains(uid));
                pods.into_iter().for_each(|pod| self.track(&mut state, pod));
            }
            Change::Updated(pod) => self.track(&mut state, pod),
            Change::Deleted(pod) => drop(state.pods.remove(&pod.metadata.uid)),
        }
    }

    fn track(self: &Arc<Self>, state: &mut State, pod: Pod) {
        if let Some(known) = state.pods.get_mut(&pod.metadata.uid) {
            known.pod = pod;
            if self.options.defends_readiness {
                known.correct_readiness();
            }
            known.wake.notify_one();
        } else if !state.closed {
            let (uid, wake) = (pod.metadata.uid.clone(), Arc::new(Notify::new()));
            let task = tokio::spawn(self.clone().run_pod(uid.clone(), wake.clone()));
            let simulated = SimulatedPod {
                pod,
                orders: Orders::default(),
                life: None,
                reported: None,
                wake,
                addresses: Addresses::of_pod(state.pods_seen),
                removed: false,
                _task: AbortOnDropHandle::new(task),
            };
            state.pods_seen += 1;
            state.pods.insert(uid, simulated);
        }
    }

    async fn run_pod(self: Arc<Self>, uid: String, wake: Arc<Notify>) {
        loop {
            // Deciding only once a slot is free keeps what is sent fresh under load.
            let Ok(slot) = self.pod_slots.acquire().await else { return };
            let Some(step) = self.next_step(&uid) else { return };
            let (result, life) = match step {
                Step::Report { path, patch, life } => {
                    (api::write(&self.client, &path, Action::StrategicPatch(&patch)).await, Some(life))
                }
                Step::Remove { path } => {
                    let options = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": uid}});
                    (api::write(&self.client, &path, Action::Delete(&options)).await, None)
                }
                Step::Rest { until } => {
                    drop(slot);
                    let left =
                        until.map(|at| Timestamp::now().duration_until(at).try_into().unwrap_or_default());
                    let _ = tokio::time::timeout(left.unwrap_or(Duration::MAX), wake.notified()).await;
                    continue;
                }
            };
            drop(slot);
            if let Err(error) = result {
                // If the pod is gone, the watch soon ends this task.
                tracing::debug!(uid, "a simulated kubelet's write failed: {error}");
                tokio::time::sleep(RETRY).await;
            } else if let Some(simulated) = self.state.lock().pods.get_mut(&uid) {
                match life {
                    Some(life) => simulated.reported = Some(life),
                    None => simulated.removed = true,
                }
            }
        }
    }

    fn next_step(&self, uid: &str) -> Option<Step> {
        let State { pods, nodes, .. } = &mut *self.state.lock();
        let SimulatedPod { pod, orders, life, reported, addresses, removed, .. } = pods.get_mut(uid)?;
        let Some(node) = nodes.get(&pod.spec.node_name).filter(|node| node.working) else {
            return Some(Step::Rest { until: None });
        };
        let now = Timestamp::now();
        let life = life.get_or_insert_with(|| Life::new(now));
        let path = format!("/api/v1/namespaces/{}/pods/{}", pod.metadata.namespace, pod.metadata.name);

        let mut until = None;
        // A pod that somebody else has ended stays as they left it.
        if !pod.status.is_terminal() {
            let image = pod.spec.containers.first().map_or("", |container| &container.image);
            let succeed_after = self.options.succeed_after.filter(|_| pod.spec.restart_policy != "Always");
            match Behaviour::of(&pod.metadata.annotations, image, succeed_after) {
                Ok(wish) => until = life.advance(pod, &wish, orders, now),
                Err(_) if life.is_over() => {}
                Err(error) => {
                    life.stage = Stage::Rejected { message: format!("Pod was rejected: {error:#}") }
                }
            }
            if reported.as_ref() != Some(life) {
                let patch = status::patch(pod, life, node.addresses, *addresses);
                return Some(Step::Report { path: path + "/status", patch, life: life.clone() });
            }
        }
        let in_grace = pod.metadata.deletion_grace_period_seconds.is_some_and(|seconds| seconds > 0);
        if in_grace && !*removed && (life.is_over() || pod.status.is_terminal()) {
            return Some(Step::Remove { path });
        }
        Some(Step::Rest { until })
    }
}
