//! Notices the workers that fall silent or get stuck, and what each held at the time.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bulkhead_protocol::{Farewell, Report};
use bulkhead_support::vitals::Cause;
use tokio::time::Instant;

use crate::member_id::MemberId;
use crate::planner::Roster;
use crate::territory::Territory;

/// A death is noticed one lease after the last heartbeat. This allows for heartbeats that are out of step.
const SKEW: Duration = Duration::from_secs(1);

pub struct Death {
    pub worker: String,
    /// As owner or as standby, since a cache is enough to exhaust memory.
    pub held: Territory,
    /// Whether another worker lived through it. If none did, the cause need not be anything that one of them held.
    pub has_survivor: bool,
}

#[derive(Default)]
pub struct Deaths {
    first_look: Option<Instant>,
    /// The live members. A report goes with its lease, so the last one is kept here.
    living: BTreeMap<MemberId, Life>,
}

struct Life {
    first_seen: Instant,
    report: Arc<Report>,
    is_counted: bool,
}

impl Deaths {
    pub fn since_last_look(&mut self, roster: &Roster, now: Instant) -> Vec<Death> {
        let (members, first_look) = (roster.members, *self.first_look.get_or_insert(now));
        for (id, member) in members.live() {
            let report = member.report.clone().unwrap_or_default();
            let life = self.living.entry(id).or_insert(Life {
                first_seen: now,
                report: report.clone(),
                is_counted: false,
            });
            life.report = report;
        }
        let oldest_worker =
            roster.workers().iter().filter_map(|id| Some(self.living.get(id)?.first_seen)).min();
        let mut deaths = Vec::new();
        self.living.retain(|id, life| {
            let Some(member) = members.get(*id) else { return false };
            // What is lost this early in a term was lost together with the coordinators or with etcd.
            let fell_silent = !member.is_live()
                && member.farewell.is_none_or(|farewell| farewell == Farewell::UNSAID)
                && now - first_look > 2 * member.lease;
            let is_stuck = member.problem().is_some_and(|problem| problem.cause == Cause::Stuck);
            if (fell_silent || is_stuck) && !std::mem::replace(&mut life.is_counted, true) {
                deaths.push(Death {
                    worker: member.profile.name.clone(),
                    held: Territory::of(life.report.shards.keys()),
                    has_survivor: oldest_worker.is_some_and(|since| now - since > member.lease + SKEW),
                });
            }
            member.is_live()
        });
        deaths
    }
}
