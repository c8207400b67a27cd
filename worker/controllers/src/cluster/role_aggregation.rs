//! Gives a ClusterRole with an aggregation rule the rules of the roles that it selects.

use std::collections::HashSet;

use bulkhead_runtime::{
    Change, Controller, IndexKey, Keys, Kind, Meta, Outcome, Plan, Reach, Scope, Selector, View, World,
    Write, null_as_default,
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::DUTY;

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
    let parts = whole
        .selectors()
        .flat_map(|selector| world.selected::<Role>(selector))
        .filter(|part| part.meta.name != name);
    let mut seen = HashSet::new();
    let rules: Vec<&Value> = parts.flat_map(|part| &part.rules).filter(|rule| seen.insert(*rule)).collect();
    Ok((!whole.rules.iter().eq(rules.iter().copied()))
        .then(|| Write::patch(whole, json!({"rules": rules})))
        .into())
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
}
