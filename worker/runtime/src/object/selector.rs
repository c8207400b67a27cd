//! Label selectors.

use std::fmt;

use bulkhead_feeds::Name;
use serde::{Deserialize, Deserializer, Serialize};

use super::labels::Labels;

/// A `LabelSelector`. The empty one matches everything; where the API gives that another meaning, the
/// controller checks [`Selector::is_empty`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Selector {
    #[serde(skip_serializing_if = "Labels::is_empty")]
    pub match_labels: Labels,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub match_expressions: Vec<Requirement>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Requirement {
    pub key: Name,
    pub operator: Operator,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub values: Vec<Name>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
    /// Matches nothing.
    #[serde(untagged)]
    Other(Name),
}

impl Requirement {
    /// Whether a key with this value, or an absent key, meets the requirement.
    pub fn admits(&self, value: Option<&str>) -> bool {
        let listed = value.is_some_and(|value| self.values.iter().any(|listed| listed == value));
        match self.operator {
            Operator::In => listed,
            Operator::NotIn => !listed,
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
            Operator::Other(_) => false,
        }
    }
}

impl Selector {
    pub fn matches(&self, labels: &Labels) -> bool {
        self.match_labels.iter().all(|(key, value)| labels.get(key) == Some(value))
            && self.match_expressions.iter().all(|required| required.admits(labels.get(&required.key)))
    }

    pub fn is_empty(&self) -> bool {
        self.match_labels.is_empty() && self.match_expressions.is_empty()
    }

    /// For `deserialize_with`, where a selector is a plain map, as in a Service.
    pub fn from_plain_map<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Labels::deserialize(deserializer).map(Self::from)
    }
}

impl From<Labels> for Selector {
    fn from(match_labels: Labels) -> Self {
        Self { match_labels, match_expressions: Vec::new() }
    }
}

/// The syntax of the `labelSelector` parameter, ordered by key.
impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let equalities = self.match_labels.iter().map(|(key, value)| (key, format!("{key}={value}")));
        let expressions = self.match_expressions.iter().map(|Requirement { key, operator, values }| {
            let mut values = values.clone();
            values.sort();
            let values = values.join(",");
            let term = match operator {
                Operator::In => format!("{key} in ({values})"),
                Operator::NotIn => format!("{key} notin ({values})"),
                Operator::Exists => key.to_string(),
                Operator::DoesNotExist => format!("!{key}"),
                Operator::Other(operator) => format!("{key} {operator} ({values})"),
            };
            (key.as_str(), term)
        });
        let mut terms: Vec<_> = equalities.chain(expressions).collect();
        terms.sort_by_key(|(key, _)| *key);
        f.write_str(&terms.into_iter().map(|(_, term)| term).collect::<Vec<_>>().join(","))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn selector(operator: &str) -> Selector {
        let expression = json!({"key": "tier", "operator": operator, "values": ["web", "api"]});
        serde_json::from_value(json!({"matchLabels": {"zone": "a"}, "matchExpressions": [expression]}))
            .unwrap()
    }

    #[test]
    fn each_operator_judges_listed_unlisted_and_absent_values() {
        let objects = [vec![("tier", "web")], vec![("tier", "db")], vec![]]
            .map(|tier| tier.into_iter().chain([("zone", "a")]).collect::<Labels>());
        for (operator, expected) in [
            ("In", [true, false, false]),
            ("NotIn", [false, true, true]),
            ("Exists", [true, true, false]),
            ("DoesNotExist", [false, false, true]),
            ("Like", [false, false, false]),
        ] {
            assert_eq!(objects.each_ref().map(|labels| selector(operator).matches(labels)), expected);
        }
        assert!(!selector("NotIn").matches(&Labels::default()));
    }

    #[test]
    fn prints_as_a_query() {
        assert_eq!(selector("NotIn").to_string(), "tier notin (api,web),zone=a");
    }
}
