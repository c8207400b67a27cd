//! The elected planner's memory and clock, without I/O.
//!
//! All that it remembers is since when it has known something. A successor starts those waits again,
//! which is always the safe side.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use bulkhead_model::shard::Shard;
use bulkhead_protocol::Farewell;
use tokio::time::Instant;

use crate::member_id::MemberId;
use crate::members::Members;
use crate::planner::{self, Inputs, Roster};
use crate::table::Table;

/// How long load must stay uneven before shards are moved for it.
pub const PATIENCE: Duration = Duration::from_secs(5);
/// How long balancing leaves alone a shard that an operator has moved.
pub const MOVE_RESPECTED_FOR: Duration = Duration::from_secs(300);

/// What the apiserver has been confirmed to enforce.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Fenced {
    /// The youngest member that could have been considered.
    pub up_to: MemberId,
    pub admitted: BTreeSet<MemberId>,
}

impl Fenced {
    pub fn shuts_out(&self, id: MemberId) -> bool {
        id <= self.up_to && !self.admitted.contains(&id)
    }
}

pub struct Decision {
    /// To be stored if its parent is still current.
    pub table: Option<Table>,
    /// Stopped members that the stored table no longer mentions, whose records can go.
    pub forget: Vec<MemberId>,
    /// When to decide again, even if nothing has changed.
    pub wake_at: Option<Instant>,
}

pub struct Leader {
    /// Assumed of a member whose record has vanished.
    default_lease: Duration,
    lost_since: BTreeMap<MemberId, Instant>,
    embargo_since: Option<Instant>,
    by_hand_since: BTreeMap<(Shard, Option<MemberId>), Instant>,
    uneven_since: Option<Instant>,
    workers: Option<Vec<MemberId>>,
    /// Balancing is under way, or the set of workers has changed: there is no reason to be patient.
    eager: bool,
}

impl Leader {
    pub fn new(default_lease: Duration) -> Self {
        Self {
            default_lease,
            lost_since: BTreeMap::new(),
            embargo_since: None,
            by_hand_since: BTreeMap::new(),
            uneven_since: None,
            workers: None,
            eager: false,
        }
    }

    pub fn decide(
        &mut self,
        table: &Table,
        members: &Members,
        fenced: &Fenced,
        may_grant: bool,
        now: Instant,
    ) -> Decision {
        let mut clock = Clock { now, wake_at: None };
        let mentioned: BTreeSet<MemberId> = table.rows.iter().flat_map(|row| row.holders()).collect();
        let stopped = self.stopped(members, &mentioned, fenced, &mut clock);

        self.embargo_since = table.embargo.map(|_| self.embargo_since.unwrap_or(now));
        let embargo_over =
            self.embargo_since.zip(table.embargo).is_some_and(|(since, wait)| clock.is_past(since + wait));

        let workers = Roster::new(members, &table.policy).workers().to_vec();
        self.eager |= self.workers.as_ref().is_some_and(|before| *before != workers);
        self.workers = Some(workers);
        let balance = self.eager || self.uneven_since.is_some_and(|since| since + PATIENCE <= now);

        let expired_moves = &self.expired_moves(table, &mut clock);
        let admitted = &fenced.admitted;
        let inputs =
            Inputs { members, admitted, stopped: &stopped, may_grant, balance, embargo_over, expired_moves };
        let plan = planner::plan(table, &inputs);

        self.eager = balance && plan.uneven;
        self.uneven_since = plan.uneven.then(|| self.uneven_since.unwrap_or(now));
        if let Some(since) = self.uneven_since {
            clock.is_past(since + PATIENCE);
        }
        let forget =
            stopped.into_keys().filter(|id| !mentioned.contains(id) && members.get(*id).is_some()).collect();
        Decision { table: plan.table, forget, wake_at: clock.wake_at }
    }

    /// A lease that is gone may have been revoked just after a renewal. So unless a farewell vouches for
    /// it, a lost member counts as writing for a whole lease from when its loss was seen.
    fn stopped(
        &mut self,
        members: &Members,
        mentioned: &BTreeSet<MemberId>,
        fenced: &Fenced,
        clock: &mut Clock,
    ) -> BTreeMap<MemberId, Farewell> {
        let lost = members.0.keys().chain(mentioned).copied().filter(|id| !members.is_live(*id));
        self.lost_since =
            lost.map(|id| (id, self.lost_since.get(&id).copied().unwrap_or(clock.now))).collect();
        let mut farewell = |id: MemberId, since: Instant| {
            let member = members.get(id);
            let lease = member.map_or(self.default_lease, |member| member.lease);
            member
                .and_then(|member| member.farewell)
                .or_else(|| clock.is_past(since + lease).then_some(Farewell::UNSAID))
        };
        let shut_out = self.lost_since.iter().filter(|(id, _)| fenced.shuts_out(**id));
        shut_out.filter_map(|(id, since)| Some((*id, farewell(*id, *since)?))).collect()
    }

    fn expired_moves(&mut self, table: &Table, clock: &mut Clock) -> Vec<usize> {
        let earlier = std::mem::take(&mut self.by_hand_since);
        let mut expired = Vec::new();
        for (position, row) in table.rows.iter().enumerate().filter(|(_, row)| row.by_hand) {
            let placement = (row.shard.clone(), row.home);
            let since = earlier.get(&placement).copied().unwrap_or(clock.now);
            self.by_hand_since.insert(placement, since);
            if clock.is_past(since + MOVE_RESPECTED_FOR) {
                expired.push(position);
            }
        }
        expired
    }
}

/// Remembers the first of the times that it was asked about and that are still to come.
struct Clock {
    now: Instant,
    wake_at: Option<Instant>,
}

impl Clock {
    fn is_past(&mut self, time: Instant) -> bool {
        if time > self.now {
            self.wake_at = Some(self.wake_at.map_or(time, |wake_at| wake_at.min(time)));
        }
        time <= self.now
    }
}
