//! A plan: its steps, and what it says beside them.

use std::any::Any;
use std::sync::Arc;

use bulkhead_feeds::{ApiError, Kind};
use jiff::Timestamp;

use super::errand::{Errand, Receipt};
use super::event::Event;
use super::reason::Reason;
use super::write::Write;
use crate::readings::{Ending, Reading};

/// The result of a reconcile.
pub type Outcome = Result<Plan, Halt>;

/// Why a reconcile ended without a plan.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Halt {
    /// It needs an answer from the apiserver. The runtime fetches it and calls the reconcile again.
    #[error("waiting for a live read")]
    Asked,
    /// It is tried again after a back-off.
    #[error("{0}")]
    Failed(String),
}

impl From<ApiError> for Halt {
    fn from(error: ApiError) -> Self {
        Self::Failed(error.to_string())
    }
}

#[derive(Clone)]
pub(crate) enum Step {
    Writes {
        writes: Vec<Write>,
        slow_start: bool,
    },
    Errand(Arc<Errand>),
    Event(Event),
    /// What follows rests on nothing before it.
    Regardless,
}

/// A value that the runtime keeps for a reconciler, and cannot look into.
pub(crate) type Kept = Arc<dyn Any + Send + Sync>;

type Fallback = Arc<dyn Fn(&ApiError) -> Plan + Send + Sync>;
pub(crate) type Tally = Arc<dyn Fn(Ending) -> Vec<Reading> + Send + Sync>;

/// Steps run in order, and a step runs only if every earlier write succeeded, unless the plan goes on
/// [regardless](Plan::regardless). A plan may stop after any
/// write, for instance because its shard moves, so each write must leave a state from which planning again
/// finishes the job.
///
/// A write that finds its object changed ends the plan quietly, and the reconcile runs again. Several writes
/// to one object may follow each other: each builds on the version that the one before it left.
#[derive(Clone, Default)]
#[must_use]
pub struct Plan {
    pub(crate) steps: Vec<Step>,
    pub(crate) wake_at: Option<Timestamp>,
    pub(crate) memory: Option<Kept>,
    pub(crate) fallback: Option<Fallback>,
    pub(crate) unfinished: Option<String>,
    pub(crate) readings: Vec<Reading>,
    pub(crate) tallies: Vec<Tally>,
}

impl Plan {
    pub fn new() -> Self {
        Self::default()
    }

    /// Takes a [`Write`], or an `Option` of one.
    pub fn write(&mut self, write: impl Into<Option<Write>>) {
        self.in_parallel(write.into());
    }

    /// Writes to different objects, in any order. Each is tried, whatever becomes of the others.
    pub fn in_parallel(&mut self, writes: impl IntoIterator<Item = Write>) {
        self.push(writes.into_iter().collect(), false);
    }

    /// Writes in batches of 1, 2, 4 and so on, so that a refusal that would meet them all costs one request.
    pub fn slow_start(&mut self, writes: impl IntoIterator<Item = Write>) {
        self.push(writes.into_iter().collect(), true);
    }

    /// Has writes made in order, each as it was planned, without waiting for them. The key is woken when
    /// they have ended. A failure stops no other step and causes no back-off: the reconciler must read the receipt.
    pub fn errand(&mut self, writes: Vec<Write>) -> Receipt {
        let (errand, receipt) = Errand::new(writes);
        self.steps.push(Step::Errand(errand.into()));
        receipt
    }

    /// The steps that follow run even if an earlier write fails: for unrelated clean-up, and for the next of
    /// several items. The reconcile still counts as failed.
    pub fn regardless(&mut self) {
        if self.steps.last().is_some_and(|last| !matches!(last, Step::Regardless)) {
            self.steps.push(Step::Regardless);
        }
    }

    /// Records an Event that belongs to no write. Unless it is [`Event::once`], it is recorded on every pass.
    pub fn event(&mut self, event: Event) {
        self.steps.push(Step::Event(event));
    }

    /// Runs the reconcile again at `time`, if nothing does so sooner. The earliest time given counts.
    pub fn wake_at(&mut self, time: impl Into<Option<Timestamp>>) {
        self.wake_at = self.wake_at.into_iter().chain(time.into()).min();
    }

    /// What to write instead of the remaining steps if the apiserver refuses a write: usually a condition.
    /// The reconcile is then tried again after a back-off.
    pub fn on_failure(&mut self, fallback: impl Fn(&ApiError) -> Plan + Send + Sync + 'static) {
        self.fallback = Some(Arc::new(fallback));
    }

    /// Carries the plan out, and then counts the reconcile as failed, to be tried again after a back-off.
    pub fn fail_afterwards(&mut self, reason: impl Into<String>) {
        self.unfinished = Some(reason.into());
    }

    /// Shows a gauge until this key's next plan. The readings of all keys are summed.
    pub fn show(&mut self, reading: Reading) {
        self.readings.push(reading);
    }

    /// Adds to counters and histograms once the plan has been carried out, or has failed.
    pub fn tally(&mut self, readings: impl Fn(Ending) -> Vec<Reading> + Send + Sync + 'static) {
        self.tallies.push(Arc::new(readings));
    }

    pub fn has_writes(&self) -> bool {
        self.steps.iter().any(|step| matches!(step, Step::Writes { .. } | Step::Errand(_)))
    }

    pub(crate) fn writes(&self) -> impl Iterator<Item = &Write> {
        self.steps.iter().flat_map(|step| match step {
            Step::Writes { writes, .. } => &writes[..],
            Step::Errand(errand) => &errand.writes,
            Step::Event(_) | Step::Regardless => &[],
        })
    }

    /// What its standing Events say.
    pub(crate) fn reasons(&self) -> impl Iterator<Item = Reason> {
        self.steps.iter().filter_map(|step| match step {
            Step::Event(event) if event.once => Some(event.into()),
            _ => None,
        })
    }

    /// Whether all that it writes is updates of one object, which fail if the cache had an old version of it.
    pub(crate) fn only_updates(&self, kind: Kind, name: &str) -> bool {
        let updates_it = |write: &Write| {
            write.action.carries_version() && write.target.kind == kind && write.target.name == name
        };
        self.fallback.is_none()
            && self.steps.iter().all(|step| match step {
                Step::Writes { writes, .. } => writes.iter().all(updates_it),
                Step::Errand(_) => false,
                Step::Event(_) | Step::Regardless => true,
            })
    }

    fn push(&mut self, writes: Vec<Write>, slow_start: bool) {
        if !writes.is_empty() {
            self.steps.push(Step::Writes { writes, slow_start });
        }
    }
}

impl From<Write> for Plan {
    fn from(write: Write) -> Self {
        Some(write).into()
    }
}

impl From<Event> for Plan {
    fn from(event: Event) -> Self {
        Self { steps: vec![Step::Event(event)], ..Self::default() }
    }
}

impl From<Option<Write>> for Plan {
    fn from(write: Option<Write>) -> Self {
        let mut plan = Self::new();
        plan.write(write);
        plan
    }
}
