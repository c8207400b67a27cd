//! Nodes' taints, and the tolerations by which pods ignore them.

use bulkhead_runtime::{Name, any_time};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub const NO_SCHEDULE: &str = "NoSchedule";
pub const NO_EXECUTE: &str = "NoExecute";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Taint {
    pub key: Name,
    #[serde(skip_serializing_if = "Name::is_empty")]
    pub value: Name,
    pub effect: Name,
    #[serde(default, deserialize_with = "any_time", skip_serializing_if = "Option::is_none")]
    pub time_added: Option<Timestamp>,
}

impl Taint {
    pub fn new(key: &str, effect: &str, added: Timestamp) -> Self {
        Self { key: key.into(), value: Name::default(), effect: effect.into(), time_added: Some(added) }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Toleration {
    /// Empty for any.
    pub key: Name,
    pub operator: Name,
    #[serde(skip_serializing_if = "Name::is_empty")]
    pub value: Name,
    /// Empty for any.
    pub effect: Name,
    /// How long a NoExecute taint is borne; for ever if unset.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub toleration_seconds: Option<i64>,
}

impl Toleration {
    pub fn of_any_value(key: &str, effect: &str) -> Self {
        Self { key: key.into(), operator: "Exists".into(), effect: effect.into(), ..Self::default() }
    }

    /// Whether its operator is one that this program knows.
    pub fn is_understood(&self) -> bool {
        ["", "Equal", "Exists", "Gt", "Lt"].contains(&self.operator.as_str())
    }

    pub fn tolerates(&self, taint: &Taint) -> bool {
        let numbers = || taint.value.parse::<i64>().ok().zip(self.value.parse::<i64>().ok());
        let value_fits = match self.operator.as_str() {
            "" | "Equal" => self.value == taint.value,
            "Gt" => numbers().is_some_and(|(taint, bound)| taint > bound),
            "Lt" => numbers().is_some_and(|(taint, bound)| taint < bound),
            operator => operator == "Exists",
        };
        value_fits && self.is_about(taint)
    }

    /// For evictions, where an unknown operator must keep the pod.
    pub fn may_tolerate(&self, taint: &Taint) -> bool {
        self.tolerates(taint) || (!self.is_understood() && self.is_about(taint))
    }

    fn is_about(&self, taint: &Taint) -> bool {
        (self.key.is_empty() || self.key == taint.key)
            && (self.effect.is_empty() || self.effect == taint.effect)
    }
}

/// Whether every taint with this effect is tolerated.
pub fn are_tolerated(taints: &[Taint], effect: &str, tolerations: &[Toleration]) -> bool {
    let is_tolerated = |taint| tolerations.iter().any(|toleration| toleration.tolerates(taint));
    taints.iter().filter(|taint| taint.effect == effect).all(is_tolerated)
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn a_toleration_must_fit_in_key_value_and_effect() {
        let taints =
            [Taint { key: "gpu".into(), value: "big".into(), effect: NO_SCHEDULE.into(), time_added: None }];
        for (toleration, expected) in [
            (json!({"operator": "Exists"}), true),
            (json!({"key": "gpu", "value": "big"}), true),
            (json!({"key": "gpu", "operator": "Exists", "effect": "NoSchedule"}), true),
            (json!({"key": "gpu"}), false),
            (json!({"key": "cpu", "operator": "Exists"}), false),
            (json!({"key": "gpu", "operator": "Exists", "effect": "NoExecute"}), false),
            (json!({"key": "gpu", "operator": "Like", "value": "big"}), false),
        ] {
            let tolerations = [from_value(toleration).unwrap()];
            assert_eq!(are_tolerated(&taints, NO_SCHEDULE, &tolerations), expected, "{tolerations:?}");
        }
        assert!(are_tolerated(&taints, NO_EXECUTE, &[]));
    }

    #[test]
    fn numbers_are_compared_and_an_unknown_operator_keeps_a_pod_without_placing_it() {
        let taint = Taint { key: "sla".into(), value: "950".into(), ..Taint::default() };
        let verdicts = |operator: &str, value: &str| {
            let toleration =
                Toleration { operator: operator.into(), value: value.into(), ..Toleration::default() };
            (toleration.tolerates(&taint), toleration.may_tolerate(&taint))
        };
        assert_eq!([verdicts("Gt", "99"), verdicts("Lt", "1000")], [(true, true); 2]);
        assert_eq!([verdicts("Gt", "950"), verdicts("Lt", "high")], [(false, false); 2]);
        assert_eq!(verdicts("SemverGt", "1.0.0"), (false, true));
    }
}
