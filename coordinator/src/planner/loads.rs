//! Sums of load.

use std::collections::HashMap;

use bulkhead_model::shard::Shard;
use bulkhead_protocol::{Load, UNIT_LOAD};

use crate::member_id::MemberId;
use crate::table::{Ranges, Row};

/// Each pool is spread by itself, so that no worker ends up with all the nodes and few namespaces.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pool {
    Namespaces,
    Nodes,
    Duties,
    /// Whole blocks without a name in them. They are spread by number, ready for the names to come.
    Vacant,
}

/// A row's pool, and what it weighs there.
pub fn weigh(row: &Row) -> (Pool, Load) {
    let (pool, ranges) = match row.shard {
        Shard::Namespaces(_) => (Pool::Namespaces, Ranges::NAMESPACES),
        Shard::Nodes(_) => (Pool::Nodes, Ranges::NODES),
        Shard::Duty(_) => return (Pool::Duties, row.load.max(UNIT_LOAD)),
    };
    if row.load == 0 && ranges.is_block(row.shard.range()) {
        (Pool::Vacant, UNIT_LOAD)
    } else {
        (pool, row.load)
    }
}

/// What each worker would carry if `total` were spread evenly, given that it holds `lumps` which cannot be
/// divided. A lump above that share takes a worker for itself.
pub fn fair_share(mut total: Load, mut lumps: Vec<Load>, workers: usize) -> Load {
    let mut workers = workers.max(1) as Load;
    lumps.sort_unstable();
    while let Some(lump) = lumps.pop_if(|lump| workers > 1 && *lump > total / workers) {
        total -= lump;
        workers -= 1;
    }
    total / workers
}

pub fn percent(load: Load, percent: u64) -> Load {
    load * percent / 100
}

/// What each member is home to.
pub struct Loads {
    carried: HashMap<MemberId, [Load; 4]>,
    totals: [Load; 4],
}

impl Loads {
    pub fn of(rows: &[Row]) -> Self {
        let mut loads = Self { carried: HashMap::new(), totals: [0; 4] };
        for row in rows {
            let (pool, weight) = weigh(row);
            loads.totals[pool as usize] += weight;
            if let Some(home) = row.home {
                loads.carried.entry(home).or_default()[pool as usize] += weight;
            }
        }
        loads
    }

    pub fn carried(&self, id: MemberId, pool: Pool) -> Load {
        self.carried.get(&id).map_or(0, |carried| carried[pool as usize])
    }

    pub fn mean(&self, pool: Pool, workers: usize) -> Load {
        self.totals[pool as usize] / workers.max(1) as Load
    }

    pub fn rehome(&mut self, row: &mut Row, to: Option<MemberId>) {
        let (pool, weight) = weigh(row);
        if let Some(from) = std::mem::replace(&mut row.home, to) {
            self.carried.entry(from).or_default()[pool as usize] -= weight;
        }
        if let Some(to) = to {
            self.carried.entry(to).or_default()[pool as usize] += weight;
        }
    }
}
