//! The changes of owner that this replica has seen since it started.

use std::collections::{BTreeMap, VecDeque};

use bulkhead_model::shard::Shard;
use bulkhead_protocol::overlapping;
use jiff::Timestamp;

use crate::members::Members;
use crate::table::Table;

const KEPT: usize = 10;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Move {
    pub at: Timestamp,
    pub shard: Shard,
    pub from: String,
    pub to: String,
}

#[derive(Default)]
pub struct Moves {
    /// Each shard's owner, or its last one while it has none. By name, since a worker that registers anew has not moved.
    owners: BTreeMap<Shard, String>,
    recent: VecDeque<Move>,
    earlier: usize,
}

impl Moves {
    pub fn observe(&mut self, table: &Table, members: &Members, now: Timestamp) {
        let mut owners = BTreeMap::new();
        for row in &table.rows {
            // Splits and merges rename shards, so the past is looked up by range.
            let former = overlapping(&self.owners, &row.shard).next();
            let current = members.name(row.owner).map(str::to_owned);
            // A merged shard may have had several, and has moved only if none of them is its owner now.
            let has_stayed =
                overlapping(&self.owners, &row.shard).any(|former| Some(former) == current.as_ref());
            if let Some((from, to)) = former.cloned().zip(current.clone()).filter(|_| !has_stayed) {
                self.recent.push_front(Move { at: now, shard: row.shard.clone(), from, to });
            }
            owners.extend(current.or_else(|| former.cloned()).map(|owner| (row.shard.clone(), owner)));
        }
        self.owners = owners;
        self.earlier += self.recent.len().saturating_sub(KEPT);
        self.recent.truncate(KEPT);
    }

    /// How many are no longer kept.
    pub fn earlier(&self) -> usize {
        self.earlier
    }

    /// Newest first.
    pub fn recent(&self) -> Vec<Move> {
        self.recent.iter().cloned().collect()
    }
}

#[cfg(test)]
mod tests {
    use bulkhead_model::shard::HashRange;

    use super::*;
    use crate::member_id::MemberId;
    use crate::members::tests::named;

    fn owned_by(id: i64) -> Table {
        let mut table = Table::found(None);
        table.rows.iter_mut().for_each(|row| row.owner = Some(MemberId(id)));
        table
    }

    fn routes(tables: &[Table]) -> Vec<(String, String)> {
        let mut moves = Moves::default();
        for table in tables {
            moves.observe(table, &named(&["a", "b", "a"]), Timestamp::UNIX_EPOCH);
        }
        moves.recent().into_iter().map(|it| (it.from, it.to)).collect()
    }

    #[test]
    fn first_grants_and_splits_are_not_moves() {
        let mut split = owned_by(0);
        let last = split.rows[0].shard.range().last();
        split.rows.insert(0, split.rows[0].clone());
        split.rows[0].shard = Shard::Namespaces(HashRange::new(0, 9).unwrap());
        split.rows[1].shard = Shard::Namespaces(HashRange::new(10, last).unwrap());
        assert_eq!(routes(&[Table::found(None), owned_by(0), split, owned_by(0)]), []);
    }

    #[test]
    fn a_move_names_the_last_owner_across_a_spell_without_one() {
        let mut moved = owned_by(0);
        moved.rows[3].owner = Some(MemberId(1));
        assert_eq!(routes(&[owned_by(0), Table::found(None), moved]), [("a".into(), "b".into())]);
    }

    #[test]
    fn a_worker_that_registers_anew_has_not_moved() {
        assert_eq!(routes(&[owned_by(0), owned_by(2)]), []);
    }

    #[test]
    fn only_the_newest_are_kept() {
        assert_eq!(routes(&[owned_by(0), owned_by(1), owned_by(0)]), vec![("b".into(), "a".into()); KEPT]);
    }
}
