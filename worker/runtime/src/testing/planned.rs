//! A plan, in the form that tests compare.

use jiff::Timestamp;
use serde_json::Value;

use crate::plan::{Action, Event, Fate, Plan, Reason, Step, Write};
use crate::readings::Ending;
use crate::reconciler::Controller;

impl Planned {
    pub(super) fn new(
        controller: &Controller,
        plan: Plan,
        live_reads: Vec<String>,
        insists_on_fresh_lists: bool,
    ) -> Planned {
        let (mut writes, mut events) = (Vec::new(), Vec::new());
        for step in &plan.steps {
            let batch = match step {
                Step::Event(event) => {
                    events.push(describe(event));
                    continue;
                }
                Step::Regardless => continue,
                Step::Errand(errand) => &errand.writes,
                Step::Writes { writes, .. } => writes,
            };
            events.extend(batch.iter().filter_map(|write| write.on_success.as_deref().map(describe)));
            writes.extend(batch.iter().map(|write| Self::show(controller, write)));
        }
        Planned {
            writes,
            events,
            wake_at: plan.wake_at,
            failure: plan.unfinished.clone(),
            live_reads,
            insists_on_fresh_lists,
            plan,
        }
    }

    /// Also checks that the controller has declared the right to make the write.
    fn show(controller: &Controller, write: &Write) -> PlannedWrite {
        let (kind, verb) = (write.target.kind, write.action.verb());
        let suffix = write.subresource.map(|name| format!("/{name}")).unwrap_or_default();
        let resource = format!("{}{suffix}", kind.plural);
        let is_allowed = controller.rights().any(|right| {
            let names = [resource.clone(), "*".to_owned(), format!("*{suffix}")];
            right.verb == verb && [kind.group, "*"].contains(&right.group) && names.contains(&right.resource)
        });
        assert!(is_allowed, "the controller has not declared the right to {verb} {resource}");
        let name = write
            .name_prefix
            .as_ref()
            .map_or_else(|| write.target.name.to_string(), |prefix| format!("{prefix}*"));
        let mut body = write.planned_body();
        if let (Action::Create, Some(fields)) = (write.action, body.as_object_mut()) {
            fields.retain(|field, _| field != "apiVersion" && field != "kind");
        }
        PlannedWrite {
            action: format!("{verb} {resource} {name}").trim_end().to_owned(),
            body,
            may_wait: write.may_wait,
            complaint: write.on_refusal.as_deref().map(describe),
        }
    }
}

fn describe(event: &Event) -> String {
    format!("{} {} {}", event.type_name(), event.reason, event.message)
}

pub struct Planned {
    pub writes: Vec<PlannedWrite>,
    /// As `Normal Reason message`, if every write succeeds.
    pub events: Vec<String>,
    pub wake_at: Option<Timestamp>,
    /// The reason given to [`Plan::fail_afterwards`].
    pub failure: Option<String>,
    /// The paths that were read live.
    pub live_reads: Vec<String>,
    pub insists_on_fresh_lists: bool,
    pub(super) plan: Plan,
}

#[derive(Clone, Debug, PartialEq)]
pub struct PlannedWrite {
    /// Such as `create pods web-*`, `delete pods web-1` or `patch replicasets/status web`.
    pub action: String,
    /// Without the preconditions, apiVersion and kind, which the runtime adds.
    pub body: Value,
    pub may_wait: bool,
    pub complaint: Option<String>,
}

impl Planned {
    /// What it shows and counts if every write succeeds and takes no time, as `name{label,label} 1`.
    pub fn readings(&self) -> Vec<String> {
        let counted = self.plan.writes().flat_map(|write| write.counted.clone());
        let tallied = self.plan.tallies.iter().flat_map(|tally| tally(Ending::default()));
        self.plan.readings.iter().cloned().chain(counted).chain(tallied).map(|it| it.to_string()).collect()
    }

    pub fn actions(&self) -> Vec<&str> {
        self.writes.iter().map(|write| write.action.as_str()).collect()
    }

    /// The actions that are still tried if this one fails.
    #[track_caller]
    pub fn actions_despite(&self, failed: &str) -> Vec<&str> {
        assert!(self.actions().contains(&failed), "no {failed:?} among {:?}", self.actions());
        let (mut actions, mut tried, mut is_blocked) = (self.actions().into_iter(), Vec::new(), false);
        for step in &self.plan.steps {
            let count = match step {
                Step::Writes { writes, .. } => writes.len(),
                Step::Errand(errand) => errand.writes.len(),
                Step::Event(_) | Step::Regardless => 0,
            };
            let batch: Vec<_> = actions.by_ref().take(count).collect();
            is_blocked &= !matches!(step, Step::Regardless);
            if !is_blocked {
                is_blocked = matches!(step, Step::Writes { .. }) && batch.contains(&failed);
                tried.extend(batch.into_iter().filter(|action| *action != failed));
            }
        }
        tried
    }

    /// Otherwise they end as unsent, when this is dropped.
    pub fn end_errands(&self, fate: &Fate) {
        for step in &self.plan.steps {
            if let Step::Errand(errand) = step {
                errand.end(fate.clone());
            }
        }
    }

    /// The body of the first write with this action.
    #[track_caller]
    pub fn body(&self, action: &str) -> &Value {
        let found = self.writes.iter().find(|write| write.action == action);
        &found.unwrap_or_else(|| panic!("no {action:?} among {:?}", self.actions())).body
    }

    #[track_caller]
    pub fn assert_does_nothing(&self) {
        assert_eq!((&self.writes, &self.events), (&Vec::new(), &Vec::new()));
    }
}

/// Its time is in seconds from `now`.
pub fn show_reason(reason: &Reason, now: Timestamp) -> String {
    let until = reason.until.map(|until| format!(" until +{}s", until.duration_since(now).as_secs()));
    let awaited: String =
        reason.awaited.iter().map(|(kind, _, name)| format!(" -> {} {name}", kind.name)).collect();
    format!("{}: {}{}{awaited}", reason.severity.name(), reason.text, until.unwrap_or_default())
}
