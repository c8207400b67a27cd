//! ResourceQuotas.

use std::collections::BTreeMap;

use bulkhead_runtime::{Kind, Meta, Name, Operator, Requirement, View};
use bulkhead_views::quantity::Quantity;
use serde::{Deserialize, Serialize};

pub type Amounts = BTreeMap<Name, Quantity>;
pub type Limits = BTreeMap<Name, Limit>;

/// It reaches the status as it was written. Another spelling of the same amount is no change.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Limit(Name);

impl Limit {
    pub fn is_reached_by(&self, used: &Quantity) -> bool {
        self.0.parse::<Quantity>().is_ok_and(|amount| *used >= amount)
    }
}

impl PartialEq for Limit {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0 || self.0.parse::<Quantity>().is_ok_and(|amount| other.0.parse() == Ok(amount))
    }
}

#[derive(Debug, Deserialize)]
pub struct Quota {
    #[serde(rename = "metadata")]
    pub meta: Meta,
    #[serde(default)]
    pub spec: Spec,
    #[serde(default)]
    pub status: Status,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    pub hard: Limits,
    scopes: Vec<Name>,
    scope_selector: ScopeSelector,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ScopeSelector {
    match_expressions: Vec<ScopeExpression>,
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
struct ScopeExpression {
    scope_name: Name,
    operator: Operator,
    #[serde(default)]
    values: Vec<Name>,
}

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Status {
    pub hard: Limits,
    pub used: Amounts,
}

impl View for Quota {
    const KIND: Kind = Kind::namespaced("", "v1", "ResourceQuota", "resourcequotas");

    fn meta(&self) -> &Meta {
        &self.meta
    }

    fn trim(&mut self) {
        self.meta.annotations.retain(|_| false);
    }
}

impl Spec {
    /// What an object must meet to be counted. Each key is the name of a scope.
    pub fn scopes(&self) -> Vec<Requirement> {
        let plain = self.scopes.iter().map(|scope| (scope, Operator::Exists, Vec::new()));
        let expressions = self.scope_selector.match_expressions.iter();
        plain
            .chain(expressions.map(|it| (&it.scope_name, it.operator.clone(), it.values.clone())))
            .map(|(scope, operator, values)| Requirement { key: scope.clone(), operator, values })
            .collect()
    }
}
