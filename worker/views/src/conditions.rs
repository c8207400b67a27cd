//! Status conditions. A patch replaces the whole list, so those that others have set are carried along whole.

use bulkhead_runtime::{Meta, Name, any_time, null_as_default};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub const DISRUPTION_TARGET: &str = "DisruptionTarget";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Truth {
    True,
    False,
    #[default]
    #[serde(other)]
    Unknown,
}

impl From<bool> for Truth {
    fn from(holds: bool) -> Self {
        if holds { Self::True } else { Self::False }
    }
}

/// The fields of every built-in kind's conditions. Each kind uses some of the times.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Condition {
    #[serde(rename = "type")]
    pub name: Name,
    /// Not a [`Truth`]: most kinds accept any text here, and it must survive.
    pub status: Name,
    #[serde(skip_serializing_if = "Name::is_empty")]
    pub reason: Name,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
    #[serde(deserialize_with = "any_time", skip_serializing_if = "Option::is_none")]
    pub last_transition_time: Option<Timestamp>,
    #[serde(deserialize_with = "any_time", skip_serializing_if = "Option::is_none")]
    pub last_update_time: Option<Timestamp>,
    #[serde(deserialize_with = "any_time", skip_serializing_if = "Option::is_none")]
    pub last_probe_time: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    #[serde(flatten)]
    pub unknown: serde_json::Map<String, serde_json::Value>,
}

impl Condition {
    pub fn new(
        name: &str,
        status: impl Into<Truth>,
        reason: &str,
        message: impl Into<String>,
        now: Timestamp,
    ) -> Self {
        let status = match status.into() {
            Truth::True => "True",
            Truth::False => "False",
            Truth::Unknown => "Unknown",
        };
        Self {
            name: name.into(),
            status: status.into(),
            reason: reason.into(),
            message: message.into(),
            last_transition_time: Some(now),
            ..Self::default()
        }
    }

    pub fn is_true(&self) -> bool {
        self.status == "True"
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Conditions(#[serde(deserialize_with = "null_as_default")] pub Vec<Condition>);

impl Conditions {
    pub fn get(&self, name: &str) -> Option<&Condition> {
        self.0.iter().find(|condition| condition.name == name)
    }

    pub fn is_true(&self, name: &str) -> bool {
        self.get(name).is_some_and(Condition::is_true)
    }

    /// Adds or replaces a condition. The time of its last transition stays unless its status changes.
    pub fn set(&mut self, mut new: Condition) {
        let Some(old) = self.0.iter_mut().find(|old| old.name == new.name) else { return self.0.push(new) };
        if old.status == new.status {
            new.last_transition_time = old.last_transition_time;
        }
        new.unknown = std::mem::take(&mut old.unknown);
        *old = new;
    }

    pub fn remove(&mut self, name: &str) {
        self.0.retain(|condition| condition.name != name);
    }
}

/// The item of a strategic patch that tells a pod's owners why it is about to go.
pub fn disruption_target(pod: &Meta, reason: &str, message: &str, now: Timestamp) -> Value {
    json!({
        "type": DISRUPTION_TARGET,
        "status": "True",
        "reason": reason,
        "message": message,
        "lastTransitionTime": now,
        "observedGeneration": pod.generation,
    })
}

#[cfg(test)]
mod tests {
    use bulkhead_runtime::testing::{NOW, ago};
    use serde_json::json;

    use super::*;

    #[test]
    fn a_foreign_condition_survives_and_the_transition_time_follows_the_status() {
        let foreign = json!({"type": "Theirs", "status": "Perhaps", "severity": "low"});
        let mut conditions: Conditions = serde_json::from_value(json!([foreign])).unwrap();
        conditions.set(Condition::new("Ours", true, "First", "", ago(9)));
        conditions.set(Condition::new("Ours", true, "Second", "", NOW));
        let ours =
            json!({"type": "Ours", "status": "True", "reason": "Second", "lastTransitionTime": ago(9)});
        assert_eq!(json!(conditions), json!([foreign, ours]));
        conditions.set(Condition::new("Ours", false, "Third", "", NOW));
        assert_eq!(conditions.get("Ours").unwrap().last_transition_time, Some(NOW));
    }
}
