//! The fleet and the spare take turns.

use bulkhead_testbed::User;
use bulkhead_testbed::audit::Entry;

use super::verdict::{Evidence, Verdict, describe};

#[derive(Clone, Copy, PartialEq)]
enum Turn {
    Spare,
    /// The fleet has claimed the Lease, and the spare may be writing still.
    Changing,
    Fleet,
}

pub fn never_two_managers(evidence: &Evidence) -> Verdict {
    let mut writes: Vec<&Entry> =
        evidence.audit.iter().filter(|it| it.was_accepted() && it.is_from_engine()).collect();
    writes.sort_by_key(|write| write.received);
    let mut turn = Turn::Changing;
    let cases = writes.into_iter().filter_map(|write| {
        let (user, resource) = (write.user.username.as_str(), write.object.resource.as_str());
        if resource == "leases" && write.object.name == "kube-controller-manager" {
            turn = match turn {
                _ if user == User::Stock.name() => Turn::Spare,
                Turn::Spare => Turn::Changing,
                turn => turn,
            };
            return None;
        }
        if write.incarnation().is_some() {
            let is_wrong = turn == Turn::Spare;
            turn = if is_wrong { turn } else { Turn::Fleet };
            return Some(is_wrong.then(|| format!("{}, while the spare held the Lease", describe(write))));
        }
        // Stock sends Events from a queue that outlives its leadership.
        let is_spares = user.starts_with("system:") && resource != "events" && !resource.ends_with("reviews");
        is_spares
            .then(|| (turn == Turn::Fleet).then(|| format!("{}, after the fleet had begun", describe(write))))
    });
    Verdict::of("the fleet and the spare never write at once", cases)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::chaos::made_up::{write, write_with};

    #[test]
    fn a_write_out_of_turn_is_caught_whoever_makes_it() {
        let violations = |story: &str| {
            let entry = |(time, step)| {
                let by = |user: User, resource| {
                    let object = json!({"resource": resource, "name": "kube-controller-manager"});
                    write_with(
                        "",
                        time,
                        time,
                        json!({"user": {"username": user.name()}, "impersonatedUser": null, "objectRef": object}),
                    )
                };
                match step {
                    "spare-claims" => by(User::Stock, "leases"),
                    "spare-writes" => by(User::Stock, "pods"),
                    "fleet-claims" => by(User::Coordinator, "leases"),
                    _ => write("a", time, time),
                }
            };
            let audit = (0..).zip(story.split(' ')).map(entry).collect();
            never_two_managers(&Evidence { audit, ..Evidence::default() }).violations.len()
        };
        assert_eq!(
            violations("fleet-writes spare-claims spare-writes fleet-claims spare-writes fleet-writes"),
            0
        );
        assert_eq!(violations("fleet-writes spare-claims fleet-writes"), 1);
        assert_eq!(violations("spare-claims fleet-claims fleet-writes spare-writes"), 1);
    }
}
