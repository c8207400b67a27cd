//! Lays out the fleet's status.

use std::collections::BTreeMap;

use bulkhead_proto::admin::{CoordinatorStatus, FleetStatus, RelayStatus, ShardStatus, WorkerStatus};
use serde::Serialize;

use super::text::{printable, table};

/// The output of `locate -o json`.
#[derive(Serialize)]
pub struct Location<'a> {
    shard: &'a str,
    owner: Option<&'a str>,
    standby: Option<&'a str>,
    epoch: u64,
    state: &'a str,
}

impl<'a> Location<'a> {
    pub fn of(shard: &'a ShardStatus) -> Self {
        let ShardStatus { id, owner, standby, epoch, state, .. } = shard;
        Self { shard: id, owner: owner.as_deref(), standby: standby.as_deref(), epoch: *epoch, state }
    }
}

pub fn status(status: &FleetStatus) -> String {
    let mut sections = vec![printable(&status.summary), summary(status), workers(&status.workers)];
    sections.retain(|section| !section.is_empty());
    sections.extend((!status.relays.is_empty()).then(|| relays(&status.relays)));
    sections.push(shards(&status.shards));
    let mut missing: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for (controller, reason) in &status.missing_controllers {
        missing.entry(reason).or_default().push(controller);
    }
    let missing =
        missing.iter().map(|(reason, names)| format!("Not running ({reason}): {}", names.join(", ")));
    let notes: Vec<_> = missing
        .chain(
            status.pauses.iter().map(|pause| format!("PAUSED since {}: {}", pause.since, pause.description)),
        )
        .chain(status.limits.iter().map(|limit| format!("Limit: {limit}")))
        .chain(status.warnings.iter().map(|warning| format!("WARNING: {warning}")))
        .collect();
    if !notes.is_empty() {
        sections.push(notes.iter().map(|note| printable(note)).collect::<Vec<_>>().join("\n"));
    }
    sections.join("\n\n")
}

fn summary(status: &FleetStatus) -> String {
    let coordinator =
        |it: &CoordinatorStatus| format!("{}{}", it.name, if it.planner { " (planner)" } else { "" });
    let lease = status.lease.clone().unwrap_or_default();
    let holder = lease.holder.map(|holder| format!(" (holder {holder})")).unwrap_or_default();
    let pins: Vec<_> =
        status.pins.iter().map(|(namespace, worker)| format!("{namespace} to {worker}")).collect();
    let lines = [
        ("Coordinators:", status.coordinators.iter().map(coordinator).collect::<Vec<_>>().join(", ")),
        ("Kubernetes:", status.kubernetes.as_ref().map(|it| it.version.clone()).unwrap_or_default()),
        ("Fence:", status.fence.clone()),
        ("Lease:", format!("{}{holder}", lease.state)),
        ("Pinned:", pins.join(", ")),
        ("Cordoned:", status.cordons.join(", ")),
    ];
    table(
        lines.into_iter().filter(|(_, text)| !text.is_empty()).map(|(label, text)| [label.to_owned(), text]),
    )
}

fn workers(workers: &[WorkerStatus]) -> String {
    let row = |worker: &WorkerStatus| {
        [
            worker.name.clone(),
            format!("{}{}", worker.state, if worker.cordoned { ",cordoned" } else { "" }),
            worker.shards.to_string(),
            worker.standbys.to_string(),
            format!("{:.1}", worker.load),
            worker.incarnation.clone(),
        ]
    };
    let header = ["WORKER", "STATE", "SHARDS", "STANDBYS", "LOAD", "INCARNATION"].map(str::to_owned);
    table([header].into_iter().chain(workers.iter().map(row)))
}

fn relays(relays: &[RelayStatus]) -> String {
    let row = |RelayStatus { name, state, workers, collections, address, .. }: &RelayStatus| {
        [name.clone(), state.clone(), workers.to_string(), collections.to_string(), address.clone()]
    };
    let header = ["RELAY", "STATE", "WORKERS", "COLLECTIONS", "ADDRESS"].map(str::to_owned);
    table([header].into_iter().chain(relays.iter().map(row)))
}

pub fn shards(shards: &[ShardStatus]) -> String {
    let row = |shard: &ShardStatus| {
        let name = |worker: &Option<String>| worker.as_deref().unwrap_or("-").to_owned();
        let target = shard.target.as_ref().map(|target| format!(" -> {target}")).unwrap_or_default();
        [
            shard.id.clone(),
            shard.state.clone(),
            name(&shard.owner) + &target,
            name(&shard.standby),
            shard.epoch.to_string(),
            shard.keys.to_string(),
            format!("{:.1}", shard.load),
        ]
    };
    let header = ["SHARD", "STATE", "OWNER", "STANDBY", "EPOCH", "KEYS", "LOAD"].map(str::to_owned);
    table([header].into_iter().chain(shards.iter().map(row)))
}

#[cfg(test)]
mod tests {
    use bulkhead_proto::admin::LeaseStatus;

    use super::*;

    #[test]
    fn a_status_is_aligned_and_holds_no_control_characters() {
        let fleet = FleetStatus {
            fence: "enforced".into(),
            lease: Some(LeaseStatus { state: "waiting".into(), holder: Some("a\x1b[2J".into()) }),
            shards: vec![ShardStatus {
                id: "cluster-volumes".into(),
                state: "unowned".into(),
                target: Some("w1".into()),
                ..Default::default()
            }],
            missing_controllers: [("a", "not in --controllers"), ("b", "not in --controllers")]
                .map(|(a, b)| (a.into(), b.into()))
                .into(),
            ..Default::default()
        };
        let expected = "\
Fence:  enforced
Lease:  waiting (holder a\u{fffd}[2J)

WORKER  STATE  SHARDS  STANDBYS  LOAD  INCARNATION

SHARD            STATE    OWNER    STANDBY  EPOCH  KEYS  LOAD
cluster-volumes  unowned  - -> w1  -        0      0     0.0

Not running (not in --controllers): a, b";
        assert_eq!(status(&fleet), expected);
    }
}
