//! What a plan is made from, beside the table.

use std::collections::{BTreeMap, BTreeSet};

use bulkhead_protocol::Farewell;

use crate::member_id::MemberId;
use crate::members::Members;

pub struct Inputs<'a> {
    pub members: &'a Members,
    /// The members that the fence lets through.
    pub admitted: &'a BTreeSet<MemberId>,
    /// The members that are fenced and whose deadline has passed.
    pub stopped: &'a BTreeMap<MemberId, Farewell>,
    /// Whether Bulkhead holds stock's Lease.
    pub may_grant: bool,
    /// Whether to act on uneven load, or only to report it.
    pub balance: bool,
    /// Whether the table's embargo has been waited out.
    pub embargo_over: bool,
    /// The rows whose placement by hand has had its time.
    pub expired_moves: &'a [usize],
}
