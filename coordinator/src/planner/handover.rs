//! The only steps that change who may write.

use bulkhead_model::ids::Epoch;
use bulkhead_protocol::Stage;

use super::Roster;
use super::inputs::Inputs;
use crate::member_id::MemberId;
use crate::table::Table;

/// A tenure ends when its owner says that it has let go, or is known to have stopped. Nothing else ends one.
pub fn end_tenures(table: &mut Table, inputs: &Inputs) {
    for row in &mut table.rows {
        let Some(owner) = row.owner else { continue };
        let stage = inputs.members.report_on(owner, &row.shard).map(|report| report.stage);
        row.tenure.late_writes = match (stage, inputs.stopped.get(&owner)) {
            (Some(Stage::Released(left)), _) if left.epoch == row.tenure.epoch => left.late_writes,
            (_, Some(farewell)) if farewell.seen_version >= row.tenure.epoch.0 => farewell.late_writes,
            (_, Some(farewell)) => farewell.late_writes.max(row.tenure.late_writes),
            _ => continue,
        };
        (row.owner, row.releasing) = (None, false);
        if row.standby == row.home {
            row.standby = Some(owner);
        }
    }
}

/// Asks owners to let go of shards whose next owner is ready, and grants the shards that have none.
pub fn advance(table: &mut Table, roster: &Roster, inputs: &Inputs) {
    let may_grant = inputs.may_grant && table.embargo.is_none();
    for row in &mut table.rows {
        let can_own = |id: &MemberId| may_grant && roster.can_take(*id, &row.shard);
        let is_unhealthy = |id: MemberId| inputs.members.problem(id).is_some();
        let is_ready = |id: &MemberId| can_own(id) && inputs.members.is_warm(*id, &row.shard);
        match row.owner {
            Some(owner) if row.home == Some(owner) => {}
            Some(owner) if row.home.is_some_and(is_unhealthy) && !is_unhealthy(owner) => {}
            // With nowhere to go, a shard is let go all the same, so that its owner can exit.
            Some(owner) => {
                // One that is still listing would pause nothing, and may have been given far more than it has room for.
                let is_listing =
                    inputs.members.report_on(owner, &row.shard).is_some_and(|it| it.measure.is_none());
                row.releasing |=
                    row.home.is_none_or(|home| is_ready(&home) || (is_listing && can_own(&home)));
            }
            None if roster.awaits(row.home) => {}
            None => {
                row.owner =
                    row.home.filter(is_ready).or(row.standby.filter(is_ready)).or(row.home.filter(can_own));
                if row.owner.is_some() {
                    table.version += 1;
                    row.tenure.epoch = Epoch(table.version);
                }
            }
        }
    }
}
