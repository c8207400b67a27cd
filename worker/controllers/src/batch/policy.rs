//! The rules by which a Job's author says what a failure means, and how much success is enough.

use bulkhead_runtime::{Name, null_as_default};
use bulkhead_views::Pod;
use bulkhead_views::conditions::Truth;
use serde::Deserialize;

use super::indexes::Indexes;

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct FailurePolicy {
    #[serde(deserialize_with = "null_as_default")]
    rules: Vec<FailureRule>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct FailureRule {
    action: Action,
    on_exit_codes: Option<ExitCodes>,
    #[serde(deserialize_with = "null_as_default")]
    on_pod_conditions: Vec<ConditionPattern>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub enum Action {
    #[default]
    Count,
    Ignore,
    FailIndex,
    FailJob,
    /// The API asks that such a rule be skipped.
    #[serde(other)]
    Unknown,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ExitCodes {
    container_name: Option<Name>,
    operator: Name,
    values: Vec<i32>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct ConditionPattern {
    #[serde(rename = "type")]
    name: Name,
    status: Truth,
}

/// What made a rule match.
enum Evidence<'a> {
    Exit { container: &'a str, code: i32 },
    Condition(&'a str),
}

impl FailurePolicy {
    pub fn action(&self, pod: &Pod) -> Action {
        self.matched_action(pod).unwrap_or_default()
    }

    pub fn matched_action(&self, pod: &Pod) -> Option<Action> {
        self.first_match(pod).map(|(_, action, _)| action)
    }

    /// The reason, if this pod's failure fails the whole Job.
    pub fn why_fatal(&self, pod: &Pod) -> Option<String> {
        let (position, _, evidence) = self.first_match(pod).filter(|found| found.1 == Action::FailJob)?;
        let pod = format!("{}/{}", pod.meta.namespace, pod.meta.name);
        let finding = match evidence {
            Evidence::Exit { container, code } => {
                format!("Container {container} for pod {pod} failed with exit code {code}")
            }
            Evidence::Condition(condition) => format!("Pod {pod} has condition {condition}"),
        };
        Some(format!("{finding} matching FailJob rule at index {position}"))
    }

    fn first_match<'a>(&self, pod: &'a Pod) -> Option<(usize, Action, Evidence<'a>)> {
        let mut known = self.rules.iter().enumerate().filter(|(_, rule)| rule.action != Action::Unknown);
        known.find_map(|(position, rule)| Some((position, rule.action, rule.evidence(pod)?)))
    }
}

impl FailureRule {
    fn evidence<'a>(&self, pod: &'a Pod) -> Option<Evidence<'a>> {
        let Some(wanted) = &self.on_exit_codes else {
            let found = pod.status.conditions.all.iter().find(|condition| {
                (self.on_pod_conditions.iter())
                    .any(|pattern| pattern.name == condition.name && pattern.status == condition.status)
            });
            return found.map(|condition| Evidence::Condition(&condition.name));
        };
        pod.status.container_statuses.iter().chain(&pod.status.init_container_statuses).find_map(|status| {
            let code = status.state.terminated?.exit_code;
            wanted.matches(&status.name, code).then_some(Evidence::Exit { container: &status.name, code })
        })
    }
}

impl ExitCodes {
    fn matches(&self, container: &str, code: i32) -> bool {
        let operator = if self.values.contains(&code) { "In" } else { "NotIn" };
        code != 0
            && self.operator == operator
            && self.container_name.as_ref().is_none_or(|name| name == container)
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct SuccessPolicy {
    #[serde(deserialize_with = "null_as_default")]
    rules: Vec<SuccessRule>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct SuccessRule {
    succeeded_indexes: Option<String>,
    succeeded_count: Option<i32>,
}

impl SuccessPolicy {
    /// The position of the first rule that is met, in a Job of `count` indexes.
    pub fn first_met(&self, completed: &Indexes, count: i32) -> Option<usize> {
        self.rules.iter().position(|rule| {
            let wanted = rule.succeeded_indexes.as_ref().map(|text| Indexes::parse(text, count));
            let done =
                wanted.as_ref().map_or(completed.count(), |wanted| wanted.count_shared_with(completed));
            let enough = wanted.map(|wanted| wanted.count()).into_iter().chain(rule.succeeded_count).min();
            done > 0 && enough.is_some_and(|enough| done >= enough)
        })
    }
}
