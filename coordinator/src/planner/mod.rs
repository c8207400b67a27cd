//! The planner: a pure function from a table and the members' reports to the next table.
//!
//! Placement ([`place`], [`reshape`], [`quarantine`], [`balance`], [`standby`]) says where each shard belongs, and cannot
//! give a shard two writers however wrong it is. Only [`handover`] changes who may write.

mod balance;
mod handover;
mod inputs;
mod loads;
mod place;
mod quarantine;
mod reshape;
mod ring;
mod roster;
mod standby;

use bulkhead_model::shard::Space;

pub use self::balance::Tolerance;
pub use self::inputs::{Balancing, Inputs, Lot};
pub use self::roster::Roster;
use crate::members::Members;
use crate::table::Table;

pub struct Plan {
    /// `None` if nothing is to change.
    pub table: Option<Table>,
    /// Balancing has something to do, or has just done it.
    pub uneven: bool,
    /// That includes moving shards, and not only splitting and merging them.
    pub lopsided: bool,
    /// Balancing needs further reports before it can finish.
    pub unfinished: bool,
}

pub fn plan(parent: &Table, inputs: &Inputs) -> Plan {
    let roster = Roster::with(inputs.members, &parent.policy, &inputs.sidelined, inputs.is_regrouping);
    let measured = with_fresh_loads(parent, inputs.members);
    let mut table = measured.clone();
    if inputs.embargo_over {
        table.embargo = None;
    }
    table.trouble.sidelined.clone_from(&inputs.sidelined);
    for &position in &inputs.expired_moves {
        table.rows[position].by_hand = false;
    }
    handover::end_tenures(&mut table, inputs);
    place::list_duties(&mut table, &roster);
    reshape::isolate_pins(&mut table);
    quarantine::impose(&mut table, &roster, &inputs.lots);
    place::find_homes(&mut table, &roster);

    let mut reshaped = table.clone();
    let unfinished = !reshape_if_at_home(&mut reshaped, &roster);
    let mut evened = reshaped.clone();
    if !unfinished {
        balance::spread(&mut evened, &roster, Tolerance::LOOSE);
    }
    let uneven = unfinished || evened != table;
    let lopsided = if unfinished { balance::looks_lopsided(&table, &roster) } else { evened != reshaped };
    table = match inputs.balancing {
        Balancing::None => table,
        Balancing::Reshaping => reshaped,
        Balancing::Moving => evened,
    };

    handover::advance(&mut table, &roster, inputs);
    standby::choose(&mut table, &roster);
    Plan { table: successor(parent, &measured, table), uneven, lopsided, unfinished }
}

/// One round of balancing alone, which leaves every owner as it is.
pub fn rebalance(parent: &Table, members: &Members, tolerance: Tolerance) -> Plan {
    let roster = Roster::new(members, parent);
    let measured = with_fresh_loads(parent, members);
    let mut table = measured.clone();
    if tolerance.overrides_operators {
        table.rows.iter_mut().for_each(|row| row.by_hand = false);
    }
    let unfinished = !reshape_if_at_home(&mut table, &roster);
    if !unfinished {
        balance::spread(&mut table, &roster, tolerance);
    }
    let table = successor(parent, &measured, table);
    let uneven = unfinished || table.is_some();
    Plan { table, uneven, lopsided: uneven, unfinished }
}

/// Returns whether shards may be moved, which is only once they are small enough to fit.
fn reshape_if_at_home(table: &mut Table, roster: &Roster) -> bool {
    // Until a lost worker's shards have found homes, nobody's load is what it is about to be.
    let all_at_home =
        table.rows.iter().all(|row| row.home.is_none_or(|home| roster.can_take(home, &row.shard)));
    roster.workers().is_empty() || (all_at_home && reshape::split_and_merge(table, roster))
}

fn with_fresh_loads(parent: &Table, members: &Members) -> Table {
    let mut table = parent.clone();
    // In a new table, the ranges that are listed first would seem to be the whole cluster, and be spread over all workers.
    let ranges = || parent.rows.iter().filter(|row| row.shard.space() != Space::Cluster);
    if ranges().all(|row| row.load == 0)
        && ranges().any(|row| row.home.is_some() && members.measure(row).is_none())
    {
        return table;
    }
    for row in &mut table.rows {
        row.load = members.measure(row).map_or(row.load, |measure| measure.load);
    }
    table
}

/// A drift in load is no reason to write a table, nor to rewrite a row when one is written.
fn successor(parent: &Table, measured: &Table, mut table: Table) -> Option<Table> {
    if table == *measured {
        return None;
    }
    let mut earlier = parent.rows.iter().peekable();
    for row in &mut table.rows {
        while earlier.next_if(|old| old.shard < row.shard).is_some() {}
        if let Some(old) = earlier.next_if(|old| old.shard == row.shard)
            && old.load.abs_diff(row.load) <= old.load / 8
        {
            row.load = old.load;
        }
    }
    table.version += 1;
    Some(table)
}
