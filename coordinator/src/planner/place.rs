//! Finds a home for every shard that lacks one.

use bulkhead_model::shard::{Shard, Space};

use super::Roster;
use super::loads::{Loads, percent, weigh};
use crate::member_id::MemberId;
use crate::table::{MAX_DUTIES, Row, Table};

/// How full, in percent of the mean, a worker may become by taking in a homeless shard.
const ROOM: u64 = 105;

/// Keeps a row for each duty that some worker can do.
pub fn list_duties(table: &mut Table, roster: &Roster) {
    if roster.workers().is_empty() {
        return;
    }
    let unwanted = |row: &mut Row| row.owner.is_none() && roster.takers(&row.shard).is_empty();
    for row in table.rows.extract_if(.., unwanted) {
        if let Shard::Duty(duty) = row.shard
            && !row.tenure.late_writes.is_zero()
        {
            table.dropped_duties.insert(duty);
        }
    }
    let mut listed = table.rows.iter().rev().take_while(|row| row.shard.space() == Space::Cluster).count();
    for duty in roster.duties() {
        let shard = Shard::Duty(duty.to_owned());
        if let Err(position) = table.rows.binary_search_by(|row| row.shard.cmp(&shard))
            && listed < MAX_DUTIES
        {
            let had_owner = table.dropped_duties.remove(duty) || table.refounded;
            table.rows.insert(position, Row::new(shard, had_owner));
            listed += 1;
        }
    }
}

pub fn find_homes(table: &mut Table, roster: &Roster) {
    let pinned = table.pinned();
    let pins: Vec<_> = pinned
        .iter()
        .filter(|(shard, to)| !roster.is_cordoned(to) && !table.withholds(shard))
        .filter_map(|(shard, to)| Some((table.position(shard)?, roster.heir_to(to, shard)?)))
        .collect();
    for (position, to) in pins {
        table.rows[position].home = Some(to);
    }

    let mut homeless = Vec::new();
    for position in 0..table.rows.len() {
        if table.withholds(&table.rows[position].shard) {
            continue;
        }
        let row = &mut table.rows[position];
        // A lost owner's shards cannot be granted yet. By the time they can, it may be back under its name.
        let may_return =
            || roster.is_lost(row.home) && (roster.is_lost(row.owner) || roster.workers().is_empty());
        match roster.heir(row.home, &row.shard) {
            Some(heir) => row.home = Some(heir),
            None if may_return() => {}
            None => {
                (row.home, row.by_hand) = (None, false);
                homeless.push(position);
            }
        }
    }
    if homeless.is_empty() {
        return;
    }
    let mut loads = Loads::of(&table.rows);
    homeless.sort_by_key(|&position| std::cmp::Reverse(table.rows[position].load));
    for position in homeless {
        let row = &mut table.rows[position];
        let home = best_home(row, roster, &loads);
        loads.rehome(row, home);
    }
}

fn best_home(row: &Row, roster: &Roster, loads: &Loads) -> Option<MemberId> {
    let (pool, weight) = weigh(row);
    let takers = roster.takers(&row.shard);
    let bound = percent(loads.mean(pool, takers.len()), ROOM).max(weight);
    let has_room = |id: MemberId| loads.carried(id, pool) + weight <= bound;
    // Only a cordon leaves time to warm up a better home; otherwise the standby takes over.
    let is_urgent = roster.members.name(row.owner).is_none_or(|owner| !roster.is_cordoned(owner));
    let standby = || roster.heir(row.standby, &row.shard).filter(|id| is_urgent || has_room(*id));
    (row.owner.filter(|owner| roster.can_take(*owner, &row.shard)))
        .or_else(standby)
        .or_else(|| roster.by_ring(&row.shard, has_room))
        .or_else(|| takers.iter().copied().min_by_key(|id| loads.carried(*id, pool)))
}
