//! A pod's affinities to nodes and to other pods, and its spread constraints.

use bulkhead_runtime::{Labels, Meta, Name, Selector, World};
use bulkhead_views::node_affinity::{Term, Terms};
use serde::Deserialize;

use super::Namespace;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Affinity {
    node_affinity: NodeRules,
    pod_affinity: PodTerms,
    pod_anti_affinity: PodTerms,
}

impl Affinity {
    pub fn split(self, namespace: &Name) -> (NodeRules, Box<[Rule]>) {
        let sides = [(self.pod_affinity, Stance::Requires, 1), (self.pod_anti_affinity, Stance::Forbids, -1)];
        let rules = sides.into_iter().flat_map(|(PodTerms { required, preferred }, stance, sign)| {
            let required = required.into_iter().map(move |term| Rule::new(term, stance, namespace));
            let weighted = move |it: WeightedPodTerm| {
                Rule::new(it.pod_affinity_term, Stance::Prefers(i64::from(it.weight) * sign), namespace)
            };
            required.chain(preferred.into_iter().map(weighted))
        });
        (self.node_affinity, rules.collect())
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct NodeRules {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    pub required: Option<Terms>,
    #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
    pub preferred: NodePreferences,
}

impl NodeRules {
    pub fn admit(&self, node: &Meta) -> bool {
        self.required.as_ref().is_none_or(|terms| terms.admit(node))
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(transparent)]
pub struct NodePreferences(Vec<NodePreference>);

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct NodePreference {
    weight: i32,
    preference: Term,
}

impl NodePreferences {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn weight_of(&self, node: &Meta) -> i64 {
        self.0.iter().filter(|it| it.preference.admits(node)).map(|it| i64::from(it.weight)).sum()
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PodTerms {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    required: Vec<PodTerm>,
    #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
    preferred: Vec<WeightedPodTerm>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WeightedPodTerm {
    weight: i32,
    pod_affinity_term: PodTerm,
}

/// The apiserver has already worked `matchLabelKeys` and `mismatchLabelKeys` into the selector.
#[derive(Clone, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PodTerm {
    label_selector: Option<Selector>,
    namespaces: Vec<Name>,
    namespace_selector: Option<Selector>,
    topology_key: Name,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Stance {
    Requires,
    Forbids,
    /// Negative for anti-affinity.
    Prefers(i64),
}

/// One term about other pods. It does not depend on whose it is, so the replicas of a workload have equal ones.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Rule {
    pub stance: Stance,
    term: PodTerm,
}

impl Rule {
    fn new(mut term: PodTerm, stance: Stance, namespace: &Name) -> Self {
        if term.namespaces.is_empty() && term.namespace_selector.is_none() {
            term.namespaces.push(namespace.clone());
        }
        Self { stance, term }
    }

    pub fn topology_key(&self) -> &str {
        &self.term.topology_key
    }

    pub fn covers(&self, namespace: &str, world: &World<'_>) -> bool {
        let selects = |selector: &Selector| match world.try_get::<Namespace>(namespace) {
            Ok(Some(Namespace { meta })) | Err(meta) => selector.matches(&meta.labels),
            Ok(None) => selector.matches(&Labels::default()),
        };
        self.term.namespaces.iter().any(|named| named == namespace)
            || self.term.namespace_selector.as_ref().is_some_and(selects)
    }

    pub fn selects(&self, labels: &Labels) -> bool {
        self.term.label_selector.as_ref().is_some_and(|selector| selector.matches(labels))
    }

    pub fn is_about(&self, pod: &Meta, world: &World<'_>) -> bool {
        self.selects(&pod.labels) && self.covers(&pod.namespace, world)
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SpreadConstraint {
    pub max_skew: i64,
    pub topology_key: Name,
    pub when_unsatisfiable: Name,
    pub label_selector: Option<Selector>,
    pub match_label_keys: Vec<Name>,
    pub min_domains: Option<usize>,
    pub node_affinity_policy: Name,
    pub node_taints_policy: Name,
}

impl SpreadConstraint {
    pub const HARD: &str = "DoNotSchedule";
    pub const SOFT: &str = "ScheduleAnyway";
}
