//! What the page shows, taken from one state.

use std::cmp::Reverse;

use bulkhead_model::shard::Space;
use bulkhead_proto::admin as pb;
use bulkhead_protocol::{BUSIEST_KEPT, BusyNamespace};

use super::moves::Move;
use super::ring::Ring;
use crate::lease_status::LeaseStatus;
use crate::members::Members;
use crate::status;
use crate::store::State;
use crate::table::{Ranges, Table};

pub struct Snapshot {
    pub fleet: pb::FleetStatus,
    pub ring: Ring,
    /// Each with its owner.
    pub busiest: Vec<(BusyNamespace, String)>,
    pub moves: Vec<Move>,
    /// Where the name that was searched for falls, as a namespace and as a node.
    pub found: Vec<(Space, pb::ShardStatus)>,
}

impl Snapshot {
    /// `None` until there is a table.
    pub fn of(state: &State, lease_status: &LeaseStatus, moves: Vec<Move>, search: &str) -> Option<Self> {
        let (table, members) = (state.table.as_deref()?, &state.members);
        let is_name = (1..=253).contains(&search.len());
        let locate =
            |ranges: Ranges| (ranges.space, status::shard(table.locate(ranges, search), table, members));
        Some(Self {
            fleet: status::fleet(state, table, lease_status),
            ring: Ring::of(table, members),
            busiest: busiest(table, members),
            moves,
            found: if is_name { Ranges::ALL.map(locate).into() } else { Vec::new() },
        })
    }
}

fn busiest(table: &Table, members: &Members) -> Vec<(BusyNamespace, String)> {
    let mut all = Vec::new();
    for (id, member) in members.live() {
        let reported = member.live_report().into_iter().flat_map(|report| &report.busiest);
        // A report can still name a namespace that has just moved away.
        let owned = reported.filter(|busy| table.locate(Ranges::NAMESPACES, &busy.name).owner == Some(id));
        all.extend(owned.map(|busy| (busy.clone(), member.profile.name.clone())));
    }
    all.sort_by_key(|(busy, _)| (Reverse(busy.load), busy.name.clone()));
    all.truncate(BUSIEST_KEPT);
    all
}

#[cfg(test)]
pub(super) mod tests {
    use std::sync::Arc;
    use std::time::Duration;

    use bulkhead_model::ids::IncarnationId;
    use bulkhead_model::shard::hash_name;
    use bulkhead_protocol::{Load, Profile, Report};

    use super::*;
    use crate::member_id::MemberId;
    use crate::members::Member;

    /// Workers by name, each with its busiest namespaces. Their ids count from zero.
    pub fn members(workers: &[(&str, &[(&str, Load)])]) -> Members {
        let member = |&(name, busiest): &(&str, &[(&str, Load)])| {
            let busiest =
                busiest.iter().map(|&(name, load)| BusyNamespace { name: name.into(), load }).collect();
            Member {
                incarnation: IncarnationId::random(),
                profile: Arc::new(Profile { name: name.into(), ..Profile::default() }),
                lease: Duration::from_secs(5),
                report: Some(Arc::new(Report { busiest, ..Report::default() })),
                farewell: None,
            }
        };
        Members((0..).map(MemberId).zip(workers.iter().map(member)).collect())
    }

    pub fn owned_by(id: i64) -> Table {
        let mut table = Table::found(None);
        table.rows.iter_mut().for_each(|row| row.owner = Some(MemberId(id)));
        table
    }

    #[test]
    fn only_a_namespaces_owner_is_believed() {
        let mut table = owned_by(0);
        let moved = table.position_of(Ranges::NAMESPACES, hash_name("default"));
        table.rows[moved].owner = Some(MemberId(1));
        let members = members(&[("a", &[("default", 9), ("kube-system", 2)]), ("b", &[("default", 5)])]);
        let shown: Vec<_> = busiest(&table, &members)
            .into_iter()
            .map(|(busy, owner)| format!("{} {} {owner}", busy.name, busy.load))
            .collect();
        assert_eq!(shown, ["default 5 b", "kube-system 2 a"]);
    }
}
