//! Who may write: the lease, the owned shards, and the writes in flight under them.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use bulkhead_feeds::Era;
use bulkhead_model::LATE_WRITES;
use bulkhead_model::ids::{Epoch, IncarnationId};
use bulkhead_model::ranges::RangeSet;
use bulkhead_model::shard::{HashRange, Shard, Space};
use bulkhead_support::host::{Holding, Released, Role};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::home::Home;
use crate::plan::Target;

/// One unbroken stretch of owning a shard, under one incarnation. A new epoch for a shard starts a new one; a split
/// or a merge does not.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tenure {
    serial: u64,
    pub since: Instant,
}

/// The right under which a write is planned. It is checked again just before the write is sent.
#[derive(Clone)]
pub struct Ticket {
    pub home: Home,
    pub shard: Arc<Shard>,
    pub epoch: Epoch,
    pub tenure: Tenure,
    /// That of the cache from which the write was planned.
    pub era: Era,
    /// Since when the right has lasted without a break.
    pub since: Instant,
    /// Of the last owner.
    pub late_writes_until: Option<Instant>,
}

/// Part or all of an owned shard.
#[derive(Clone)]
struct Portion {
    range: HashRange,
    shard: Arc<Shard>,
    epoch: Epoch,
    tenure: Tenure,
    late_writes_until: Option<Instant>,
    /// Only the Events of writes already made may still be sent.
    closing: bool,
}

struct Lease {
    incarnation: IncarnationId,
    deadline: Instant,
    ended: CancellationToken,
}

#[derive(Default)]
struct State {
    lease: Option<Lease>,
    portions: BTreeMap<(Space, u64), Portion>,
    tenures: u64,
    in_flight: HashMap<Home, usize>,
    /// The writes of unknown outcome, and until when each may land.
    doubts: HashMap<Home, Vec<(Target, Instant)>>,
}

#[derive(Default)]
pub struct Ownership {
    state: Mutex<State>,
    lease_changed: Notify,
    write_ended: Notify,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Change,
    Event,
}

/// One request in flight. Its shard is not released until this is dropped.
pub struct Sending<'a> {
    ownership: &'a Ownership,
    home: Home,
    pub incarnation: IncarnationId,
    pub lease_ended: CancellationToken,
}

impl State {
    /// Every answer goes through this, so none depends on a timer having fired.
    fn live_lease(&mut self) -> Option<&mut Lease> {
        if self.lease.as_ref().is_some_and(|lease| lease.deadline <= Instant::now()) {
            self.end_lease();
        }
        self.lease.as_mut().filter(|lease| !lease.ended.is_cancelled())
    }

    fn end_lease(&mut self) {
        self.lease.iter().for_each(|lease| lease.ended.cancel());
        self.portions.clear();
    }

    fn portion(&mut self, home: &Home) -> Option<&Portion> {
        self.live_lease()?;
        let (_, portion) = self.portions.range((home.space, 0)..=(home.space, home.hash)).next_back()?;
        portion.range.contains(home.hash).then_some(portion)
    }

    /// The parts of existing portions that fall in `shard`.
    fn within(&self, shard: &Shard) -> impl Iterator<Item = Portion> {
        let (space, range) = (shard.space(), shard.range());
        let candidates = self.portions.range((space, 0)..=(space, range.last())).rev();
        candidates
            .map_while(move |(_, old)| Some(Portion { range: old.range.intersection(range)?, ..old.clone() }))
    }
}

impl Ownership {
    pub fn renew(&self, incarnation: &IncarnationId, deadline: Instant) -> bool {
        let mut state = self.state.lock();
        if state.lease.as_ref().is_none_or(|lease| lease.incarnation != *incarnation) {
            state.end_lease();
            state.lease =
                Some(Lease { incarnation: incarnation.clone(), deadline, ended: CancellationToken::new() });
        }
        if let Some(lease) = state.live_lease() {
            lease.deadline = deadline;
        }
        self.lease_changed.notify_one();
        state.live_lease().is_some()
    }

    pub fn revoke(&self) {
        self.state.lock().end_lease();
    }

    /// Cancels the requests in flight as soon as a deadline passes.
    pub async fn enforce_deadline(&self) {
        loop {
            let deadline = self.state.lock().live_lease().map(|lease| lease.deadline);
            match deadline {
                Some(deadline) => {
                    drop(tokio::time::timeout_at(deadline, self.lease_changed.notified()).await)
                }
                None => self.lease_changed.notified().await,
            }
        }
    }

    /// Returns the ranges in which a new tenure has begun.
    pub fn hold(&self, holdings: &[Holding]) -> Vec<(Space, HashRange)> {
        let mut state = self.state.lock();
        if state.live_lease().is_none() {
            return Vec::new();
        }
        state.tenures += 1;
        let tenure = Tenure { serial: state.tenures, since: Instant::now() };
        let (mut portions, mut gained) = (Vec::new(), Vec::new());
        for Holding { shard, role } in holdings {
            match *role {
                Role::Standby => {}
                Role::Releasing => {
                    portions.extend(state.within(shard).map(|old| Portion { closing: true, ..old }))
                }
                Role::Owner { epoch, late_writes_until } => {
                    let shard = Arc::new(shard.clone());
                    let new = Portion {
                        range: shard.range(),
                        shard,
                        epoch,
                        tenure,
                        late_writes_until,
                        closing: false,
                    };
                    let continues =
                        |old: &Portion| !old.closing && (old.shard != new.shard || old.epoch == epoch);
                    let kept: Vec<_> = state.within(&new.shard).filter(continues).collect();
                    let fresh =
                        RangeSet::from_iter([new.range]).without(&kept.iter().map(|old| old.range).collect());
                    gained.extend(fresh.iter().map(|range| (new.shard.space(), range)));
                    portions.extend(fresh.iter().map(|range| Portion { range, ..new.clone() }));
                    portions.extend(kept.into_iter().map(|old| Portion {
                        range: old.range,
                        tenure: old.tenure,
                        late_writes_until: old.late_writes_until.max(late_writes_until),
                        ..new.clone()
                    }));
                }
            }
        }
        state.portions = portions
            .into_iter()
            .map(|portion| ((portion.shard.space(), portion.range.first()), portion))
            .collect();
        gained
    }

    /// `None` unless it owns something. Before that, the fence may not admit it yet.
    pub fn owning_incarnation(&self) -> Option<IncarnationId> {
        let mut state = self.state.lock();
        let incarnation = state.live_lease()?.incarnation.clone();
        (!state.portions.is_empty()).then_some(incarnation)
    }

    pub fn owns(&self, home: &Home) -> bool {
        self.state.lock().portion(home).is_some_and(|portion| !portion.closing)
    }

    pub fn owned(&self, space: Space) -> RangeSet {
        let state = self.state.lock();
        let portions = state.portions.range((space, 0)..=(space, u64::MAX)).map(|(_, portion)| portion);
        portions.filter(|portion| !portion.closing).map(|portion| portion.range).collect()
    }

    pub fn ticket(&self, home: &Home, era: Era) -> Option<Ticket> {
        let mut state = self.state.lock();
        let portion = state.portion(home).filter(|portion| !portion.closing)?;
        let late_writes_until = portion.late_writes_until.filter(|until| *until > Instant::now());
        Some(Ticket {
            home: home.clone(),
            shard: portion.shard.clone(),
            epoch: portion.epoch,
            tenure: portion.tenure,
            era,
            since: era.began().map_or(portion.tenure.since, |began| began.max(portion.tenure.since)),
            late_writes_until,
        })
    }

    /// The check before every write: the deadline has not passed and the ticket's tenure still runs.
    pub fn begin(&self, ticket: &Ticket, purpose: Purpose) -> Option<Sending<'_>> {
        let mut state = self.state.lock();
        let portion = state.portion(&ticket.home)?;
        if portion.tenure != ticket.tenure || (portion.closing && purpose == Purpose::Change) {
            return None;
        }
        let lease = state.live_lease()?;
        let (incarnation, lease_ended) = (lease.incarnation.clone(), lease.ended.clone());
        *state.in_flight.entry(ticket.home.clone()).or_default() += 1;
        Some(Sending { ownership: self, home: ticket.home.clone(), incarnation, lease_ended })
    }

    /// Waits until no request is in flight in the shard.
    pub async fn quiet(&self, shard: &Shard) {
        loop {
            let write_ended = self.write_ended.notified();
            if !self.state.lock().in_flight.keys().any(|home| home.is_in(shard)) {
                return;
            }
            write_ended.await;
        }
    }

    /// Ends the last right to write in a shard that is being released, and waits for what is in flight.
    pub async fn close(&self, shard: &Shard) -> Released {
        let inherited = {
            let mut state = self.state.lock();
            let closed = state.portions.extract_if(.., |(space, _), portion| {
                portion.closing
                    && *space == shard.space()
                    && portion.range.intersection(shard.range()).is_some()
            });
            closed.filter_map(|(_, portion)| portion.late_writes_until).max()
        };
        self.quiet(shard).await;
        let own = self
            .state
            .lock()
            .doubts
            .iter()
            .filter(|(home, _)| home.is_in(shard))
            .flat_map(|(_, doubts)| doubts.iter().map(|(_, until)| *until))
            .max();
        Released { late_writes_until: inherited.max(own).filter(|until| *until > Instant::now()) }
    }

    pub fn sweep(&self) {
        self.state.lock().doubts.retain(|_, doubts| {
            doubts.retain(|(_, until)| *until > Instant::now());
            !doubts.is_empty()
        });
    }

    /// The home's own writes that may still land.
    pub fn doubts(&self, home: &Home) -> Vec<(Target, Instant)> {
        let state = self.state.lock();
        state
            .doubts
            .get(home)
            .into_iter()
            .flatten()
            .filter(|(_, until)| *until > Instant::now())
            .cloned()
            .collect()
    }
}

impl Sending<'_> {
    /// Records that the request may still land.
    pub fn doubt(&self, target: &Target) {
        let doubt = (target.clone(), Instant::now() + LATE_WRITES);
        self.ownership.state.lock().doubts.entry(self.home.clone()).or_default().push(doubt);
    }
}

impl Drop for Sending<'_> {
    fn drop(&mut self) {
        let in_flight = &mut self.ownership.state.lock().in_flight;
        match in_flight.get_mut(&self.home) {
            Some(count) if *count > 1 => *count -= 1,
            _ => {
                in_flight.remove(&self.home);
                self.ownership.write_ended.notify_waiters();
            }
        }
    }
}
