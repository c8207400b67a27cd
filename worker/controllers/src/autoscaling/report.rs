//! An autoscaler's status as one pass builds it up, and the writes that follow from it.

use std::cmp::Ordering;

use bulkhead_runtime::{Event, Plan, Target, Write, merge_patch};
use bulkhead_views::conditions::Condition;
use jiff::Timestamp;
use serde_json::json;

use super::history::{ANNOTATION, History};
use super::telemetry::{self, Fault};
use super::views::{Autoscaler, Status};

pub struct Report<'a> {
    pub autoscaler: &'a Autoscaler,
    pub status: Status,
    pub plan: Plan,
    pub now: Timestamp,
    /// How the new size compares with the old.
    pub step: Ordering,
    fault: Option<Fault>,
}

impl<'a> Report<'a> {
    pub fn new(autoscaler: &'a Autoscaler, now: Timestamp) -> Self {
        let status = autoscaler.status.clone();
        Self { autoscaler, status, plan: Plan::new(), now, step: Ordering::Equal, fault: None }
    }

    pub fn set(&mut self, condition: &str, holds: bool, reason: &str, message: impl Into<String>) {
        set_condition(
            &mut self.status,
            &self.autoscaler.status,
            Condition::new(condition, holds, reason, message, self.now),
        );
    }

    /// The same trouble is met in every period, and is told once.
    pub fn warn(&mut self, reason: &'static str, message: impl Into<String>) {
        self.fault.get_or_insert(Fault::of(reason));
        self.plan.event(Event::warning(self.autoscaler, reason, message).once());
    }

    /// Stores the history ahead of a scaling, which the next owner must not be unaware of.
    pub fn store_ahead(&mut self, history: &History) {
        let patch = |text| json!({"metadata": {"annotations": {ANNOTATION: text}}});
        self.plan.write(history.encode().map(|text| status_patch(self.autoscaler, patch(text))));
    }

    pub fn store_conditions_ahead(&mut self) {
        self.plan
            .write(status_patch(self.autoscaler, json!({"status": {"conditions": self.status.conditions}})));
    }

    /// Ends the plan with the status and the history, if the one has changed or the other `must_be_stored`.
    pub fn finish(mut self, history: Option<&History>, must_be_stored: bool) -> Plan {
        let stored = &self.autoscaler.status;
        let changes = merge_patch(stored, &self.status).filter(|_| *stored != self.status);
        if changes.is_some() || must_be_stored {
            let mut patch = json!({"status": changes.unwrap_or_else(|| json!({}))});
            let text = history.map(History::encode);
            if let Some(text) =
                text.filter(|text| text.is_some() || self.autoscaler.meta.annotations.has(ANNOTATION))
            {
                patch["metadata"] = json!({"annotations": {ANNOTATION: text}});
            }
            self.plan.write(status_patch(self.autoscaler, patch));
        }
        telemetry::count_pass(self.step, self.fault, &mut self.plan);
        self.plan
    }
}

/// A pass may set one condition several times, so the time of its transition is judged against what is stored.
pub fn set_condition(status: &mut Status, stored: &Status, mut condition: Condition) {
    if let Some(old) = stored.conditions.get(&condition.name).filter(|old| old.status == condition.status) {
        condition.last_transition_time = old.last_transition_time;
    }
    status.conditions.set(condition);
}

/// The status subresource also takes annotations.
fn status_patch(autoscaler: &Autoscaler, patch: serde_json::Value) -> Write {
    let target = Target::from(autoscaler);
    Write::patch(&target, patch).subresource("status").complain(Event::warning(
        &target,
        "FailedUpdateStatus",
        "",
    ))
}
