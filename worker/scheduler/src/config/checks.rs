//! What can be wrong with a policy.

use std::ops::RangeInclusive;

use bulkhead_support::files::FileError;

use crate::plugin::Plugin;

pub(super) const API_VERSION: &str = "kubescheduler.config.k8s.io/v1";
pub(super) const KIND: &str = "KubeSchedulerConfiguration";
/// Keeps every sum of times in range.
pub(super) const MOST_SECONDS: i64 = 86_400;
pub(super) const OPERATORS: [&str; 6] = ["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"];

#[derive(Debug, thiserror::Error)]
pub enum BadConfig {
    #[error(transparent)]
    Read(#[from] FileError),
    #[error("its apiVersion must be {API_VERSION} and its kind {KIND}")]
    Header,
    #[error("extenders are not supported")]
    Extenders,
    #[error("leaderElection.resourceNamespace must be kube-system")]
    LeaseNamespace,
    #[error("{0:?} is not a name of lower-case letters, digits, - and .")]
    Name(String),
    #[error("with several profiles, each needs a schedulerName")]
    UnnamedProfile,
    #[error("two profiles are called {0}")]
    RepeatedProfile(String),
    #[error("{what} is {value}, but must be from {least} to {most}")]
    OutOfRange { what: String, value: i64, least: i64, most: i64 },
    #[error("the plugin {0:?} is not supported")]
    UnknownPlugin(String),
    #[error("{0:?} is not a filter plugin")]
    NotAFilter(Plugin),
    #[error("{0:?} is not a score plugin")]
    NotAScore(Plugin),
    #[error("VolumeBinding cannot filter without reserve and preBind")]
    PartOfVolumeBinding,
    #[error("{0:?} cannot be disabled, since nothing can replace it")]
    Irreplaceable(Plugin),
    #[error("{0} is configured twice in one profile")]
    ConfiguredTwice(String),
    #[error("the arguments of {plugin}: {source}")]
    Arguments { plugin: String, source: Box<BadConfig> },
    #[error("it takes no arguments")]
    TakesNoArguments,
    #[error(transparent)]
    Shape(#[from] serde_json::Error),
    #[error("{field}: {source}")]
    ShapeOf { field: String, source: serde_json::Error },
    #[error("{parent} has no field {field:?}")]
    UnknownField { parent: String, field: String },
    #[error("the operator {0:?} is none of {known}", known = OPERATORS.join(", "))]
    UnknownOperator(String),
    #[error("requestedToCapacityRatio needs a shape whose utilizations rise")]
    Curve,
    #[error(
        "a default constraint needs a topologyKey, DoNotSchedule or ScheduleAnyway, and no labelSelector"
    )]
    DefaultConstraint,
    #[error("defaultConstraints need defaultingType: List")]
    DefaultingType,
    #[error("minCandidateNodesPercentage and minCandidateNodesAbsolute cannot both be 0")]
    NoCandidates,
}

/// Pods and Leases take only such names.
pub fn scheduler_name(name: &str) -> Result<String, BadConfig> {
    let is_valid = (1..=253).contains(&name.len())
        && name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || "-.".contains(c));
    if is_valid { Ok(name.into()) } else { Err(BadConfig::Name(name.into())) }
}

pub(super) fn within(what: &str, value: i64, range: RangeInclusive<i64>) -> Result<i64, BadConfig> {
    match range.contains(&value) {
        true => Ok(value),
        false => {
            Err(BadConfig::OutOfRange { what: what.into(), value, least: *range.start(), most: *range.end() })
        }
    }
}
