//! Times the planner for `loadtest micro`, with workers that do at once whatever they are told.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bulkhead_model::ids::IncarnationId;
use bulkhead_model::shard::{Shard, Space, hash_name};
use bulkhead_protocol::{FenceState, Measure, Order, Profile, Report, ShardReport, Stage};
use bulkhead_support::host::KeyLoad;

use crate::member_id::MemberId;
use crate::members::{Member, Members};
use crate::planner::{Inputs, plan};
use crate::table::Table;

const MOST_PLANS: usize = 500;

/// The time of each plan from an empty table until nothing changes any more; `None` if that never comes.
pub fn plan_times(workers: usize, namespaces: usize) -> Option<Vec<Duration>> {
    let key = |name: String| KeyLoad { hash: hash_name(&name), name, load: 1.0 };
    let mut keys: Vec<_> = (0..namespaces).map(|number| key(format!("team-{number:02}"))).collect();
    keys.sort_by_key(|key| key.hash);
    let admitted: BTreeSet<_> = (1..=workers as i64).map(MemberId).collect();
    let (mut table, mut times) = (Table::found(None), Vec::new());
    while times.len() < MOST_PLANS {
        let members = obeying(&table, &admitted, &keys);
        let inputs = Inputs::untroubled(&members);
        let began = Instant::now();
        let next = plan(&table, &inputs).table;
        times.push(began.elapsed());
        let Some(next) = next else { return Some(times) };
        table = next;
    }
    None
}

fn obeying(table: &Table, ids: &BTreeSet<MemberId>, keys: &[KeyLoad]) -> Members {
    let report_on = |(shard, order): (Shard, Order)| {
        let stage = match order {
            Order::Cache => Stage::Cached,
            Order::Own(tenure) => Stage::Writing(tenure.epoch),
            Order::Release(tenure) => Stage::Released(tenure),
        };
        let (keys, range) = (if shard.space() == Space::Namespace { keys } else { &[] }, shard.range());
        let within = keys.partition_point(|key| key.hash < range.first())
            ..keys.partition_point(|key| key.hash <= range.last());
        (shard, ShardReport { stage, measure: Some(Measure::of(&keys[within])) })
    };
    let mut orders = table.orders();
    let member = |id: &MemberId| {
        let shards = orders.remove(id).into_iter().flatten().map(report_on).collect();
        let member = Member {
            incarnation: IncarnationId::from(id.0.to_string()),
            profile: Arc::new(Profile { name: format!("worker-{}", id.0), ..Profile::default() }),
            lease: Duration::from_secs(5),
            report: Some(Arc::new(Report { fence: Some(FenceState::Enforced), shards, ..Report::default() })),
            farewell: None,
        };
        (*id, member)
    };
    Members(ids.iter().map(member).collect())
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_fleet_that_is_timed_comes_to_rest() {
        assert!(super::plan_times(5, 200).unwrap().len() > 3);
    }
}
