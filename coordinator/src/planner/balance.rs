//! Moves shards from workers that carry too much to workers that carry too little.
//!
//! Only a worker outside the tolerance causes moves, and it is then brought close to its share, so small
//! swings move nothing. Every move lowers the sum of squared loads, so balancing always comes to an end.

use std::collections::{BTreeMap, BTreeSet};

use bulkhead_model::shard::Shard;
use bulkhead_protocol::{Load, UNIT_LOAD};

use super::Roster;
use super::loads::{Loads, Pool, fair_share, percent, weigh};
use crate::member_id::MemberId;
use crate::table::{Row, Table};

/// How far a worker may be from its share, in percent.
#[derive(Clone, Copy, Debug)]
pub struct Tolerance {
    cold: u64,
    hot: u64,
    pub(super) overrides_operators: bool,
}

impl Tolerance {
    /// What the planner puts up with.
    pub const LOOSE: Self = Self { cold: 82, hot: 112, overrides_operators: false };
    /// For an operator who asks.
    pub const TIGHT: Self = Self { cold: 95, hot: 105, overrides_operators: true };
}

/// A worker that is being filled or relieved stops this close to its share, in percent.
const CLOSE_ENOUGH: u64 = 3;
/// A namespace below this load does not get a worker to itself, however idle the others are.
const LEAST_GIANT: Load = 25 * UNIT_LOAD;

/// A rough guess, for while shards are still being split and [`spread`] cannot tell.
pub fn looks_lopsided(table: &Table, roster: &Roster) -> bool {
    let (loads, workers, Tolerance { cold, hot, .. }) =
        (Loads::of(&table.rows), roster.workers(), Tolerance::LOOSE);
    [Pool::Namespaces, Pool::Nodes].into_iter().any(|pool| {
        let mean = loads.mean(pool, workers.len());
        workers
            .iter()
            .any(|id| !(percent(mean, cold)..=percent(mean, hot)).contains(&loads.carried(*id, pool)))
    })
}

pub fn spread(table: &mut Table, roster: &Roster, tolerance: Tolerance) {
    if roster.workers().is_empty() {
        return;
    }
    let fixed = table.fixed();
    let mut scales = Scales::new(&mut table.rows, Pool::Namespaces, roster.workers(), roster, &fixed);
    scales.level(tolerance);

    // A worker that one namespace fills is given nothing else, and at twice that it gives up all else.
    let filled_at = scales.share.max(LEAST_GIANT);
    let homes_of_giants = |above: Load| -> BTreeSet<MemberId> {
        let giants =
            table.rows.iter().filter(|row| matches!(weigh(row), (Pool::Namespaces, load) if load > above));
        giants.filter_map(|row| row.home).collect()
    };
    let (filled, burning) = (homes_of_giants(filled_at), homes_of_giants(2 * filled_at));
    let others: Vec<MemberId> = roster.workers().iter().copied().filter(|id| !filled.contains(id)).collect();
    for pool in [Pool::Nodes, Pool::Duties, Pool::Vacant] {
        for row in table
            .rows
            .iter_mut()
            .filter(|row| weigh(row).0 == pool && !row.by_hand && !fixed.contains(&row.shard))
        {
            if row.home.is_some_and(|home| burning.contains(&home)) {
                let by_ring = roster.by_ring(&row.shard, |id| !filled.contains(&id));
                let any = || others.iter().copied().find(|id| roster.can_take(*id, &row.shard));
                row.home = by_ring.or_else(any).or(row.home);
            }
        }
        let workers = if others.is_empty() { roster.workers() } else { &others };
        Scales::new(&mut table.rows, pool, workers, roster, &fixed).level(tolerance);
    }
}

#[derive(Default)]
struct Pan {
    load: Load,
    /// Weights and positions of the rows that may leave.
    movable: BTreeSet<(Load, usize)>,
}

/// One pool's load on each worker.
struct Scales<'a, 'r> {
    rows: &'a mut [Row],
    roster: &'a Roster<'r>,
    pans: BTreeMap<MemberId, Pan>,
    by_load: BTreeSet<(Load, MemberId)>,
    share: Load,
}

impl<'a, 'r> Scales<'a, 'r> {
    fn new(
        rows: &'a mut [Row],
        pool: Pool,
        workers: &[MemberId],
        roster: &'a Roster<'r>,
        fixed: &BTreeSet<Shard>,
    ) -> Self {
        let mut pans: BTreeMap<_, _> = workers.iter().map(|id| (*id, Pan::default())).collect();
        for (position, row) in rows.iter().enumerate() {
            let (its_pool, weight) = weigh(row);
            if its_pool == pool
                && weight > 0
                && let Some(pan) = row.home.and_then(|home| pans.get_mut(&home))
            {
                pan.load += weight;
                if !row.by_hand && !fixed.contains(&row.shard) {
                    pan.movable.insert((weight, position));
                }
            }
        }
        let mut lumps = Vec::new();
        for pan in pans.values() {
            let movable = || pan.movable.iter().map(|(weight, _)| *weight);
            lumps.extend(movable());
            lumps.push(pan.load - movable().sum::<Load>());
        }
        let share = fair_share(lumps.iter().sum(), lumps, pans.len());
        let by_load = pans.iter().map(|(id, pan)| (pan.load, *id)).collect();
        Self { rows, roster, pans, by_load, share }
    }

    fn level(&mut self, tolerance: Tolerance) {
        while self.fill(percent(self.share, tolerance.cold))
            | self.relieve(percent(self.share, tolerance.hot))
        {}
    }

    /// Fills the workers below `cold` from the fullest. Returns whether anything moved.
    fn fill(&mut self, cold: Load) -> bool {
        let mut takers: BTreeSet<_> =
            self.by_load.iter().copied().take_while(|(load, _)| *load < cold).collect();
        if takers.is_empty() {
            return false;
        }
        let mut givers: BTreeSet<_> = self.by_load.difference(&takers).copied().collect();
        let mut moved = false;
        while let Some((load, taker)) = takers.pop_first() {
            // Who has nothing that suits the emptiest worker has nothing that suits a fuller one.
            while let Some((_, giver)) = givers.pop_last() {
                let Some(row) = self.best_row(giver, taker, self.share - load) else { continue };
                self.shift(row, giver, taker);
                givers.insert((self.pans[&giver].load, giver));
                if self.pans[&taker].load < percent(self.share, 100 - CLOSE_ENOUGH) {
                    takers.insert((self.pans[&taker].load, taker));
                }
                moved = true;
                break;
            }
        }
        moved
    }

    /// Takes shards from the workers above `hot`. Returns whether anything moved.
    fn relieve(&mut self, hot: Load) -> bool {
        let givers: Vec<_> =
            self.by_load.iter().rev().take_while(|(load, _)| *load > hot).map(|(_, id)| *id).collect();
        let mut moved = false;
        for giver in givers {
            while self.pans[&giver].load > percent(self.share, 100 + CLOSE_ENOUGH)
                && let Some((row, taker)) = self.best_move_from(giver)
            {
                self.shift(row, giver, taker);
                moved = true;
            }
        }
        moved
    }

    fn best_move_from(&self, giver: MemberId) -> Option<((Load, usize), MemberId)> {
        let pan = &self.pans[&giver];
        let lightest = pan.movable.first()?.0;
        let mut takers =
            self.by_load.iter().take_while(|(load, _)| lightest <= heaviest_worthwhile(pan.load, *load));
        let (row @ (weight, position), emptiest) = takers
            .find_map(|(_, taker)| Some((self.best_row(giver, *taker, pan.load - self.share)?, *taker)))?;
        let has_room = |id: MemberId| self.pans.get(&id).is_some_and(|pan| pan.load + weight <= self.share);
        let Row { shard, standby, .. } = &self.rows[position];
        let warm = standby.filter(|id| self.roster.can_take(*id, shard) && has_room(*id));
        Some((row, warm.or_else(|| self.roster.by_ring(shard, has_room)).unwrap_or(emptiest)))
    }

    /// The giver's row that is worth moving to the taker and weighs closest to `wanted`.
    fn best_row(&self, giver: MemberId, taker: MemberId, wanted: Load) -> Option<(Load, usize)> {
        let (from, to) = (&self.pans[&giver], &self.pans[&taker]);
        let most = heaviest_worthwhile(from.load, to.load);
        let ideal = wanted.min(from.load.saturating_sub(to.load) / 2).min(most);
        let suits = |row: &&(Load, usize)| self.roster.can_take(taker, &self.rows[row.1].shard);
        let lighter = from.movable.range(..(ideal, 0)).rev().find(suits);
        let heavier = from.movable.range((ideal, 0)..=(most, usize::MAX)).find(suits);
        lighter.into_iter().chain(heavier).copied().min_by_key(|(weight, _)| weight.abs_diff(ideal))
    }

    fn shift(&mut self, row @ (weight, position): (Load, usize), giver: MemberId, taker: MemberId) {
        self.rows[position].home = Some(taker);
        self.adjust(giver, |pan| {
            pan.load -= weight;
            pan.movable.remove(&row);
        });
        self.adjust(taker, |pan| {
            pan.load += weight;
            pan.movable.insert(row);
        });
    }

    fn adjust(&mut self, id: MemberId, change: impl FnOnce(&mut Pan)) {
        let pan = self.pans.entry(id).or_default();
        self.by_load.remove(&(pan.load, id));
        change(pan);
        self.by_load.insert((pan.load, id));
    }
}

/// A move must leave the taker clearly below where the giver was, or jitter would swap them for ever.
fn heaviest_worthwhile(giver: Load, taker: Load) -> Load {
    percent(giver.saturating_sub(taker), 75)
}
