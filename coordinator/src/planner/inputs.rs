//! What a plan is made from, beside the table.

use std::collections::{BTreeMap, BTreeSet};

use bulkhead_protocol::Farewell;

use crate::member_id::MemberId;
use crate::members::Members;
use crate::table::Suspect;
use crate::territory::Territory;

pub struct Inputs<'a> {
    pub members: &'a Members,
    /// The members whose deadline has passed, and that are fenced or have been waited out.
    pub stopped: BTreeMap<MemberId, Farewell>,
    /// Whether Bulkhead holds stock's Lease.
    pub may_grant: bool,
    pub balancing: Balancing,
    /// In a new table, the ranges that are listed first would seem to be the whole cluster, and be spread over all workers.
    pub awaits_first_loads: bool,
    /// Whether the table's embargo has been waited out.
    pub embargo_over: bool,
    /// The rows whose placement by hand has had its time.
    pub expired_moves: Vec<usize>,
    pub sidelined: BTreeSet<String>,
    /// Whether workers are registering anew after an outage, so that shards wait for the workers that had them.
    pub is_regrouping: bool,
    pub lots: Vec<Lot>,
}

/// How far to act on uneven load. It is reported in any case.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Balancing {
    None,
    Reshaping,
    Moving,
}

/// Suspects that are kept together, and apart from the other lots.
#[derive(Clone, Debug)]
pub struct Lot {
    pub territory: Territory,
    pub suspect: Suspect,
}

impl<'a> Inputs<'a> {
    /// Of a fleet that is in charge, has no trouble, and balances at once.
    pub fn untroubled(members: &'a Members) -> Self {
        let (stopped, expired_moves, sidelined, lots) = Default::default();
        let (may_grant, balancing, embargo_over, is_regrouping) = (true, Balancing::Moving, true, false);
        Self {
            members,
            stopped,
            may_grant,
            balancing,
            awaits_first_loads: false,
            embargo_over,
            expired_moves,
            sidelined,
            is_regrouping,
            lots,
        }
    }
}
