//! The pod that a DaemonSet wants: what it looks like, and which nodes it suits.

use bulkhead_runtime::{Labels, Name, World, Write};
use bulkhead_views::node_affinity::{NodeChoice, pin};
use bulkhead_views::taints::{NO_EXECUTE, NO_SCHEDULE, Toleration, are_tolerated};
use bulkhead_views::{Node, Pod};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use super::view::DaemonSet;
use crate::common::pod_writes;
use crate::common::revisions::{History, REVISION_LABEL, Revision, as_label};

const GENERATION_LABEL: &str = "pod-template-generation";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fit {
    /// The node should have a pod.
    Suited,
    /// It gets no new pod, but may keep one.
    Closed,
    Unsuited,
    NoSuchNode,
    /// The node cannot be read, so whatever is there stays.
    Unknown,
}

pub struct Daemon<'a> {
    pub set: &'a DaemonSet,
    /// That of the latest revision, and then those of its copies.
    pub hashes: Vec<Name>,
    /// When the latest revision was made.
    pub since: Timestamp,
    choice: NodeChoice,
    tolerations: Vec<Toleration>,
    /// What its pods get beside the template's.
    labels: Labels,
}

/// The parts of a template that decide where its pods may run.
#[derive(Default, Deserialize)]
struct Placement<S> {
    spec: S,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Tolerance {
    host_network: bool,
    tolerations: Vec<Toleration>,
}

pub fn hash_of(revision: &Revision) -> Name {
    revision.meta.labels.get(REVISION_LABEL).map_or_else(|| as_label(&revision.meta.name), Name::from)
}

impl<'a> Daemon<'a> {
    pub fn new(set: &'a DaemonSet, history: &History<'_>) -> Self {
        let same = std::iter::once(history.latest).chain(history.copies());
        let mut labels = Labels::from_iter([(REVISION_LABEL, hash_of(history.latest))]);
        if let Some(generation) = set.template_generation() {
            labels.insert(GENERATION_LABEL, generation);
        }
        let Tolerance { host_network, mut tolerations } = set.spec.template.read::<Placement<_>>().spec;
        tolerations.extend(standard_tolerations(host_network));
        Self {
            set,
            hashes: same.map(hash_of).collect(),
            since: history.latest.meta.created,
            choice: set.spec.template.read::<Placement<_>>().spec,
            tolerations,
            labels,
        }
    }

    /// One node that cannot be read must not stop every DaemonSet on all the others.
    pub fn fit_by_name(&self, node: &str, world: &World<'_>) -> Fit {
        let is_unreadable = world.unreadable::<Node>().iter().any(|unreadable| unreadable.name == node);
        if is_unreadable { Fit::Unknown } else { self.fit(world.get(node)) }
    }

    pub fn fit(&self, node: Option<&Node>) -> Fit {
        let Some(node) = node else { return Fit::NoSuchNode };
        if !node.spec.taints.is_empty() && !self.tolerations.iter().all(Toleration::is_understood) {
            return Fit::Unknown;
        }
        let tolerates = |effect| are_tolerated(&node.spec.taints, effect, &self.tolerations);
        match self.choice.admits(&node.meta) && tolerates(NO_EXECUTE) {
            true if tolerates(NO_SCHEDULE) => Fit::Suited,
            true => Fit::Closed,
            false => Fit::Unsuited,
        }
    }

    /// The template's generation also counts, because it survives a change in how revisions are encoded.
    pub fn is_current(&self, pod: &Pod) -> bool {
        let labels = &pod.meta.labels;
        labels.get(REVISION_LABEL).is_some_and(|hash| self.hashes.iter().any(|current| current == hash))
            || labels.get(GENERATION_LABEL).is_some_and(|made| Some(made) == self.set.template_generation())
    }

    /// The scheduler binds the pod, so that it preempts and waits for room like any other.
    pub fn create_on(&self, node: &str) -> Write {
        let (node, labels) = (Name::from(node), self.labels.clone());
        pod_writes::create(self.set, &self.set.spec.template, move |pod| {
            pod.metadata.labels = pod.metadata.labels.iter().chain(labels.iter()).collect();
            pod.spec["tolerations"] = with_standard_tolerations(&pod.spec).into();
            pin(&mut pod.spec, &node);
        })
    }
}

/// A daemon belongs on a node in trouble too, and never leaves it for that.
fn standard_tolerations(uses_host_network: bool) -> impl Iterator<Item = Toleration> {
    let troubles = ["not-ready", "unreachable"].map(|trouble| (trouble, NO_EXECUTE)).into_iter();
    let limits = ["disk-pressure", "memory-pressure", "pid-pressure", "unschedulable"]
        .into_iter()
        .chain(uses_host_network.then_some("network-unavailable"));
    (troubles.chain(limits.map(|limit| (limit, NO_SCHEDULE))))
        .map(|(name, effect)| Toleration::of_any_value(&format!("node.kubernetes.io/{name}"), effect))
}

fn with_standard_tolerations(spec: &Value) -> Vec<Value> {
    let mut tolerations = spec["tolerations"].as_array().cloned().unwrap_or_default();
    for standard in standard_tolerations(spec["hostNetwork"] == true) {
        let is_alike = |given: &&mut Value| {
            Toleration::deserialize(&**given)
                .is_ok_and(|given| Toleration { toleration_seconds: None, ..given } == standard)
        };
        if tolerations.iter_mut().filter(is_alike).map(|given| *given = json!(standard)).count() == 0 {
            tolerations.push(json!(standard));
        }
    }
    tolerations
}
