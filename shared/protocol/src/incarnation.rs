//! What one incarnation holds: turns assignments into holdings, and holdings into reports.

use std::collections::BTreeMap;
use std::time::Duration;

use bulkhead_model::shard::Space;
use bulkhead_support::host::{Holding, Role, ShardHost};
use tokio::time::Instant;

use super::busiest::Busiest;
use super::*;

/// Smaller changes of load are not reported, so that a steady fleet writes nothing to etcd.
const OWNER_DRIFT_PERCENT: u64 = 5;
/// A standby's measure counts only while the shard has no owner.
const STANDBY_DRIFT_PERCENT: u64 = 50;

/// Where a worker is with one shard: before its tenure, in it, or after it.
#[derive(Clone, Copy, Debug)]
enum Phase {
    Standby,
    Owner { epoch: Epoch, late_until: Option<Instant> },
    Releasing { epoch: Epoch, late_until: Option<Instant>, since: Instant },
    Released(Tenure),
}

/// One registration of this worker.
#[derive(Debug)]
pub(super) struct Incarnation {
    pub id: IncarnationId,
    pub lease: Duration,
    /// When the coordinator stops counting on this incarnation, at the earliest.
    pub registered_until: Instant,
    /// `None` until it is first allowed to write.
    pub write_until: Option<Instant>,
    /// When the last write of a displaced stock manager may land.
    pub stock_late_until: Option<Instant>,
    pub seen_version: u64,
    pub report: Report,
    /// Gives up every shard, whatever the assignment says.
    pub retiring: bool,
    orders: Vec<(Shard, Order)>,
    phases: BTreeMap<Shard, Phase>,
    /// The latest of the late writes in shards that it has released.
    left_late_until: Option<Instant>,
}

fn remaining(until: Option<Instant>, now: Instant) -> Duration {
    until.map_or(Duration::ZERO, |until| until.saturating_duration_since(now))
}

impl Incarnation {
    pub fn new(registered: Registered, sent: Instant) -> Self {
        Self {
            id: registered.incarnation,
            lease: registered.lease,
            registered_until: sent + usable(registered.lease),
            write_until: None,
            stock_late_until: None,
            seen_version: 0,
            report: Report::default(),
            retiring: false,
            orders: Vec::new(),
            phases: BTreeMap::new(),
            left_late_until: None,
        }
    }

    pub fn deadline(&self) -> Instant {
        self.write_until.unwrap_or(self.registered_until)
    }

    pub fn shards(&self) -> impl Iterator<Item = &Shard> {
        self.phases.keys()
    }

    /// How many shards it has been given and has not finished releasing.
    pub fn owned(&self) -> usize {
        self.phases
            .values()
            .filter(|phase| matches!(phase, Phase::Owner { .. } | Phase::Releasing { .. }))
            .count()
    }

    /// When the oldest release that is still under way began.
    pub fn releasing_since(&self) -> Option<Instant> {
        let starts = self.phases.values().filter_map(|phase| match phase {
            Phase::Releasing { since, .. } => Some(*since),
            _ => None,
        });
        starts.min()
    }

    /// Whether the table has stopped naming it as an owner.
    pub fn is_relieved(&self) -> bool {
        self.orders.iter().all(|(_, order)| *order == Order::Cache)
    }

    /// Returns whether the orders are new.
    pub fn accept(&mut self, assignment: Assignment) -> bool {
        if assignment.version <= self.seen_version {
            return false;
        }
        self.seen_version = assignment.version;
        let changed = self.orders != assignment.orders;
        self.orders = assignment.orders;
        changed
    }

    /// Works out how each shard is to be held. Returns the releases that begin now.
    pub fn follow_orders(&mut self, now: Instant) -> Vec<(Shard, Epoch)> {
        let mut releases = Vec::new();
        let mut phases = BTreeMap::new();
        for (shard, order) in &self.orders {
            let next = match (*order, self.phases.get(shard).copied()) {
                (Order::Cache, _) => Phase::Standby,
                (
                    Order::Own(tenure) | Order::Release(tenure),
                    Some(ending @ (Phase::Releasing { epoch, .. } | Phase::Released(Tenure { epoch, .. }))),
                ) if epoch == tenure.epoch => ending,
                (Order::Own(tenure), _) if !self.retiring => {
                    Phase::Owner { epoch: tenure.epoch, late_until: self.late_until(shard, tenure, now) }
                }
                (Order::Own(tenure) | Order::Release(tenure), _) => {
                    releases.push((shard.clone(), tenure.epoch));
                    let late_until = self.late_until(shard, tenure, now);
                    Phase::Releasing { epoch: tenure.epoch, late_until, since: now }
                }
            };
            phases.insert(shard.clone(), next);
        }
        self.phases = phases;
        releases
    }

    /// A wait for late writes starts when its epoch is first seen, and carries over splits and merges.
    fn late_until(&self, shard: &Shard, tenure: Tenure, now: Instant) -> Option<Instant> {
        let mut inherited = None;
        let mut is_new = true;
        for phase in overlapping(&self.phases, shard) {
            if let Phase::Owner { epoch, late_until } | Phase::Releasing { epoch, late_until, .. } = phase {
                inherited = inherited.max(*late_until);
                is_new &= *epoch != tenure.epoch;
            }
        }
        inherited.max((is_new && !tenure.late_writes.is_zero()).then(|| now + tenure.late_writes))
    }

    /// Returns whether that release was being waited for.
    pub fn finish_release(&mut self, shard: &Shard, of: Epoch, late: Option<Instant>, now: Instant) -> bool {
        let Some(phase) = self.phases.get_mut(shard) else { return false };
        match *phase {
            Phase::Releasing { epoch, late_until, .. } if epoch == of => {
                let late_until = late_until.max(late);
                self.left_late_until = self.left_late_until.max(late_until);
                *phase = Phase::Released(Tenure { epoch, late_writes: remaining(late_until, now) });
                true
            }
            _ => false,
        }
    }

    pub fn holdings(&self) -> Vec<Holding> {
        let role = |phase: &Phase| match *phase {
            Phase::Owner { epoch, late_until } if self.write_until.is_some() => {
                Role::Owner { epoch, late_writes_until: late_until.max(self.stock_late_until) }
            }
            Phase::Releasing { .. } => Role::Releasing,
            Phase::Owner { .. } | Phase::Standby | Phase::Released(_) => Role::Standby,
        };
        self.phases.iter().map(|(shard, phase)| Holding { shard: shard.clone(), role: role(phase) }).collect()
    }

    /// Brings the report up to date. Shards that were measured before are measured again only if asked.
    /// `own` has all that does not depend on the shards.
    pub fn update_report(&mut self, host: &impl ShardHost, own: Report, remeasure: bool) {
        let mut busiest = Busiest::default();
        let mut shard_report = |shard: &Shard, phase: &Phase| {
            let (stage, drift) = match *phase {
                Phase::Owner { epoch, .. } if self.write_until.is_some() => {
                    (Stage::Writing(epoch), OWNER_DRIFT_PERCENT)
                }
                Phase::Released(tenure) => (Stage::Released(tenure), STANDBY_DRIFT_PERCENT),
                _ => (Stage::Cached, STANDBY_DRIFT_PERCENT),
            };
            let measure = host.is_warm(shard).then(|| {
                let mut fresh = || {
                    let keys = host.loads(shard);
                    if matches!(stage, Stage::Writing(_)) && shard.space() == Space::Namespace {
                        busiest.consider(&keys);
                    }
                    Measure::of(&keys)
                };
                match self.report.shards.get(shard).and_then(|report| report.measure) {
                    None => fresh(),
                    Some(old) if remeasure => {
                        Some(fresh()).filter(|new| !old.resembles(new, drift)).unwrap_or(old)
                    }
                    Some(old) => old,
                }
            });
            ShardReport { stage, measure }
        };
        let shards =
            self.phases.iter().map(|(shard, phase)| (shard.clone(), shard_report(shard, phase))).collect();
        let busiest =
            if remeasure { busiest.replacing(&self.report.busiest) } else { self.report.busiest.clone() };
        let report = Report { sequence: self.report.sequence, shards, busiest, ..own };
        if report != self.report {
            self.report = Report { sequence: report.sequence + 1, ..report };
        }
    }

    pub fn farewell(&self, now: Instant) -> Farewell {
        // A shard that it still owns may have had requests cut short.
        let late_writes = if self.owned() > 0 { LATE_WRITES } else { remaining(self.left_late_until, now) };
        Farewell { seen_version: self.seen_version, late_writes }
    }
}
