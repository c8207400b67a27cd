//! What is wrong with the fleet, in plain words.

use bulkhead_protocol::FenceState;

use super::disagreements::{differing_settings, uneven_controllers};
use super::shard_state::ShardState;
use crate::lease;
use crate::lease_status::{LeaseStatus, Stance};
use crate::members::{Member, Members};
use crate::planner::Roster;
use crate::store::State;
use crate::table::{Regime, Suspect, Table};

pub fn all(state: &State, table: &Table, lease_status: &LeaseStatus) -> Vec<String> {
    let members = &state.members;
    let mut warnings = Vec::from_iter(lease_warning(members, lease_status));
    warnings.extend(troubles(state, table, lease_status));
    warnings.extend(unfenced_worker(members));
    warnings.extend(uneven_controllers(table, members));
    warnings
}

/// The warnings that are also logged for as long as they last. The Lease's keeper logs its own.
pub fn troubles(state: &State, table: &Table, lease_status: &LeaseStatus) -> Vec<String> {
    let members = &state.members;
    let mut warnings = Vec::from_iter(unowned_shards(table, members, lease_status));
    warnings.extend(unhealthy_workers(table, members));
    warnings.extend(state.fence_problem().map(|problem| {
        format!(
            "the fence is stuck, so a failover waits out the lost worker's late writes, and no new worker is admitted: \
             its ClusterRole cannot be written: {problem}"
        )
    }));
    warnings.extend(state.relays.values().filter_map(|relay| {
        Some(format!("relay {} lags, so workers read elsewhere: {}", relay.name, relay.problem.as_ref()?))
    }));
    warnings.extend(suspects(table));
    warnings.extend(differing_settings(members));
    warnings
}

fn lease_warning(members: &Members, lease_status: &LeaseStatus) -> Option<String> {
    let missing: Vec<_> = lease::missing_controllers(members).into_keys().collect();
    match lease_status.stance {
        Stance::Refused => lease_status.warning().or_else(|| Some(lease::refusal(members))),
        Stance::Unreachable => {
            Some("this coordinator cannot read or renew the Lease; see its log".to_owned())
        }
        Stance::Held | Stance::TakingOver if !missing.is_empty() => Some(format!(
            "kube-controller-manager is silenced, and some or all workers do not run {}",
            missing.join(", ")
        )),
        _ => lease_status.warning(),
    }
}

/// Why shards have no owner, if some have none and the fleet is meant to be in charge.
fn unowned_shards(table: &Table, members: &Members, lease_status: &LeaseStatus) -> Option<String> {
    let unowned = ShardState::Unowned.count(table, members);
    let cause = match lease_status.stance {
        Stance::Waiting | Stance::Observing | Stance::TakingOver => return None,
        Stance::Refused | Stance::Unproven | Stance::LetGo => return None,
        _ if unowned == 0 => return None,
        _ if members.live().next().is_none() => "no worker is up",
        Stance::Unreachable => "this coordinator cannot renew the Lease",
        _ if Roster::new(members, table).workers().is_empty() => "no worker is ready; see their /readyz",
        _ if table.embargo.is_some() => "etcd lost the table, and its workers are given time to stop",
        _ => "a lost worker has to be fenced, and its deadline has to pass",
    };
    Some(format!("{unowned} of {} shards have no owner: {cause}", table.rows.len()))
}

fn unhealthy_workers(table: &Table, members: &Members) -> Vec<String> {
    let warning = |(id, member): (_, &Member)| {
        let (name, problem) = (&member.profile.name, member.problem()?);
        let shards = match table.rows.iter().filter(|row| row.owner == Some(id)).count() {
            0 => String::new(),
            owned => format!("; it keeps its {owned} shards until another worker is better off"),
        };
        Some(format!("worker {name} cannot work: {problem}{shards}"))
    };
    members.live().filter_map(warning).collect()
}

fn suspects(table: &Table) -> Vec<String> {
    let (mut warnings, mut under_trial) = (Vec::new(), 0);
    for (shard, Suspect { deaths, namespace, regime }) in &table.trouble.suspects {
        let what =
            namespace.as_ref().map_or_else(|| format!("shard {shard}"), |name| format!("namespace {name}"));
        match (regime, namespace) {
            (Regime::HeldBack(seconds), _) => warnings.push(format!(
                "{what} is held back for {seconds} s, and no controller runs for it: {deaths} workers died while they \
                 held it, as of a memory limit"
            )),
            (_, Some(_)) => warnings.push(format!("{what} is on trial: {deaths} workers died while they held it")),
            (_, None) => under_trial += 1,
        }
    }
    warnings.extend((under_trial > 0).then(|| {
        format!(
            "workers keep dying; {under_trial} shards that they all held are being split up to find the cause"
        )
    }));
    warnings
}

fn unfenced_worker(members: &Members) -> Option<String> {
    let is_unfenced =
        |member: &Member| member.live_report().is_some_and(|report| report.fence == Some(FenceState::Off));
    let (_, Member { profile, .. }) = members.live().find(|(_, member)| is_unfenced(member))?;
    Some(format!(
        "the fence is off: RBAC does not restrain {:?}, the user of worker {}",
        profile.user, profile.name
    ))
}
