//! The pod that a DaemonSet wants: what it looks like, and which nodes it suits.

use bulkhead_runtime::{Name, Write};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use super::view::DaemonSet;
use crate::common::node_affinity::{NodeChoice, pin};
use crate::common::pod_writes;
use crate::common::revisions::{History, REVISION_LABEL, Revision};
use crate::common::taints::{NO_EXECUTE, NO_SCHEDULE, Toleration, are_tolerated};
use crate::common::template::Draft;
use crate::views::{Node, Pod};

const GENERATION_LABEL: &str = "pod-template-generation";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fit {
    /// The node should have a pod.
    Suited,
    /// It gets no new pod, but may keep one.
    Closed,
    Unsuited,
    NoSuchNode,
}

pub struct Daemon<'a> {
    pub set: &'a DaemonSet,
    /// That of the latest revision, and then those of its copies.
    pub hashes: Vec<Name>,
    /// When the latest revision was made.
    pub since: Timestamp,
    choice: NodeChoice,
    tolerations: Vec<Toleration>,
    /// Not yet pinned to a node.
    draft: Draft,
}

pub fn hash_of(revision: &Revision) -> &str {
    revision.meta.labels.get(REVISION_LABEL).unwrap_or(&revision.meta.name)
}

impl<'a> Daemon<'a> {
    pub fn new(set: &'a DaemonSet, history: &History<'_>) -> Self {
        let same = std::iter::once(history.latest).chain(history.copies());
        let mut draft = set.spec.template.draft_for(set);
        draft.metadata.labels.insert(REVISION_LABEL, hash_of(history.latest));
        if let Some(generation) = set.template_generation() {
            draft.metadata.labels.insert(GENERATION_LABEL, generation);
        }
        draft.spec["tolerations"] = with_standard_tolerations(&draft.spec).into();
        Self {
            set,
            hashes: same.map(|revision| hash_of(revision).into()).collect(),
            since: history.latest.meta.created,
            choice: NodeChoice::deserialize(&draft.spec).unwrap_or_default(),
            tolerations: Vec::deserialize(&draft.spec["tolerations"]).unwrap_or_default(),
            draft,
        }
    }

    pub fn fit(&self, node: Option<&Node>) -> Fit {
        let Some(node) = node else { return Fit::NoSuchNode };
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
        let mut pod = self.draft.clone();
        pin(&mut pod.spec, node);
        pod_writes::create(self.set, &pod)
    }
}

/// A daemon belongs on a node in trouble too, and never leaves it for that.
fn with_standard_tolerations(spec: &Value) -> Vec<Value> {
    let troubles = ["not-ready", "unreachable"].map(|trouble| (trouble, NO_EXECUTE)).into_iter();
    let limits = ["disk-pressure", "memory-pressure", "pid-pressure", "unschedulable"]
        .into_iter()
        .chain((spec["hostNetwork"] == true).then_some("network-unavailable"));
    let mut tolerations = spec["tolerations"].as_array().cloned().unwrap_or_default();
    for (name, effect) in troubles.chain(limits.map(|limit| (limit, NO_SCHEDULE))) {
        let standard = Toleration::of_any_value(&format!("node.kubernetes.io/{name}"), effect);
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
