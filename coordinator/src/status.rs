//! The fleet as operators see it.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use bulkhead_proto::admin as pb;
use bulkhead_protocol::{FenceState, Load, UNIT_LOAD};

use crate::lease;
use crate::lease_status::{LeaseStatus, Stance};
use crate::member_id::MemberId;
use crate::members::{Member, Members};
use crate::planner::Roster;
use crate::store::State;
use crate::table::{Row, Table};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ShardState {
    Active,
    Moving,
    Unowned,
}

impl ShardState {
    pub fn of(row: &Row, members: &Members) -> Self {
        match row.owner.and_then(|owner| members.get(owner)).filter(|owner| owner.is_live()) {
            None => Self::Unowned,
            Some(owner) if owner.writes(&row.shard) && !row.is_moving() => Self::Active,
            Some(_) => Self::Moving,
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Active => "active",
            Self::Moving => "moving",
            Self::Unowned => "unowned",
        }
    }
}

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

pub fn shard(row: &Row, members: &Members) -> pb::ShardStatus {
    let name = |id: Option<MemberId>| members.name(id.filter(|id| members.is_live(*id))).map(str::to_owned);
    pb::ShardStatus {
        id: row.shard.to_string(),
        space: row.shard.space().to_string(),
        owner: name(row.owner),
        standby: name(row.standby),
        epoch: row.tenure.epoch.0,
        state: ShardState::of(row, members).name().to_owned(),
        target: name(row.home.filter(|_| row.home != row.owner)),
        load: units(load(row, members)),
        keys: members.measure(row).map_or(0, |measure| measure.keys),
        standby_warm: row.standby.is_some_and(|standby| members.is_warm(standby, &row.shard)),
    }
}

pub fn fleet(state: &State, table: &Table, lease_status: &LeaseStatus) -> pb::FleetStatus {
    let members = &state.members;
    let coordinator =
        |(rank, name): (usize, &String)| pb::CoordinatorStatus { name: name.clone(), planner: rank == 0 };
    let missing = lease::missing_controllers(members);
    pb::FleetStatus {
        fence: if is_fence_enforced(members) { "enforced" } else { "off" }.to_owned(),
        workers: workers(table, members),
        shards: table.rows.iter().map(|row| shard(row, members)).collect(),
        lease: Some(pb::LeaseStatus {
            state: lease_status.stance.name().to_owned(),
            holder: lease_status.holder_name.clone(),
        }),
        coordinators: state.seats.values().enumerate().map(coordinator).collect(),
        pins: table.policy.pins.clone(),
        cordons: table.policy.cordons.iter().cloned().collect(),
        missing_controllers: missing
            .into_iter()
            .map(|(name, why)| (name.to_owned(), why.to_owned()))
            .collect(),
        warnings: warnings(table, members, lease_status),
        limits: members
            .live()
            .flat_map(|(_, member)| member.profile.limits.clone())
            .collect::<BTreeSet<_>>()
            .into_iter()
            .collect(),
    }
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
    let roster = Roster::new(members, &table.policy);
    let worker = |(id, member): (MemberId, &Member)| {
        let name = &member.profile.name;
        let state = match member.live_report() {
            Some(report) if report.leaving => "leaving",
            Some(report) if report.fence.is_none() => "joining",
            _ if roster.named(name) != Some(id) => "superseded",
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
        }
    };
    // Of several with one name, the youngest comes first.
    let mut workers: Vec<_> = members.live().map(worker).collect();
    workers.reverse();
    workers.sort_by(|a, b| a.name.cmp(&b.name));
    workers
}

/// Why shards have no owner, if some have none and that is not what the operator chose.
pub fn unowned_warning(table: &Table, members: &Members, lease_status: &LeaseStatus) -> Option<String> {
    let unowned = table.rows.iter().filter(|row| ShardState::of(row, members) == ShardState::Unowned).count();
    let cause = match lease_status.stance {
        Stance::Waiting | Stance::Observing | Stance::Refused | Stance::TakingOver => return None,
        _ if unowned == 0 => return None,
        _ if members.live().next().is_none() => "no worker is up",
        Stance::Unreachable => "this coordinator cannot renew the Lease",
        _ if Roster::new(members, &table.policy).workers().is_empty() => {
            "no worker is ready; see their /readyz"
        }
        _ if table.embargo.is_some() => "etcd lost the table, and its workers are given time to stop",
        _ => "a lost worker has to be fenced, and its deadline has to pass",
    };
    Some(format!("{unowned} of {} shards have no owner: {cause}", table.rows.len()))
}

fn warnings(table: &Table, members: &Members, lease_status: &LeaseStatus) -> Vec<String> {
    let mut warnings = Vec::from_iter(unowned_warning(table, members, lease_status));
    if lease_status.stance == Stance::Refused {
        warnings.push(lease::refusal(members));
    }
    let live = || members.live().map(|(_, member)| member);
    let is_unfenced =
        |member: &&Member| member.live_report().is_some_and(|report| report.fence == Some(FenceState::Off));
    if let Some(Member { profile, .. }) = live().find(is_unfenced) {
        let (name, user) = (&profile.name, &profile.user);
        warnings
            .push(format!("the fence is off: RBAC does not restrain {user:?}, the user of worker {name}"));
    }
    warnings.extend(unserved_controllers(table, members));
    warnings
}

/// A shard gets the controllers of its owner, so one that some workers lack runs only in a part of the cluster.
fn unserved_controllers(table: &Table, members: &Members) -> Vec<String> {
    let sets: BTreeSet<&Vec<String>> =
        members.live().map(|(_, member)| &member.profile.controllers).collect();
    let uneven: BTreeSet<_> =
        sets.iter().copied().flatten().filter(|name| sets.iter().any(|set| !set.contains(name))).collect();
    let mut by_workers = BTreeMap::<Vec<MemberId>, Vec<&str>>::new();
    for name in uneven {
        let lacking = members.live().filter(|(_, member)| !member.profile.controllers.contains(name));
        by_workers.entry(lacking.map(|(id, _)| id).collect()).or_default().push(name);
    }
    let warning = |(workers, controllers): (Vec<MemberId>, Vec<&str>)| {
        let shards =
            table.rows.iter().filter(|row| row.owner.is_some_and(|owner| workers.contains(&owner))).count();
        let names: Vec<_> = workers.iter().filter_map(|id| members.name(Some(*id))).collect();
        format!(
            "workers run different controllers: {} is missing on {}, whose shards ({shards}) go without",
            controllers.join(", "),
            names.join(", ")
        )
    };
    by_workers.into_iter().map(warning).collect()
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::time::Duration;

    use bulkhead_model::ids::IncarnationId;
    use bulkhead_protocol::Profile;

    use super::*;

    #[test]
    fn a_controller_that_some_workers_lack_is_named_with_them() {
        let member = |name: &str, controllers: &[&str]| {
            let profile = Profile {
                name: name.into(),
                controllers: controllers.iter().map(|&name| name.into()).collect(),
                ..Profile::default()
            };
            Member {
                incarnation: IncarnationId::random(),
                profile: profile.into(),
                lease: Duration::ZERO,
                report: Some(Arc::default()),
                farewell: None,
            }
        };
        let mut table = Table::found(None);
        table.rows[0].owner = Some(MemberId(1));
        let mut members = Members([(MemberId(1), member("old", &["job"]))].into());
        assert_eq!(unserved_controllers(&table, &members), [""; 0]);
        members.0.insert(MemberId(2), member("new", &["job", "website"]));
        assert_eq!(
            unserved_controllers(&table, &members),
            ["workers run different controllers: website is missing on old, whose shards (1) go without"]
        );
    }
}
