//! The part of the status that follows from etcd and the Lease.

use std::collections::{BTreeSet, HashMap};

use bulkhead_proto::admin as pb;
use bulkhead_protocol::{FenceState, Load, UNIT_LOAD};

use super::shard_state::ShardState;
use super::warnings;
use crate::lease;
use crate::lease_status::LeaseStatus;
use crate::member_id::MemberId;
use crate::members::{Member, Members};
use crate::planner::Roster;
use crate::store::State;
use crate::store::format::{RelayRecord, SeatRecord};
use crate::table::{Row, Table};

/// A load in idle namespaces.
pub fn units(load: Load) -> f64 {
    load as f64 / UNIT_LOAD as f64
}

fn load(row: &Row, members: &Members) -> Load {
    members.measure(row).map_or(row.load, |measure| measure.load)
}

pub fn is_fence_enforced(members: &Members) -> bool {
    let mut probes = members.live().filter_map(|(_, member)| member.live_report()?.fence).peekable();
    probes.peek().is_some() && probes.all(|fence| fence == FenceState::Enforced)
}

pub fn shard(row: &Row, table: &Table, members: &Members) -> pb::ShardStatus {
    let name = |id: Option<MemberId>| members.name(id.filter(|id| members.is_live(*id))).map(str::to_owned);
    pb::ShardStatus {
        id: row.shard.to_string(),
        space: row.shard.space().to_string(),
        owner: name(row.owner),
        standby: name(row.standby),
        epoch: row.tenure.epoch.0,
        state: ShardState::of(row, table, members).name().to_owned(),
        target: name(row.home.filter(|_| row.home != row.owner)),
        load: units(load(row, members)),
        keys: members.measure(row).map_or(0, |measure| measure.keys),
        standby_warm: row.standby.is_some_and(|standby| members.is_warm(standby, &row.shard)),
    }
}

pub fn fleet(state: &State, table: &Table, lease_status: &LeaseStatus) -> pb::FleetStatus {
    let members = &state.members;
    let coordinator = |(rank, seat): (usize, &SeatRecord)| pb::CoordinatorStatus {
        name: seat.name.clone(),
        planner: rank == 0,
    };
    let missing = lease::missing_controllers(members);
    let fence = match state.fence_problem() {
        Some(_) => "stuck",
        None if is_fence_enforced(members) => "enforced",
        None => "off",
    };
    pb::FleetStatus {
        fence: fence.to_owned(),
        workers: workers(table, members),
        shards: table.rows.iter().map(|row| shard(row, table, members)).collect(),
        lease: Some(pb::LeaseStatus {
            state: lease_status.stance.name().to_owned(),
            holder: lease_status.holder_name.clone(),
        }),
        coordinators: state.seats.values().enumerate().map(coordinator).collect(),
        relays: relays(state),
        pins: table.policy.pins.clone(),
        cordons: table.policy.cordons.iter().cloned().collect(),
        missing_controllers: missing
            .into_iter()
            .map(|(name, why)| (name.to_owned(), why.to_owned()))
            .collect(),
        warnings: warnings::all(state, table, lease_status),
        limits: members
            .live()
            .flat_map(|(_, member)| member.profile.limits.clone())
            .collect::<BTreeSet<_>>()
            .into_iter()
            .collect(),
        ..pb::FleetStatus::default()
    }
}

fn relays(state: &State) -> Vec<pb::RelayStatus> {
    let relay = |(address, record): (&String, &RelayRecord)| {
        let RelayRecord { name, workers, collections, problem, is_stopped } = record.clone();
        let state = match problem {
            _ if is_stopped => "stopped",
            Some(_) => "lagging",
            None => "ready",
        };
        pb::RelayStatus {
            name,
            address: address.clone(),
            state: state.to_owned(),
            workers,
            collections,
            problem,
        }
    };
    let mut relays: Vec<_> = state.relays.iter().map(relay).collect();
    relays.sort_by(|a, b| a.name.cmp(&b.name));
    relays
}

#[derive(Clone, Copy, Default)]
struct Tally {
    load: Load,
    shards: u32,
    standbys: u32,
}

fn workers(table: &Table, members: &Members) -> Vec<pb::WorkerStatus> {
    let mut tallies: HashMap<Option<MemberId>, Tally> = HashMap::new();
    for row in &table.rows {
        let owner = tallies.entry(row.owner).or_default();
        owner.load += load(row, members);
        owner.shards += 1;
        tallies.entry(row.standby).or_default().standbys += 1;
    }
    let roster = Roster::new(members, table);
    let worker = |(id, member): (MemberId, &Member)| {
        let name = &member.profile.name;
        let state = match member.live_report() {
            Some(report) if report.leaving => "leaving",
            _ if member.problem().is_some() => "unhealthy",
            Some(report) if report.fence.is_none() => "joining",
            _ if roster.named(name) != Some(id) => "superseded",
            _ if table.trouble.sidelined.contains(name) => "recovering",
            _ => "ready",
        };
        let Tally { load, shards, standbys } = tallies.get(&Some(id)).copied().unwrap_or_default();
        let incarnation = member.incarnation.to_string();
        pb::WorkerStatus {
            name: name.clone(),
            incarnation,
            load: units(load),
            state: state.to_owned(),
            shards,
            standbys,
            cordoned: roster.is_cordoned(name),
            problem: member.problem().map(ToString::to_string),
        }
    };
    // Of several with one name, the youngest comes first.
    let mut workers: Vec<_> = members.live().map(worker).collect();
    workers.reverse();
    workers.sort_by(|a, b| a.name.cmp(&b.name));
    workers
}
