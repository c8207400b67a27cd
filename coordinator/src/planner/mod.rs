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
}

pub struct Round {
    /// `None` if nothing is to change.
    pub table: Option<Table>,
    /// Balancing needs further reports before it can finish.
    pub unfinished: bool,
}

impl Round {
    pub fn has_work(&self) -> bool {
        self.unfinished || self.table.is_some()
    }
}

pub fn plan(parent: &Table, inputs: &Inputs) -> Plan {
    let roster = Roster::with(inputs.members, &parent.policy, &inputs.sidelined, inputs.is_regrouping);
    let measured =
        if inputs.awaits_first_loads { parent.clone() } else { with_fresh_loads(parent, inputs.members) };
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
    let evened = reshape_and_spread(&mut reshaped, &roster, Tolerance::LOOSE);
    let (uneven, lopsided) = match &evened {
        Some(evened) => (*evened != table, *evened != reshaped),
        None => (true, balance::looks_lopsided(&table, &roster)),
    };
    table = match inputs.balancing {
        Balancing::None => table,
        Balancing::Reshaping => reshaped,
        Balancing::Moving => evened.unwrap_or(reshaped),
    };

    handover::advance(&mut table, &roster, inputs);
    standby::choose(&mut table, &roster);
    Plan { table: successor(parent, &measured, table), uneven, lopsided }
}

/// One round of balancing alone, which leaves every owner as it is.
pub fn rebalance(parent: &Table, members: &Members, tolerance: Tolerance) -> Round {
    let roster = Roster::new(members, parent);
    let measured =
        if lacks_first_loads(parent, members) { parent.clone() } else { with_fresh_loads(parent, members) };
    let mut table = measured.clone();
    if tolerance.overrides_operators {
        table.rows.iter_mut().for_each(|row| row.by_hand = false);
    }
    let evened = reshape_and_spread(&mut table, &roster, tolerance);
    Round { unfinished: evened.is_none(), table: successor(parent, &measured, evened.unwrap_or(table)) }
}

/// Splits and merges the shards of `table`. Once they are small enough to fit, returns a copy with them spread.
fn reshape_and_spread(table: &mut Table, roster: &Roster, tolerance: Tolerance) -> Option<Table> {
    // Until a lost worker's shards have found homes, nobody's load is what it is about to be.
    let all_at_home =
        table.rows.iter().all(|row| row.home.is_none_or(|home| roster.can_take(home, &row.shard)));
    let may_move = roster.workers().is_empty() || (all_at_home && reshape::split_and_merge(table, roster));
    may_move.then(|| {
        let mut evened = table.clone();
        balance::spread(&mut evened, roster, tolerance);
        evened
    })
}

/// Whether the table is new, and some of its ranges have yet to be listed.
pub fn lacks_first_loads(table: &Table, members: &Members) -> bool {
    let ranges = || table.rows.iter().filter(|row| row.shard.space() != Space::Cluster);
    ranges().all(|row| row.load == 0)
        && ranges().any(|row| row.home.is_some() && members.measure(row).is_none())
}

fn with_fresh_loads(parent: &Table, members: &Members) -> Table {
    let mut table = parent.clone();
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
