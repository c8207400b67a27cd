//! When a change to a list of addresses is written, and since when it has been due.

use std::collections::HashSet;
use std::time::Duration;

use bulkhead_runtime::{Memory, Meta, Plan, Version, World};
use bulkhead_views::{Pod, Service};
use jiff::Timestamp;

use super::views::Port;

/// One address in Endpoints or in a slice.
#[derive(PartialEq, Eq, Hash)]
pub struct Entry<'a> {
    /// Its IP, and its pod's UID.
    pub identity: (&'a str, &'a str),
    pub ports: &'a [Port],
    pub is_ready: bool,
    /// A terminating endpoint that still serves gets traffic when none is ready.
    pub is_serving: bool,
}

/// The entries of the objects that are about to be written.
pub struct Revision<'a> {
    pub before: HashSet<Entry<'a>>,
    pub after: HashSet<Entry<'a>>,
    /// Whether clients had any ready address, in objects that stay as they are too.
    pub had_ready: bool,
    /// Whether the Service gets its first object of this kind.
    pub is_first: bool,
}

impl Revision<'_> {
    /// More pods are on their way, and no client is sent to a dead address or left without one meanwhile.
    pub fn may_wait(&self, pods: &[&Pod]) -> bool {
        let withdraws = self.before.difference(&self.after).any(|entry| entry.is_ready || entry.is_serving);
        let brings_first_ready = !self.had_ready && self.after.iter().any(|entry| entry.is_ready);
        let is_urgent = self.is_first || withdraws || brings_first_ready;
        !is_urgent && pods.iter().any(|pod| pod.is_active() && !pod.is_ready())
    }

    /// The time of the earliest cause, from which kube-proxy measures how long it took to program the network.
    /// `None` if the cause left no time behind, as a deleted pod does not.
    pub fn trigger_time(&self, service: &Service, pods: &[&Pod]) -> Option<Timestamp> {
        if self.is_first {
            return Some(service.meta.created);
        }
        let known: HashSet<_> =
            self.before.iter().map(|entry| (entry.identity.1, entry.is_serving)).collect();
        let now = self.after.iter().map(|entry| (entry.identity.1, entry.is_serving));
        let changed: HashSet<_> = now.filter(|state| !known.contains(state)).map(|(uid, _)| uid).collect();
        let changed = pods.iter().filter(|pod| changed.contains(pod.meta.uid.as_str()));
        changed.filter_map(|pod| pod.status.conditions.ready_changed).min()
    }
}

/// What is remembered for a `--*-updates-batch-period`. Without it a plan goes at once, so that moves cannot put
/// one off for ever.
#[derive(Clone, Copy)]
pub struct Batch {
    source: Version,
    due: Option<Timestamp>,
}

impl Batch {
    /// Replaces `plan` by a timer until it has had writes for `period`, unless `source` itself has changed.
    pub fn gather(
        last: Option<Self>,
        period: Duration,
        source: &Meta,
        now: Timestamp,
        plan: &mut Plan,
    ) -> Self {
        let due = last
            .filter(|last| last.source == source.version && plan.has_writes())
            .and_then(|last| last.due.or(now.checked_add(period).ok()))
            .filter(|due| *due > now);
        if due.is_some() {
            *plan = Plan::new();
            plan.wake_at(due);
        }
        Self { source: source.version, due }
    }

    /// For a controller that remembers nothing else.
    pub fn apply(
        period: Duration,
        source: &Meta,
        world: &World<'_>,
        memory: &mut Memory<Self>,
        mut plan: Plan,
    ) -> Plan {
        if !period.is_zero() {
            let batch =
                Self::gather(memory.last().as_deref().copied(), period, source, world.now(), &mut plan);
            memory.keep(batch);
        }
        plan
    }
}
