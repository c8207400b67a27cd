//! Splits heavy ranges and merges idle ones. Neither changes an owner, so neither pauses any work.

use std::collections::BTreeSet;
use std::mem;

use bulkhead_model::shard::{HashRange, Shard};
use bulkhead_protocol::{Load, Measure, Stage, Tenure, UNIT_LOAD};

use super::Roster;
use super::loads::{Loads, fair_share, percent, weigh};
use crate::table::{MAX_ROWS, Ranges, Row, Table};

/// A shard is split above this fraction of a worker's share, which bounds how uneven workers must stay.
const SHARDS_PER_SHARE: Load = 8;
/// Two idle namespaces are not worth a shard each.
const FINEST_GRAIN: Load = 5 * UNIT_LOAD / 2;
/// Neighbours merge below this percentage of the load at which they would be split again.
const MERGE_BELOW: u64 = 40;
/// With more shards than this per worker, light neighbours are brought together so that they can merge.
const CROWDED: usize = 32;

/// Gives each pinned namespace a shard of its own.
pub fn isolate_pins(table: &mut Table) {
    let wanted: Vec<HashRange> = table.pinned().keys().map(Shard::range).collect();
    wanted.into_iter().for_each(|alone| table.cut_out(alone));
}

/// Returns whether every shard is as small as it need be, as far as anybody is going to tell.
pub fn split_and_merge(table: &mut Table, roster: &Roster) -> bool {
    let fixed = table.fixed();
    let mut loads = Loads::of(&table.rows);
    let mut spare_rows = MAX_ROWS.saturating_sub(table.rows.len());
    let mut rest = mem::take(&mut table.rows).into_iter().peekable();
    let mut ripe = true;
    for ranges in Ranges::ALL {
        let rows = std::iter::from_fn(|| rest.next_if(|row| row.shard.space() == ranges.space));
        let rows: Vec<_> = rows.map(|row| (roster.members.measure(&row), row)).collect();
        let shaper = Shaper::new(ranges, &rows, roster, &fixed);
        let mut splits_left = ranges.max_rows.saturating_sub(rows.len()).min(spare_rows);
        let mut rows = rows.into_iter().peekable();
        while let Some((measure, mut row)) = rows.next() {
            if let Some(halves) = shaper.split(&row, measure).filter(|_| splits_left > 0) {
                table.rows.extend(halves);
                (splits_left, spare_rows, ripe) = (splits_left - 1, spare_rows - 1, false);
                continue;
            }
            ripe &= measure.is_some() || !shaper.awaits_report(&row);
            let partner = rows
                .next_if(|(other, next)| measure.and(*other).is_some() && shaper.belong_together(&row, next));
            match partner {
                None => table.rows.push(row),
                Some((_, mut next)) => match shaper.merge(&row, &next) {
                    Some(merged) => table.rows.push(merged),
                    None => {
                        shaper.gather(&mut row, &mut next, &mut loads);
                        table.rows.extend([row, next]);
                    }
                },
            }
        }
    }
    table.rows.extend(rest);
    ripe
}

struct Shaper<'a, 'r> {
    ranges: Ranges,
    roster: &'a Roster<'r>,
    fixed: &'a BTreeSet<Shard>,
    share: Load,
    /// The load above which a shard is split.
    grain: Load,
    crowded: bool,
}

impl<'a, 'r> Shaper<'a, 'r> {
    fn new(
        ranges: Ranges,
        rows: &[(Option<Measure>, Row)],
        roster: &'a Roster<'r>,
        fixed: &'a BTreeSet<Shard>,
    ) -> Self {
        let workers = roster.workers().len();
        let total: Load = rows.iter().map(|(_, row)| row.load).sum();
        let lumps =
            rows.iter().filter(|(measure, _)| measure.is_some_and(|measure| measure.median.is_none()));
        let share = fair_share(total, lumps.map(|(_, row)| row.load).collect(), workers);
        // Halving leaves shards of at least half the grain, so this many fit in the table.
        let coarsest = 2 * share * workers as Load / ranges.max_rows as Load;
        let grain = (share / SHARDS_PER_SHARE).max(coarsest).max(FINEST_GRAIN);
        Self { ranges, roster, fixed, share, grain, crowded: rows.len() > CROWDED * workers }
    }

    /// A release is reported by shard id, and an operator refers to a shard by it.
    fn is_fixed(&self, row: &Row) -> bool {
        row.releasing || row.by_hand || self.fixed.contains(&row.shard)
    }

    fn split(&self, row: &Row, measure: Option<Measure>) -> Option<[Row; 2]> {
        let median = measure?.median.filter(|_| row.load > self.grain && !self.is_fixed(row))?;
        let range = row.shard.range();
        let below = HashRange::new(range.first(), median.hash.checked_sub(1)?)?;
        let above = HashRange::new(median.hash, range.last())?;
        let half = |range, load| Row { shard: (self.ranges.shard)(range), load, ..row.clone() };
        Some([half(below, median.load_below), half(above, row.load.saturating_sub(median.load_below))])
    }

    /// A worker that knows of a shard but is slow to warm it up does not hold back the rest.
    fn awaits_report(&self, row: &Row) -> bool {
        row.load > self.grain && row.home.is_some() && self.roster.members.best_report(row).is_none()
    }

    fn belong_together(&self, row: &Row, next: &Row) -> bool {
        let is_light = row.load + next.load < percent(self.grain, MERGE_BELOW);
        let one_is_empty = row.load.min(next.load) == 0;
        let can_meet = row.home == next.home || one_is_empty || self.crowded;
        (is_light || one_is_empty)
            && can_meet
            && !self.ranges.starts_block(next.shard.range().first())
            && !self.is_fixed(row)
            && !self.is_fixed(next)
    }

    /// The owner must have confirmed both tenures, or it could miss what one of them has to wait for.
    fn merge(&self, row: &Row, next: &Row) -> Option<Row> {
        let is_settled = |row: &Row| {
            let stage = |owner| Some(self.roster.members.report_on(owner, &row.shard)?.stage);
            !row.is_moving()
                && row.owner.is_none_or(|owner| stage(owner) == Some(Stage::Writing(row.tenure.epoch)))
        };
        if (row.owner, row.home) != (next.owner, next.home) || !is_settled(row) || !is_settled(next) {
            return None;
        }
        Some(Row {
            shard: (self.ranges.shard)(HashRange::new(row.shard.range().first(), next.shard.range().last())?),
            tenure: Tenure {
                epoch: row.tenure.epoch.max(next.tenure.epoch),
                late_writes: row.tenure.late_writes.max(next.tenure.late_writes),
            },
            load: row.load + next.load,
            ..if row.load < next.load { next.clone() } else { row.clone() }
        })
    }

    /// Sends the lighter of two neighbours to the other's home, unless that would upset the balance.
    fn gather(&self, row: &mut Row, next: &mut Row, loads: &mut Loads) {
        let (light, heavy) = if row.load < next.load { (row, next) } else { (next, row) };
        let (Some(from), Some(to)) = (light.home, heavy.home) else { return };
        let (pool, weight) = weigh(light);
        let keeps_balance = loads.carried(to, pool) + weight <= percent(self.share, 104)
            && loads.carried(from, pool) >= percent(self.share, 96) + weight;
        if from != to && !light.is_moving() && (weight == 0 || keeps_balance) {
            loads.rehome(light, Some(to));
        }
    }
}
