//! Which nodes a pod asks for, by its node selector and its required node affinity.

use bulkhead_runtime::{Labels, Meta, Name, Operator, Requirement, null_as_default};
use serde::Deserialize;
use serde_json::{Value, json};

/// The one field of a node that a term can name.
const NAME_FIELD: &str = "metadata.name";

/// The fields of a pod's spec that choose nodes.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeChoice {
    node_name: Name,
    node_selector: Labels,
    affinity: Affinity,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Affinity {
    node_affinity: NodeAffinity,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct NodeAffinity {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    required: Option<Terms>,
}

/// A `NodeSelector`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Terms {
    #[serde(rename = "nodeSelectorTerms", deserialize_with = "null_as_default")]
    any_of: Vec<Term>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Term {
    match_expressions: Vec<Requirement>,
    match_fields: Vec<Requirement>,
}

impl NodeChoice {
    pub fn admits(&self, node: &Meta) -> bool {
        let required = self.affinity.node_affinity.required.as_ref();
        (self.node_name.is_empty() || self.node_name == node.name)
            && self.node_selector.iter().all(|(key, value)| node.labels.get(key) == Some(value))
            && required.is_none_or(|terms| terms.admit(node))
    }
}

impl NodeAffinity {
    /// The node that it requires by name, as [`pin`] writes it.
    pub fn pinned_node(&self) -> Option<&Name> {
        let mut fields =
            self.required.iter().flat_map(|terms| &terms.any_of).flat_map(|term| &term.match_fields);
        let by_name = fields.find(|field| field.key == NAME_FIELD && field.operator == Operator::In)?;
        by_name.values.first().filter(|_| by_name.values.len() == 1)
    }
}

/// Makes a pod's spec require this node, in place of whatever nodes it required.
pub fn pin(spec: &mut Value, node: &str) {
    let term = json!({"matchFields": [{"key": NAME_FIELD, "operator": "In", "values": [node]}]});
    spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"] =
        json!({"nodeSelectorTerms": [term]});
}

impl Terms {
    pub fn admit(&self, node: &Meta) -> bool {
        self.any_of.iter().any(|term| term.admits(node))
    }

    /// The only nodes that can be admitted, if every term asks for some by name.
    pub fn named_nodes(&self) -> Option<Vec<&Name>> {
        let by_name = |field: &&Requirement| field.key == NAME_FIELD && field.operator == Operator::In;
        let lists =
            self.any_of.iter().map(|term| term.match_fields.iter().find(by_name).map(|field| &field.values));
        Some(lists.collect::<Option<Vec<_>>>()?.into_iter().flatten().collect())
    }
}

impl Term {
    /// Unlike an empty label selector, an empty term matches nothing.
    pub fn admits(&self, node: &Meta) -> bool {
        let field = |key: &str| if key == NAME_FIELD { node.name.as_str() } else { "" };
        !(self.match_expressions.is_empty() && self.match_fields.is_empty())
            && self.match_expressions.iter().all(|required| meets(required, node.labels.get(&required.key)))
            && self.match_fields.iter().all(|required| required.admits(Some(field(&required.key))))
    }
}

/// Nodes' labels can also be compared as numbers.
fn meets(required: &Requirement, value: Option<&str>) -> bool {
    let (Operator::Other(operator), [bound]) = (&required.operator, &required.values[..]) else {
        return required.admits(value);
    };
    match (operator.as_str(), value.map(str::parse::<i64>), bound.parse::<i64>()) {
        ("Gt", Some(Ok(value)), Ok(bound)) => value > bound,
        ("Lt", Some(Ok(value)), Ok(bound)) => value < bound,
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::from_value;

    use super::*;

    fn admits(spec: Value) -> bool {
        let node = from_value(json!({"name": "n1", "labels": {"zone": "a", "cores": "8"}})).unwrap();
        from_value::<NodeChoice>(spec).unwrap().admits(&node)
    }

    #[test]
    fn name_and_selector_must_both_fit() {
        assert!(admits(json!({})));
        assert!(admits(json!({"nodeName": "n1", "nodeSelector": {"zone": "a"}})));
        assert!(!admits(json!({"nodeName": "n2"})));
        assert!(!admits(json!({"nodeSelector": {"zone": "a", "disk": ""}})));
    }

    #[test]
    fn one_term_must_fit_in_all_its_requirements() {
        let rule = |key, operator, value| json!({"key": key, "operator": operator, "values": [value]});
        let labels = |key, operator, value| json!({"matchExpressions": [rule(key, operator, value)]});
        let not_named = [rule(NAME_FIELD, "NotIn", "n1")];
        for (terms, expected) in [
            (json!([labels("zone", "In", "b"), labels("cores", "Gt", "7")]), true),
            (json!([labels("cores", "Lt", "10")]), true),
            (json!([labels("disk", "NotIn", "ssd")]), true),
            (
                json!([labels("cores", "Gt", "8"), labels("zone", "Lt", "1"), labels("disk", "Lt", "1")]),
                false,
            ),
            (json!([{"matchExpressions": [rule("zone", "In", "a")], "matchFields": not_named}]), false),
            (json!([{}]), false),
            (json!(null), false),
        ] {
            let required =
                json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}});
            assert_eq!(admits(json!({"affinity": {"nodeAffinity": required}})), expected, "{terms}");
        }
    }

    #[test]
    fn a_pin_admits_only_its_node_and_can_be_read_back() {
        for node in ["n1", "n2"] {
            let mut spec = json!({});
            pin(&mut spec, node);
            let affinity: NodeAffinity = from_value(spec["affinity"]["nodeAffinity"].clone()).unwrap();
            assert_eq!((affinity.pinned_node().unwrap().as_str(), admits(spec)), (node, node == "n1"));
        }
    }
}
