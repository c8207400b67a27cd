//! What happens in the modelled cluster apart from its controllers: heartbeats, and pods that end and start.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use bulkhead_model::shard::hash_name;
use jiff::{Timestamp, Unit};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::{Instant, interval, sleep};

use super::stencil::Item;
use super::store::{Key, LEASES, NODES, PODS, Store};

/// In simulated seconds, as kubelets have them.
const LEASE_PERIOD: f64 = 10.0;
const STATUS_PERIOD: f64 = 300.0;

/// Pods end some at a time, as in a rolling update.
const BATCH: usize = 5;

/// In simulated time. A relay lets the events of a busy watch gather for this long, so they come in batches as at full speed.
const TICK: Duration = Duration::from_millis(40);

/// These two are not slowed, since they cost nothing.
const SCHEDULING: Duration = Duration::from_millis(100);
const STARTING_OR_STOPPING: Duration = Duration::from_secs(1);

pub fn now() -> Value {
    json!(Timestamp::now().round(Unit::Second).ok())
}

pub struct Life {
    store: Arc<Mutex<Store>>,
    nodes: Vec<Key>,
    /// By rising hash.
    pub namespaces: Vec<String>,
    /// How many of each there have been: renewals of Leases, reports of nodes, and batches of pods.
    done: [usize; 3],
}

impl Life {
    pub fn new(store: Arc<Mutex<Store>>) -> Self {
        let (nodes, mut namespaces): (Vec<_>, Vec<_>) = {
            let store = store.lock();
            let nodes = store.list(NODES, "").map(|(key, _)| key.clone()).collect();
            (nodes, store.list(PODS, "").map(|((namespace, _), _)| namespace.to_string()).collect())
        };
        namespaces.dedup();
        namespaces.sort_by_cached_key(|name| hash_name(name));
        Self { store, nodes, namespaces, done: [0; 3] }
    }

    /// `speed` is in simulated seconds a second, and `starts` in pods a simulated second.
    pub async fn run(&mut self, speed: f64, starts: usize) -> Infallible {
        let nodes = self.nodes.len() as f64;
        let rates = [nodes / LEASE_PERIOD, nodes / STATUS_PERIOD, starts as f64 / BATCH as f64];
        let (began, before, mut ticks) = (Instant::now(), self.done, interval(TICK.div_f64(speed)));
        loop {
            ticks.tick().await;
            for (duty, rate) in rates.into_iter().enumerate() {
                let due = before[duty] + (began.elapsed().as_secs_f64() * speed * rate) as usize;
                for turn in std::mem::replace(&mut self.done[duty], due)..due {
                    let node = &self.nodes[turn % self.nodes.len()];
                    match duty {
                        0 => {
                            drop(self.store.lock().touch(LEASES, &("kube-node-lease".into(), node.1.clone())))
                        }
                        1 => drop(self.store.lock().touch(NODES, node)),
                        _ => self.end_pods(self.namespace_at(turn), BATCH),
                    }
                }
            }
        }
    }

    /// Steps of the golden ratio cover the hashes evenly at any length. With few turns, chance would else decide which worker
    /// is the busiest.
    fn namespace_at(&self, turn: usize) -> &str {
        let step = (5.0_f64.sqrt() - 1.0) / 2.0;
        &self.namespaces[((turn as f64 * step).fract() * self.namespaces.len() as f64) as usize]
    }

    /// Deletes running pods of one ReplicaSet, gracefully.
    pub fn end_pods(&self, namespace: &str, count: usize) {
        let mut store = self.store.lock();
        let is_running = |pod: &Value| {
            pod["status"]["phase"] == "Running" && pod["metadata"]["deletionTimestamp"].is_null()
        };
        let pods = store.list(PODS, namespace).map(|(key, item)| (key.clone(), item.json()));
        let pods: Vec<_> = pods.filter(|(_, pod)| is_running(pod)).take(count).collect();
        for (key, mut pod) in pods {
            store.vacancies.entry(vacancy_of(&pod)).or_default().push(pod.clone());
            (pod["metadata"]["deletionTimestamp"], pod["metadata"]["deletionGracePeriodSeconds"]) =
                (now(), 30.into());
            store.put(PODS, Item::of(pod));
            let shared = self.store.clone();
            tokio::spawn(async move {
                sleep(STARTING_OR_STOPPING).await;
                shared.lock().remove(PODS, &key);
            });
        }
    }
}

fn vacancy_of(pod: &Value) -> Key {
    let [namespace, prefix] =
        ["namespace", "generateName"].map(|field| pod["metadata"][field].as_str().unwrap_or_default());
    (namespace.into(), prefix.into())
}

/// The new pod takes after the one that it replaces, which has the apiserver's defaults. `None` if it replaces none.
pub fn start_pod(shared: &Arc<Mutex<Store>>, store: &mut Store, wanted: &Value) -> Option<Item> {
    let mut running = store.vacancies.get_mut(&vacancy_of(wanted))?.pop()?;
    for field in ["name", "uid", "creationTimestamp"] {
        running["metadata"][field] = wanted["metadata"][field].clone();
    }
    let mut bound = running.clone();
    bound["status"] = json!({"phase": "Pending"});
    let mut created = bound.clone();
    created["spec"].as_object_mut()?.remove("nodeName");
    let shared = shared.clone();
    tokio::spawn(async move {
        for (wait, pod) in [(SCHEDULING, bound), (STARTING_OR_STOPPING, running)] {
            sleep(wait).await;
            shared.lock().put(PODS, Item::of(pod));
        }
    });
    Some(store.put(PODS, Item::of(created)))
}
