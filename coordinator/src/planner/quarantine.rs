//! Gives suspects shards of their own, and puts each lot of them on another worker, or on none.

use std::collections::BTreeMap;

use bulkhead_model::shard::Space;

use super::Roster;
use super::inputs::Lot;
use crate::member_id::MemberId;
use crate::table::{MAX_SUSPECTS, Regime, Table};

pub fn impose(table: &mut Table, roster: &Roster, lots: &[Lot]) {
    for range in lots.iter().flat_map(|lot| lot.territory.in_space(Space::Namespace).iter()) {
        table.cut_out(range);
    }
    let (rows, suspects) = (&mut table.rows, &mut table.trouble.suspects);
    suspects.clear();
    let mut lots_on: BTreeMap<MemberId, usize> = roster.workers().iter().map(|id| (*id, 0)).collect();
    for Lot { territory, suspect } in lots {
        let is_in_lot = |position: &usize| {
            let shard = &rows[*position].shard;
            territory.overlaps(shard) && !suspects.contains_key(shard)
        };
        let positions: Vec<_> =
            (0..rows.len()).filter(is_in_lot).take(MAX_SUSPECTS - suspects.len()).collect();
        // Of the workers with the fewest lots, the one that has most of this one, so that a lot stays where it is.
        let rows_on = |id| {
            positions.iter().filter(|at| roster.heir(rows[**at].home, &rows[**at].shard) == Some(id)).count()
        };
        let emptiest = lots_on.iter_mut().min_by_key(|(id, lots)| (**lots, std::cmp::Reverse(rows_on(**id))));
        let home = emptiest.filter(|_| suspect.regime == Regime::Tried).map(|(id, lots)| {
            *lots += 1;
            *id
        });
        for position in positions {
            let row = &mut rows[position];
            suspects.insert(row.shard.clone(), suspect.clone());
            if suspect.regime != Regime::Tried {
                (row.home, row.by_hand) = (None, false);
            } else if !row.by_hand {
                row.home = home.filter(|id| roster.can_take(*id, &row.shard)).or(row.home);
            }
        }
    }
}
