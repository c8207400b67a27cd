//! The plugins' arguments, with kube-scheduler's defaults and bounds.

use bulkhead_runtime::Name;
use bulkhead_views::resources::is_extended;
use serde::Deserialize;
use serde_json::Value;

use super::checks::{BadConfig, within};
use super::spelling;
use crate::amounts::{CPU, MEMORY};
use crate::views::{NodeRules, SpreadConstraint};

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Weighted {
    pub name: Name,
    #[serde(default)]
    weight: i64,
}

impl Weighted {
    pub fn weight(&self) -> i64 {
        self.weight.max(1)
    }
}

fn cpu_and_memory() -> Vec<Weighted> {
    [CPU, MEMORY].map(|name| Weighted { name: name.into(), weight: 1 }).into()
}

fn checked_resources(resources: Vec<Weighted>, heaviest: i64) -> Result<Vec<Weighted>, BadConfig> {
    for Weighted { name, weight } in &resources {
        within(&format!("the weight of {name:?}"), *weight, 0..=heaviest)?;
    }
    Ok(if resources.is_empty() { cpu_and_memory() } else { resources })
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct FitArgs {
    ignored_resources: Vec<Name>,
    ignored_resource_groups: Vec<Name>,
    pub scoring_strategy: Scoring,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Scoring {
    #[serde(rename = "type")]
    pub kind: Strategy,
    pub resources: Vec<Weighted>,
    pub requested_to_capacity_ratio: Curve,
}

impl Default for Scoring {
    fn default() -> Self {
        Self {
            kind: Strategy::LeastAllocated,
            resources: cpu_and_memory(),
            requested_to_capacity_ratio: Curve::default(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
pub enum Strategy {
    LeastAllocated,
    MostAllocated,
    RequestedToCapacityRatio,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Curve {
    shape: Vec<Corner>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Corner {
    utilization: i64,
    score: i64,
}

impl Curve {
    /// From 0 to 100, on straight lines between the corners.
    pub fn points_at(&self, percent: i64) -> i64 {
        let (below, above) =
            self.shape.split_at(self.shape.partition_point(|corner| corner.utilization < percent));
        match (below.last(), above.first()) {
            (Some(from), Some(to)) => {
                10 * from.score
                    + 10 * (to.score - from.score) * (percent - from.utilization)
                        / (to.utilization - from.utilization)
            }
            (from, to) => from.or(to).map_or(0, |corner| 10 * corner.score),
        }
    }
}

impl FitArgs {
    pub fn checked(mut self) -> Result<Self, BadConfig> {
        let Scoring { kind, resources, requested_to_capacity_ratio: Curve { shape } } =
            &mut self.scoring_strategy;
        *resources = checked_resources(std::mem::take(resources), 100)?;
        for corner in shape.iter() {
            within("a utilization", corner.utilization, 0..=100)?;
            within("a score", corner.score, 0..=10)?;
        }
        let rises = shape.is_sorted_by(|a, b| a.utilization < b.utilization);
        if *kind == Strategy::RequestedToCapacityRatio && (shape.is_empty() || !rises) {
            return Err(BadConfig::Curve);
        }
        Ok(self)
    }

    pub fn ignores(&self, resource: &str) -> bool {
        let group = resource.split_once('/').map_or("", |(group, _)| group);
        is_extended(resource)
            && (self.ignored_resources.iter().any(|it| it == resource)
                || self.ignored_resource_groups.iter().any(|it| it == group))
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct BalanceArgs {
    pub resources: Vec<Weighted>,
}

impl Default for BalanceArgs {
    fn default() -> Self {
        Self { resources: cpu_and_memory() }
    }
}

impl BalanceArgs {
    pub fn checked(self) -> Result<Self, BadConfig> {
        Ok(Self { resources: checked_resources(self.resources, 1)? })
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct AffinityArgs {
    pub hard_pod_affinity_weight: i64,
    pub ignore_preferred_terms_of_existing_pods: bool,
}

impl Default for AffinityArgs {
    fn default() -> Self {
        Self { hard_pod_affinity_weight: 1, ignore_preferred_terms_of_existing_pods: false }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct NodeAffinityArgs {
    added_affinity: Value,
}

impl NodeAffinityArgs {
    pub fn checked(self) -> Result<NodeRules, BadConfig> {
        spelling::read("addedAffinity", self.added_affinity)
    }
}

/// The constraints of pods that state none.
#[derive(Clone, Debug)]
pub struct DefaultSpread {
    pub constraints: Vec<SpreadConstraint>,
    pub is_built_in: bool,
}

impl Default for DefaultSpread {
    fn default() -> Self {
        let soft = |(key, max_skew): (&str, i64)| SpreadConstraint {
            topology_key: key.into(),
            max_skew,
            when_unsatisfiable: SpreadConstraint::SOFT.into(),
            ..SpreadConstraint::default()
        };
        Self {
            constraints: [("kubernetes.io/hostname", 3), ("topology.kubernetes.io/zone", 5)].map(soft).into(),
            is_built_in: true,
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct SpreadArgs {
    default_constraints: Value,
    defaulting_type: Defaulting,
}

#[derive(Default, PartialEq, Deserialize)]
enum Defaulting {
    #[default]
    System,
    List,
}

impl SpreadArgs {
    pub fn checked(self) -> Result<DefaultSpread, BadConfig> {
        let constraints: Vec<SpreadConstraint> =
            spelling::read("defaultConstraints", self.default_constraints)?;
        for constraint in &constraints {
            within("maxSkew", constraint.max_skew, 1..=i32::MAX.into())?;
            let is_of_a_kind = [SpreadConstraint::HARD, SpreadConstraint::SOFT]
                .contains(&constraint.when_unsatisfiable.as_str());
            if constraint.topology_key.is_empty() || !is_of_a_kind || constraint.label_selector.is_some() {
                return Err(BadConfig::DefaultConstraint);
            }
        }
        match self.defaulting_type {
            Defaulting::List => Ok(DefaultSpread { constraints, is_built_in: false }),
            Defaulting::System if constraints.is_empty() => Ok(DefaultSpread::default()),
            Defaulting::System => Err(BadConfig::DefaultingType),
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct PreemptionArgs {
    pub min_candidate_nodes_percentage: usize,
    pub min_candidate_nodes_absolute: usize,
}

impl Default for PreemptionArgs {
    fn default() -> Self {
        Self { min_candidate_nodes_percentage: 10, min_candidate_nodes_absolute: 100 }
    }
}

impl PreemptionArgs {
    pub fn checked(self) -> Result<Self, BadConfig> {
        within(
            "minCandidateNodesPercentage",
            self.min_candidate_nodes_percentage.try_into().unwrap_or(i64::MAX),
            0..=100,
        )?;
        if self.min_candidate_nodes_percentage == 0 && self.min_candidate_nodes_absolute == 0 {
            return Err(BadConfig::NoCandidates);
        }
        Ok(self)
    }
}

#[derive(Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct VolumeArgs {
    pub bind_timeout_seconds: i64,
}

impl Default for VolumeArgs {
    fn default() -> Self {
        Self { bind_timeout_seconds: 600 }
    }
}
