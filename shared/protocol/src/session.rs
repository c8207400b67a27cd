//! The worker's side of the protocol, without I/O.
//!
//! The caller feeds in what happens, calls [`Session::poll`] after each event and at
//! [`Session::wake_at`], and makes the calls that it returns.

use std::mem;
use std::sync::Arc;
use std::time::Duration;

use bulkhead_support::backoff::Backoff;
use bulkhead_support::host::{Holding, Released, Role, ShardHost};
use tokio::time::Instant;
use tracing::{info, warn};

use super::incarnation::Incarnation;
use super::*;

const BEATS_PER_LEASE: u32 = 5;
const SHORTEST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// How long a registration may go unanswered before the next coordinator is tried.
const REGISTER_PATIENCE: Duration = Duration::from_secs(3);
const MEASURE_EVERY: Duration = Duration::from_secs(1);
/// How long caches outlive their incarnation, in the hope that the next one is given the same shards.
const KEEP_CACHES: Duration = Duration::from_secs(15);
/// How long a stopping worker waits for others to warm up, and then for its own last writes. Together
/// they fit in a pod's default grace period.
const HANDOVER_PATIENCE: Duration = Duration::from_secs(20);
const RELEASE_PATIENCE: Duration = Duration::from_secs(5);
const FAREWELL_PATIENCE: Duration = Duration::from_secs(2);
/// How long a release may wait for its last writes. Then the incarnation ends, which cuts them short. A worker that
/// cannot work has no answers to wait for.
const LONGEST_RELEASE: Duration = LATE_WRITES.saturating_add(Duration::from_secs(2));
const LONGEST_UNHEALTHY_RELEASE: Duration = Duration::from_secs(1);
/// An `unfenced` build writes on past its deadline, to show that the chaos checker notices.
const OVERSTAY: Duration = Duration::from_secs(if cfg!(unfenced) { 3600 } else { 0 });

/// Something that the session needs done. The answer goes to the method named.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Call {
    /// [`Session::on_registered`] or [`Session::on_failure`].
    Register,
    /// [`Session::on_ack`], [`Session::on_ended`] or [`Session::on_failure`].
    Beat(Beat),
    /// [`Session::on_left`].
    Leave(IncarnationId, Farewell),
    /// Waits for [`ShardHost::release`]; then [`Session::on_released`].
    Release(Shard, Epoch),
}

#[derive(Debug)]
struct Parting {
    incarnation: IncarnationId,
    farewell: Farewell,
    next_try: Instant,
    give_up: Instant,
}

pub struct Session<H> {
    host: Arc<H>,
    incarnation: Option<Incarnation>,
    fence: Option<FenceState>,
    vitals: Vitals,
    settings: Option<Digests>,
    route: usize,
    /// When the registration or beat that is still unanswered was sent.
    awaiting: Option<Instant>,
    next_call: Instant,
    beat_every: Duration,
    sent_sequence: u64,
    backoff: Backoff,
    next_measure: Instant,
    /// Registrations sent before this belong to an earlier incarnation.
    ended_at: Instant,
    parting: Option<Parting>,
    /// Until when the last incarnation's shards stay cached.
    keep_caches_until: Option<Instant>,
    leaving_since: Option<Instant>,
    calls: Vec<Call>,
}

impl<H: ShardHost> Session<H> {
    pub fn new(host: Arc<H>, now: Instant) -> Self {
        Self {
            host,
            incarnation: None,
            fence: None,
            vitals: Vitals::default(),
            settings: None,
            route: 0,
            awaiting: None,
            next_call: now,
            beat_every: LONGEST_PAUSE,
            sent_sequence: 0,
            backoff: Backoff::new(SHORTEST_PAUSE, LONGEST_PAUSE),
            next_measure: now,
            ended_at: now,
            parting: None,
            keep_caches_until: None,
            leaving_since: None,
            calls: Vec::new(),
        }
    }

    pub fn incarnation(&self) -> Option<&IncarnationId> {
        self.incarnation.as_ref().map(|incarnation| &incarnation.id)
    }

    /// Rises whenever calls should go to the next coordinator.
    pub fn route(&self) -> usize {
        self.route
    }

    pub fn report(&self) -> Option<&Report> {
        self.incarnation.as_ref().map(|incarnation| &incarnation.report)
    }

    /// Whether a worker that is leaving may exit.
    pub fn is_done(&self) -> bool {
        self.leaving_since.is_some() && self.incarnation.is_none() && self.parting.is_none()
    }

    pub fn wake_at(&self) -> Instant {
        let calling = self.incarnation.is_some() || self.leaving_since.is_none();
        let times = [
            calling.then_some(self.next_call),
            self.incarnation.as_ref().map(|incarnation| incarnation.deadline().min(self.next_measure)),
            self.parting.as_ref().map(|parting| parting.next_try.min(parting.give_up)),
            self.keep_caches_until,
            self.release_deadline(),
        ];
        times.into_iter().flatten().min().unwrap_or(self.next_call)
    }

    pub fn poll(&mut self, now: Instant) -> Vec<Call> {
        self.expire(now);
        self.pursue_exit(now);
        if self.keep_caches_until.take_if(|until| *until <= now).is_some() {
            self.host.hold(&[]);
        }
        if self.incarnation.is_some() && self.next_measure <= now {
            self.next_measure = now + MEASURE_EVERY;
            self.vitals = self.host.take_vitals();
            self.update_report(true);
        }
        if self.release_deadline().is_some_and(|deadline| deadline <= now) {
            self.end("a shard is wanted elsewhere, and its last writes get no answer", now);
        }
        self.parting.take_if(|parting| parting.give_up <= now);
        if let Some(parting) = self.parting.as_mut().filter(|parting| parting.next_try <= now) {
            parting.next_try = now + FAREWELL_PATIENCE / 8;
            self.calls.push(Call::Leave(parting.incarnation.clone(), parting.farewell));
        }
        self.call_coordinator(now);
        mem::take(&mut self.calls)
    }

    fn release_deadline(&self) -> Option<Instant> {
        let is_unhealthy = self.vitals.health.problem().is_some();
        let patience = if is_unhealthy { LONGEST_UNHEALTHY_RELEASE } else { LONGEST_RELEASE };
        Some(self.incarnation.as_ref()?.releasing_since()? + patience)
    }

    /// A call that is slow is not cancelled: its answer still counts, while the next goes elsewhere.
    fn call_coordinator(&mut self, now: Instant) {
        let has_news = self.report().is_some_and(|report| report.sequence > self.sent_sequence);
        let is_due = self.next_call <= now || (has_news && self.awaiting.is_none());
        if !is_due || (self.incarnation.is_none() && self.leaving_since.is_some()) {
            return;
        }
        if self.awaiting.replace(now).is_some() {
            self.route += 1;
        }
        let Some(incarnation) = &self.incarnation else {
            self.next_call = now + REGISTER_PATIENCE;
            return self.calls.push(Call::Register);
        };
        self.next_call = now + self.beat_every;
        self.sent_sequence = incarnation.report.sequence;
        self.calls.push(Call::Beat(Beat {
            incarnation: incarnation.id.clone(),
            seen_version: incarnation.seen_version,
            report: incarnation.report.clone(),
        }));
    }

    pub fn on_registered(&mut self, sent: Instant, registered: Registered, now: Instant) {
        if self.incarnation.is_some() || self.leaving_since.is_some() || sent < self.ended_at {
            return;
        }
        info!(incarnation = %registered.incarnation, "registered");
        self.beat_every = (registered.lease / BEATS_PER_LEASE).max(SHORTEST_PAUSE);
        self.incarnation = Some(Incarnation::new(registered, sent));
        (self.awaiting, self.next_call, self.sent_sequence) = (None, now, 0);
        self.keep_caches_until = Some(now + KEEP_CACHES);
        self.backoff.reset();
    }

    pub fn on_ack(&mut self, id: &IncarnationId, sent: Instant, ack: Ack, now: Instant) {
        let Some(incarnation) = self.current(id, now) else { return };
        incarnation.registered_until = incarnation.registered_until.max(sent + usable(incarnation.lease));
        let mut holdings_changed = ack.assignment.is_some_and(|assignment| incarnation.accept(assignment));
        let mut good_for = incarnation.lease;
        if sent + ack.write_for > now {
            good_for = ack.write_for;
            if incarnation.write_until.is_none() {
                incarnation.stock_late_until = (!ack.late_writes.is_zero()).then(|| now + ack.late_writes);
                holdings_changed = true;
            }
            let deadline = sent + ack.write_for + OVERSTAY;
            let deadline =
                *incarnation.write_until.insert(incarnation.write_until.unwrap_or(deadline).max(deadline));
            if !self.host.renew(id, deadline) {
                return self.end("its deadline passed", now);
            }
        }
        self.host.expect(ack.newest);
        for lease in &ack.side_leases {
            self.host.permit(&lease.name, sent + lease.write_for, now + lease.late_writes);
        }
        self.beat_every = (good_for / BEATS_PER_LEASE).max(SHORTEST_PAUSE);
        self.backoff.reset();
        if self.awaiting.take_if(|awaited| *awaited == sent).is_some() {
            self.next_call = sent + self.beat_every;
            self.route += usize::from(ack.try_elsewhere);
        }
        if holdings_changed {
            self.follow_orders(now);
        }
        self.hurry_if_forbidden(now);
    }

    /// The registration or beat sent at `sent` failed.
    pub fn on_failure(&mut self, sent: Instant, now: Instant) {
        if self.awaiting.take_if(|awaited| *awaited == sent).is_some() {
            self.route += 1;
            self.next_call = now + self.backoff.next_pause().min(self.beat_every);
        }
    }

    /// A coordinator no longer knows the incarnation.
    pub fn on_ended(&mut self, id: &IncarnationId, now: Instant) {
        if self.current(id, now).is_some() {
            self.end("its lease is gone", now);
        }
    }

    pub fn on_left(&mut self, id: &IncarnationId) {
        self.parting.take_if(|parting| parting.incarnation == *id);
    }

    pub fn on_assignment(&mut self, id: &IncarnationId, assignment: Assignment, now: Instant) {
        if self.current(id, now).is_some_and(|incarnation| incarnation.accept(assignment)) {
            self.follow_orders(now);
            self.hurry_if_forbidden(now);
        }
    }

    /// The last coordinator is stopping.
    pub fn on_stand_down(&mut self, id: &IncarnationId, now: Instant) {
        if self.current(id, now).is_some() {
            self.retire(now);
        }
    }

    /// A probe has shown that the apiserver accepts the incarnation.
    pub fn on_admitted(&mut self, id: &IncarnationId, fence: FenceState, now: Instant) {
        if self.current(id, now).is_some() {
            self.fence = Some(fence);
            self.update_report(false);
        }
    }

    pub fn on_released(&mut self, shard: &Shard, epoch: Epoch, released: Released, now: Instant) {
        self.expire(now);
        let late = released.late_writes_until;
        if self
            .incarnation
            .as_mut()
            .is_some_and(|incarnation| incarnation.finish_release(shard, epoch, late, now))
        {
            self.follow_orders(now);
        }
    }

    pub fn on_settings(&mut self, settings: Digests) {
        self.settings = Some(settings);
        self.update_report(false);
    }

    pub fn on_warmth_change(&mut self) {
        self.update_report(false);
    }

    /// Asks for the shards to be taken over, so that the worker can exit.
    pub fn leave(&mut self, now: Instant) {
        self.leaving_since.get_or_insert(now);
        self.update_report(false);
    }

    /// The incarnation with that id, unless it has ended.
    fn current(&mut self, id: &IncarnationId, now: Instant) -> Option<&mut Incarnation> {
        self.expire(now);
        self.incarnation.as_mut().filter(|incarnation| incarnation.id == *id)
    }

    fn expire(&mut self, now: Instant) {
        if self.incarnation.as_ref().is_some_and(|incarnation| incarnation.deadline() <= now) {
            self.end("its deadline passed", now);
        }
    }

    /// An owner that may not write yet asks again soon: its coordinator is about to see the Lease claimed.
    fn hurry_if_forbidden(&mut self, now: Instant) {
        let forbidden = self
            .incarnation
            .as_ref()
            .is_some_and(|incarnation| incarnation.write_until.is_none() && incarnation.owned() > 0);
        if forbidden && self.awaiting.is_none() {
            self.next_call = self.next_call.min(now + 2 * SHORTEST_PAUSE);
        }
    }

    fn pursue_exit(&mut self, now: Instant) {
        let waited = self.leaving_since.map(|since| now.saturating_duration_since(since));
        if waited.is_some_and(|waited| waited >= HANDOVER_PATIENCE) {
            self.retire(now);
        }
        let Some(incarnation) = &self.incarnation else { return };
        // A farewell ahead of the last release would make that shard wait for the fence.
        if (waited.is_some() && incarnation.is_relieved())
            || (incarnation.retiring && incarnation.owned() == 0)
        {
            self.end("it has handed over its shards", now);
        } else if waited.is_some_and(|waited| waited >= HANDOVER_PATIENCE + RELEASE_PATIENCE) {
            self.end("its last writes did not finish in time", now);
        }
    }

    fn retire(&mut self, now: Instant) {
        if let Some(incarnation) = self.incarnation.as_mut().filter(|incarnation| !incarnation.retiring) {
            incarnation.retiring = true;
            self.follow_orders(now);
        }
    }

    fn follow_orders(&mut self, now: Instant) {
        let Some(incarnation) = &mut self.incarnation else { return };
        let releases = incarnation.follow_orders(now);
        let holdings = incarnation.holdings();
        if !holdings.is_empty() || self.keep_caches_until.is_none() {
            self.keep_caches_until = None;
            self.host.hold(&holdings);
        }
        self.calls.extend(releases.into_iter().map(|(shard, epoch)| Call::Release(shard, epoch)));
        self.update_report(false);
    }

    fn update_report(&mut self, remeasure: bool) {
        if let Some(incarnation) = &mut self.incarnation {
            let own = Report {
                fence: self.fence,
                leaving: self.leaving_since.is_some(),
                vitals: self.vitals.clone(),
                settings: self.settings.clone(),
                ..Report::default()
            };
            incarnation.update_report(&*self.host, own, remeasure);
        }
    }

    fn end(&mut self, why: &str, now: Instant) {
        let Some(incarnation) = self.incarnation.take() else { return };
        self.host.revoke();
        match incarnation.owned() {
            0 => info!(incarnation = %incarnation.id, "the incarnation has ended: {why}"),
            shards => warn!(incarnation = %incarnation.id, shards, "stopped writing: {why}"),
        }
        let standby = |shard: &Shard| Holding { shard: shard.clone(), role: Role::Standby };
        let cached: Vec<_> = incarnation.shards().map(standby).collect();
        if !cached.is_empty() {
            self.host.hold(&cached);
        }
        let farewell = incarnation.farewell(now);
        let give_up = now + FAREWELL_PATIENCE;
        self.parting = Some(Parting { incarnation: incarnation.id, farewell, next_try: now, give_up });
        // Without a coordinator there is no reason to drop anything, so the wait starts at registration.
        self.keep_caches_until = None;
        (self.fence, self.awaiting, self.ended_at, self.next_call) = (None, None, now, now);
    }
}
