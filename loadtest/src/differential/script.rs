//! A script: steps that mean the same under either engine, and the text in which it is printed and read.

use std::collections::BTreeMap;
use std::fmt;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// Values by JSON pointer. They are applied in order, so a field comes after its parent.
pub type Settings = BTreeMap<String, Value>;

/// In any text, `$ID` is the play's namespace, and `$UID(kind/name)` the UID of an object that it created.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "do", rename_all = "kebab-case", deny_unknown_fields)]
pub enum Step {
    Create {
        object: Target,
        #[serde(default, skip_serializing_if = "Settings::is_empty")]
        with: Settings,
    },
    Set {
        object: Target,
        field: String,
        to: Value,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        subresource: Option<String>,
    },
    Delete {
        object: Target,
        policy: Policy,
    },
    Evict {
        pod: Target,
    },
    /// The pod's containers exit.
    Exit {
        pod: Target,
        code: i32,
    },
    Probe {
        pod: Target,
        ready: bool,
    },
    /// Lets a pod that holds its termination go.
    Release {
        pod: Target,
    },
    AddNode {
        name: String,
    },
    Kubelet {
        node: String,
        is: Health,
    },
    /// A webhook begins to refuse this to the controllers.
    Refuse {
        operation: String,
        resource: String,
    },
    /// The webhook refuses nothing any more.
    Admit,
    /// The API of widgets answers 503, until it returns or the script ends.
    ApiGoes,
    ApiReturns,
    /// Bulkhead moves the namespace's shard, or a duty's. Stock is left alone.
    MoveShard {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        duty: Option<String>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Policy {
    Background,
    Foreground,
    Orphan,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Health {
    Ready,
    NotReady,
    Silent,
}

/// `pods/solo` is the pod of that name. `pods/web#1` is the second of those labelled `app=web`, counted round in
/// an order that does not depend on generated names.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Target {
    pub plural: String,
    pub name: String,
    pub nth: Option<usize>,
}

impl Target {
    pub fn named(plural: &str, name: &str) -> Self {
        Self { plural: plural.into(), name: name.into(), nth: None }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.plural, self.name)?;
        self.nth.map_or(Ok(()), |nth| write!(f, "#{nth}"))
    }
}

impl From<Target> for String {
    fn from(target: Target) -> Self {
        target.to_string()
    }
}

impl TryFrom<String> for Target {
    type Error = anyhow::Error;

    fn try_from(text: String) -> Result<Self> {
        let (plural, rest) = text.split_once('/').with_context(|| format!("{text:?} is not kind/name"))?;
        Ok(match rest.split_once('#') {
            Some((app, nth)) => Self { nth: Some(nth.parse()?), ..Self::named(plural, app) },
            None => Self::named(plural, rest),
        })
    }
}

impl Step {
    /// Whether it changes a node, or something that a controller made.
    pub fn meddles(&self) -> bool {
        let (Self::Set { object, .. } | Self::Delete { object, .. }) = self else { return false };
        object.nth.is_some() || object.plural == "nodes"
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&serde_json::to_string(self).map_err(|_| fmt::Error)?)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Script(pub Vec<Step>);

impl Script {
    pub fn parse(text: &str) -> Result<Self> {
        Ok(serde_saphyr::from_str(text)?)
    }

    /// Where the API goes, and where it returns. Either may be the script's length.
    pub fn outage(&self) -> (usize, usize) {
        let find = |wanted: Step, from: usize| {
            (from..self.0.len()).find(|&at| self.0[at] == wanted).unwrap_or(self.0.len())
        };
        let goes = find(Step::ApiGoes, 0);
        (goes, find(Step::ApiReturns, goes))
    }

    pub fn has_outage(&self) -> bool {
        self.0.contains(&Step::ApiGoes)
    }
}

/// YAML, with a step on each line.
impl fmt::Display for Script {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().enumerate().try_for_each(|(number, step)| writeln!(f, "- {step} # {number}"))
    }
}

/// Puts `value` at a JSON pointer, with any parents that are missing. `-` appends, and null removes.
pub fn set(target: &mut Value, pointer: &str, value: Value) {
    let Some(pointer) = pointer.strip_prefix('/') else { return *target = value };
    let (key, rest) = pointer.split_at(pointer.find('/').unwrap_or(pointer.len()));
    let (key, index) = (key.replace("~1", "/"), key.parse::<usize>().ok());
    if target.is_null() {
        *target = if key == "-" || index.is_some() { json!([]) } else { json!({}) };
    }
    match target {
        Value::Array(items) => {
            let index = index.unwrap_or(usize::MAX).min(items.len());
            items.resize(items.len().max(index + 1), Value::Null);
            set(&mut items[index], rest, value);
        }
        Value::Object(fields) if rest.is_empty() && value.is_null() => drop(fields.remove(&key)),
        Value::Object(fields) => set(fields.entry(key).or_insert(Value::Null), rest, value),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_setting_makes_parents_appends_and_removes() {
        let mut object = json!({"old": 1, "list": [{"a": 1}]});
        set(&mut object, "/old", Value::Null);
        set(&mut object, "/list/0/b", json!(2));
        set(&mut object, "/list/-", json!(3));
        set(&mut object, "/new/a~1b/-", json!(4));
        assert_eq!(object, json!({"list": [{"a": 1, "b": 2}, 3], "new": {"a/b": [4]}}));
    }

    #[test]
    fn an_outage_without_an_end_lasts_as_long_as_the_script() {
        assert_eq!(Script(vec![Step::ApiReturns, Step::ApiGoes, Step::Admit]).outage(), (1, 3));
        assert_eq!(Script(vec![Step::ApiGoes, Step::ApiReturns]).outage(), (0, 1));
        assert_eq!(Script(vec![Step::Admit]).outage(), (1, 1));
    }
}
