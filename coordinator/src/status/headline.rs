//! One sentence on whether the fleet is in charge, and well.

use bulkhead_proto::admin::FleetStatus;

use crate::lease_status::Stance;

/// Only this one has nothing to add.
pub const WELL: &str = "Bulkhead is in charge, and well.";

pub fn headline(status: &FleetStatus, stance: Stance) -> String {
    let holder = status.lease.as_ref().and_then(|lease| lease.holder.as_deref());
    let other =
        holder.map_or_else(|| "nobody holds the Lease".to_owned(), |name| format!("{name} holds the Lease"));
    let why = match stance {
        Stance::Held | Stance::Ignored => return in_charge(status),
        Stance::TakingOver => {
            return "Bulkhead is taking over, and waits for the other manager to stop.".to_owned();
        }
        Stance::Unreachable => {
            return "This coordinator cannot read or renew the Lease, so Bulkhead may not be in charge."
                .to_owned();
        }
        Stance::Observing => "it only observes",
        Stance::Waiting => "it waits its turn",
        Stance::Refused => "it lacks some of what stock does",
        Stance::Unproven => "it has yet to show that it can work",
        Stance::LetGo => "it could not work, and made way",
        Stance::Idle => "it has no worker",
    };
    let takeover = status
        .diff_writes
        .map(|count| format!("; a takeover would make {}", counted(count as usize, "write")));
    format!("Bulkhead is not in charge: {why}, and {other}{}.", takeover.unwrap_or_default())
}

fn in_charge(status: &FleetStatus) -> String {
    let is_served = |state: &str| ["active", "moving"].contains(&state);
    let unserved = status.shards.iter().filter(|shard| !is_served(&shard.state)).count();
    let buts = [
        (unserved, format!("{unserved} of {} shards unserved", status.shards.len())),
        (status.pauses.len(), counted(status.pauses.len(), "pause")),
        (status.write_limits.len(), counted(status.write_limits.len(), "write limit")),
        (status.warnings.len(), counted(status.warnings.len(), "warning")),
    ];
    let buts: Vec<_> = buts.into_iter().filter(|(count, _)| *count > 0).map(|(_, text)| text).collect();
    if buts.is_empty() {
        WELL.to_owned()
    } else {
        format!("Bulkhead is in charge, but has {}.", buts.join(", "))
    }
}

pub fn counted(count: usize, thing: &str) -> String {
    format!("{count} {thing}{}", if count == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use bulkhead_proto::admin::{LeaseStatus, PauseStatus, ShardStatus};

    use super::*;

    #[test]
    fn it_is_well_only_while_every_shard_is_served_and_nothing_is_paused() {
        let shard = |state: &str| ShardStatus { state: state.into(), ..ShardStatus::default() };
        let mut status =
            FleetStatus { shards: vec![shard("active"), shard("moving")], ..FleetStatus::default() };
        assert_eq!(headline(&status, Stance::Held), WELL);
        status.shards.push(shard("impaired"));
        status.pauses.push(PauseStatus::default());
        assert_eq!(
            headline(&status, Stance::Held),
            "Bulkhead is in charge, but has 1 of 3 shards unserved, 1 pause."
        );
        status.lease = Some(LeaseStatus { holder: Some("stock".into()), ..LeaseStatus::default() });
        status.diff_writes = Some(8);
        assert_eq!(
            headline(&status, Stance::Observing),
            "Bulkhead is not in charge: it only observes, and stock holds the Lease; a takeover would make 8 writes."
        );
    }
}
