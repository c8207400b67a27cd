//! Keeps a second worker warm for every shard.

use std::collections::{BTreeMap, HashMap};

use bulkhead_model::shard::Shard;

use super::Roster;
use crate::member_id::MemberId;
use crate::table::{Regime, Row, Suspect, Table};

/// Standbys are spread by number: heavy shards are split, and a number does not jitter as load does.
/// Each space is spread by itself, since a range of namespaces needs far more memory than one of nodes.
pub fn choose(table: &mut Table, roster: &Roster) {
    for rows in table.rows.chunk_by_mut(|row, next| row.shard.space() == next.shard.space()) {
        choose_among(rows, &table.trouble.suspects, roster);
    }
}

fn choose_among(rows: &mut [Row], suspects: &BTreeMap<Shard, Suspect>, roster: &Roster) {
    // Having any shard counts as one, so that while there are few, those who have none stand by.
    let mut counts: HashMap<MemberId, usize> = rows.iter().filter_map(|row| Some((row.home?, 1))).collect();
    let total = rows.len() + counts.len();
    for row in &mut *rows {
        // With no worker left, a lost one keeps its place for when it is back under its name.
        let awaited = row.standby.filter(|_| roster.workers().is_empty() && roster.is_lost(row.standby));
        // A suspect keeps a standby that has shown that it can bear it.
        let can_bear = |id: MemberId| {
            let suspect = suspects.get(&row.shard);
            suspect.is_none_or(|it| it.regime == Regime::Tried && roster.members.is_warm(id, &row.shard))
        };
        row.standby = roster
            .heir(row.standby, &row.shard)
            .or(awaited)
            .filter(|id| may_stand_by(row, *id) && can_bear(*id));
        if let Some(standby) = row.standby {
            *counts.entry(standby).or_default() += 1;
        }
    }
    let mean = total.div_ceil(roster.workers().len().max(1));
    let too_many = mean + mean / 4;

    for row in rows.iter_mut().filter(|row| row.standby.is_none() && !suspects.contains_key(&row.shard)) {
        let count = |id: &MemberId| counts.get(id).copied().unwrap_or(0);
        let others = || roster.takers(&row.shard).iter().copied().filter(|id| may_stand_by(row, *id));
        row.standby = roster
            .by_ring(&row.shard, |id| may_stand_by(row, id) && count(&id) < mean)
            .or_else(|| others().min_by_key(count));
        if let Some(standby) = row.standby {
            *counts.entry(standby).or_default() += 1;
        }
    }

    // A shard in transit keeps the standby that it has.
    for row in rows.iter_mut().filter(|row| !row.is_moving() && !suspects.contains_key(&row.shard)) {
        let count = |id: MemberId| counts.get(&id).copied().unwrap_or(0);
        if let Some(from) = row.standby.filter(|id| count(*id) > too_many)
            && let Some(to) = roster.by_ring(&row.shard, |id| may_stand_by(row, id) && count(id) < mean)
        {
            row.standby = Some(to);
            *counts.entry(from).or_default() -= 1;
            *counts.entry(to).or_default() += 1;
        }
    }
}

/// The target of a move may double as the standby, since the owner takes that part afterwards.
fn may_stand_by(row: &Row, id: MemberId) -> bool {
    row.owner.or(row.home) != Some(id)
}
