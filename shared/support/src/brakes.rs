//! Brakes: the pauses and write limits that operators have set.
//!
//! They are stored in a ConfigMap of the cluster, so that losing the fleet's etcd cannot lift them.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::RangeInclusive;

use bulkhead_model::fleet::FleetName;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub const NAMESPACE: &str = "kube-system";
/// The entry in the ConfigMap's `data`.
pub const ENTRY: &str = "brakes.json";

/// In writes a second.
pub const LIMITS: RangeInclusive<f64> = 0.01..=100_000.0;

pub fn config_map_name(fleet: &FleetName) -> String {
    format!("{}-brakes", fleet.stem())
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Brakes {
    pub pauses: Vec<Pause>,
    /// Writes a second, by namespace.
    pub limits: BTreeMap<String, f64>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Pause {
    #[serde(flatten)]
    pub scope: Scope,
    pub since: Timestamp,
    pub until: Option<Timestamp>,
    pub reason: String,
}

/// The writes that meet all of these conditions.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Scope {
    pub namespace: Option<String>,
    pub controller: Option<String>,
    /// Only destructive ones.
    pub deletes: bool,
}

impl Brakes {
    /// Without the pauses that have ended. An entry that cannot be read may have held any pause, so it pauses everything.
    pub fn read(entry: Option<&str>, now: Timestamp) -> Self {
        let entry =
            entry.map(|text| text.trim_start_matches('\u{feff}')).filter(|text| !text.trim().is_empty());
        let mut brakes =
            entry.map_or_else(|| Ok(Self::default()), serde_json::from_str).unwrap_or_else(|error| {
                let reason = format!("the ConfigMap's {ENTRY} cannot be read: {error}");
                Self { pauses: vec![Pause { reason, ..Pause::default() }], ..Self::default() }
            });
        brakes.limits.values_mut().for_each(|limit| *limit = limit.clamp(*LIMITS.start(), *LIMITS.end()));
        brakes.expire(now);
        brakes
    }

    pub fn expire(&mut self, now: Timestamp) {
        self.pauses.retain(|pause| pause.until.is_none_or(|until| until > now));
    }

    /// `namespace` is empty for a cluster-scoped object.
    pub fn pause_of(&self, controller: &str, namespace: &str, is_destructive: bool) -> Option<&Pause> {
        let allows =
            |condition: &Option<String>, value| condition.as_deref().is_none_or(|only| only == value);
        self.pauses.iter().find(|Pause { scope, .. }| {
            allows(&scope.controller, controller)
                && allows(&scope.namespace, namespace)
                && (is_destructive || !scope.deletes)
        })
    }
}

/// Such as `deletes by job-controller in namespace shop`.
impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.deletes { "deletes" } else { "all writes" })?;
        self.controller.iter().try_for_each(|controller| write!(f, " by {controller}"))?;
        self.namespace.iter().try_for_each(|namespace| write!(f, " in namespace {namespace}"))
    }
}

impl fmt::Display for Pause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} are paused", self.scope)?;
        self.until.iter().try_for_each(|until| write!(f, " until {until:.0}"))?;
        if self.reason.is_empty() { Ok(()) } else { write!(f, " ({})", self.reason) }
    }
}

pub fn describe_limit(namespace: &str, writes_per_second: f64) -> String {
    format!("namespace {namespace} is limited to {writes_per_second} writes a second")
}

#[cfg(test)]
mod tests {
    use super::*;

    const STORED: &str = r#"{
        "pauses": [
            {"namespace": "shop", "since": "2030-01-01T00:00:00Z", "until": "2030-01-01T01:00:00Z", "reason": "audit"},
            {"controller": "job-controller", "deletes": true, "fromALaterRelease": 1}
        ],
        "limits": {"mail": 5, "typo": -1}
    }"#;

    #[test]
    fn a_pause_stops_the_writes_that_meet_all_of_its_conditions_until_it_ends() {
        let stopped = |now: &str, controller, namespace, is_destructive| {
            let brakes = Brakes::read(Some(STORED), now.parse().unwrap());
            brakes.pause_of(controller, namespace, is_destructive).map(ToString::to_string)
        };
        let (early, late) = ("2030-01-01T00:59:59Z", "2030-01-01T01:00:00Z");
        assert_eq!(
            stopped(early, "any", "shop", false).unwrap(),
            "all writes in namespace shop are paused until 2030-01-01T01:00:00Z (audit)"
        );
        assert_eq!(
            stopped(late, "job-controller", "", true).unwrap(),
            "deletes by job-controller are paused"
        );
        assert_eq!(stopped(late, "job-controller", "shop", false), None);
        assert_eq!(stopped(early, "any", "", true), None);
    }

    #[test]
    fn what_cannot_be_read_pauses_everything_and_what_is_absent_nothing() {
        let read = |entry| Brakes::read(entry, Timestamp::UNIX_EPOCH);
        assert!(
            read(Some("{\"pauses\": ["))
                .pause_of("any", "", false)
                .unwrap()
                .reason
                .contains("cannot be read")
        );
        assert_eq!([read(None), read(Some("\u{feff}\r\n"))], [Brakes::default(), Brakes::default()]);
        assert_eq!(read(Some(STORED)).limits.into_values().collect::<Vec<_>>(), [5.0, 0.01]);
    }
}
