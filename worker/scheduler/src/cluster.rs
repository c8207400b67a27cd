//! The snapshot: which pods are on which nodes, those with a bind in flight included. It changes one object at a
//! time, and groups like pods so that a count costs what there are groups and nodes, not pods.

use std::collections::{BTreeMap, HashMap};
use std::hash::Hash;
use std::sync::Arc;

use bulkhead_runtime::{Labels, Name};

use crate::amounts::Amounts;
use crate::views::{NodeFacts, PodFacts, Rule};

/// The pods on one node.
#[derive(Clone, Default)]
pub struct Load {
    pub pods: Vec<Arc<PodFacts>>,
    pub requests: Amounts,
    pub padded_requests: Amounts,
    /// While any pod cannot be read, nothing is known of the room that is left.
    pub unreadable: i64,
}

impl Load {
    /// Adds the pod if `times` is 1, and takes it away if it is -1.
    pub fn count(&mut self, pod: &Arc<PodFacts>, times: i64) {
        match times > 0 {
            true => self.pods.push(pod.clone()),
            false => self.pods.retain(|other| !Arc::ptr_eq(other, pod)),
        }
        self.requests.add(&pod.requests, times);
        self.padded_requests.add(&pod.padded_requests, times);
        self.unreadable += times * i64::from(pod.is_unreadable);
    }
}

pub struct Site {
    pub node: Arc<NodeFacts>,
    pub load: Load,
}

/// How many pods of a group there are, by position in [`Cluster::sites`].
pub type Spots = BTreeMap<usize, i64>;

/// All that a selector can tell about a pod in a given namespace.
#[derive(PartialEq, Eq, Hash)]
pub struct Look {
    pub labels: Labels,
    pub is_terminating: bool,
}

#[derive(Default)]
pub struct Cluster {
    pub sites: Vec<Site>,
    positions: HashMap<Name, usize>,
    /// Each placed pod with its node, by key.
    placed: HashMap<Name, (Arc<PodFacts>, Name)>,
    /// The pods on nodes that do not exist, or are not cached yet.
    strays: HashMap<Name, Vec<Arc<PodFacts>>>,
    /// By namespace.
    pub looks: HashMap<Name, HashMap<Look, Spots>>,
    pub rules: HashMap<Rule, Spots>,
    claim_users: HashMap<Name, i64>,
    image_holders: HashMap<Name, i64>,
    pub nominations: Nominations,
}

impl Cluster {
    pub fn position(&self, node: &str) -> Option<usize> {
        self.positions.get(node).copied()
    }

    pub fn users_of(&self, claim: &str) -> i64 {
        self.claim_users.get(claim).copied().unwrap_or_default()
    }

    pub fn holders_of(&self, image: &str) -> i64 {
        self.image_holders.get(image).copied().unwrap_or_default()
    }

    /// Returns the node that it replaces or removes.
    pub fn set_node(&mut self, name: &str, node: Option<Arc<NodeFacts>>) -> Option<Arc<NodeFacts>> {
        node.iter().flat_map(|node| node.images()).for_each(|image| tally(&mut self.image_holders, image, 1));
        let old = match (self.position(name), node) {
            (Some(at), Some(node)) => std::mem::replace(&mut self.sites[at].node, node),
            (None, Some(node)) => {
                let pods = self.strays.remove(name).unwrap_or_default();
                self.push_site(node, &pods);
                return None;
            }
            (Some(at), None) => self.remove_site(at)?,
            (None, None) => return None,
        };
        old.images().for_each(|image| tally(&mut self.image_holders, image, -1));
        Some(old)
    }

    /// This very version of the pod.
    pub fn has_placed(&self, pod: &Arc<PodFacts>, node: &Name) -> bool {
        self.placed.get(&pod.key).is_some_and(|(placed, on)| Arc::ptr_eq(placed, pod) && on == node)
    }

    /// The pod must not be placed already.
    pub fn place(&mut self, pod: &Arc<PodFacts>, node: &Name) {
        self.placed.insert(pod.key.clone(), (pod.clone(), node.clone()));
        pod.claims().for_each(|claim| tally(&mut self.claim_users, claim, 1));
        match self.position(node) {
            Some(at) => self.count(pod, at, 1),
            None => self.strays.entry(node.clone()).or_default().push(pod.clone()),
        }
    }

    /// Returns the pod and its node, if it was placed.
    pub fn unplace(&mut self, key: &str) -> Option<(Arc<PodFacts>, Name)> {
        let (pod, node) = self.placed.remove(key)?;
        pod.claims().for_each(|claim| tally(&mut self.claim_users, claim, -1));
        match self.position(&node) {
            Some(at) => self.count(&pod, at, -1),
            None => remove_from(&mut self.strays, &node, key),
        }
        Some((pod, node))
    }

    fn push_site(&mut self, node: Arc<NodeFacts>, pods: &[Arc<PodFacts>]) {
        let at = self.sites.len();
        self.positions.insert(node.meta.name.clone(), at);
        self.sites.push(Site { node, load: Load::default() });
        pods.iter().for_each(|pod| self.count(pod, at, 1));
    }

    /// The last site takes its position.
    fn remove_site(&mut self, at: usize) -> Option<Arc<NodeFacts>> {
        let last = self.sites.len().checked_sub(1)?;
        let [orphans, moved] = [at, last].map(|at| {
            let pods = self.sites[at].load.pods.clone();
            pods.iter().for_each(|pod| self.count(pod, at, -1));
            pods
        });
        let Site { node, .. } = self.sites.swap_remove(at);
        self.positions.remove(&node.meta.name);
        if at != last {
            self.positions.insert(self.sites[at].node.meta.name.clone(), at);
            moved.iter().for_each(|pod| self.count(pod, at, 1));
        }
        if !orphans.is_empty() {
            self.strays.insert(node.meta.name.clone(), orphans);
        }
        Some(node)
    }

    fn count(&mut self, pod: &Arc<PodFacts>, at: usize, times: i64) {
        self.sites[at].load.count(pod, times);
        let looks = self.looks.entry(pod.meta.namespace.clone()).or_default();
        spot(
            looks,
            Look { labels: pod.meta.labels.clone(), is_terminating: pod.meta.is_deleting() },
            at,
            times,
        );
        if looks.is_empty() {
            self.looks.remove(&pod.meta.namespace);
        }
        pod.rules.iter().for_each(|rule| spot(&mut self.rules, rule.clone(), at, times));
    }
}

fn spot<K: Eq + Hash>(groups: &mut HashMap<K, Spots>, group: K, at: usize, times: i64) {
    let mut spots = groups.remove(&group).unwrap_or_default();
    match spots.get(&at).unwrap_or(&0) + times {
        0 => spots.remove(&at),
        count => spots.insert(at, count),
    };
    if !spots.is_empty() {
        groups.insert(group, spots);
    }
}

fn tally(counts: &mut HashMap<Name, i64>, name: &Name, times: i64) {
    match counts.get(name).unwrap_or(&0) + times {
        0 => counts.remove(name),
        count => counts.insert(name.clone(), count),
    };
}

fn remove_from(by_node: &mut HashMap<Name, Vec<Arc<PodFacts>>>, node: &str, key: &str) {
    let is_left_empty = by_node.get_mut(node).is_some_and(|pods| {
        pods.retain(|pod| pod.key != key);
        pods.is_empty()
    });
    if is_left_empty {
        by_node.remove(node);
    }
}

/// The pending pods for which room is being made.
#[derive(Default)]
pub struct Nominations {
    nodes: HashMap<Name, Name>,
    pods: HashMap<Name, Vec<Arc<PodFacts>>>,
}

impl Nominations {
    pub fn node_of(&self, key: &str) -> Option<&Name> {
        self.nodes.get(key)
    }

    pub fn on(&self, node: &str) -> &[Arc<PodFacts>] {
        self.pods.get(node).map_or(&[], Vec::as_slice)
    }

    /// The pod must not be nominated already.
    pub fn add(&mut self, pod: &Arc<PodFacts>, node: &Name) {
        self.nodes.insert(pod.key.clone(), node.clone());
        self.pods.entry(node.clone()).or_default().push(pod.clone());
    }

    pub fn remove(&mut self, key: &str) -> Option<Name> {
        let node = self.nodes.remove(key)?;
        remove_from(&mut self.pods, &node, key);
        Some(node)
    }
}
