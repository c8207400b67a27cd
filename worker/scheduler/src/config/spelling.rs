//! Parts of the policy are read by the types that read pods, which pass over what they do not know. In a policy that
//! is a typing error, which would lift a rule or match no node.

use serde_json::Value;

use super::checks::{BadConfig, OPERATORS};

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";

fn fields_of(parent: &str) -> &'static [&'static str] {
    match parent {
        "addedAffinity" => &[REQUIRED, PREFERRED],
        REQUIRED => &["nodeSelectorTerms"],
        PREFERRED => &["weight", "preference"],
        "nodeSelectorTerms" | "preference" => &["matchExpressions", "matchFields"],
        "matchExpressions" | "matchFields" => &["key", "operator", "values"],
        "labelSelector" => &["matchLabels", "matchExpressions"],
        "defaultConstraints" => &[
            "maxSkew",
            "topologyKey",
            "whenUnsatisfiable",
            "labelSelector",
            "matchLabelKeys",
            "minDomains",
            "nodeAffinityPolicy",
            "nodeTaintsPolicy",
        ],
        _ => &[],
    }
}

/// Checks the value of the field `name`, and reads it.
pub fn read<T: serde::de::DeserializeOwned + Default>(name: &str, value: Value) -> Result<T, BadConfig> {
    check(name, &value)?;
    serde_json::from_value::<Option<T>>(value)
        .map(Option::unwrap_or_default)
        .map_err(|error| BadConfig::ShapeOf { field: name.into(), source: error })
}

fn check(name: &str, value: &Value) -> Result<(), BadConfig> {
    match value {
        Value::Array(items) => items.iter().try_for_each(|item| check(name, item)),
        Value::Object(fields) if name != "matchLabels" => {
            fields.iter().try_for_each(|(field, value)| match fields_of(name).contains(&field.as_str()) {
                true => check(field, value),
                false => Err(BadConfig::UnknownField { parent: name.into(), field: field.clone() }),
            })
        }
        Value::String(operator) if name == "operator" && !OPERATORS.contains(&operator.as_str()) => {
            Err(BadConfig::UnknownOperator(operator.clone()))
        }
        _ => Ok(()),
    }
}
