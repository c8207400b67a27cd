//! When to write stock's Lease, and what holding it allows. No I/O.
//!
//! All replicas of a fleet renew the Lease under one identity. So each knows for itself how long the Lease
//! is safe, and neither a new planner nor a restarted replica has anything to wait for.

use std::time::Duration;

use bulkhead_model::LATE_WRITES;
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::ResourceExt;
use tokio::time::Instant;

use super::fitness::Fitness;
use crate::kubernetes::Support;
use crate::lease_status::{Holder, Stance};

const IDENTITY_PREFIX: &str = "bulkhead_";
/// For how many seconds the manager that the Lease was taken from may go on writing. It is then set to 0
/// while that manager's late writes may land, and then removed. A replica counts from when it first sees
/// a value, so no two clocks are compared.
const DISPLACED: &str = "bulkhead.internal/displaced-seconds";
/// Assumed of a holder that states no duration.
const STOCK_DURATION: Duration = Duration::from_secs(15);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Never claims the Lease.
    Observe,
    /// Claims a Lease that is absent, released or expired.
    Yield,
    /// Also claims it from a running manager.
    Takeover,
}

/// What the fleet is up to.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Fleet {
    pub has_workers: bool,
    pub lacks_controllers: bool,
    pub support: Support,
    pub fitness: Fitness,
}

#[derive(Debug)]
pub struct Verdict {
    /// Of the Lease as it was read; a holder that has expired is nobody.
    pub holder: Holder,
    /// Applies once `write` is stored.
    pub stance: Stance,
    pub write: Option<Lease>,
    /// Until when a write of the displaced manager may land.
    pub late_until: Option<Instant>,
    /// When a wait ends.
    pub wake_at: Option<Instant>,
}

pub struct Claimant {
    mode: Mode,
    duration: Duration,
    identity: String,
    /// The fleet's identity changes if its etcd is replaced under it.
    former_identity: Option<String>,
    /// Another holder's record, and since when it has stood.
    rival: Option<(LeaseSpec, Instant)>,
    /// Likewise the fleet's own.
    own: Option<(LeaseSpec, Instant)>,
    /// The annotation's value, the claim that it belongs to, and since when they have stood.
    displaced: Option<(u64, Option<MicroTime>, Instant)>,
}

fn duration_of(spec: &LeaseSpec) -> Duration {
    spec.lease_duration_seconds
        .map_or(STOCK_DURATION, |seconds| Duration::from_secs(seconds.unsigned_abs().into()))
}

fn holder_of(spec: &LeaseSpec) -> &str {
    spec.holder_identity.as_deref().unwrap_or_default()
}

impl Claimant {
    pub fn new(mode: Mode, duration: Duration) -> Self {
        Self {
            mode,
            duration,
            identity: String::new(),
            former_identity: None,
            rival: None,
            own: None,
            displaced: None,
        }
    }

    pub fn set_fleet_id(&mut self, fleet_id: u64) {
        let identity = format!("{IDENTITY_PREFIX}{fleet_id:016x}");
        if identity != self.identity {
            self.former_identity = Some(std::mem::replace(&mut self.identity, identity));
        }
    }

    fn is_us(&self, holder: &str) -> bool {
        !holder.is_empty() && (holder == self.identity || self.former_identity.as_deref() == Some(holder))
    }

    /// When a renewal by any of the fleet's replicas was last noticed, if the Lease is the fleet's.
    pub fn renewed_at(&self) -> Option<Instant> {
        self.own.as_ref().map(|(_, since)| *since)
    }

    /// `lease` is as just read; an absent one has no spec.
    pub fn consider(&mut self, mut lease: Lease, fleet: &Fleet, now: Instant, wall: Timestamp) -> Verdict {
        let (holder, rival_until) = self.judge_holder(lease.spec.as_ref(), now);
        let stand_by =
            |stance| Verdict { holder, stance, write: None, late_until: None, wake_at: rival_until };
        match (self.mode, holder, &fleet.fitness) {
            (Mode::Observe, ..) => return stand_by(Stance::Observing),
            (_, _, Fitness::LetGo(_)) if fleet.has_workers => return stand_by(Stance::LetGo),
            (Mode::Yield, Holder::Stock, _) | (_, Holder::OtherFleet, _) => return stand_by(Stance::Waiting),
            _ if !fleet.has_workers => return stand_by(Stance::Idle),
            // Also while it is held, as when the cluster is upgraded under the fleet.
            _ if matches!(fleet.support, Support::Lacking(_)) => return stand_by(Stance::Refused),
            (_, Holder::Us, _) => {}
            _ if fleet.lacks_controllers => return stand_by(Stance::Refused),
            _ if fleet.support == Support::Unknown => return stand_by(Stance::Unproven),
            (_, _, Fitness::Proven) | (_, Holder::Nobody, Fitness::Unproven(_)) => {}
            _ => return stand_by(Stance::Unproven),
        }

        let mut spec = lease.spec.take().unwrap_or_default();
        if holder != Holder::Us {
            let still_writing =
                |rival| if holder == Holder::Stock { duration_of(rival).as_secs() } else { 0 };
            match self.rival.as_ref().map(|(rival, _)| still_writing(rival)) {
                Some(seconds) => lease.annotations_mut().insert(DISPLACED.to_owned(), seconds.to_string()),
                None => lease.annotations_mut().remove(DISPLACED),
            };
            spec.acquire_time = Some(MicroTime(wall));
            spec.lease_transitions = Some(spec.lease_transitions.map_or(0, |count| count.saturating_add(1)));
            self.displaced = None;
        }
        // A wait starts when the annotation is read back, since only then is it known to be stored.
        let waits = if holder == Holder::Us { self.count_down(&mut lease, &spec, now) } else { None };
        spec.holder_identity = Some(self.identity.clone());
        spec.renew_time = Some(MicroTime(wall));
        spec.lease_duration_seconds = Some(self.duration.as_secs_f64().ceil() as i32);
        lease.spec = Some(spec);

        let (stance, wake_at) = match waits {
            None if lease.annotations().contains_key(DISPLACED) => (Stance::TakingOver, Some(now)),
            Some(stopped_at) if stopped_at > now => (Stance::TakingOver, Some(stopped_at)),
            _ => (Stance::Held, None),
        };
        let late_until = waits.map(|stopped_at| stopped_at + LATE_WRITES);
        Verdict { holder, stance, write: Some(lease), late_until, wake_at }
    }

    /// As in client-go, a record expires when it has been seen unchanged for its duration. Deleting the
    /// Lease does not stop a running manager any sooner.
    fn judge_holder(&mut self, spec: Option<&LeaseSpec>, now: Instant) -> (Holder, Option<Instant>) {
        let own = self.own.take();
        match spec {
            None => {}
            Some(spec) if self.is_us(holder_of(spec)) => {
                self.own = own.filter(|(seen, _)| seen == spec).or_else(|| Some((spec.clone(), now)));
                self.rival = None;
                return (Holder::Us, None);
            }
            Some(spec) if holder_of(spec).is_empty() => self.rival = None,
            Some(spec) if self.rival.as_ref().is_some_and(|(seen, _)| seen == spec) => {}
            Some(spec) => self.rival = Some((spec.clone(), now)),
        }
        match self.rival.as_ref().map(|(rival, since)| (holder_of(rival), *since + duration_of(rival))) {
            Some((name, until)) if until > now && name.starts_with(IDENTITY_PREFIX) => {
                (Holder::OtherFleet, Some(until))
            }
            Some((_, until)) if until > now => (Holder::Stock, Some(until)),
            _ => (Holder::Nobody, None),
        }
    }

    /// Returns when the displaced manager is certain to have stopped, and moves the annotation on.
    fn count_down(&mut self, lease: &mut Lease, spec: &LeaseSpec, now: Instant) -> Option<Instant> {
        let stated = lease.annotations().get(DISPLACED)?;
        let seconds = stated.parse::<u32>().map_or(STOCK_DURATION.as_secs(), u64::from);
        let since = match &self.displaced {
            Some((seen, claim, since)) if *seen == seconds && *claim == spec.acquire_time => *since,
            _ => now,
        };
        self.displaced = Some((seconds, spec.acquire_time.clone(), since));
        let stopped_at = since + Duration::from_secs(seconds);
        if stopped_at + LATE_WRITES <= now {
            lease.annotations_mut().remove(DISPLACED);
        } else if stopped_at <= now {
            lease.annotations_mut().insert(DISPLACED.to_owned(), "0".to_owned());
        }
        Some(stopped_at)
    }

    /// The Lease as given back, if it is ours to give. While a displaced manager may still be writing, it
    /// is left to expire, so that no third one starts.
    pub fn released(&self, mut lease: Lease, wall: Timestamp) -> Option<Lease> {
        let displacing = lease.annotations().get(DISPLACED).is_some_and(|seconds| seconds != "0");
        let spec = lease.spec.as_mut().filter(|spec| self.is_us(holder_of(spec)) && !displacing)?;
        spec.holder_identity = Some(String::new());
        spec.lease_duration_seconds = Some(1);
        spec.renew_time = Some(MicroTime(wall));
        lease.annotations_mut().remove(DISPLACED);
        Some(lease)
    }
}

#[cfg(test)]
#[path = "claim_tests.rs"]
mod tests;
