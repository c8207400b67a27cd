//! StorageVersionMigrations, in any version.

use bulkhead_runtime::{Kind, Meta, Name, Target, Version, Write};
use bulkhead_views::conditions::{Condition, Conditions};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub const RUNNING: &str = "Running";
pub const SUCCEEDED: &str = "Succeeded";
pub const FAILED: &str = "Failed";

#[derive(Deserialize)]
pub struct Migration {
    #[serde(rename = "metadata")]
    pub meta: Meta,
    pub spec: Spec,
    #[serde(default)]
    pub status: Status,
}

#[derive(Deserialize)]
pub struct Spec {
    pub resource: Resource,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Resource {
    pub group: Name,
    pub resource: Name,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub resource_version: Name,
    conditions: Conditions,
}

impl Status {
    pub fn checkpoint(&self) -> Option<Version> {
        self.resource_version.parse().ok().map(Version)
    }
}

impl Migration {
    pub fn is(&self, condition: &str) -> bool {
        self.status.conditions.is_true(condition)
    }

    pub fn has_ended(&self) -> bool {
        self.is(SUCCEEDED) || self.is(FAILED)
    }

    /// A kind has one migration at a time: the one that runs, or else the oldest.
    pub fn goes_before(&self, other: &Self) -> bool {
        let rank = |it: &Self| (!it.is(RUNNING), it.meta.created, it.meta.name.clone());
        let is_open = (self.is(RUNNING) || !self.has_ended()) && !self.meta.is_deleting();
        is_open && self.spec.resource == other.spec.resource && rank(self) < rank(other)
    }

    pub fn report(&self, kind: Kind, now: Timestamp) -> Report<'_> {
        Report { migration: self, kind, now, status: self.status.clone() }
    }
}

/// A migration's next status.
pub struct Report<'a> {
    migration: &'a Migration,
    kind: Kind,
    now: Timestamp,
    pub status: Status,
}

impl Report<'_> {
    /// That version has conditions of its own form, and forbids one that has ended to be running.
    fn is_alpha(&self) -> bool {
        self.kind.version == "v1alpha1"
    }

    pub fn set(&mut self, name: &str, holds: bool, reason: &str, message: &str) {
        let mut condition = Condition::new(name, holds, reason, message, self.now);
        if self.is_alpha() {
            condition.last_update_time = condition.last_transition_time.take();
        }
        self.status.conditions.set(condition);
    }

    /// It stays `Running` until its kind's definition has been told.
    pub fn end(&mut self, outcome: &str, reason: &str, message: &str) {
        if self.is_alpha() && self.migration.is(RUNNING) {
            self.set(RUNNING, false, "MigrationCompleted", "Migration completed");
        }
        self.set(outcome, true, reason, message);
    }

    pub fn write(&self) -> Option<Write> {
        Write::status(Target::new(self.kind, &self.migration.meta), &self.migration.status, &self.status)
    }
}
