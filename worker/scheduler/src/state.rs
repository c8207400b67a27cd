//! All that the scheduler remembers, and how it follows the cache.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bulkhead_runtime::{Name, World};

use crate::cluster::Cluster;
use crate::config::Config;
use crate::devices::Ledger;
use crate::errands::Errands;
use crate::flights::Flight;
use crate::late_binds::LateBinds;
use crate::plugin::Plugins;
use crate::queue::Queue;
use crate::views::{Node, Pod, PodFacts};

/// Followed by the pod's key.
pub const POD_HINT: &str = "pod ";
/// Followed by the node's name.
pub const NODE_HINT: &str = "node ";
pub const STORAGE_HINT: &str = "storage";
pub const DEVICES_HINT: &str = "devices";
pub const NAMESPACES_HINT: &str = "namespaces";

pub struct State {
    pub cluster: Cluster,
    /// Every pod that is ours to place, until the cache shows it bound.
    pub queue: Queue,
    /// By the pod's key.
    pub flights: BTreeMap<Name, Flight>,
    pub errands: Errands,
    pub ledger: Ledger,
    pub late_binds: Option<LateBinds>,
    /// Counts attempts, so that each looks at the nodes in another order.
    pub attempts: usize,
    /// Whether the pods that wait for their volumes are worth a look.
    pub has_storage_news: bool,
}

impl State {
    pub fn new(config: &Config, world: &World<'_>) -> Self {
        Self {
            cluster: Cluster::default(),
            queue: Queue::new(config.backoff),
            flights: BTreeMap::new(),
            errands: Errands::default(),
            ledger: Ledger::default(),
            late_binds: world.late_writes_until().map(LateBinds::new),
            attempts: 0,
            has_storage_news: false,
        }
    }

    /// Takes in what the hints name, or else everything.
    pub fn catch_up(&mut self, config: &Config, world: &World<'_>, hints: Option<&BTreeSet<Name>>) {
        let Some(hints) = hints else { return self.rebuild(config, world) };
        for hint in hints {
            if let Some(key) = hint.strip_prefix(POD_HINT) {
                self.follow_pod(key, config, world);
            } else if let Some(name) = hint.strip_prefix(NODE_HINT) {
                self.follow_node(name, world);
            } else if hint == STORAGE_HINT {
                self.has_storage_news = true;
                self.queue.unpark(Plugins::STORAGE);
            } else if hint == DEVICES_HINT {
                self.queue.unpark(Plugins::DEVICES);
            } else {
                self.queue.unpark(Plugins::NEIGHBOURS);
            }
        }
    }

    fn rebuild(&mut self, config: &Config, world: &World<'_>) {
        self.cluster = Cluster::default();
        world.all::<Node>().iter().for_each(|node| self.follow_node(&node.meta.name, world));
        let cached = world.all::<Pod>().into_iter().map(|pod| &pod.key);
        let keys: BTreeSet<_> = cached.chain(self.queue.keys()).chain(self.flights.keys()).cloned().collect();
        keys.iter().for_each(|key| self.follow_pod(key, config, world));
        self.has_storage_news = true;
    }

    fn follow_node(&mut self, name: &str, world: &World<'_>) {
        let new = world.readable::<Node>(name);
        self.has_storage_news |= new.is_none();
        let old = self.cluster.set_node(name, new.map(|node| node.0.clone()));
        if old.zip(new).is_none_or(|(old, new)| !old.filters_like(new)) {
            self.queue.unpark(Plugins::ALL);
        }
    }

    pub fn follow_pod(&mut self, key: &str, config: &Config, world: &World<'_>) {
        let pod = world.readable::<Pod>(key).map(|pod| &pod.0);
        let is_same_and_unbound =
            |flight: &Flight| pod.is_some_and(|pod| pod.meta.uid == flight.uid && pod.node.is_empty());
        if self.flights.get(key).is_some_and(|flight| !is_same_and_unbound(flight)) {
            self.end_flight(key);
        }
        self.follow_placement(key, pod);
        let is_ours = |pod: &&Arc<PodFacts>| {
            let wishes = pod.wishes.as_ref().filter(|wishes| !wishes.is_gated && !pod.meta.is_deleting());
            wishes.is_some_and(|wishes| config.profile(&wishes.scheduler).is_some())
        };
        self.follow_waiting(key, pod.filter(is_ours));
    }

    fn follow_placement(&mut self, key: &str, pod: Option<&Arc<PodFacts>>) {
        let node = self.flights.get(key).map(|flight| &flight.node).or(pod.map(|pod| &pod.node));
        let new = pod.zip(node.filter(|node| !node.is_empty()));
        if new.is_some_and(|(pod, node)| self.cluster.has_placed(pod, node)) {
            return;
        }
        let old = self.cluster.unplace(key);
        if let Some((pod, node)) = new {
            self.cluster.place(pod, node);
        }
        let helped = match (&old, new) {
            (None, None) => return,
            (None, Some(_)) => Plugins::NEIGHBOURS,
            (Some(_), None) => Plugins::ROOM,
            (Some((old, from)), Some((new, to))) => {
                if (&old.meta.uid, from, &old.requests, old.is_unreadable)
                    != (&new.meta.uid, to, &new.requests, new.is_unreadable)
                {
                    Plugins::ROOM
                } else if (&old.meta.labels, old.meta.is_deleting())
                    != (&new.meta.labels, new.meta.is_deleting())
                {
                    Plugins::NEIGHBOURS
                } else {
                    return;
                }
            }
        };
        self.queue.unpark(helped);
    }

    fn follow_waiting(&mut self, key: &str, pod: Option<&Arc<PodFacts>>) {
        let Some(pod) = pod else {
            self.queue.remove(key);
            self.has_storage_news |= self.flights.contains_key(key);
            self.late_binds.iter_mut().for_each(|late_binds| late_binds.clear(key));
            return self.withdraw_nomination(key);
        };
        let old = self.queue.get(key).filter(|old| old.meta.uid == pod.meta.uid).cloned();
        self.queue.put(pod);
        self.late_binds.iter_mut().filter(|_| old.is_none()).for_each(|late_binds| late_binds.suspect(key));
        if self.flights.contains_key(key) {
            return;
        }
        // What we have decided stands until the status changes, since our write to it may be under way.
        let stored = &pod.wishes().nominated_node;
        let is_news =
            old.as_ref().is_none_or(|old| old.wishes().nominated_node != *stored) || !self.errands.has(key);
        let decided = self.cluster.nominations.node_of(key).cloned();
        self.nominate(
            pod,
            if is_news { Some(stored.clone()).filter(|node| !node.is_empty()) } else { decided },
        );
        // Nothing else that filters read can change in a pod without gates.
        let is_edited = |old: Arc<PodFacts>| {
            (&old.meta.labels, &old.requests, &old.wishes().tolerations, old.is_unreadable)
                != (&pod.meta.labels, &pod.requests, &pod.wishes().tolerations, pod.is_unreadable)
                || old.wishes().device_claims != pod.wishes().device_claims
        };
        if old.is_some_and(is_edited) {
            self.queue.retry_now(key);
        }
    }

    /// Holds room for a pod on one node, or on none.
    pub fn nominate(&mut self, pod: &Arc<PodFacts>, node: Option<Name>) {
        if self.cluster.nominations.remove(&pod.key).is_some_and(|old| Some(&old) != node.as_ref()) {
            self.queue.unpark(Plugins::ROOM);
        }
        node.iter().for_each(|node| self.cluster.nominations.add(pod, node));
    }

    fn withdraw_nomination(&mut self, key: &str) {
        if self.cluster.nominations.remove(key).is_some() {
            self.queue.unpark(Plugins::ROOM);
        }
    }
}
