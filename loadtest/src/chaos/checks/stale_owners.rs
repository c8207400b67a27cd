//! No write is accepted from a stale owner.
//!
//! A write is judged at the moment when the apiserver received it, which is before it was authorized. So
//! one that was already admitted may land as late as it likes, and the only other allowance is for the times in which
//! an apiserver was made to lag, since the fence is not promised there.

use std::collections::HashMap;

use bulkhead_model::shard::Space;
use bulkhead_testbed::User;
use bulkhead_testbed::audit::Entry;
use jiff::Timestamp;

use super::verdict::{Evidence, Verdict, controller, describe};

/// The accounts whose every write belongs to one cluster duty, whatever its namespace.
const DUTIES: [(&str, &str); 3] = [
    ("persistent-volume-binder", "volumes"),
    ("attachdetach-controller", "volumes"),
    ("pv-protection-controller", "volumes"),
];

/// The namespace, node or duty that a write is made for, if the log shows it. A patch of a Node may come
/// from its shard or from a duty, and Events about all that has no namespace go to `default`.
fn subject(write: &Entry) -> Option<(Space, &str)> {
    if let Some((_, duty)) = DUTIES.iter().find(|(account, _)| *account == controller(write)) {
        return Some((Space::Cluster, duty));
    }
    let object = &write.object;
    match (&*object.resource, &*object.subresource, &*object.namespace) {
        ("nodes", "status", _) => Some((Space::Node, &object.name)),
        (_, _, "") | ("events", _, "default") => None,
        (_, _, namespace) => Some((Space::Namespace, namespace)),
    }
}

/// The accepted writes that name an incarnation, in the order in which they were received.
fn accepted(evidence: &Evidence) -> Vec<(&Entry, &str)> {
    let lags: Vec<_> =
        evidence.faults.iter().filter_map(|fault| Some(fault.began..fault.fence_lags_until?)).collect();
    let is_judged =
        |write: &&Entry| write.was_accepted() && !lags.iter().any(|lag| lag.contains(&write.received));
    let writes = evidence.audit.iter().filter(is_judged);
    let mut writes: Vec<_> = writes.filter_map(|write| Some((write, write.incarnation()?))).collect();
    writes.sort_by_key(|(write, _)| write.received);
    writes
}

/// For each incarnation, a time by which its lease was gone. It never comes back.
fn lease_ends<'a>(evidence: &'a Evidence, writes: &[(&Entry, &'a str)]) -> HashMap<&'a str, Timestamp> {
    let leased = evidence
        .ledger
        .iter()
        .flat_map(|reading| reading.leased.iter().map(|id| (id.as_str(), reading.answered)));
    let mut known_since = HashMap::new();
    for (id, time) in leased.chain(writes.iter().map(|(write, id)| (*id, write.received))) {
        known_since.entry(id).and_modify(|since| *since = time.min(*since)).or_insert(time);
    }
    let end = |(id, since): (&'a str, Timestamp)| {
        let without =
            evidence.ledger.iter().find(|reading| reading.asked >= since && !reading.leased.contains(id));
        Some((id, without?.answered))
    };
    known_since.into_iter().filter_map(end).collect()
}

/// A write without an incarnation would escape the fence, and the other checks too.
pub fn writes_name_their_incarnation(evidence: &Evidence) -> Verdict {
    let is_change = |write: &&Entry| write.was_accepted() && !write.object.resource.ends_with("reviews");
    let writes =
        evidence.audit.iter().filter(|write| write.user.username == User::Worker.name()).filter(is_change);
    Verdict::of(
        "every write names its incarnation",
        writes.map(|write| write.incarnation().is_none().then(|| describe(write))),
    )
}

/// Rests on the audit log and on etcd's leases alone. Once an incarnation's lease is gone and somebody else
/// has written for a subject, it cannot be that subject's owner ever again.
pub fn no_write_after_a_successor(evidence: &Evidence) -> Verdict {
    let writes = accepted(evidence);
    let lease_ends = lease_ends(evidence, &writes);
    let mut last_writes: HashMap<_, HashMap<&str, Timestamp>> = HashMap::new();
    let cases = writes.iter().filter_map(|&(write, id)| {
        let (space, name) = subject(write)?;
        let writers = last_writes.entry((space, name)).or_default();
        writers.insert(id, write.received);
        Some(lease_ends.get(id).and_then(|ended| {
            let (other, time) = writers.iter().find(|(other, time)| **other != id && *time > ended)?;
            Some(format!(
                "{}, whose lease was gone by {ended}; {other} wrote for {space} {name} at {time}",
                describe(write)
            ))
        }))
    });
    Verdict::of("no write after a lost lease and a successor's write", cases)
}

/// Covers planned moves, in which both keep their leases and a shard may rightly come back. The table is not
/// trusted for this: it names one owner at a time, so of two writers one disagrees with it, whatever it says.
pub fn no_write_without_a_grant(evidence: &Evidence) -> Verdict {
    let (writes, ledger) = (accepted(evidence), &evidence.ledger);
    let lease_ends = lease_ends(evidence, &writes);
    let cases = writes.iter().filter_map(|&(write, id)| {
        let before = ledger[..ledger.partition_point(|reading| reading.answered <= write.received)].last()?;
        let has_no_lease = lease_ends.get(id).is_some_and(|ended| *ended <= before.answered);
        if has_no_lease && before.grants.iter().all(|grant| grant.owner.as_deref() != Some(id)) {
            return Some(Some(format!("{}, which had neither a lease nor a shard", describe(write))));
        }
        let after = ledger.get(ledger.partition_point(|reading| reading.asked < write.received))?;
        let (space, name) = subject(write)?;
        let (grant, later) = (before.grant_of(space, name)?, after.grant_of(space, name)?);
        // With a grant between the two readings, the write may have fallen on either side of it.
        (grant.epoch == later.epoch).then(|| {
            let owner = grant.owner.as_deref().unwrap_or("nobody");
            (owner != id).then(|| format!("{}, while {} belonged to {owner}", describe(write), grant.shard))
        })
    });
    Verdict::of("no write from any but the shard's one owner", cases)
}

#[cfg(test)]
mod tests {
    use bulkhead_model::shard::{HashRange, Shard};
    use serde_json::json;

    use super::*;
    use crate::chaos::ledger::{Grant, Reading};
    use crate::chaos::made_up::{at, write, write_with};

    /// Each reading is its time, who has a lease, and the owner and epoch of all namespaces. It takes 10 ms.
    fn violations(readings: &[(i64, &str, &str, u64)], audit: Vec<Entry>) -> [usize; 2] {
        let reading = |&(time, leased, owner, epoch): &(i64, &str, &str, u64)| Reading {
            asked: at(time),
            answered: at(time + 10),
            leased: leased.split_whitespace().map(String::from).collect(),
            grants: vec![Grant {
                shard: Shard::Namespaces(HashRange::ALL),
                owner: Some(owner.into()),
                epoch,
            }],
        };
        let evidence =
            Evidence { audit, ledger: readings.iter().map(reading).collect(), ..Evidence::default() };
        [no_write_after_a_successor, no_write_without_a_grant].map(|check| check(&evidence).violations.len())
    }

    const FAILOVER: [(i64, &str, &str, u64); 4] =
        [(0, "a b", "a", 1), (100, "b", "a", 1), (200, "b", "b", 2), (900, "b", "b", 2)];

    #[test]
    fn a_write_after_a_failover_is_caught_by_both_checks() {
        assert_eq!(
            violations(&FAILOVER, vec![write("a", 50, 51), write("b", 300, 301), write("a", 400, 401)]),
            [1, 1]
        );
    }

    #[test]
    fn it_is_caught_even_if_the_table_still_names_the_stale_owner() {
        let readings = [(0, "a b", "a", 1), (100, "b", "a", 1), (900, "b", "a", 1)];
        assert_eq!(violations(&readings, vec![write("b", 300, 301), write("a", 400, 401)]), [1, 1]);
    }

    #[test]
    fn a_write_that_was_already_admitted_may_land_late() {
        assert_eq!(violations(&FAILOVER, vec![write("b", 300, 301), write("a", 150, 800)]), [0, 0]);
    }

    #[test]
    fn a_refused_write_is_no_violation() {
        let refused = write_with("a", 400, 401, json!({"responseStatus": {"code": 403}}));
        assert_eq!(violations(&FAILOVER, vec![write("b", 300, 301), refused]), [0, 0]);
    }

    #[test]
    fn a_write_for_no_known_subject_is_caught_once_its_sender_has_nothing_left() {
        let node_patch =
            |time| write_with("a", time, time, json!({"objectRef": {"resource": "nodes", "name": "n"}}));
        assert_eq!(violations(&FAILOVER, vec![node_patch(150), node_patch(400)]), [0, 1]);
    }

    #[test]
    fn a_shard_may_move_away_and_back_even_between_two_readings() {
        let readings = [(0, "a b", "a", 1), (100, "a b", "a", 3), (200, "a b", "a", 3)];
        assert_eq!(
            violations(&readings, vec![write("a", 20, 21), write("b", 50, 51), write("a", 150, 151)]),
            [0, 0]
        );
    }

    #[test]
    fn an_owner_that_writes_on_after_a_planned_move_is_caught() {
        let readings = [(0, "a b", "a", 1), (100, "a b", "b", 2), (200, "a b", "b", 2)];
        assert_eq!(violations(&readings, vec![write("b", 120, 121), write("a", 150, 151)]), [0, 1]);
    }

    #[test]
    fn an_incarnation_that_is_not_registered_yet_has_lost_nothing() {
        let readings = [(0, "a", "a", 1), (100, "a b", "b", 2), (200, "a b", "b", 2)];
        assert_eq!(violations(&readings, vec![write("a", 20, 21), write("b", 150, 151)]), [0, 0]);
    }

    #[test]
    fn a_workers_write_without_an_incarnation_is_caught_but_a_review_is_no_write() {
        let bare = |resource| {
            write_with("", 0, 1, json!({"impersonatedUser": null, "objectRef": {"resource": resource}}))
        };
        let audit = vec![write("a", 0, 1), bare("pods"), bare("selfsubjectaccessreviews")];
        let verdict = writes_name_their_incarnation(&Evidence { audit, ..Evidence::default() });
        assert_eq!((verdict.examined, verdict.violations.len()), (2, 1));
    }
}
