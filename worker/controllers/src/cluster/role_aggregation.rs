//! Gives a ClusterRole with an aggregation rule the rules of the roles that it selects.

use std::collections::HashSet;

use bulkhead_runtime::{
    Change, Controller, Event, Halt, IndexKey, Keys, Kind, Meta, Outcome, Plan, Reach, Scope, Selector, View,
    World, Write, null_as_default,
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::DUTY;
use crate::common::{managed_fields, selector_text};

/// The field managers of this controller, and of stock's.
const AGGREGATORS: [&str; 2] = ["kube-controller-manager", "clusterrole-aggregation-controller"];

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Role {
    #[serde(rename = "metadata")]
    meta: Meta,
    aggregation_rule: Option<Aggregation>,
    /// Whole, since a rule without a field that we do not know might grant more.
    #[serde(default, deserialize_with = "null_as_default")]
    rules: Vec<Value>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Aggregation {
    #[serde(default)]
    cluster_role_selectors: Vec<Selector>,
}

impl View for Role {
    const KIND: Kind = Kind::cluster_scoped("rbac.authorization.k8s.io", "v1", "ClusterRole", "clusterroles");
    const REACH: Reach = Reach::Duty(DUTY);
    const INDEX_LABELS: bool = true;

    fn meta(&self) -> &Meta {
        &self.meta
    }

    fn index_keys(&self) -> Vec<IndexKey> {
        self.aggregation_rule.iter().map(|_| Self::aggregates()).collect()
    }
}

impl Role {
    fn aggregates() -> IndexKey {
        IndexKey::new("aggregates", "")
    }

    fn selectors(&self) -> impl Iterator<Item = &Selector> {
        self.aggregation_rule.iter().flat_map(|rule| &rule.cluster_role_selectors)
    }
}

pub fn controller() -> Controller {
    Controller::new("clusterrole-aggregation-controller", Scope::Duty(DUTY), reconcile)
        .seeded_by::<Role>(wake)
        .may(&["escalate", "patch"], Role::KIND)
}

fn wake(change: &Change<'_, Role>, world: &World<'_>, keys: &mut Keys) {
    let is_touched = |whole: &&Role| {
        change.sides().any(|role| {
            role.meta.name == whole.meta.name
                || whole.selectors().any(|selector| selector.matches(&role.meta.labels))
        })
    };
    keys.add_all(world.indexed::<Role>(Role::aggregates()).into_iter().filter(is_touched));
}

fn reconcile(name: &str, world: &World<'_>) -> Outcome {
    let Some(whole) = world.get::<Role>(name).filter(|role| role.aggregation_rule.is_some()) else {
        return Ok(Plan::new());
    };
    if let Some(cause) = whole.selectors().find_map(|selector| selector_text::check(selector).err()) {
        return Ok(kept(whole, &cause.to_string()));
    }
    let parts = whole
        .selectors()
        .flat_map(|selector| world.selected::<Role>(selector))
        .filter(|part| part.meta.name != name);
    let mut seen = HashSet::new();
    let rules: Vec<&Value> = parts.flat_map(|part| &part.rules).filter(|rule| seen.insert(*rule)).collect();
    if whole.rules.iter().eq(rules.iter().copied())
        || (rules.is_empty() && !has_gathered_rules(whole, world)?)
    {
        return Ok(Plan::new());
    }
    Ok(Write::patch(whole, json!({"rules": rules})).into())
}

/// With nothing to gather, rules that were gathered earlier must go, and those that somebody wrote must stay.
fn has_gathered_rules(whole: &Role, world: &World<'_>) -> Result<bool, Halt> {
    let mut authors = managed_fields::read(whole, world)?;
    authors.retain(|writer| writer.owns("rules"));
    Ok(!authors.is_empty() && authors.iter().all(|author| AGGREGATORS.contains(&author.manager.as_str())))
}

fn kept(whole: &Role, cause: &str) -> Plan {
    Event::warning(whole, "FailedAggregation", format!("The rules stay as they are: {cause}")).once().into()
}

#[cfg(test)]
mod tests {
    use bulkhead_runtime::testing::Fixture;

    use super::*;

    #[test]
    fn rules_are_gathered_by_name_and_each_once() {
        let role = |name: &str, verbs: &[&str]| {
            let rules: Value = verbs.iter().map(|verb| json!({"verbs": [verb]})).collect();
            json!({"metadata": {"name": name, "labels": {"part": "yes"}}, "rules": rules})
        };
        let whole = |verbs| {
            let mut whole = role("whole", verbs);
            whole["aggregationRule"] = json!({"clusterRoleSelectors": [{"matchLabels": {"part": "yes"}}]});
            whole
        };
        let mut fixture = Fixture::new(controller());
        fixture.add::<Role>(role("b", &["list", "get"])).add::<Role>(role("a", &["get"]));
        let planned = fixture.add::<Role>(whole(&["delete"])).reconcile("whole");
        assert_eq!(planned.body("patch clusterroles whole")["rules"], role("", &["get", "list"])["rules"]);
        fixture.add::<Role>(whole(&["get", "list"])).reconcile("whole").assert_does_nothing();
        assert_eq!(fixture.woken_by(Role::KIND, Some(role("a", &[])), None), ["whole"]);
    }

    fn selecting(selector: Value, authors: &[&str]) -> Fixture {
        let author = |manager: &&str| json!({"manager": manager, "fieldsV1": {"f:rules": {}}});
        let creator = json!({"manager": "helm", "fieldsV1": {"f:aggregationRule": {}}});
        let writers: Value = authors.iter().map(author).chain([creator]).collect();
        let mut fixture = Fixture::new(controller());
        fixture.add::<Role>(json!({
            "metadata": {"name": "whole", "managedFields": writers},
            "aggregationRule": {"clusterRoleSelectors": [selector]},
            "rules": [{"verbs": ["get"]}],
        }));
        fixture
    }

    #[test]
    fn with_nothing_to_gather_only_gathered_rules_are_cleared() {
        let plan =
            |authors: &[&str]| selecting(json!({"matchLabels": {"part": "yes"}}), authors).reconcile("whole");
        for aggregator in AGGREGATORS {
            assert_eq!(plan(&[aggregator]).body("patch clusterroles whole"), &json!({"rules": []}));
            plan(&[aggregator, "kubectl"]).assert_does_nothing();
        }
        plan(&["kubectl"]).assert_does_nothing();
        plan(&[]).assert_does_nothing();
    }

    #[test]
    fn a_selector_that_is_invalid_leaves_the_rules() {
        let selector = json!({"matchExpressions": [{"key": "part", "operator": "In", "values": ["a b"]}]});
        let planned = selecting(selector, &AGGREGATORS).reconcile("whole");
        assert!(planned.writes.is_empty() && planned.events[0].starts_with("Warning FailedAggregation "));
    }
}
