//! The elected planner's memory and clock, without I/O.
//!
//! All that it remembers is since when it has known something. A successor starts those waits again,
//! which is always the safe side.

mod clock;
mod deaths;
mod inquest;
mod sidelining;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use bulkhead_model::shard::Shard;
use bulkhead_protocol::Farewell;
use tokio::time::Instant;

use self::clock::Clock;
use self::deaths::Deaths;
use self::inquest::Inquest;
pub use self::inquest::Namespaces;
use self::sidelining::Sidelining;
use crate::member_id::MemberId;
use crate::members::Members;
use crate::planner::{self, Balancing, Inputs, Roster};
use crate::table::Table;

/// After an outage that has made workers begin new incarnations, how long their shards wait for those to be admitted.
const REGROUPING: Duration = Duration::from_secs(8);
/// How long load must stay uneven before shards are moved for it.
pub const PATIENCE: Duration = Duration::from_secs(5);
/// How long a new table waits for all of its ranges to be listed, before it is balanced by those that are.
pub const FIRST_LISTS: Duration = Duration::from_secs(300);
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

/// What the planner knows, beside the table and the members.
pub struct Knowledge<'a> {
    pub fenced: &'a Fenced,
    /// Whether Bulkhead holds stock's Lease.
    pub may_grant: bool,
    /// `None` until they are [wanted](Decision::wants_namespaces) and have been listed.
    pub namespaces: Option<&'a Namespaces>,
}

pub struct Decision {
    /// To be stored if its parent is still current.
    pub table: Option<Table>,
    /// Stopped members that the stored table no longer mentions, whose records can go.
    pub forget: Vec<MemberId>,
    /// When to decide again, even if nothing has changed.
    pub wake_at: Option<Instant>,
    /// Workers keep dying, and finding the cause takes a current list.
    pub wants_namespaces: bool,
}

pub struct Leader {
    /// Assumed of a member whose record has vanished.
    default_lease: Duration,
    lost_since: BTreeMap<MemberId, Instant>,
    stopped_since: BTreeMap<MemberId, Instant>,
    /// When there was last no worker, or an owner that had ended its incarnation by itself.
    regrouped_at: Option<Instant>,
    sidelining: Sidelining,
    deaths: Deaths,
    inquest: Inquest,
    embargo_since: Option<Instant>,
    unweighed_since: Option<Instant>,
    by_hand_since: BTreeMap<(Shard, Option<MemberId>), Instant>,
    uneven_since: Option<Instant>,
    /// Apart, or a long run of splits and merges would let one second's jitter move shards.
    lopsided_since: Option<Instant>,
    workers: Option<Vec<MemberId>>,
    /// Balancing is under way, or the set of workers has changed: there is no reason to be patient.
    eager: bool,
}

impl Leader {
    pub fn new(default_lease: Duration) -> Self {
        Self {
            default_lease,
            lost_since: BTreeMap::new(),
            stopped_since: BTreeMap::new(),
            regrouped_at: None,
            sidelining: Sidelining::default(),
            deaths: Deaths::default(),
            inquest: Inquest::default(),
            embargo_since: None,
            unweighed_since: None,
            by_hand_since: BTreeMap::new(),
            uneven_since: None,
            lopsided_since: None,
            workers: None,
            eager: false,
        }
    }

    pub fn decide(
        &mut self,
        table: &Table,
        members: &Members,
        Knowledge { fenced, may_grant, namespaces }: Knowledge,
        now: Instant,
    ) -> Decision {
        let mut clock = Clock { now, wake_at: None };
        let mentioned: BTreeSet<MemberId> = table.rows.iter().flat_map(|row| row.holders()).collect();
        let stopped = self.stopped(members, &mentioned, fenced, &mut clock);

        self.embargo_since = table.embargo.map(|_| self.embargo_since.unwrap_or(now));
        let embargo_over =
            self.embargo_since.zip(table.embargo).is_some_and(|(since, wait)| clock.is_past(since + wait));

        self.unweighed_since =
            planner::lacks_first_loads(table, members).then(|| self.unweighed_since.unwrap_or(now));
        let awaits_first_loads =
            self.unweighed_since.is_some_and(|since| !clock.is_past(since + FIRST_LISTS));

        let sidelined = self.sidelining.decide(table, members, &mut clock);
        let roster = Roster::with(members, &table.policy, &sidelined, false);
        let deaths = self.deaths.since_last_look(&roster, now);
        let lots = self.inquest.decide(table, &roster, deaths, namespaces, &mut clock);

        let workers = roster.workers().to_vec();
        let has_given_up =
            |id| members.get(id).and_then(|member| member.farewell).is_some_and(|it| it != Farewell::UNSAID);
        if self.workers.as_ref().is_some_and(Vec::is_empty)
            || table.rows.iter().filter_map(|row| row.owner).any(has_given_up)
        {
            self.regrouped_at = Some(now);
        }
        let is_regrouping =
            workers.is_empty() || self.regrouped_at.is_some_and(|at| !clock.is_past(at + REGROUPING));
        self.eager |= self.workers.as_ref().is_some_and(|before| *before != workers);
        self.workers = Some(workers);
        let has_lasted = |since: Option<Instant>| since.is_some_and(|since| since + PATIENCE <= now);
        let balancing = match (self.eager || has_lasted(self.lopsided_since), has_lasted(self.uneven_since)) {
            (true, _) => Balancing::Moving,
            (false, true) => Balancing::Reshaping,
            (false, false) => Balancing::None,
        };

        let expired_moves = self.expired_moves(table, &mut clock);
        let inputs = Inputs {
            members,
            stopped,
            may_grant,
            balancing,
            awaits_first_loads,
            embargo_over,
            expired_moves,
            sidelined,
            is_regrouping,
            lots,
        };
        let plan = planner::plan(table, &inputs);

        self.eager = balancing == Balancing::Moving && plan.uneven;
        for (since, is_so) in
            [(&mut self.uneven_since, plan.uneven), (&mut self.lopsided_since, plan.lopsided)]
        {
            *since = is_so.then(|| since.unwrap_or(now));
            if let Some(since) = *since {
                clock.is_past(since + PATIENCE);
            }
        }
        let forget = inputs
            .stopped
            .into_keys()
            .filter(|id| !mentioned.contains(id) && members.get(*id).is_some())
            .collect();
        Decision {
            table: plan.table,
            forget,
            wake_at: clock.wake_at,
            wants_namespaces: self.inquest.wants_namespaces(),
        }
    }

    /// A lease that is gone may have been revoked just after a renewal. So unless a farewell vouches for
    /// it, a lost member counts as writing for a whole lease from when its loss was seen.
    ///
    /// The fence only shortens the wait. If it cannot shut a member out, that one's late writes are waited out too.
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
        let mut stopped: BTreeMap<_, _> =
            self.lost_since.iter().filter_map(|(id, since)| Some((*id, farewell(*id, *since)?))).collect();
        self.stopped_since = stopped
            .keys()
            .map(|id| (*id, self.stopped_since.get(id).copied().unwrap_or(clock.now)))
            .collect();
        stopped.retain(|id, farewell| {
            let is_waited_out = clock.is_past(self.stopped_since[id] + farewell.late_writes);
            if is_waited_out {
                farewell.late_writes = Duration::ZERO;
            }
            is_waited_out || fenced.shuts_out(*id)
        });
        stopped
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
