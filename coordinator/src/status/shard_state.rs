//! Whether a shard is served.

use crate::members::Members;
use crate::table::{Row, Table};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ShardState {
    Active,
    Moving,
    /// Its owner says that it cannot work.
    Impaired,
    /// It has no owner on purpose, because workers that held it kept dying.
    HeldBack,
    Unowned,
}

impl ShardState {
    pub fn of(row: &Row, table: &Table, members: &Members) -> Self {
        match row.owner.and_then(|owner| members.get(owner)).filter(|owner| owner.is_live()) {
            None if table.withholds(&row.shard) => Self::HeldBack,
            None => Self::Unowned,
            Some(owner) if owner.problem().is_some() => Self::Impaired,
            Some(owner) if owner.serves(&row.shard) && !row.is_moving() => Self::Active,
            Some(_) => Self::Moving,
        }
    }

    pub fn count(self, table: &Table, members: &Members) -> usize {
        table.rows.iter().filter(|row| Self::of(row, table, members) == self).count()
    }

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Active => "active",
            Self::Moving => "moving",
            Self::Impaired => "impaired",
            Self::HeldBack => "held-back",
            Self::Unowned => "unowned",
        }
    }
}
